"""Linear systems, inverses, determinants and least squares."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from functrans.api.custom import custom_jvp
from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats, matrices, square, symmetrized, system
from functrans.numpy.operands import owned
from functrans.primitives.linalg import determinants, elimination
from functrans.primitives.linalg.matrices import (
    adjoint,
    as_column,
    as_matrix,
    as_row,
    conj,
    identity_like,
    largest,
    matmul,
    on_diagonal,
    only,
    real,
    swap,
    total,
)
from functrans.primitives.linalg.spectral import Svd
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import full, reshape, transpose

__all__ = [
    "SlogdetResult", "det", "inv", "lstsq", "matrix_power", "pinv", "slogdet", "solve", "tensorinv",
    "tensorsolve",
]  # fmt: skip


class SlogdetResult(NamedTuple):
    sign: Value
    logabsdet: Value


def solve(a: Any, b: Any) -> Value:
    """`x` such that `a @ x == b`. It is not finite if `a` is singular."""
    a, b = floats(a, b)
    x = elimination.solve(*system("solve", a, b, b.ndim == 1))
    return x[..., 0] if b.ndim == 1 else x


def inv(a: Any) -> Value:
    """The inverse, which is not finite if `a` is singular."""
    return elimination.inverse(square("inv", a))


def det(a: Any) -> Value:
    """The determinant. Its gradient and its Hessian are right at singular matrices too."""
    return adopt(determinants.det(square("det", a)))


def slogdet(a: Any, *, method: str | None = None) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its size."""
    if method not in (None, "lu"):
        raise NotImplementedError(f"slogdet supports only the method 'lu', not {method!r}")
    return SlogdetResult(*map(adopt, determinants.slogdet(square("slogdet", a))))


def matrix_power(a: Any, n: int) -> Value:
    checked, n = square("matrix_power", a), operator.index(n)
    power, result = inv(checked) if n < 0 else owned(a), None
    for position, bit in enumerate(reversed(f"{abs(n):b}")):
        power = matmul(power, power) if position else power
        if bit == "1":
            result = power if result is None else matmul(result, power)
    return identity_like(power) if result is None else result


def tensorinv(a: Any, ind: int = 2) -> Value:
    (a,) = floats(a)
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}")
    rows, columns = a.shape[:ind], a.shape[ind:]
    inverse = inv(reshape(a, (math.prod(rows), math.prod(columns))))
    return reshape(inverse, columns + rows)


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Value:
    a, b = floats(a, b)
    last = normalize_axis_tuple(() if axes is None else axes, a.ndim)
    a = transpose(a, [*(axis for axis in range(a.ndim) if axis not in last), *last])
    rows, columns = a.shape[: b.ndim], a.shape[b.ndim :]
    matrix = reshape(a, (math.prod(rows), math.prod(columns)))
    return reshape(solve(matrix, reshape(b, (b.size,))), columns)


def _kept(s: Value, rtol: Value) -> Value:
    # NaN is kept, so that it reaches the result.
    return ~(s <= as_column(rtol * largest(s)))


def _by_svd(a: Value, rtol: Value) -> list[Value]:
    """`[u, w, v]` such that `v w u^H` is the pseudo-inverse. Columns beyond the rank are zero."""
    u, s, vh = Svd(True)(a)
    kept = as_row(_kept(s, rtol))
    inverses = convert(1 / select(kept, as_row(s), s.dtype.type(1)), a.dtype)
    w = only(kept & on_diagonal(s.shape[-1:] * 2), inverses)
    return [only(kept, u), w, only(kept, adjoint(vh))]


def _outside(basis: Value, x: Value) -> Value:
    """What the columns of `x` have outside the span of an orthonormal basis."""
    return x - matmul(basis, matmul(adjoint(basis), x))


_at_constant_rank = custom_jvp(_by_svd)


@_at_constant_rank.defjvp
def _(primals: Sequence[Value], tangents: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    # Each basis follows its span and does not turn within it, so `w` does not stay diagonal.
    # Unlike the derivative of the SVD, this holds at repeated singular values.
    (u, w, v), da = _at_constant_rank(*primals), tangents[0]
    du, dv = matmul(da, v, w), matmul(adjoint(da), u, adjoint(w))
    return [u, w, v], [_outside(u, du), -matmul(w, matmul(adjoint(u), du)), _outside(v, dv)]


def _inverse_factors(a: Value, rtol: Value, chosen: bool) -> list[Value]:
    factors = _at_constant_rank(a, rtol)
    if not chosen:
        return factors
    # A cut-off of the user's may drop more than rounding error. Then the rank is not what the
    # formula takes it for, and only the derivative of the SVD itself is right.
    s = Svd(True)(stop_gradient(a))[1]
    noise = max(a.shape[-2:]) * np.finfo(a.dtype).eps * largest(s)
    truncates = as_matrix(largest(only(~_kept(s, rtol), s)) > noise)
    truncated = _by_svd(select(truncates, a, stop_gradient(a)), rtol)
    return [select(truncates, *pair) for pair in zip(truncated, factors)]


@np.errstate(all="ignore")
def pinv(a: Any, rtol: Any = None, hermitian: bool = False, *, rcond: Any = None) -> Value:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as zero."""
    if rtol is not None and rcond is not None:
        raise ValueError("pinv: give rtol or rcond, not both")
    a = symmetrized(square("pinv", a)) if hermitian else matrices("pinv", a)
    given, info = rcond if rtol is None else rtol, np.finfo(a.dtype)
    cutoff = owned(10 * max(a.shape[-2:]) * info.eps if given is None else given, info.dtype)
    u, w, v = _inverse_factors(a, cutoff, given is not None)
    return matmul(v, matmul(w, adjoint(u)))


@np.errstate(all="ignore")
def lstsq(
    a: Any, b: Any, rcond: Any = None, *, numpy_resid: bool = False
) -> tuple[Value, Value, Value, Value]:
    """The least solution that fits best, its squared residuals, the rank and the singular values.

    With `numpy_resid` the residuals are empty where NumPy's are, which `jit` cannot know.
    """
    a, b = floats(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or a.shape[0] != b.shape[0]:
        raise np.linalg.LinAlgError(f"lstsq: the shapes {a.shape} and {b.shape} do not match")
    columns, info = as_column(b) if b.ndim == 1 else b, np.finfo(a.dtype)
    cutoff = owned(max(a.shape) * info.eps if rcond is None else rcond, info.dtype)
    cutoff = select(cutoff < 0, info.eps, cutoff)
    # The reciprocal of a tiny singular value could overflow, although the solution does not.
    is_tiny = largest(stop_gradient(a), 2) < info.tiny / info.eps
    unit = select(is_tiny, info.eps**-2, info.dtype.type(1))
    a = a * unit
    (u, w, v), s = _inverse_factors(a, cutoff, rcond is not None), Svd(True)(a)[1]
    x, misfit = matmul(v, matmul(w, matmul(adjoint(u), columns))) * unit, _outside(u, columns)
    rank = total(convert(_kept(s, cutoff), np.dtype(int)))
    residuals = total(swap(real(conj(misfit) * misfit)))
    if numpy_resid and (a.shape[0] <= a.shape[1] or rank < a.shape[1]):
        residuals = full((0,), 0, info.dtype)
    return x[:, 0] if b.ndim == 1 else x, residuals, rank, s / unit
