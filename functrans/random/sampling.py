"""Internal: what every sampler does with its arguments."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from functrans.api.compiling import jit
from functrans.core.types import Shape, Value, broadcast_shapes, supported_dtype
from functrans.numpy.operands import as_shape, operand, owned, refuse
from functrans.random.keys import AnyKey, checked, typed

_KINDS = {"f": "float", "c": "complex", "i": "signed integer", "u": "unsigned integer"}
#: The arguments that decide the program, and how each is made hashable.
_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "shape": as_shape,
    "dtype": supported_dtype,
    "axis": operator.index,
    "replace": bool,
    "method": str,
}

Sampler = Callable[..., Value]


def sampler(
    kinds: str = "f", default: Any = np.float64, **settings: Callable[[Any], Any]
) -> Callable[[Sampler], Sampler]:
    """Compile a sampler, since each draw is a hundred passes in NumPy.

    The function receives a single `Key`, a `shape` that is a tuple or None, and a `dtype` of one
    of these `kinds`. `settings` names its other static arguments.
    """
    settings = _SETTINGS | settings

    def decorate(function: Sampler) -> Sampler:
        name, signature = function.__name__, inspect.signature(function)

        @wraps(function)
        def traced(key: AnyKey, **arguments: Any) -> Value:
            if "dtype" in signature.parameters:
                given = arguments.get("dtype")
                dtype = arguments["dtype"] = np.dtype(default if given is None else given)
                if dtype.kind not in kinds:
                    wanted = " or ".join(_KINDS[kind] for kind in kinds)
                    raise ValueError(f"{name}: the dtype must be {wanted}, not {dtype}")
            return function(typed(key), **arguments)

        compiled = jit(traced, static_argnames=[*settings.keys() & signature.parameters])

        @wraps(function)
        def sample(*args: Any, out_sharding: None = None, **kwargs: Any) -> Value:
            refuse(name, out_sharding=out_sharding)
            try:
                arguments = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None
            key = checked(name, arguments.pop("key"))
            for parameter, value in arguments.items():
                if parameter in settings and value is not None:
                    arguments[parameter] = settings[parameter](value)
                elif isinstance(value, list | tuple | range):
                    arguments[parameter] = operand(value)
            return compiled(key, **arguments)

        return sample

    return decorate


def result_shape(function: str, shape: Shape | None, *parameters: Shape) -> Shape:
    """`shape`, which the parameters must broadcast to. Without one, their common shape."""
    common = shape or ()
    for other in parameters:
        common = broadcast_shapes(function, common, other)
    if shape is not None and common != shape:
        raise ValueError(
            f"{function}: parameters with the shapes {list(parameters)} do not broadcast to the "
            f"shape {shape} that was asked for"
        )
    return common


def with_parameters(function: str, shape: Shape | None, dtype: Any, *values: Any) -> list[Any]:
    """The result's shape, and then each of `values` in `dtype`."""
    parameters = [owned(x, dtype) for x in values]
    return [result_shape(function, shape, *(x.shape for x in parameters)), *parameters]


def is_precise(function: str, mode: str | None) -> bool:
    if mode not in (None, "low", "high"):
        raise ValueError(f"{function}: the mode is 'low' or 'high', not {mode!r}")
    return mode == "high"
