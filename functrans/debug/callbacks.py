"""Calling Python from transformed and compiled code."""

from __future__ import annotations

import builtins
import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from functrans.api.staging import Subject, conform, results, strong
from functrans.core import tree
from functrans.core.array import is_array_like
from functrans.core.errors import StructureError, describe
from functrans.core.interpret import merge, partition
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Value
from functrans.primitives.host import callbacks
from functrans.primitives.host.callbacks import VMAP_METHODS, declared_types


def _on_arrays(
    subject: Subject, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], list[Value]]:
    """The subject as a function of the arrays in its arguments, and those arrays."""
    leaves, structure = tree.flatten_as_is((args, kwargs))
    flags = [is_array_like(x) and not isinstance(x, str | type) for x in leaves]
    others, arrays = partition(flags, leaves)

    def call(*values: np.ndarray) -> Any:
        args, kwargs = structure.unflatten(merge(flags, others, values))
        return subject.function(*args, **kwargs)

    names = lambda: partition(flags, tree.leaf_names(structure, "(args, kwargs)"))[1]
    return call, [*map(strong, subject.operands(arrays, names))]


def _for_effect(label: str, call: Callable[..., Any], operands: Sequence[Value]) -> None:
    def function(out_types: Sequence[ArrayType], *arrays: np.ndarray) -> list[np.ndarray]:
        call(*arrays)
        return []

    callbacks.DebugCallback(label, (), function)(*operands)


def callback(
    callback: Callable[..., Any] | None = None,
    *args: Any,
    ordered: bool = False,
    partitioned: bool = False,
    **kwargs: Any,
) -> Any:
    """Call `callback(*args, **kwargs)` with values, each time that the program gets here.

    Calls are always in program order and there is one device, so `ordered` and `partitioned`
    change nothing. With only those given, it returns itself.
    """
    if callback is None and not (args or kwargs):
        return _callback
    subject = Subject("debug.callback", callback)  # type: ignore[arg-type]
    _for_effect(describe(subject.function), *_on_arrays(subject, args, kwargs))


_callback = callback


class _Checker(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return ""

    def check_unused_args(self, used: Any, args: Sequence[Any], kwargs: Any) -> None:
        if unused := [key for key in (*range(len(args)), *kwargs) if key not in used]:
            raise ValueError(
                f"debug.print: the format has no field for the argument {unused[0]!r}. "
                'Write debug.print("x = {}", x), and not an f-string.'
            )


def print(
    fmt: str | None = None,
    *args: Any,
    ordered: bool = False,
    partitioned: bool = False,
    skip_format_check: bool = False,
    **kwargs: Any,
) -> Any:
    """Print `fmt.format(*args, **kwargs)` with values, each time that the program gets here.

    An argument that the format does not use is an error, unless `skip_format_check`.
    """
    if fmt is None and not (args or kwargs):
        return partial(print, skip_format_check=skip_format_check)
    if not isinstance(fmt, str):
        raise TypeError('debug.print takes a format first, as in debug.print("x = {}", x)')
    if not skip_format_check:
        _Checker().vformat(fmt, args, kwargs)
    show = lambda *args, **kwargs: builtins.print(fmt.format(*args, **kwargs), flush=True)
    _for_effect(repr(fmt), *_on_arrays(Subject("debug.print", show), args, kwargs))


def pure_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Tree,
    *args: Any,
    sharding: None = None,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Tree:
    """`callback(*args, **kwargs)` as an operation, for NumPy or SciPy code that cannot be traced.

    `result_shape_dtypes` is a tree of objects with the `shape` and `dtype` of each result. The call
    is dropped if its results are unused. Under `vmap`, `vmap_method` says how it is called:
    "sequential" once for each example, "broadcast_all" once with a batch axis on every argument,
    and "expand_dims" likewise, but with an axis of length 1 on those that are not mapped.
    """
    subject = Subject("pure_callback", callback)
    if sharding is not None:
        raise NotImplementedError(f"{subject}: sharding is not supported, as there is one device")
    if vmap_method not in (None, *VMAP_METHODS):
        raise ValueError(f"vmap_method is {vmap_method!r}; choose from {', '.join(VMAP_METHODS)}")
    types, structure = declared_types(result_shape_dtypes, f"{subject}: result_shape_dtypes")
    call, operands = _on_arrays(subject, args, kwargs)
    name = lambda position: f"{subject}: {tree.leaf_names(structure, 'result')[position]}"

    def function(out_types: Sequence[ArrayType], *arrays: np.ndarray) -> list[np.ndarray]:
        leaves, found = tree.flatten(call(*arrays))
        # NumPy and SciPy return lists, tuples and named tuples alike.
        if len(leaves) != len(out_types) or found.paths() != structure.paths():
            raise StructureError(
                f"{subject} must return {tree.sketch(structure)}, not {tree.sketch(found)}"
            )
        return [conform(x, t, partial(name, k)) for k, (x, t) in enumerate(zip(leaves, out_types))]

    primitive = callbacks.PureCallback(describe(callback), types, function, vmap_method)
    return results(structure, primitive(*operands))
