"""Outside `jit`, a library function that keeps getting the same kind of small call is compiled.

On small arrays nearly all of a call's time goes to Python. Once a kind of call has used up about
the time that compiling takes, it gets a program (see `replicas`), and only its speed changes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from enum import Enum
from functools import wraps
from time import perf_counter
from types import EllipsisType, FunctionType, NoneType
from typing import Any, TypeVar, cast

import numpy as np

from functrans.api.eager.replicas import NeedsValues, Replica, replicate
from functrans.core.array import Array
from functrans.core.settings import Setting, debug_nans, jit_disabled
from functrans.core.trace import EAGER, current_trace

F = TypeVar("F", bound=Callable[..., Any])

#: The most elements of an array, and the most items of a list, in a call that counts as small.
SMALL_ARRAY, SHORT_LIST = 4096, 32
#: A kind of call is compiled when it has had both so many calls and so many seconds.
CALLS, SECONDS = 64, 0.04
#: How many kinds are counted at a time, and how many of them may have a program.
MAX_KINDS, MAX_PROGRAMS = 4096, 256

_NUMBERS = {int, float, complex}
_PLAIN_SETTINGS = {NoneType, bool, str, EllipsisType}


class _Kind:
    """Calls of one function with the same types and settings."""

    __slots__ = ("calls", "fixed", "is_direct", "is_settled", "replica", "seconds", "splits")

    def __init__(self, fixed: Sequence[int] = ()) -> None:
        self.calls, self.seconds, self.is_settled = 0, 0.0, False
        self.replica: Replica | None = None
        #: Whether the arguments are the operands, and the replica's entry needs no help.
        self.is_direct = False
        #: The positions of the operands, such as an axis, whose value is the same in every call.
        self.fixed = fixed
        #: Those that turned out to decide the program. Each value of theirs is a kind of its own.
        self.splits: Sequence[int] = ()


_kinds: dict[Hashable, _Kind] = {}


def _new_kind(key: Hashable, fixed: Sequence[int] = ()) -> _Kind:
    if len(_kinds) >= MAX_KINDS:
        settled = [key for key, kind in [*_kinds.items()] if kind.is_settled]
        _forget({*_kinds} - {*settled[-MAX_KINDS // 2 :]})
    return _kinds.setdefault(key, _Kind(fixed))


def _forget(keys: Collection[Hashable]) -> None:
    """Other threads may be doing the same, so `_kinds` is only ever walked as a copy."""
    for key in keys:
        _kinds.pop(key, None)


class _NotSmall(Exception):
    """An argument is large, or is something other than arrays, numbers and settings."""


def _describe(items: Collection[Any], key: list[Any], operands: list[Any]) -> None:
    """Add to `key` all but the values of the arrays and numbers, which go to `operands`."""
    for x in items:
        kind = type(x)
        if (kind is Array or kind is np.ndarray) and x.size <= SMALL_ARRAY:
            key += x.shape, x.dtype, x.strides
            operands.append(x)
        elif kind in _PLAIN_SETTINGS:
            key.append(x)
        elif kind in _NUMBERS or isinstance(x, np.number | np.bool_):
            key.append(kind)
            operands.append(x)
        elif (kind is tuple or kind is list) and len(x) <= SHORT_LIST:
            key += kind, len(x)
            _describe(x, key, operands)
        elif kind is slice:
            key.append(kind)
            _describe((x.start, x.stop, x.step), key, operands)
        elif isinstance(x, type | np.dtype | Enum):
            key.append((kind, x))
        else:
            raise _NotSmall


def _with_operands(x: Any, operands: Iterator[Any]) -> Any:
    """`x` with others in place of those that `_describe` finds."""
    kind = type(x)
    if kind is tuple or kind is list:
        return kind(_with_operands(item, operands) for item in x)
    if kind is slice:
        return slice(*_with_operands((x.start, x.stop, x.step), operands))
    return next(operands) if kind in _NUMBERS or isinstance(x, np.ndarray | np.generic) else x


def _settle(
    kind: _Kind, function: Any, args: Sequence[Any], kwargs: dict[str, Any], operands: list[Any]
) -> None:
    def call(*others: Any) -> Any:
        given, named = _with_operands((args, [*kwargs.values()]), iter(others))
        return function(*given, **dict(zip(kwargs, named)))

    kind.is_settled = True
    try:
        kind.replica = replicate(function, call, operands, kind.fixed)
    except NeedsValues as needs:
        kind.splits = needs.positions
    if kind.replica and not (kwargs or kind.fixed) and [*map(id, args)] == [*map(id, operands)]:
        kind.is_direct = kind.replica.is_direct
    _forget([key for key, other in [*_kinds.items()] if other.replica][:-MAX_PROGRAMS])


def _decline(*args: Any) -> Any:
    return NotImplemented


_wrappers: dict[Callable[..., Any], Callable[..., Any]] = {}


def compiled_on_repeats(function: F) -> F:
    """`function` must be pure. It has one wrapper, however many modules export it."""
    if function in _wrappers:
        return cast(F, _wrappers[function])
    #: The last program that takes the arguments as they are. It checks them itself, natively.
    direct = _decline

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal direct
        if current_trace() is not EAGER or (
            Setting.touched and (jit_disabled.get() or debug_nans.get())
        ):
            return function(*args, **kwargs)
        kind = None
        try:
            if not kwargs and (result := direct(*args)) is not NotImplemented:
                return result
            key: list[Any] = [function, (*kwargs,)]
            operands: list[Any] = []
            _describe((*args, *kwargs.values()) if kwargs else args, key, operands)
            found = _kinds.get(name := tuple(key)) or _new_kind(name)
            while found.splits:
                # By `==` alone, 0.0 is -0.0.
                name = (found, *[(operands[k], repr(operands[k])) for k in found.splits])
                found = _kinds.get(name) or _new_kind(name, found.splits)
            if replica := found.replica:
                if found.is_direct:
                    direct = replica.entry
                return replica(operands)
            kind = None if found.is_settled else found
        except Exception:
            pass  # The plain call takes what is not small, and raises errors in its own words.
        if kind is None:
            return function(*args, **kwargs)
        start = perf_counter()
        result = function(*args, **kwargs)
        kind.calls, kind.seconds = kind.calls + 1, kind.seconds + perf_counter() - start
        if kind.calls >= CALLS and kind.seconds >= SECONDS:
            _settle(kind, function, args, kwargs, operands)
        return result

    _wrappers[function] = _wrappers[call] = call
    return cast(F, call)


def plain(function: F) -> F:
    """`function`, without the wrapper of `compiled_on_repeats` if it has that."""
    is_wrapper = type(function) is FunctionType and _wrappers.get(function) is function
    return cast(F, vars(function)["__wrapped__"]) if is_wrapper else function


def compile_repeats(module: str, but: Collection[str] = ()) -> None:
    """Apply `compiled_on_repeats` to the functions that a module exports, `but` for some names."""
    names = vars(sys.modules[module])
    for name in {*names["__all__"]} - {*but}:
        function = names[name]
        if type(function) is FunctionType and function.__module__.startswith("functrans."):
            names[name] = compiled_on_repeats(function)
