"""Internal: lets NumPy's own functions take tracers, by calling ours in their place."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from functrans.core import tree
from functrans.core.errors import TracerArrayConversionError
from functrans.core.tracer import Tracer
from functrans.numpy import ufunc_objects
from functrans.numpy.operands import operand
from functrans.primitives.linalg.matrices import hermitian

#: Our module for each of NumPy's and SciPy's. The packages that define them enter them here.
COUNTERPARTS: dict[str, ModuleType] = {}
_RENAMED = {"a_min": "min", "a_max": "max"}
_LAYOUT = ("order", "subok")
#: Arguments that choose a memory layout or an algorithm, and that no value depends on.
_WITHOUT_EFFECT: dict[str, Sequence[str]] = {
    **dict.fromkeys(("copy", "empty_like", "full_like", "ones_like", "zeros_like"), _LAYOUT),
    **dict.fromkeys(("argpartition", "argsort", "isin", "partition", "sort"), ("kind",)),
    **dict.fromkeys(("broadcast_arrays", "broadcast_to"), ("subok",)),
}


def _on_plain_values(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Call a function that we do not have. That works only on known, constant values."""
    name = f"{getattr(function, '__name__', function)}, which functrans does not have,"
    plain = lambda x: x.concrete(name, TracerArrayConversionError) if type(x) is Tracer else x
    args, kwargs = tree.map_leaves(plain, (args, kwargs))
    return function(*args, **kwargs)


def _counterpart(module: str, function: Any) -> Any:
    """Our version of a function of NumPy or of `scipy.special`, if there is one."""
    if (ours := COUNTERPARTS.get(module)) is None:
        return None
    found = getattr(ours, function.__name__) if function.__name__ in ours.__all__ else None
    return None if found is function else found


@cache
def _ufunc_counterpart(ufunc: np.ufunc) -> Any:
    module = "numpy" if getattr(np, ufunc.__name__, None) is ufunc else "scipy.special"
    # Another library's ufunc may have the name of one of SciPy's.
    if getattr(sys.modules.get(module), ufunc.__name__, None) is not ufunc:
        return None
    return _counterpart(module, ufunc)


def array_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if "out" in kwargs or method == "at":
        raise TypeError(
            f"{ufunc.__name__} cannot work in place on traced values. Write x = x + y rather than "
            "x += y, and x = jnp.asarray(x).at[index].add(y) rather than np.add.at."
        )
    if (ours := _ufunc_counterpart(ufunc)) is None:
        return _on_plain_values(getattr(ufunc, method), args, kwargs)
    if kwargs.get("where") is True:
        del kwargs["where"]
    if method != "__call__":
        if not isinstance(ours, ufunc_objects.ufunc):
            ours = ufunc_objects.standing_for(ufunc, ours)
        return getattr(ours, method)(*args, **kwargs)
    if (dtype := kwargs.pop("dtype", None)) is not None:
        loop = ufunc.resolve_dtypes(
            (*(operand(x).dtype for x in args), *[None] * ufunc.nout),
            signature=(*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout),
        )
        args = [*map(operand, args, loop)]
    return ours(*args, **kwargs)


def _positional(parameters: Any) -> list[str]:
    return [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _undo_jaxs_defaults(function: Any, mine: Mapping[str, Any], passed: dict[str, Any]) -> None:
    """NumPy reads one triangle where JAX averages both, and keeps smaller singular values."""
    if "symmetrize_input" in mine:
        passed["symmetrize_input"] = False
    if passed.get("hermitian"):
        matrix = next(iter(mine))
        if len(shape := passed[matrix].shape) > 1 and shape[-2] == shape[-1]:
            passed[matrix] = hermitian(operand(passed[matrix]))
    if function is np.linalg.pinv and passed.get("rcond") is None and "rtol" not in passed:
        passed["rcond"] = 1e-15


@cache
def _translated(function: Any) -> Callable[..., Any] | None:
    """Our version of `function`, taking arguments by NumPy's names and in NumPy's order."""
    if (ours := _counterpart(function.__module__, function)) is None:
        return None
    theirs, mine = (inspect.signature(f).parameters for f in (function, ours))
    their_order, my_order = _positional(theirs), _positional(mine)
    renamed = {a: b for a, b in zip(their_order, my_order) if a not in mine and b not in theirs}
    renamed = {**renamed, **_RENAMED, "out": "out"}
    takes_more = any(p.kind is p.VAR_POSITIONAL for p in (*theirs.values(), *mine.values()))
    takes_any = any(p.kind is p.VAR_KEYWORD for p in mine.values())
    ignored = _WITHOUT_EFFECT.get(function.__name__, ())

    def call(*args: Any, **kwargs: Any) -> Any:
        if not takes_more:
            args, kwargs = (), {**dict(zip(their_order, args)), **kwargs}
        passed = {}
        for name, value in kwargs.items():
            default = theirs[name].default if name in theirs else inspect.Parameter.empty
            if name in ignored or value is np._NoValue:
                continue
            if (my_name := renamed.get(name, name)) in mine or takes_any:
                passed[my_name] = value
            elif value is not default and not (type(value) is str and value == default):
                raise NotImplementedError(
                    f"numpy.{function.__name__} does not support {name!r} on traced values"
                )
        _undo_jaxs_defaults(function, mine, passed)
        for name in my_order[len(args) :]:
            if name not in passed:
                break
            args = (*args, passed.pop(name))
        return ours(*args, **passed)

    return call


def array_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    ours = _translated(function)
    return ours(*args, **kwargs) if ours else _on_plain_values(function, args, kwargs)
