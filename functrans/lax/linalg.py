"""Factorisations and structured solves, in lax's conventions."""

from __future__ import annotations

from enum import Enum
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.control.loops import scan
from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.core.types import Value
from functrans.numpy.linalg.arguments import Subset, floats, matrices, square, subset_of, system
from functrans.numpy.linalg.decompositions import singular
from functrans.numpy.operands import operand, owned, refuse
from functrans.primitives.linalg import elimination, reflections
from functrans.primitives.linalg.fortran import INT
from functrans.primitives.linalg.matrices import conj, hermitian, matmul, swap
from functrans.primitives.linalg.orthogonal import pivot_columns
from functrans.primitives.linalg.schur import Schur
from functrans.primitives.linalg.spectral import Eig
from functrans.primitives.linalg.triangular import TriangularSolve

__all__ = [
    "EigImplementation", "EighImplementation", "SvdAlgorithm", "cholesky", "cholesky_update", "eig",
    "eigh", "geqp3", "geqrf", "hessenberg", "householder_product", "lu", "lu_pivots_to_permutation",
    "ormqr", "qr", "schur", "svd", "symmetric_product", "triangular_solve", "tridiagonal",
    "tridiagonal_solve",
]  # fmt: skip


class EigImplementation(Enum):
    CUSOLVER = "cusolver"
    MAGMA = "magma"
    LAPACK = "lapack"


class EighImplementation(Enum):
    QR = "qr"
    JACOBI = "jacobi"
    QDWH = "qdwh"


class SvdAlgorithm(Enum):
    DEFAULT = "default"
    QR = "QR"
    JACOBI = "Jacobi"
    POLAR = "polar"
    DIVIDE_AND_CONQUER = "divide_and_conquer"


def _chosen(name: str, method: Enum | None, *available: str) -> str:
    """The name of a method, or of the first available. Names let JAX's own members serve too."""
    chosen = available[0] if method is None else getattr(method, "name", None)
    if chosen not in available:
        raise NotImplementedError(f"{name} has {' and '.join(available)} on a CPU, not {method!r}")
    return chosen


def _real(name: str, *values: Any) -> list[Value]:
    arrays = floats(*values)
    if arrays[0].dtype.kind == "c":
        raise TypeError(f"{name} takes real arrays, not {arrays[0].dtype}")
    return arrays


def _require(name: str, fits: bool, expected: str, *arrays: Value) -> None:
    if not fits:
        raise ValueError(f"{name} needs {expected}, not {[x.shape for x in arrays]}")


def _integers(name: str, x: Any) -> Value:
    x = operand(x)
    if x.dtype.kind not in "iu" or not x.ndim:
        raise TypeError(f"{name} needs a vector of integers, not {x.dtype} of shape {x.shape}")
    return owned(x, INT)


def cholesky(x: Any, *, symmetrize_input: bool = True) -> Value:
    """The lower factor."""
    return jnp.linalg.cholesky(x, symmetrize_input=symmetrize_input)


def _rotate(w: Value, step: tuple[Value, Value]) -> tuple[Value, Value]:
    """Rotate one row of the factor with `w`, so that `w` loses its element in that position."""
    k, row = step
    a, b = row[..., k, None], w[..., k, None]
    a = jnp.where((a == 0) & (b == 0), 1, a)
    length = jnp.where((a < 0) & (b == 0), -1, 1).astype(a.dtype) * jnp.hypot(a, b)
    cosine, sine = a / length, b / length
    return cosine * w - sine * row, cosine * row + sine * w


def cholesky_update(r_matrix: Any, w_vector: Any) -> Value:
    """The upper factor of `r.T @ r + outer(w, w)`, in O(n²) operations."""
    r, w = _real("cholesky_update", r_matrix, w_vector)
    fits = w.ndim > 0 and r.shape == w.shape + w.shape[-1:]
    _require("cholesky_update", fits, "[..., n, n] and [..., n]", r, w)
    if not r.size:
        return r
    _, rows = scan(_rotate, w, (jnp.arange(r.shape[-1]), jnp.moveaxis(jnp.triu(r), -2, 0)))
    return jnp.triu(jnp.moveaxis(rows, 0, -2))


def eig(
    x: Any,
    *,
    compute_left_eigenvectors: bool = True,
    compute_right_eigenvectors: bool = True,
    enable_eigvec_derivs: bool = False,
    implementation: EigImplementation | None = None,
    use_magma: bool | None = None,
) -> list[Value]:
    """The eigenvalues, then the left and the right vectors that are asked for.

    The vectors have derivatives whatever `enable_eigvec_derivs` is. `use_magma` is for GPUs.
    """
    _chosen("eig", implementation, "LAPACK")
    sides = bool(compute_right_eigenvectors), bool(compute_left_eigenvectors)
    return [*Eig(*sides)(square("eig", x))]


def eigh(
    x: Any,
    *,
    lower: bool = True,
    symmetrize_input: bool = True,
    sort_eigenvalues: bool = True,
    subset_by_index: Subset = None,
    implementation: EighImplementation | None = None,
) -> tuple[Value, Value]:
    """The eigenvectors and *then* the eigenvalues, which are always in ascending order."""
    _chosen("eigh", implementation, "QR")
    values, vectors = jnp.linalg.eigh(x, "L" if lower else "U", symmetrize_input)
    kept = subset_of("eigh", subset_by_index, values.shape[-1])
    return (vectors, values) if kept is None else (vectors[..., kept], values[..., kept])


def lu(x: Any) -> tuple[Value, Value, Value]:
    """Both factors in one matrix, LAPACK's pivots from 0, and the order of rows that they give."""
    factors, pivots = elimination.lu(matrices("lu", x))
    return factors, pivots, owned(elimination.row_order(pivots, factors.shape[-2]), pivots.dtype)


def lu_pivots_to_permutation(pivots: Any, permutation_size: int) -> Value:
    """The order of rows after row `i` is exchanged with row `pivots[..., i]`, for each `i`."""
    pivots = _integers("lu_pivots_to_permutation", pivots)
    fits = pivots.shape[-1] <= permutation_size
    _require("lu_pivots_to_permutation", fits, f"at most {permutation_size} pivots", pivots)
    return owned(elimination.row_order(pivots, int(permutation_size)), INT)


def qr(
    x: Any, *, pivoting: bool = False, full_matrices: bool = True, use_magma: bool | None = None
) -> tuple[Value, ...]:
    """`(Q, R)`, or with `pivoting`, `(Q, R, P)` such that `x[:, P] == Q @ R`."""
    x = matrices("qr", x)
    x, *order = pivot_columns(x) if pivoting else (x,)
    return *jnp.linalg.qr(x, "complete" if full_matrices else "reduced"), *order


def geqrf(a: Any) -> tuple[Value, Value]:
    """R with the Householder vectors of Q below its diagonal, and their scales."""
    return tuple(reflections.reflectors(matrices("geqrf", a)))


def geqp3(a: Any, jpvt: Any, *, use_magma: bool | None = None) -> tuple[Value, Value, Value]:
    """`geqrf` with pivots: `(packed, columns, scales)`, where the columns count from 1.

    Those that `jpvt` marks with a nonzero come first.
    """
    a, jpvt = matrices("geqp3", a), _integers("geqp3", jpvt)
    fits = jpvt.shape == a.shape[:-2] + a.shape[-1:]
    _require("geqp3", fits, "[..., m, n] and [..., n]", a, jpvt)
    return tuple(reflections.pivoted_reflectors(a, jpvt))


def _are_reflectors(a: Value, taus: Value) -> bool:
    is_stacked = a.ndim == taus.ndim + 1 > 1 and a.shape[:-2] == taus.shape[:-1]
    return is_stacked and taus.shape[-1] <= min(a.shape[-2:])


def householder_product(a: Any, taus: Any) -> Value:
    """The leading columns of the Q that `geqrf` packed, in the shape of `a`."""
    a, taus = floats(a, taus)
    fits = _are_reflectors(a, taus) and a.shape[-2] >= a.shape[-1]
    _require("householder_product", fits, "[..., m, n] and [..., k] with m >= n >= k", a, taus)
    return reflections.basis(a, taus)


def ormqr(a: Any, taus: Any, c: Any, *, left: bool = True, transpose: bool = False) -> Value:
    """`Q @ c` if `left`, or `c @ Q`, for the Q that `geqrf` packed. `transpose` also conjugates."""
    a, taus, c = floats(a, taus, c)
    fits = _are_reflectors(a, taus) and c.ndim == a.ndim and c.shape[:-2] == a.shape[:-2]
    fits = fits and c.shape[-2 if left else -1] == a.shape[-2]
    expected = f"[..., m, n], [..., k <= min(m, n)] and [..., {'m, p' if left else 'p, m'}]"
    _require("ormqr", fits, expected, a, taus, c)
    return reflections.Reflect(bool(left), bool(transpose))(a, taus, c)


def hessenberg(a: Any) -> tuple[Value, Value]:
    """The Hessenberg form with Householder vectors below its subdiagonal, and their scales."""
    return tuple(reflections.hessenberg(square("hessenberg", a)))


def tridiagonal(a: Any, *, lower: bool = True) -> tuple[Value, Value, Value, Value]:
    """Of a Hermitian matrix: the packed form, its diagonal and off-diagonal, and the scales."""
    return tuple(reflections.Tridiagonal(bool(lower))(square("tridiagonal", a)))


def schur(
    x: Any,
    *,
    compute_schur_vectors: bool = True,
    sort_eig_vals: bool = False,
    select_callable: None = None,
) -> list[Value]:
    """`[T, Z]` with `x == Z @ T @ Z.conj().T`, or `[T]`. They have no derivatives."""
    refuse("schur", sort_eig_vals=sort_eig_vals or None, select_callable=select_callable)
    return [*Schur()(square("schur", x))][: 1 + bool(compute_schur_vectors)]


def svd(
    x: Any,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: Subset = None,
    algorithm: SvdAlgorithm | None = None,
) -> Any:
    """`(U, S, Vh)`, or without `compute_uv` the singular values alone."""
    by_qr = _chosen("svd", algorithm, "DEFAULT", "DIVIDE_AND_CONQUER", "QR") == "QR"
    return singular(matrices("svd", x), full_matrices, compute_uv, subset_by_index, by_qr)


def symmetric_product(
    a_matrix: Any,
    c_matrix: Any,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    symmetrize_output: bool = False,
) -> Value:
    """`alpha * a @ a.T + beta * c`. With `symmetrize_output`, its lower triangle mirrored."""
    a, c = _real("symmetric_product", a_matrix, c_matrix)
    fits = a.ndim > 1 and c.shape == a.shape[:-1] + a.shape[-2:-1]
    _require("symmetric_product", fits, "[..., m, n] and [..., m, m]", a, c)
    result = jnp.add(matmul(a, swap(a)) * float(alpha), c * float(beta))
    return hermitian(result) if symmetrize_output else result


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
    factor = other[0] / jnp.where(pivot[0] == 0, 1, pivot[0])
    first, second, side = (x - factor * y for x, y in zip(other[1:], pivot[1:]))
    return (first, second, jnp.zeros_like(first), side), pivot


def tridiagonal_solve(dl: Any, d: Any, du: Any, b: Any, *, perturb_singular: bool = False) -> Value:
    """`x` such that `A @ x == b`, by elimination with partial pivoting.

    `dl`, `d` and `du` are the lower, main and upper diagonals of `A`, all of one length:
    `dl[..., 0]` and `du[..., -1]` are not read. With `perturb_singular`, a pivot that would
    make the result overflow is moved by a rounding error, as inverse iteration needs.
    """
    dl, d, du, b = floats(dl, d, du, b)
    fits = d.ndim > 0 and dl.shape == d.shape == du.shape == b.shape[:-1]
    _require("tridiagonal_solve", fits, "three of [..., n] and [..., n, k]", dl, d, du, b)
    if not b.size:
        return b
    dl, d, du = (jnp.moveaxis(x, -1, 0)[..., None] for x in (dl, d, du))
    du, b = du.at[-1].set(0), jnp.moveaxis(b, -2, 0)
    first = d[0], du[0], jnp.zeros_like(d[0]), b[0]
    last, rows = scan(_eliminate, first, (dl[1:], d[1:], du[1:], b[1:]))
    if perturb_singular:
        info, entries = np.finfo(b.dtype), jnp.concatenate([*rows[:3], last[0][None]])
        nudge = jnp.maximum(info.eps * jnp.max(abs(entries), 0), info.tiny / info.eps)

    def over(side: Value, pivot: Value) -> Value:
        if perturb_singular:
            is_small = abs(pivot) <= abs(side) * info.tiny
            pivot = jnp.where(is_small, pivot + jnp.where(pivot.real < 0, -nudge, nudge), pivot)
        return jnp.divide(side, pivot)

    def substitute(later: tuple[Value, Value], row: list[Value]) -> tuple[Any, Value]:
        x = over(row[3] - row[1] * later[0] - row[2] * later[1], row[0])
        return (x, later[0]), x

    end = over(last[3], last[0])
    _, x = scan(substitute, (end, jnp.zeros_like(end)), rows, reverse=True)
    return jnp.moveaxis(jnp.concatenate([x, end[None]]), 0, -2)


compile_repeats(__name__)
publish(__name__)
