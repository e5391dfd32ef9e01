"""Functions of a square matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.control.loops import fori_loop
from functrans.api.custom import custom_jvp
from functrans.api.derivatives import jvp
from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats, square
from functrans.primitives.linalg.length import Length
from functrans.primitives.linalg.matrices import (
    adjoint,
    as_column,
    as_matrix,
    as_row,
    diagonal,
    largest,
    matmul,
    on_diagonal,
    only,
    real,
    swap,
    total,
    triangle,
    valid,
)
from functrans.primitives.linalg.schur import reordered, schur, sylvester
from functrans.primitives.linalg.spectral import RESOLUTION
from functrans.primitives.linalg.triangular import TriangularSolve
from functrans.primitives.pointwise.arithmetic import series_order, stop_gradient
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

__all__ = ["expm", "expm_frechet", "sqrtm"]

#: For each precision, a degree at which the series of the exponential and its first three
#: derivatives are exact to rounding, up to a norm of 1.
_DEGREE = {32: 12, 64: 20}
#: JAX starts to count squarings at a norm that is up to this many doublings larger.
_UNCOUNTED = 4


def _expm1_series(a: Value, degree: int) -> Value:
    """Four terms at a time. With no pivots to choose, the units of the rows do not matter."""
    powers = [a]
    while len(powers) < 4:
        powers.append(matmul(powers[-1], a))
    *groups, result = (
        sum(x * (1 / math.factorial(k)) for k, x in enumerate(powers, start))
        for start in range(1, degree, 4)
    )
    for group in reversed(groups):
        result = group + matmul(powers[-1], result)
    return result


def _squared(rest: Value, ones: Value) -> tuple[Value, Value]:
    """The square of `diag(ones) + rest`, in the same form.

    A slow rate would be rounded away beside a 1 on the diagonal, so the 1 is kept apart until
    the entry has fallen to a half.
    """
    fallen = only(real(diagonal(stop_gradient(rest))) < -0.5, ones)
    rest, ones = rest + _diagonal_matrix(fallen), ones - fallen
    return rest * (as_row(ones) + as_column(ones)) + matmul(rest, rest), ones


def _diagonal_matrix(x: Value) -> Value:
    return only(on_diagonal(x.shape[-1:] * 2), as_row(x))


@np.errstate(all="ignore")
def expm(A: Any, *, upper_triangular: bool = False, max_squarings: int | None = None) -> Value:
    """The exponential, by scaling and squaring.

    It is NaN if the rounding of `A` alone leaves it few digits, as for a turn by 1e15 radians, or
    if the 1-norm is over `2 ** (max_squarings + 4)`.
    """
    a = square("expm", A)
    a, info = triangle(a, False) if upper_triangular else a, np.finfo(a.dtype)
    sizes = swap(jnp.abs(stop_gradient(a)))
    needed = jnp.maximum(jnp.ceil(jnp.log2(largest(total(sizes)))), 0)
    # Any more scaling could make entries underflow that matter.
    limit = (-info.minexp - info.nmant) // 2
    fits = needed <= (limit if max_squarings is None else min(limit, max_squarings + _UNCOUNTED))
    # The series may be short if it is raised to a power as high as the order of the derivatives.
    order = series_order(real(total(a, 2)))
    squarings = only(fits, needed) + only(order > 3, jnp.frexp(order)[1].astype(order.dtype))
    # A factor of NaN, unlike a NaN put in its place, reaches the derivatives too.
    scaled = jnp.multiply(a, as_matrix(valid(fits, jnp.exp2(-squarings))))

    def doubled(step: Value, state: tuple[Value, Value, Value]) -> tuple[Value, Value, Value]:
        (rest, ones, time), active = state, as_column(step < squarings)
        # The derivative of the trace is the transpose, so this is how far rounding moves a mode.
        x = abs(stop_gradient(rest) + _diagonal_matrix(ones))
        drift = largest(total(sizes * x)) * time * info.eps
        is_lost = drift > info.eps**0.25 * jnp.maximum(largest(x, 2), 1)
        factor = as_matrix(valid(~is_lost, jnp.ones_like(time)))
        squared, left = _squared(only(as_column(active), rest * factor), ones)
        return select(as_column(active), squared, rest), select(active, left, ones), 2 * time

    most = convert(jnp.max(squarings, initial=0), np.dtype(int))
    start = _expm1_series(scaled, _DEGREE[info.bits]), jnp.ones(a.shape[:-1], a.dtype)
    rest, ones, _ = fori_loop(0, most, doubled, (*start, jnp.exp2(1 - squarings)))
    return jnp.add(rest, _diagonal_matrix(ones))


def expm_frechet(A: Any, E: Any, *, method: str | None = None, compute_expm: bool = True) -> Any:
    """The exponential of `A` if `compute_expm`, and its derivative in the direction `E`."""
    if method not in (None, "SPS", "blockEnlarge"):
        raise ValueError(f"expm_frechet: there is no method {method!r}")
    a, e = floats(A, E)
    if a.shape != e.shape:
        raise ValueError(f"expm_frechet: the shapes {a.shape} and {e.shape} differ")
    value, derivative = jvp(expm, (a,), (e,))
    return (value, derivative) if compute_expm else derivative


def _settled_schur(a: Value) -> tuple[Value, Value]:
    """Schur's form without the rounding errors that would decide which root it has."""
    t, z = schur(a)
    noise = as_column(Length((a.ndim - 2, a.ndim - 1))(t) * (RESOLUTION * np.finfo(a.dtype).eps))
    # Side by side, the zero eigenvalues of a matrix that has a root make a block of zeros.
    t, z = reordered(t, z, abs(diagonal(t)) <= noise)
    w, same = diagonal(t), on_diagonal(a.shape)
    is_null = abs(w) <= noise
    t = only(~(as_row(is_null) & as_column(is_null) & (abs(t) <= as_column(noise))), t)
    # Negative eigenvalues all go on the upper side of the cut, unless they are given exactly.
    is_rounded = as_column(largest(triangle(a, True, strict=True), 2) > 0)
    is_on_cut = is_rounded & (real(w) < -noise) & (abs(jnp.imag(w)) <= noise)
    return select(same, as_row(select(is_on_cut, convert(real(w), w.dtype), w)), t), z


@custom_jvp
def _root(a: Value) -> Value:
    t, z = _settled_schur(a)
    roots, rows = jnp.sqrt(diagonal(t)), jnp.arange(a.shape[-1])[:, None]
    same, one = on_diagonal(a.shape), a.dtype.type(1)

    def with_column(j: Value, u: Value) -> Value:
        # Above the diagonal, column j of `u @ u == t` is a triangular system in the earlier ones.
        load, pivots = only(rows < j, as_column(t[..., j])), as_column(roots + roots[..., j, None])
        is_free = (rows >= j) | ((pivots == 0) & as_matrix(largest(load, 2) == 0))
        column = TriangularSolve(False)(select(same, select(is_free, one, pivots), u), load)
        return u.at[..., j].add(column[..., 0])

    start = only(same, as_column(roots))
    return matmul(z, fori_loop(1, a.shape[-1], with_column, start), adjoint(z))


@_root.defjvp
def _(primals: Sequence[Value], tangents: Sequence[Value]) -> tuple[Value, Value]:
    x = _root(*primals)
    return x, sylvester(x, x, *tangents)


def sqrtm(A: Any, blocksize: int = 1) -> Value:
    """The principal square root, which is always complex."""
    a = square("sqrtm", A)
    a = convert(a, np.promote_types(a.dtype, np.complex64))
    return _root(a) if a.size else a
