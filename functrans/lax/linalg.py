"""Factorisations and structured solves, in lax's conventions."""

from __future__ import annotations

from typing import Any

import functrans.numpy as jnp
from functrans.api.control.loops import scan
from functrans.core.exports import publish
from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats, matrices, square, system
from functrans.numpy.operands import owned, refuse
from functrans.primitives.linalg import elimination
from functrans.primitives.linalg.matrices import conj, swap
from functrans.primitives.linalg.triangular import TriangularSolve

__all__ = ["cholesky", "eigh", "lu", "qr", "svd", "triangular_solve", "tridiagonal_solve"]


def cholesky(x: Any, *, symmetrize_input: bool = True) -> Value:
    """The lower factor."""
    return jnp.linalg.cholesky(x, symmetrize_input=symmetrize_input)


def eigh(
    x: Any,
    *,
    lower: bool = True,
    symmetrize_input: bool = True,
    sort_eigenvalues: bool = True,
    subset_by_index: None = None,
    implementation: None = None,
) -> tuple[Value, Value]:
    """The eigenvectors and *then* the eigenvalues, which are always in ascending order."""
    refuse("eigh", subset_by_index=subset_by_index, implementation=implementation)
    values, vectors = jnp.linalg.eigh(x, "L" if lower else "U", symmetrize_input)
    return vectors, values


def lu(x: Any) -> tuple[Value, Value, Value]:
    """Both factors in one matrix, LAPACK's pivots from 0, and the order of rows that they give."""
    factors, pivots = elimination.lu(matrices("lu", x))
    return factors, pivots, owned(elimination.row_order(pivots, factors.shape[-2]), pivots.dtype)


def qr(
    x: Any, *, pivoting: bool = False, full_matrices: bool = True, use_magma: None = None
) -> tuple[Value, Value]:
    """`(Q, R)`. For pivoting, use `scipy.linalg.qr`."""
    refuse("qr", pivoting=pivoting or None, use_magma=use_magma)
    return tuple(jnp.linalg.qr(x, "complete" if full_matrices else "reduced"))


def svd(
    x: Any,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    algorithm: None = None,
) -> Any:
    """`(U, S, Vh)`, or without `compute_uv` the singular values alone."""
    refuse("svd", algorithm=algorithm)
    return jnp.linalg.svd(x, full_matrices, compute_uv, subset_by_index=subset_by_index)


def triangular_solve(
    a: Any,
    b: Any,
    *,
    left_side: bool = False,
    lower: bool = False,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    unit_diagonal: bool = False,
) -> Value:
    """`x` such that `x @ a == b`, or with `left_side`, `a @ x == b`."""
    a, b = floats(a, b)
    a, is_vector = square("triangular_solve", a), b.ndim == a.ndim - 1
    is_turned = bool(transpose_a) == bool(left_side)
    a = swap(a) if is_turned else a
    turn = owned if left_side or is_vector else swap
    a, columns = system("triangular_solve", conj(a) if conjugate_a else a, turn(b), is_vector)
    x = TriangularSolve(bool(lower) != is_turned, bool(unit_diagonal))(a, columns)
    return x[..., 0] if is_vector else turn(x)


def _eliminate(pending: Any, row: Any) -> Any:
    """Of two rows that start in one column, finish that with the larger head and reduce the other.

    A row is its three entries from that column on, and its right-hand side.
    """
    swaps = abs(row[0]) > abs(pending[0])
    pivot = [jnp.where(swaps, new, old) for new, old in zip(row, pending)]
    other = [jnp.where(swaps, old, new) for new, old in zip(row, pending)]
    factor = other[0] / pivot[0]
    first, second, side = (x - factor * y for x, y in zip(other[1:], pivot[1:]))
    return (first, second, jnp.zeros_like(first), side), pivot


def _substitute(later: Any, row: Any) -> Any:
    x = (row[3] - row[1] * later[0] - row[2] * later[1]) / row[0]
    return (x, later[0]), x


def tridiagonal_solve(dl: Any, d: Any, du: Any, b: Any, *, perturb_singular: bool = False) -> Value:
    """`x` such that `A @ x == b`, by elimination with partial pivoting.

    `dl`, `d` and `du` are the lower, main and upper diagonals of `A`, all of one length:
    `dl[..., 0]` and `du[..., -1]` are not read.
    """
    refuse("tridiagonal_solve", perturb_singular=perturb_singular or None)
    dl, d, du, b = floats(dl, d, du, b)
    if not (d.ndim and dl.shape == d.shape == du.shape == b.shape[:-1]):
        shapes = [x.shape for x in (dl, d, du, b)]
        raise ValueError(f"tridiagonal_solve needs three of [..., n] and [..., n, k], not {shapes}")
    if not b.size:
        return b
    dl, d, du = (jnp.moveaxis(x, -1, 0)[..., None] for x in (dl, d, du))
    du, b = du.at[-1].set(0), jnp.moveaxis(b, -2, 0)
    first = d[0], du[0], jnp.zeros_like(d[0]), b[0]
    last, rows = scan(_eliminate, first, (dl[1:], d[1:], du[1:], b[1:]))
    end = last[3] / last[0]
    _, x = scan(_substitute, (end, jnp.zeros_like(end)), rows, reverse=True)
    return jnp.moveaxis(jnp.concatenate([x, end[None]]), 0, -2)


publish(__name__)
