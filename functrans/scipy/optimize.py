"""SciPy's minimisers over pytrees, with exact compiled derivatives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

import functrans.numpy as jnp
from functrans.api.compiling import jit
from functrans.api.derivatives import grad, jvp, value_and_grad
from functrans.api.jacobians import hessian
from functrans.api.staging import Subject
from functrans.core import tree
from functrans.core.errors import DifferentiationError
from functrans.core.interpret import cut, inline
from functrans.core.jaxpr import Jaxpr
from functrans.core.trace import adopt
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Value, is_inexact, type_of
from functrans.flatten_util import ravel_pytree
from functrans.primitives.calls.callbacks import PureCallback
from functrans.transforms.primitives.elementwise import convert

__all__ = ["OptimizeResults", "minimize"]

#: What each of SciPy's methods can use. Where it takes either, products spare the whole Hessian.
_TAKES = {
    "bfgs": {"jac"},
    "cg": {"jac"},
    "l-bfgs-b": {"jac", "bounds"},
    "slsqp": {"jac", "bounds"},
    "tnc": {"jac", "bounds"},
    "newton-cg": {"jac", "hessp"},
    "trust-ncg": {"jac", "hessp"},
    "trust-krylov": {"jac", "hessp"},
    "trust-constr": {"jac", "hessp", "bounds"},
    "dogleg": {"jac", "hess"},
    "trust-exact": {"jac", "hess"},
    "cobyla": {"bounds"},
    "cobyqa": {"bounds"},
    "nelder-mead": {"bounds"},
    "powell": {"bounds"},
}
_COUNTS = ("status", "nfev", "njev", "nit")


class OptimizeResults(NamedTuple):
    """The outcome of `minimize`. `status` and the counts are those of SciPy's method."""

    x: Tree
    success: Value
    status: Value
    fun: Value
    #: The gradient at `x`, as a like tree. None for a method that uses no derivative.
    jac: Tree
    #: BFGS's estimate, over the leaves as `ravel_pytree` joins them. None for other methods.
    hess_inv: Value
    nfev: Value
    njev: Value
    nit: Value


class _Problem:
    """A traced objective of one vector, which SciPy minimises each time that it is called."""

    def __init__(self, jaxpr: Jaxpr, method: str, settings: dict[str, Any]) -> None:
        self.method, self.settings, self.takes = method, settings, _TAKES[method]
        vector, (scalar,) = jaxpr.in_types[-1], jaxpr.out_types
        self.consts = len(jaxpr.invars) - 1
        self.types = {"x": vector, "fun": scalar, "success": ArrayType((), np.dtype(bool))}
        self.types |= dict.fromkeys(_COUNTS, ArrayType((), np.dtype(int)))
        if "jac" in self.takes:
            self.types["jac"] = vector
        if method == "bfgs":
            self.types["hess_inv"] = vector.with_shape(vector.shape * 2)

        # SciPy's side is float64 throughout, whatever the objective computes in.
        def value(x: Value, *consts: Value) -> Value:
            (y,) = inline(jaxpr, [*consts, convert(x, vector.dtype)])
            return convert(y, np.dtype(float))

        def product(x: Value, v: Value, *consts: Value) -> Value:
            return jvp(lambda x: grad(value)(x, *consts), (x,), (jnp.asarray(v, float),))[1]

        self.objective = jit(value_and_grad(value) if "jac" in self.takes else value)
        self.curvature = {"hess": jit(hessian(value)), "hessp": jit(product)}

    def __call__(self, _: Sequence[ArrayType], *arrays: np.ndarray) -> list[np.ndarray]:
        consts, (start,), bounds = cut(arrays, self.consts, 1)
        found = scipy.optimize.minimize(
            self.objective,
            start.astype(float),
            tuple(consts),
            self.method,
            jac="jac" in self.takes or None,
            bounds=scipy.optimize.Bounds(*bounds) if bounds else None,
            **{name: f for name, f in self.curvature.items() if name in self.takes},
            **self.settings,
        )
        if "jac" in self.takes:
            # Some methods report the gradient of an earlier point, or that of their constraints.
            found["jac"] = self.objective(found.x, *consts)[1]
        # A method omits what it does not count.
        found = dict.fromkeys(_COUNTS, 0) | found
        return [np.array(found[name], type_.dtype) for name, type_ in self.types.items()]


def _real(x: Any) -> Value:
    x = jnp.asarray(x)
    if x.dtype.kind == "c":
        raise TypeError("minimize takes real parameters. Pass the real and imaginary parts apart.")
    return x if is_inexact(x) else jnp.asarray(x, float)


def _flat_bound(bound: Tree, x0: Tree, absent: float) -> Value:
    leaves, structure = tree.flatten(x0)
    limits = (absent if limit is None else limit for limit in tree.spread_prefix(bound, structure))
    full = [
        jnp.broadcast_to(jnp.asarray(limit, float), x.shape) for limit, x in zip(limits, leaves)
    ]
    return ravel_pytree(full)[0]


def minimize(
    fun: Callable[..., Any],
    x0: Tree,
    args: tuple[Any, ...] = (),
    *,
    method: str = "BFGS",
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
    lower: Tree = None,
    upper: Tree = None,
) -> OptimizeResults:
    """Minimise the real scalar `fun(x, *args)` over the pytree `x`, starting from `x0`.

    `method`, `tol` and `options` are those of `scipy.optimize.minimize`, which is handed compiled
    gradients, Hessians or Hessian-vector products, whichever the method uses. `lower` and `upper`
    are bounds, as trees like `x0` in which one number, or None, may stand for a whole subtree.

    It works under `jit` and `vmap`, by calling back into Python. The result has no derivative:
    `lax.custom_root` can give it one.
    """
    subject, name = Subject("minimize", fun), str(method).lower()
    if name not in _TAKES:
        raise ValueError(f"{subject}: the method {method!r} is none of {', '.join(_TAKES)}")
    if not isinstance(args, tuple):
        raise TypeError(f"{subject}: args must be a tuple, not {type(args).__name__}")
    x0 = tree.map_leaves(_real, x0)
    start, unravel = ravel_pytree(x0)
    if not start.size:
        raise ValueError(f"{subject}: x0 holds no number to vary")
    bounds = []
    if lower is not None or upper is not None:
        if "bounds" not in _TAKES[name]:
            able = ", ".join(name for name, takes in _TAKES.items() if "bounds" in takes)
            raise ValueError(f"{subject}: the method {method!r} takes no bounds. These do: {able}")
        bounds = [_flat_bound(lower, x0, -np.inf), _flat_bound(upper, x0, np.inf)]

    call = lambda inputs: fun(unravel(inputs[0]), *args)
    explain = lambda _: f"the argument {subject.parameter(0)} of {subject}."
    staged = subject.stage(call, [start], explain=explain, compiling=True)
    gives = staged.structure.unflatten(map(type_of, staged.jaxpr.outvars))
    if type(gives) is not ArrayType or gives.shape or gives.dtype.kind != "f":
        raise DifferentiationError(f"{subject}: it must return a real scalar, not {gives}")

    problem = _Problem(staged.jaxpr, name, {"tol": tol, "options": dict(options or {})})
    solve = PureCallback(str(subject), tuple(problem.types.values()), problem, "sequential")
    found = dict(zip(problem.types, map(adopt, solve(*staged.operands([start, *bounds])))))
    trees = {key: unravel(found[key]) for key in ("x", "jac") if key in found}
    return OptimizeResults(**({"jac": None, "hess_inv": None} | found | trees))
