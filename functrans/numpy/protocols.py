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
from functrans.numpy import advice, ufunc_objects, writing
from functrans.numpy.operands import operand
from functrans.numpy.signatures import parameters_of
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
_IN_PLACE = (np.fill_diagonal, np.place, np.put, np.put_along_axis)
#: The ufuncs that an array's binary operators call.
_OPERATORS = {
    np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.divmod,
    np.power, np.matmul, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift,
    np.right_shift, np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal,
}  # fmt: skip


def _on_plain_values(
    path: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Call a function that we do not stand in for. That works only on known, constant values."""
    module, _, name = path.rpartition(".")
    instead = advice.instead_of(module, name) if module in COUNTERPARTS else ""

    def plain(x: Any) -> Any:
        if type(x) is not Tracer:
            return x
        return x.concrete(path, TracerArrayConversionError, advice=instead)

    args, kwargs = tree.map_leaves(plain, (args, kwargs))
    return function(*args, **kwargs)


def _counterpart(module: str, function: Any) -> Any:
    """Our version of a function of NumPy or of `scipy.special`, if there is one."""
    if (ours := COUNTERPARTS.get(module)) is None:
        return None
    found = getattr(ours, function.__name__) if function.__name__ in ours.__all__ else None
    return None if found is function else found


@cache
def _home(ufunc: np.ufunc) -> str:
    """The public module that a ufunc is from. Another library's may have the same name."""
    if getattr(np, ufunc.__name__, None) is ufunc:
        return "numpy"
    # Under SCIPY_ARRAY_API=1, `scipy.special` holds wrappers in place of its ufuncs.
    found = getattr(sys.modules.get("scipy.special._ufuncs"), ufunc.__name__, None)
    return "scipy.special" if found is ufunc else ""


@cache
def _ufunc_counterpart(ufunc: np.ufunc) -> Any:
    return _counterpart(_home(ufunc), ufunc)


def array_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if method == "at":
        writing.require_writable(args[0])
        writing.write(args[0], _apply_ufunc(ufunc, method, args, {"inplace": False}))
        return None
    if outputs := kwargs.pop("out", None):
        where = kwargs.pop("where", True) if method == "__call__" else True
        result = _apply_ufunc(ufunc, method, args, kwargs)
        results = [
            writing.fresh(value) if out is None else writing.write(out, value, where)
            for out, value in zip(outputs, result if ufunc.nout > 1 else [result])
        ]
        return tuple(results) if ufunc.nout > 1 else results[0]
    result = _apply_ufunc(ufunc, method, args, kwargs)
    # `array + tracer` arrives here too, and cannot be told from `np.add(array, tracer)`.
    is_operator = method == "__call__" and ufunc in _OPERATORS
    if is_operator and isinstance(args[0], np.ndarray | np.generic):
        return writing.of_operator(result, args)
    return writing.fresh(result)


def _apply_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if (ours := _ufunc_counterpart(ufunc)) is None:
        # SciPy's `zeta` and `lambertw` are functions in front of private ufuncs.
        name = ufunc.__name__.removeprefix("_riemann").removeprefix("_")
        path = f"{_home(ufunc)}.{name}".lstrip(".")
        return _on_plain_values(path, getattr(ufunc, method), args, kwargs)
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
    theirs, mine = parameters_of(function), parameters_of(ours)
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


def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    writing.write(dst, src, where, casting)


def array_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name, target = function.__name__, args[0] if args else None
    if function is np.copyto and type(target) is Tracer:
        return _copyto(*args, **kwargs)
    if (ours := _translated(function)) is None:
        return _on_plain_values(f"{function.__module__}.{name}", function, args, kwargs)
    if function in _IN_PLACE:
        writing.require_writable(target)
        writing.write(target, ours(*args, **kwargs, inplace=False))
        return None
    if function is np.nan_to_num and not kwargs.get("copy", True) and writing.is_writable(target):
        return writing.write(target, ours(*args, **kwargs))
    if type(kwargs.get("out")) is Tracer:
        return writing.write(kwargs.pop("out"), ours(*args, **kwargs))
    return writing.of_call(name, ours, args, kwargs)
