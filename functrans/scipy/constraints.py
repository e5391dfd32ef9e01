"""Internal: SciPy's constraints and bounds as `minimize` takes them, and their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint
from scipy.sparse.linalg import LinearOperator

import functrans.numpy as jnp
from functrans import sparse
from functrans.api.compiling import jit
from functrans.api.derivatives import grad, jvp
from functrans.core.types import Value

#: A Hessian that takes more sweeps costs more than the products that a step asks of it.
MAX_SWEEPS = 100


def sorted_out(what: str, given: Any, size: int) -> tuple[list[Any], list[Any]]:
    """The nonlinear constraints, which dicts become, and the linear ones."""
    nonlinear, linear = [], []
    for k, x in enumerate(given if isinstance(given, Sequence) else [given]):
        name = f"{what}: constraints[{k}]"
        if isinstance(x, LinearConstraint):
            if x.A.shape[1] != size:
                raise ValueError(f"{name} has {x.A.shape[1]} columns, but x0 has {size} numbers")
            linear.append(x)
        elif isinstance(x, NonlinearConstraint):
            nonlinear.append(x)
        elif isinstance(x, Mapping):
            nonlinear.append(_from_dict(name, x))
        else:
            raise TypeError(
                f"{name} must be SciPy's NonlinearConstraint or LinearConstraint, or a dict such "
                f"as {{'type': 'eq', 'fun': f}}, not {type(x).__name__}"
            )
    return nonlinear, linear


def _from_dict(name: str, given: Mapping[str, Any]) -> NonlinearConstraint:
    kind, fun, args = str(given.get("type")).lower(), given.get("fun"), given.get("args", ())
    if kind not in ("eq", "ineq") or not callable(fun):
        raise ValueError(f"{name} needs a 'type' of 'eq' or 'ineq', and a function 'fun'")
    bound = wraps(fun)(lambda x: fun(x, *args))
    return NonlinearConstraint(bound, 0, 0 if kind == "eq" else np.inf)


def limits(what: str, lower: Any, upper: Any, size: int) -> list[Value]:
    """Both as vectors of `size`, where one number may stand for all."""
    sides = [jnp.ravel(jnp.asarray(side, float)) for side in (lower, upper)]
    for side in sides:
        if side.size not in (1, size):
            raise ValueError(f"{what} has {side.size} limits on one side, for {size} numbers")
    return [jnp.broadcast_to(side, (size,)) for side in sides]


def flat_bounds(what: str, bounds: Any, size: int) -> list[Value]:
    if isinstance(bounds, Bounds):
        return limits(f"{what}: bounds", bounds.lb, bounds.ub, size)
    try:
        pairs = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in bounds]
    except (TypeError, ValueError):
        raise TypeError(
            f"{what}: bounds must be SciPy's Bounds, or a (min, max) for each number of x0. For "
            "trees like x0, pass lower and upper."
        ) from None
    return limits(f"{what}: bounds", [a for a, _ in pairs], [b for _, b in pairs], size)


def curvature(function: Callable[..., Value], *examples: np.ndarray) -> Callable[..., Any]:
    """The Hessian for trust-constr: a sparse matrix, or if it is far from sparse, an operator."""
    # A sweep gives at most one entry of each row, and its mirror image.
    hessian = sparse.Derivative(
        2, function, 0, False, False, limit=2 * MAX_SWEEPS * examples[0].size
    )
    with suppress(sparse.TooDenseError):
        if hessian.colouring(*examples).sweeps <= MAX_SWEEPS:
            compiled = jit(hessian)
            return lambda *arguments: compiled(*arguments).to_scipy()

    @jit
    def product(v: Value, x: Value, *rest: Value) -> Value:
        return jvp(lambda x: grad(function)(x, *rest), (x,), (jnp.ravel(v).astype(float),))[1]

    def operator(*arguments: np.ndarray) -> LinearOperator:
        point = [*map(np.array, arguments)]
        return LinearOperator(
            (len(point[0]),) * 2, lambda v: np.array(product(v, *point)), dtype=float
        )

    return operator


def differentiated(
    method: str, function: Callable[[Value], Value], start: np.ndarray, **settings: Any
) -> NonlinearConstraint:
    """A constraint on a vector, with the derivatives that `method` uses."""
    values, slopes = jit(function), jit(sparse.jacobian(function))
    if method == "slsqp":
        settings["jac"] = lambda x: slopes(x).to_scipy().toarray()
    elif method == "trust-constr":
        settings["jac"] = lambda x: slopes(x).to_scipy()
        weighted = lambda x, multipliers: jnp.sum(multipliers * function(x))
        settings["hess"] = curvature(weighted, start, settings["lb"])
    return NonlinearConstraint(lambda x: np.array(values(x)), **settings)
