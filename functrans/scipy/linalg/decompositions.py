"""Factorisations, in SciPy's conventions."""

from __future__ import annotations

from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats, matrices, square, symmetrized, system
from functrans.numpy.linalg.decompositions import singular
from functrans.numpy.operands import refuse
from functrans.primitives.linalg import elimination
from functrans.primitives.linalg.elimination import row_order, take_rows
from functrans.primitives.linalg.matrices import (
    adjoint,
    as_row,
    hermitian,
    matmul,
    on_diagonal,
    triangle,
)
from functrans.primitives.linalg.orthogonal import pivot_columns, unitary_factor
from functrans.primitives.linalg.schur import Schur
from functrans.primitives.linalg.triangular import TriangularSolve
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

__all__ = ["cho_factor", "cholesky", "eigh", "lu", "lu_factor", "polar", "qr", "schur", "svd"]


def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Value:
    """The factor, from the same triangle of `a`. It is NaN unless `a` is positive definite."""
    return jnp.linalg.cholesky(a, upper=not lower, symmetrize_input=False)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Value, bool]:
    return cholesky(a, lower), lower


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Value, Value]:
    return tuple(elimination.lu(matrices("lu_factor", a)))


def lu(
    a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Value, ...]:
    factors, pivots = lu_factor(a)
    m, k = factors.shape[-2], pivots.shape[-1]
    lower, upper = triangle(factors[..., :k], True), triangle(factors[..., :k, :], False)
    lower = select(on_diagonal(lower.shape), lower.dtype.type(1), lower)
    if permute_l:
        return take_rows(lower, row_order(pivots, m, inverse=True)), upper
    places = jnp.arange(m)[:, None] == as_row(row_order(pivots, m))
    return convert(places, np.finfo(factors.dtype).dtype), lower, upper


def eigh(
    a: Any,
    b: Any = None,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: None = None,
    type: int = 1,
    check_finite: bool = True,
) -> Any:
    """The eigenvalues and vectors of `a`, or with a positive definite `b`, of `a v = w b v`."""
    refuse("eigh", eigvals=eigvals, type=None if type == 1 else type)
    whole = lambda x: hermitian(square("eigh", x) if lower else adjoint(square("eigh", x)))
    if b is None:
        a = whole(a)
    else:
        a, b = map(whole, floats(a, b))
        b, a = system("eigh", b, a, is_vector=False)
        factor, whiten = cholesky(b, lower=True), TriangularSolve(True)
        a = whiten(factor, adjoint(whiten(factor, a)))
    if eigvals_only:
        return jnp.linalg.eigvalsh(a, symmetrize_input=False)
    w, v = jnp.linalg.eigh(a, symmetrize_input=False)
    return w, v if b is None else TriangularSolve(False)(adjoint(factor), v)


def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Value, ...]:
    if mode not in ("full", "r", "economic"):
        raise ValueError(f"qr: the mode is 'full', 'economic' or 'r', not {mode!r}")
    a = matrices("qr", a)
    a, *order = pivot_columns(a) if pivoting else (a,)
    q, r = jnp.linalg.qr(a, "complete" if mode == "full" else "reduced")
    if mode != "r":
        return q, r, *order
    below = jnp.zeros((*a.shape[:-2], a.shape[-2] - r.shape[-2], a.shape[-1]), a.dtype)
    return jnp.concatenate([r, below], -2), *order


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    if lapack_driver not in ("gesdd", "gesvd"):
        raise ValueError(f"svd: the driver is 'gesdd' or 'gesvd', not {lapack_driver!r}")
    return singular(matrices("svd", a), full_matrices, compute_uv, by_qr=lapack_driver == "gesvd")


def schur(a: Any, output: str = "real") -> tuple[Value, Value]:
    """`(T, Z)` with `a == Z @ T @ Z.conj().T`. They have no derivatives."""
    if output not in ("real", "complex"):
        raise ValueError(f"schur: the output is 'real' or 'complex', not {output!r}")
    a = square("schur", a)
    return tuple(Schur()(a if output == "real" else convert(a, np.result_type(a.dtype, 1j))))


def polar(
    a: Any,
    side: str = "right",
    *,
    method: str = "qdwh",
    eps: None = None,
    max_iterations: None = None,
) -> tuple[Value, Value]:
    """`(u, p)` with `a == u @ p`, or on the left `p @ u`. Either `method` is done by the SVD."""
    refuse("polar", eps=eps, max_iterations=max_iterations)
    if side not in ("left", "right") or method not in ("qdwh", "svd"):
        raise ValueError(f"polar: there is no side {side!r} with the method {method!r}")
    a = matrices("polar", a)
    u = unitary_factor(a)
    return u, symmetrized(matmul(adjoint(u), a) if side == "right" else matmul(a, adjoint(u)))
