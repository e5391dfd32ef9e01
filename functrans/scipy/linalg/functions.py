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
from functrans.primitives.linalg.elimination import solve
from functrans.primitives.linalg.matrices import (
    adjoint,
    as_column,
    as_matrix,
    diagonal,
    identity_like,
    largest,
    matmul,
    on_diagonal,
    only,
    swap,
    total,
    triangle,
    valid,
)
from functrans.primitives.linalg.schur import schur, sylvester
from functrans.primitives.linalg.triangular import TriangularSolve
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

__all__ = ["expm", "expm_frechet", "sqrtm"]

#: For each precision, the degree of a Padé approximant and a 1-norm up to which both it and its
#: derivative are exact to rounding (Al-Mohy and Higham, "Computing the Fréchet derivative of the
#: matrix exponential", 2009, give 4.74 for double precision).
_PADE = {32: (9, 4.0), 64: (13, 4.7)}


def _pade(a: Value, degree: int) -> Value:
    b = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    powers = [identity_like(a), matmul(a, a)]
    while len(powers) <= math.ceil(degree // 2 / 2):
        powers.append(matmul(powers[-1], powers[1]))

    def polynomial(weights: Sequence[float]) -> Value:
        """In `a @ a`. The upper half of the terms shares one product."""
        low = sum(w * x for w, x in zip(weights, powers))
        high = sum(w * x for w, x in zip(weights[len(powers) :], powers[1:]))
        return low + matmul(powers[-1], high)

    even, odd = polynomial(b[::2]), matmul(a, polynomial(b[1::2]))
    return solve(even - odd, even + odd)


@np.errstate(all="ignore")
def expm(A: Any, *, upper_triangular: bool = False, max_squarings: int = 16) -> Value:
    """The exponential, by scaling and squaring. It is NaN if it takes over `max_squarings`."""
    a = square("expm", A)
    a = triangle(a, False) if upper_triangular else a
    degree, reach = _PADE[np.finfo(a.dtype).bits]
    norm = largest(total(swap(jnp.abs(stop_gradient(a)))))
    needed = jnp.maximum(jnp.ceil(jnp.log2(norm / reach)), 0)
    fits = needed <= max_squarings
    squarings = only(fits, needed)
    # A factor of NaN, unlike a NaN put in its place, reaches the derivatives too.
    scaled = jnp.multiply(a, as_matrix(valid(fits, jnp.exp2(-squarings))))

    def squared(step: Value, x: Value) -> Value:
        active = as_matrix(step < squarings)
        return select(active, matmul(only(active, x), only(active, x)), x)

    most = convert(jnp.max(squarings, initial=0), np.dtype(int))
    return fori_loop(0, most, squared, _pade(scaled, degree))


def expm_frechet(A: Any, E: Any, *, method: str | None = None, compute_expm: bool = True) -> Any:
    """The exponential of `A` if `compute_expm`, and its derivative in the direction `E`."""
    if method not in (None, "SPS", "blockEnlarge"):
        raise ValueError(f"expm_frechet: there is no method {method!r}")
    a, e = floats(A, E)
    if a.shape != e.shape:
        raise ValueError(f"expm_frechet: the shapes {a.shape} and {e.shape} differ")
    value, derivative = jvp(expm, (a,), (e,))
    return (value, derivative) if compute_expm else derivative


@custom_jvp
def _root(a: Value) -> Value:
    t, z = schur(a)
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
