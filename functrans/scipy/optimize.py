"""SciPy's minimisers over pytrees, with exact compiled derivatives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

import functrans.numpy as jnp
from functrans.api.compiling import jit
from functrans.api.derivatives import grad, jvp, value_and_grad
from functrans.api.jacobians import hessian
from functrans.api.staging import Subject, parameters
from functrans.core import tree
from functrans.core.errors import DifferentiationError, describe
from functrans.core.interpret import cut, inline
from functrans.core.jaxpr import Jaxpr
from functrans.core.pruning import prune
from functrans.core.trace import adopt
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Value, is_inexact, type_of
from functrans.flatten_util import ravel_pytree
from functrans.primitives.host.callbacks import PureCallback
from functrans.scipy.constraints import curvature, differentiated, flat_bounds, limits, sorted_out
from functrans.transforms.primitives.elementwise import convert

__all__ = ["OptimizeResults", "minimize"]

#: What each of SciPy's methods can use. Where it takes either, products spare the whole Hessian.
_TAKES = {
    "bfgs": {"jac"},
    "cg": {"jac"},
    "l-bfgs-b": {"jac", "bounds"},
    "slsqp": {"jac", "bounds", "constraints"},
    "tnc": {"jac", "bounds"},
    "newton-cg": {"jac", "hessp"},
    "trust-ncg": {"jac", "hessp"},
    "trust-krylov": {"jac", "hessp"},
    "trust-constr": {"jac", "sparse", "bounds", "constraints"},
    "dogleg": {"jac", "hess"},
    "trust-exact": {"jac", "hess"},
    "cobyla": {"bounds", "constraints"},
    "cobyqa": {"bounds", "constraints"},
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
    """A traced function of one vector, which SciPy minimises each time that it is called.

    Its results are the objective, and then a vector for each nonlinear constraint. `feasible` has
    `keep_feasible` for the bounds and then for each of those.
    """

    def __init__(
        self, jaxpr: Jaxpr, method: str, feasible: Sequence[Any], settings: dict[str, Any]
    ) -> None:
        self.method, self.settings, self.takes = method, settings, _TAKES[method]
        self.jaxpr, self.feasible = jaxpr, feasible
        vector, scalar = jaxpr.in_types[-1], jaxpr.out_types[0]
        self.consts = len(jaxpr.invars) - 1
        self.types = {"x": vector, "fun": scalar, "success": ArrayType((), np.dtype(bool))}
        self.types |= dict.fromkeys(_COUNTS, ArrayType((), np.dtype(int)))
        if "jac" in self.takes:
            self.types["jac"] = vector
        if method == "bfgs":
            self.types["hess_inv"] = vector.with_shape(vector.shape * 2)

        def value(x: Value, *consts: Value) -> Value:
            return self._result(0, consts, x)

        def product(x: Value, v: Value, *consts: Value) -> Value:
            return jvp(lambda x: grad(value)(x, *consts), (x,), (jnp.asarray(v, float),))[1]

        self.objective = jit(value_and_grad(value) if "jac" in self.takes else value)
        self.curvature = {"hess": jit(hessian(value)), "hessp": jit(product)}

    def _result(self, position: int, consts: Sequence[Value], x: Value) -> Value:
        """SciPy's side is float64 throughout, whatever the function computes in."""
        jaxpr = prune(self.jaxpr, [k == position for k in range(len(self.jaxpr.outvars))])[0]
        (y,) = inline(jaxpr, [*consts, convert(x, jaxpr.invars[-1].dtype)])
        return convert(y, np.dtype(float))

    def __call__(self, _: Sequence[ArrayType], *arrays: np.ndarray) -> list[np.ndarray]:
        count = len(self.jaxpr.outvars) - 1
        consts, (start,), sides, bounds = cut(arrays, self.consts, 1, 2 * count)
        start, sides = np.array(start, float), [*map(np.array, sides)]
        settings = self.settings | {k: f for k, f in self.curvature.items() if k in self.takes}
        # Sparse derivatives close over the constants, whose indices decide their patterns.
        part = lambda position: partial(self._result, position, consts)
        if "sparse" in self.takes:
            hessian = curvature(part(0), start)
            settings["hess"] = lambda x, *_: hessian(x)
        settings["constraints"] = settings["constraints"] + [
            differentiated(
                self.method, part(k), start, lb=lb, ub=ub, keep_feasible=self.feasible[k]
            )
            for k, (lb, ub) in enumerate(zip(sides[::2], sides[1::2]), 1)
        ]
        found = scipy.optimize.minimize(
            self.objective,
            start,
            tuple(consts),
            self.method,
            jac="jac" in self.takes or None,
            bounds=scipy.optimize.Bounds(bounds[0], bounds[1], self.feasible[0])
            if bounds
            else None,
            **settings,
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
    given = (absent if limit is None else limit for limit in tree.spread_prefix(bound, structure))
    full = [jnp.broadcast_to(jnp.asarray(limit, float), x.shape) for limit, x in zip(given, leaves)]
    return ravel_pytree(full)[0]


def _on_trees(callback: Callable[..., Any], unravel: Callable[[Any], Tree]) -> Callable[..., Any]:
    """SciPy chooses what to pass by the signature, which `wraps` keeps."""
    takes_one = [p.kind != p.VAR_POSITIONAL for p in parameters(callback)] == [True]

    @wraps(callback)
    def relay(x: Any = None, *state: Any, intermediate_result: Any = None) -> Any:
        if not isinstance(result := x if x is not None else intermediate_result, dict):
            return callback(unravel(x), *(() if takes_one else state))
        result = scipy.optimize.OptimizeResult(result, x=unravel(result["x"]))
        return callback(intermediate_result=result)

    return relay


def _method(subject: Subject, method: str | None, needs: Sequence[str]) -> str:
    default = "trust-constr" if "constraints" in needs else "l-bfgs-b" if needs else "bfgs"
    if (name := default if method is None else str(method).lower()) not in _TAKES:
        raise ValueError(f"{subject}: the method {method!r} is none of {', '.join(_TAKES)}")
    for need in needs:
        if need not in _TAKES[name]:
            able = ", ".join(name for name, takes in _TAKES.items() if need in takes)
            raise ValueError(f"{subject}: the method {method!r} takes no {need}. These do: {able}")
    return name


def minimize(
    fun: Callable[..., Any],
    x0: Tree,
    args: tuple[Any, ...] = (),
    *,
    method: str | None = None,
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
    lower: Tree = None,
    upper: Tree = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
) -> OptimizeResults:
    """Minimise the real scalar `fun(x, *args)` over the pytree `x`, starting from `x0`.

    `method`, `tol` and `options` are those of `scipy.optimize.minimize`, which is handed compiled
    gradients, Hessians or Hessian-vector products, whichever the method uses. The default is BFGS,
    or with bounds L-BFGS-B, or with constraints trust-constr, which gets sparse derivatives.

    `lower` and `upper` are bounds, as trees like `x0` in which one number, or None, may stand for
    a whole subtree. `bounds` and `constraints` have SciPy's forms, over the ravelled leaves. The
    function of a constraint takes the tree, may return one, and needs no derivatives. `callback`
    is SciPy's too, and is given the tree.

    It works under `jit` and `vmap`, by calling back into Python. The result has no derivative:
    `lax.custom_root` can give it one.
    """
    subject = Subject("minimize", fun)
    if not isinstance(args, tuple):
        raise TypeError(f"{subject}: args must be a tuple, not {type(args).__name__}")
    x0 = tree.map_leaves(_real, x0)
    start, unravel = ravel_pytree(x0)
    if not start.size:
        raise ValueError(f"{subject}: x0 holds no number to vary")
    box = [] if bounds is None else flat_bounds(str(subject), bounds, start.size)
    if lower is not None or upper is not None:
        if box:
            raise ValueError(f"{subject}: pass bounds, or lower and upper, but not both")
        box = [_flat_bound(lower, x0, -np.inf), _flat_bound(upper, x0, np.inf)]
    nonlinear, linear = sorted_out(str(subject), constraints or (), start.size)
    needs = ["bounds"] * bool(box) + ["constraints"] * bool(nonlinear or linear)
    name = _method(subject, method, needs)

    def call(inputs: list[Any]) -> Tree:
        x = unravel(inputs[0])
        return fun(x, *args), [ravel_pytree(c.fun(x))[0] for c in nonlinear]

    explain = lambda _: f"the argument {subject.parameter(0)} of {subject}."
    staged = subject.stage(call, [start], explain=explain, compiling=True)
    gives, vectors = staged.structure.unflatten(map(type_of, staged.jaxpr.outvars))
    if type(gives) is not ArrayType or gives.shape or gives.dtype.kind != "f":
        raise DifferentiationError(f"{subject}: it must return a real scalar, not {gives}")
    sides = []
    for c, vector in zip(nonlinear, vectors):
        what = f"{subject}: the constraint {describe(c.fun)}"
        if vector.dtype.kind != "f":
            raise DifferentiationError(f"{what} must return real numbers, not {vector.dtype}")
        sides += limits(what, c.lb, c.ub, vector.size)

    settings: dict[str, Any] = {"tol": tol, "options": dict(options or {}), "constraints": linear}
    if name == "trust-constr":
        # SciPy wants all the Jacobians of one kind, and a LinearConstraint's may be dense.
        settings["options"] = {"sparse_jacobian": True, **(options or {})}
    if callback is not None:
        settings["callback"] = _on_trees(callback, lambda x: unravel(jnp.array(x, start.dtype)))
    feasible = [getattr(x, "keep_feasible", False) for x in (bounds, *nonlinear)]
    problem = _Problem(staged.jaxpr, name, feasible, settings)
    solve = PureCallback(str(subject), tuple(problem.types.values()), problem, "sequential")
    found = dict(zip(problem.types, map(adopt, solve(*staged.operands([start, *sides, *box])))))
    trees = {key: unravel(found[key]) for key in ("x", "jac") if key in found}
    return OptimizeResults(**({"jac": None, "hess_inv": None} | found | trees))
