"""Krylov solvers for `A x = b`, where `x` and `b` are pytrees and `A` is a matrix or a function.

Each stops when the residual's norm is at most `max(tol * norm(b), atol)`, or after `maxiter`
steps, and returns `(x, None)`. `M` approximates the inverse of `A`. A derivative is another solve
to `tol`, so it is that of the exact solution, and is right only if the solver converges.

`on_failure` says what a solve does if it ends short of its tolerance, be it that of the value or
that of a derivative: "ignore" returns the last iterate, as JAX does, "nan" returns NaN, and "raise"
raises `numpy.linalg.LinAlgError`, under `jit` too.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import scipy.sparse

import functrans.numpy as jnp
from functrans.api.control.loops import while_loop
from functrans.core import tree
from functrans.core.array import is_array_like
from functrans.core.tree import Tree
from functrans.core.types import Value
from functrans.lax.implicit import custom_linear_solve
from functrans.numpy.linalg import norm
from functrans.numpy.linalg.arguments import floats, square
from functrans.primitives.calls.checks import Check
from functrans.primitives.linalg.triangular import TriangularSolve
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.sparse.matrix import Matrix, from_scipy

__all__ = ["bicgstab", "cg", "gmres"]

Operator: TypeAlias = Callable[[Value], Value]
#: An iterate, its residual, and whatever else a method carries from step to step.
State: TypeAlias = tuple[Value, ...]
OnFailure: TypeAlias = Literal["ignore", "nan", "raise"]


class _Space:
    """Pytrees like `b`, as flat vectors of one dtype."""

    def __init__(self, name: str, b: Tree, *others: Any) -> None:
        leaves, self.structure = tree.flatten(b)
        self.name, self.shapes = name, [jnp.shape(x) for x in leaves]
        self.dtype = floats(*leaves, *filter(is_array_like, others))[0].dtype

    def flat(self, x: Tree, what: str) -> Value:
        leaves, structure = tree.flatten(x)
        if (structure, shapes := [jnp.shape(x) for x in leaves]) != (self.structure, self.shapes):
            raise ValueError(
                f"{self.name}: {what} is {tree.sketch(structure)} with the shapes {shapes}, "
                f"but b is {tree.sketch(self.structure)} with {self.shapes}"
            )
        vector = jnp.concatenate([jnp.ravel(leaf) for leaf in leaves])
        if vector.dtype.kind == "c" != self.dtype.kind:
            raise TypeError(f"{self.name}: {what} is complex, so b must be complex too")
        return jnp.asarray(vector, self.dtype)

    def unflat(self, x: Value) -> Tree:
        ends = itertools.accumulate((int(np.prod(shape)) for shape in self.shapes), initial=0)
        spans = zip(itertools.pairwise(ends), self.shapes)
        return self.structure.unflatten([jnp.reshape(x[a:b], shape) for (a, b), shape in spans])

    def operator(self, A: Any, what: str) -> Operator:
        if A is None:
            return lambda x: x
        if is_array_like(A):
            A = partial(jnp.matmul, square(self.name, A))
        elif not callable(A):
            if not hasattr(A, "__matmul__"):
                raise TypeError(
                    f"{self.name}: {what} must be a matrix or a function, not {A!r:.60}"
                )
            A = partial(operator.matmul, A)
        return lambda x: self.flat(A(self.unflat(x)), f"{what}(x)")


@np.errstate(all="ignore")
def _solve(
    name: str,
    method: Callable[..., Any],
    A: Any,
    b: Tree,
    x0: Tree,
    tol: Any,
    atol: Any,
    maxiter: Any,
    M: Any,
    on_failure: OnFailure,
) -> tuple[Tree, None]:
    if on_failure not in get_args(OnFailure):
        raise ValueError(f"{name}: on_failure is 'ignore', 'nan' or 'raise', not {on_failure!r}")
    A, M = (from_scipy(x) if scipy.sparse.issparse(x) else x for x in (A, M))
    space = _Space(name, b, *(x.data if isinstance(x, Matrix) else x for x in (A, M)))
    load, precondition = space.flat(b, "b"), space.operator(M, "M")
    guess = jnp.zeros_like(load) if x0 is None else space.flat(x0, "x0")
    given, limit = stop_gradient(load), 10 * load.size if maxiter is None else maxiter
    eps = np.finfo(space.dtype).eps

    def iterate(purpose: str, matvec: Operator, rhs: Value) -> Value:
        # The guess and `atol` are in the units of `b`, so a derivative's solve takes neither.
        is_b, length = jnp.all(rhs == given), norm(rhs)
        unit = jnp.where(length == 0, 1, length)
        goal = jnp.maximum(tol, jnp.where(is_b, atol / unit, eps))
        x, rhs = jnp.where(is_b & (length != 0), guess, 0) / unit, rhs / unit
        rest, step = method(matvec, precondition, rhs, residual := rhs - matvec(x), goal)
        steps, (x, residual, *_) = while_loop(
            lambda s: (s[0] < limit) & (_squared(s[1][1]) > goal**2),
            lambda s: (s[0] + 1, step(*s[1])),
            (0, (x, residual, *rest)),
        )
        if on_failure == "ignore":
            return jnp.where(jnp.all(jnp.isfinite(residual)), x * unit, np.nan)
        # No tolerance can be met below rounding. And a residual that a recurrence keeps can drift
        # far from the true one, as it does if `A` is singular.
        converged = _squared(residual) <= jnp.maximum(goal, 64 * eps) ** 2
        converged = converged & (norm(rhs - matvec(x)) <= goal + np.sqrt(eps))
        if on_failure == "raise":
            message = (
                f"{name} had not converged after {{}} iterations, in {purpose}. Raise maxiter or "
                "tol, or give a preconditioner M. If that does not help, A may be singular."
            )
            Check(range(-1, 0), np.linalg.LinAlgError, message)(jnp.where(converged, -1, steps))
        return jnp.where(converged, x * unit, np.nan)

    symmetric = method is _cg and space.dtype.kind == "f"
    forwards = partial(iterate, "the solve for x or for a derivative of x")
    backwards = partial(iterate, "the backward solve for a gradient")
    x = custom_linear_solve(space.operator(A, "A"), load, forwards, backwards, symmetric)
    return space.unflat(x), None


def _squared(x: Value) -> Value:
    return jnp.vdot(x, x).real


def _ratio(x: Value, y: Value) -> Value:
    """The step `x / y`, which is 0 once there is nothing left to gain."""
    return jnp.where(x == 0, 0, x / y)


def _cg(A: Operator, M: Operator, b: Value, r: Value, goal: Value) -> tuple[State, Any]:
    def step(x: Value, r: Value, p: Value, energy: Value) -> State:
        image = A(p)
        alpha = _ratio(energy, jnp.vdot(p, image).real)
        x, r = x + alpha * p, r - alpha * image
        left = jnp.vdot(r, z := M(r)).real
        return x, r, z + _ratio(left, energy) * p, left

    return (z := M(r), jnp.vdot(r, z).real), step


def _bicgstab(A: Operator, M: Operator, b: Value, r: Value, goal: Value) -> tuple[State, Any]:
    def step(x: Value, r: Value, p: Value, shadow: Value) -> State:
        rho, image = jnp.vdot(shadow, r), A(first := M(p))
        alpha = rho / jnp.vdot(shadow, image)
        s = r - alpha * image
        t = A(second := M(s))
        omega = _ratio(jnp.vdot(t, s), jnp.vdot(t, t))
        x, r = x + alpha * first + omega * second, s - omega * t
        following = jnp.vdot(shadow, r)
        p = r + following / rho * (alpha / omega) * (p - omega * image)
        # Once the residual is at right angles to its shadow, the recurrence must start again.
        lost = jnp.abs(following) <= np.finfo(r.dtype).eps * norm(shadow) * norm(r)
        return x, r, jnp.where(lost, r, p), jnp.where(lost, r, shadow)

    return (r, r), step


def _gmres(
    restart: int, A: Operator, M: Operator, b: Value, r: Value, goal: Value
) -> tuple[State, Any]:
    size = max(min(restart, b.size), 1)

    def extend(state: State) -> State:
        """Add a vector to the basis, and a rotation that keeps the projected `A` triangular."""
        k, basis, rotations, triangle = state
        v, column = A(M(basis[k])), 0
        # Gram-Schmidt is accurate if it is done twice.
        for _ in range(2):
            overlaps = jnp.conj(basis) @ v
            v, column = v - overlaps @ basis, column + overlaps
        column, below = rotations @ column, norm(v)
        radius = jnp.hypot(jnp.abs(column[k]), below)
        c, s, upper, lower = column[k] / radius, below / radius, rotations[k], rotations[k + 1]
        rotations = rotations.at[k].set(jnp.conj(c) * upper + s * lower)
        rotations = rotations.at[k + 1].set(c * lower - s * upper)
        triangle = triangle.at[:, k].set(column.at[k].set(radius)[:size])
        return k + 1, basis.at[k + 1].set(_ratio(v, below)), rotations, triangle

    def cycle(x: Value, r: Value) -> State:
        length = norm(r)
        basis = jnp.zeros((size + 1, b.size), b.dtype).at[0].set(r / length)
        k, basis, rotations, triangle = while_loop(
            lambda s: (s[0] < size) & (length * jnp.abs(s[2][s[0], 0]) > goal),
            extend,
            (0, basis, jnp.eye(size + 1, dtype=b.dtype), jnp.eye(size, dtype=b.dtype)),
        )
        load = jnp.where(jnp.arange(size) < k, length * rotations[:size, 0], 0)
        x = x + M(TriangularSolve(False)(triangle, load[:, None])[:, 0] @ basis[:size])
        return x, b - A(x)

    return (), cycle


def cg(
    A: Any,
    b: Tree,
    x0: Tree = None,
    *,
    tol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    on_failure: OnFailure = "ignore",
) -> tuple[Tree, None]:
    """Conjugate gradients, for an `A` that is Hermitian and positive definite."""
    return _solve("cg", _cg, A, b, x0, tol, atol, maxiter, M, on_failure)


def bicgstab(
    A: Any,
    b: Tree,
    x0: Tree = None,
    *,
    tol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    on_failure: OnFailure = "ignore",
) -> tuple[Tree, None]:
    """Stabilised biconjugate gradients, for a general `A`. The result is NaN if it breaks down."""
    return _solve("bicgstab", _bicgstab, A, b, x0, tol, atol, maxiter, M, on_failure)


def gmres(
    A: Any,
    b: Tree,
    x0: Tree = None,
    *,
    tol: float = 1e-5,
    atol: float = 0.0,
    restart: int = 20,
    maxiter: int | None = None,
    M: Any = None,
    solve_method: str = "batched",
    on_failure: OnFailure = "ignore",
) -> tuple[Tree, None]:
    """GMRES, for a general `A`. `maxiter` counts cycles of up to `restart` steps.

    With either `solve_method`, a cycle ends as soon as it has converged.
    """
    if solve_method not in ("batched", "incremental"):
        raise ValueError(f"gmres: solve_method is 'batched' or 'incremental', not {solve_method!r}")
    if operator.index(restart) < 1:
        raise ValueError(f"gmres: restart must be positive, not {restart}")
    return _solve("gmres", partial(_gmres, restart), A, b, x0, tol, atol, maxiter, M, on_failure)
