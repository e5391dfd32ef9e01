"""Linear systems. A right-hand side with one axis fewer than the matrices is a stack of vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value, broadcast_shapes
from functrans.lowering.scalar import INDEX
from functrans.numpy.linalg.arguments import floats, square, system
from functrans.numpy.operands import operand
from functrans.primitives.calls.checks import Check
from functrans.primitives.linalg import elimination
from functrans.primitives.linalg.fortran import INT
from functrans.primitives.linalg.matrices import adjoint, conj, hermitian, swap, triangle
from functrans.primitives.linalg.schur import sylvester
from functrans.primitives.linalg.triangular import TriangularSolve, cholesky, cholesky_solve
from functrans.transforms.primitives.reshaping import broadcast_to

__all__ = ["cho_solve", "det", "inv", "lu_solve", "solve", "solve_sylvester", "solve_triangular"]


def _solved(name: str, a: Any, b: Any, method: Callable[[Value, Value], Value]) -> Value:
    a, b = floats(a, b)
    is_vector = b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape[-1] == a.shape[-1])
    x = method(*system(name, a, b, is_vector))
    return x[..., 0] if is_vector else x


def _letter(trans: int | str) -> str:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return trans if isinstance(trans, str) else "NTC"[trans]


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Value:
    how = _letter(trans)
    turn = {"N": operand, "T": swap, "C": adjoint}[how]
    substitute = TriangularSolve(bool(lower) == (how == "N"), bool(unit_diagonal))
    return _solved("solve_triangular", a, b, lambda a, b: substitute(turn(a), b))


def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Value:
    c, lower = c_and_lower
    return _solved("cho_solve", c, b, lambda c, b: cholesky_solve(c if lower else adjoint(c), b))


def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    factors, pivots, how = square("lu_solve", lu_and_piv[0]), operand(lu_and_piv[1]), _letter(trans)
    if pivots.shape != factors.shape[:-1] or pivots.dtype.kind not in "iu":
        raise ValueError(f"lu_solve: the pivots must be integers of shape {factors.shape[:-1]}")
    check = Check(range(factors.shape[-1]), IndexError, "lu_solve: the pivot {} is not a row")
    check.on_all(operand(pivots, INDEX))

    def method(lu: Value, b: Value) -> Value:
        lu = conj(lu) if how == "C" else lu
        return elimination.lu_solve(lu, operand(pivots, INT), b, transposed=how != "N")

    return _solved("lu_solve", factors, b, method)


def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = True,
    assume_a: str = "gen",
) -> Value:
    """Unless `assume_a` is "gen", only one triangle of `a` is read."""
    if assume_a not in ("gen", "sym", "her", "pos"):
        raise ValueError(f"solve: assume_a is 'gen', 'sym', 'her' or 'pos', not {assume_a!r}")

    def method(a: Value, b: Value) -> Value:
        if assume_a == "pos":
            return cholesky_solve(cholesky(a if lower else adjoint(a)), b)
        if assume_a == "her":
            a = hermitian(a if lower else adjoint(a))
        elif assume_a == "sym":
            a = jnp.add(triangle(a, lower), swap(triangle(a, lower, strict=True)))
        return elimination.solve(a, b)

    return _solved("solve", a, b, method)


def solve_sylvester(A: Any, B: Any, C: Any, *, method: str = "schur", tol: float = 1e-8) -> Value:
    """`X` such that `A @ X + X @ B == C`. It is NaN if `A` and `-B` share an eigenvalue."""
    if method != "schur" or tol != 1e-8:
        raise NotImplementedError("solve_sylvester does not support another 'method' or 'tol'")
    a, b, c = floats(A, B, C)
    a, b = square("solve_sylvester", a), square("solve_sylvester", b)
    if c.shape[-2:] != (a.shape[-1], b.shape[-1]):
        raise ValueError(f"solve_sylvester: the shapes {a.shape}, {b.shape} and {c.shape} differ")
    stack = broadcast_shapes("solve_sylvester", *(x.shape[:-2] for x in (a, b, c)))
    return sylvester(*(broadcast_to(x, stack + x.shape[-2:]) for x in (a, b, c)))


def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    return jnp.linalg.inv(a)


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    return jnp.linalg.det(a)
