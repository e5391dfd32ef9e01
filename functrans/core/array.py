"""`Array`, the type of every result, and the checks that admit a user's values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from functrans.core.callers import caller_writes
from functrans.core.settings import Setting, debug_nans
from functrans.core.source import current_source, quote
from functrans.core.tracer import (
    ARITHMETIC,
    COMPARISONS,
    METHODS,
    OPERATORS,
    PROPERTIES,
    UNARY,
    Tracer,
    defers,
)
from functrans.core.types import DTYPES, LONG_SUM, WEAK_DTYPES, Value, supported_dtype


class _CountsTracers(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return type(instance) is Tracer or super().__instancecheck__(instance)


class Array(np.ndarray, metaclass=_CountsTracers):
    """A NumPy array with `.at[...]`. Results are read-only; copies of them are writable.

    `isinstance(x, Array)` is also true of a traced array.
    """

    __slots__ = ()
    __module__ = "functrans"

    @property
    def at(self) -> Any:
        """Updated copies: `x.at[index].set(y)`, `.add(y)` and so on."""
        return PROPERTIES["at"](self)

    def block_until_ready(self) -> Array:
        """The array itself, since every call finishes before it returns."""
        return self

    def view(self, *args: Any, **kwargs: Any) -> Any:
        args = tuple(x for x in args if x is not None)
        kwargs = {key: x for key, x in kwargs.items() if x is not None}
        try:
            return np.ndarray.view(self, *args, **kwargs)
        except ValueError:
            # A result's memory order is an accident, on which no value may depend.
            if self.flags.writeable or self.flags.c_contiguous:
                raise
            return freeze(np.ascontiguousarray(self)).view(*args, **kwargs)

    def __dlpack__(self, /, **options: Any) -> Any:
        # Before version 1, DLPack cannot say "read-only", so such a consumer gets a copy.
        shares = options.get("copy") is False or (options.get("max_version") or (0,))[0] >= 1
        return np.array(self, copy=not (shares or self.flags.writeable)).__dlpack__(**options)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # A NumPy scalar on the left of an operator calls the ufunc, not our reflected method.
        by_scalar = context and len(context[1]) == 2 and isinstance(context[1][0], np.generic)
        if by_scalar and not self.flags.writeable and not caller_writes():
            return freeze(result)
        # Libraries write into what NumPy's ufuncs return, so that stays plain.
        return result[()] if return_scalar else result

    def __getitem__(self, index: Any) -> Any:
        if _holds_tracer(index):
            return OPERATORS["getitem"](self, index)
        try:
            result = np.ndarray.__getitem__(self, index)
        except IndexError:
            # This raises too, but in a branch only if the branch is taken.
            return OPERATORS["getitem"](self, index)
        return result if self.flags.writeable else freeze(result)

    def __iter__(self) -> Iterator[Any]:
        rows = iter(np.asarray(self))
        return (
            map(self.__getitem__, range(len(self))) if self.flags.writeable else map(freeze, rows)
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise ValueError("this array is read-only. Write x = x.at[index].set(value).")
        np.ndarray.__setitem__(self, index, value)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item()) if ndigits is None else freeze(np.round(self, ndigits))

    def __repr__(self) -> str:
        text = np.array2string(np.asarray(self), separator=", ", prefix="Array(")
        return f"Array({text}, dtype={self.dtype})"

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A view of a plain array, then `setflags(view, write)`: no internal name is needed.
        view, write = (np.array(self), Array), self.flags.writeable
        return np.ndarray.view, view, write, None, None, np.ndarray.setflags


def _holds_tracer(x: Any) -> bool:
    if type(x) in (tuple, list):
        return any(map(_holds_tracer, x))
    return type(x) is Tracer or (type(x) is slice and _holds_tracer((x.start, x.stop)))


def _thawed(x: Any) -> Array:
    return np.asarray(x).view(Array)


def freeze(x: Any) -> Array:
    """`x` as a read-only Array, with no copy. Nobody else may be able to write to it."""
    result = np.asarray(x).view(Array)
    result.setflags(write=False)
    return result


def is_frozen(x: Any) -> bool:
    return type(x) is Array and not x.flags.writeable


def snapshot(x: Value) -> Array:
    """A frozen Array that no later change to `x` can reach."""
    return x if is_frozen(x) else freeze(np.array(x, order="C"))


def as_operand(x: Any) -> Value:
    """A tracer, an array or a NumPy scalar of a supported dtype. Clean input is not copied."""
    kind = type(x)
    if kind is Tracer:
        return x if x.memory is None else x.frozen()
    if (kind is Array or kind is np.ndarray) and x.dtype in DTYPES:
        return x
    if kind in WEAK_DTYPES:
        if kind is int and not -(2**63) <= x < 2**63:
            shown = x if x.bit_length() <= 256 else f"of {x.bit_length()} bits"
            raise OverflowError(f"the integer {shown} does not fit in int64")
        return WEAK_DTYPES[kind].type(x)
    if isinstance(x, np.ndarray) and hasattr(x, "mask"):
        raise TypeError("a masked array would lose its mask. Pass x.filled(value) instead.")
    if hasattr(kind, "__jax_array__"):
        return as_operand(x.__jax_array__())
    if kind.__module__.startswith("scipy.sparse") and hasattr(x, "nnz"):
        raise TypeError(
            f"a {kind.__name__} is no array. Convert it with functrans.sparse.from_scipy."
        )
    if not is_array_like(x):
        raise TypeError(f"expected an array or a number, but got {kind.__name__}: {x!r:.60}")
    array = np.asarray(x)
    array = array.astype(supported_dtype(array.dtype), copy=False)
    return array if isinstance(x, np.ndarray) or array.ndim else array[()]


def is_array_like(x: Any) -> bool:
    return isinstance(x, int | float | complex) or hasattr(type(x), "__array__")


def _has_nan(x: Any) -> bool:
    x = np.asarray(x)
    return x.dtype.kind in "fc" and bool(np.isnan(x).any())


def _declines(name: str, other: Any) -> bool:
    """Whether an operator is left to the other operand."""
    if isinstance(other, list | tuple | range):
        return defers(name, other)
    return type(other) is Tracer or not is_array_like(other)


def _operator(name: str) -> Callable[..., Any]:
    plain, bare = getattr(np.ndarray, name), name.strip("_")

    def method(self: Array, *others: Any) -> Any:
        if others and _declines(bare, others[0]):
            return NotImplemented
        result = plain(self, *others)
        is_nan = Setting.touched and debug_nans.get() and _has_nan(result)
        if is_nan and not any(map(_has_nan, (self, *others))):
            place = quote(current_source())
            raise FloatingPointError(f"{bare} made a NaN:\n{place}")
        wrap = _thawed if self.flags.writeable else freeze
        if type(result) is tuple:
            return tuple(map(wrap, result))
        return wrap(result) if type(result) in _PLAIN or isinstance(result, np.generic) else result

    return method


def _in_place(name: str) -> Callable[..., Any]:
    plain = getattr(np.ndarray, name)

    def method(self: Array, other: Any) -> Any:
        # On NotImplemented, Python computes `self + other` and rebinds the name.
        rebinds = not self.flags.writeable or not self.ndim or type(other) is Tracer
        return NotImplemented if rebinds else plain(self, other)

    return method


def astype(x: np.ndarray, *args: Any, **kwargs: Any) -> np.ndarray:
    """NumPy's, except that a negative float always wraps to unsigned. On Arm it may give 0."""
    result = x.astype(*args, **kwargs)
    if result.dtype.kind == "u" and x.dtype.kind in "fc" and (is_negative := x.real < 0).any():
        result = np.asanyarray(result)
        result[is_negative] = x.real[is_negative].astype(np.int64)
    return result


def _method(name: str) -> Callable[..., Any]:
    plain = astype if name == "astype" else getattr(np.ndarray, name, None)

    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        frozen = not self.flags.writeable
        if len(args) > 2 and name in _REDUCTIONS:
            named = inspect.signature(METHODS[name]).bind(self, *args, **kwargs).arguments
            args, kwargs = (), dict([*named.items()][1:])
        kwargs = {key: x for key, x in kwargs.items() if x is not None or key not in _NONE_IS_UNSET}
        if name == "argsort" and len(args) < 2 and kwargs.get("kind") is None:
            kwargs["stable"] = True
        needs_ours = kwargs.keys() & _OUR_KEYWORDS or _holds_tracer([*args, *kwargs.values()])
        needs_ours = needs_ours or kwargs.get("mode") in _OUR_MODES
        needs_ours = needs_ours or (frozen and name == "sort")
        if name in _SUMS and self.size > LONG_SUM and self.dtype.char in "fF":
            # NumPy would add in float32. Its callers, and `out`, expect that.
            has_out = len(args) > 2 or kwargs.get("out") is not None
            needs_ours = needs_ours or (frozen and not has_out and not caller_writes())
        if plain is None or needs_ours:
            return METHODS[name](self, *args, **kwargs)
        result = plain(np.asarray(self), *args, **kwargs)
        if result is None or result is kwargs.get("out"):
            return result
        wrap = freeze if frozen and not caller_writes() else _thawed
        return tuple(map(wrap, result)) if type(result) is tuple else wrap(result)

    return method


_OUR_KEYWORDS = {"correction", "descending", "fill_value", "method", "precision", "size"}
_OUR_KEYWORDS |= {"preferred_element_type", "promote_integers", "total_repeat_length"}
_OUR_KEYWORDS |= {"device", "indices_are_sorted", "unique_indices"}
_OUR_MODES = ("drop", "fill", "promise_in_bounds")
#: JAX's default for these is None, which NumPy refuses, or reads as "nowhere".
_NONE_IS_UNSET = {"initial", "keepdims", "mode", "out_sharding", "where"}
_REDUCTIONS = {"all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"}
_SUMS = {"cumsum", "mean", "std", "sum", "var"}
_PLAIN = (np.ndarray, Array)
_METHODS = """all any argmax argmin argpartition argsort astype choose clip compress conj
conjugate cumprod cumsum dot flatten max mean min nonzero prod ptp ravel repeat reshape round
searchsorted sort squeeze std sum take trace var"""

for _name in ARITHMETIC + COMPARISONS + UNARY + [f"r{name}" for name in ARITHMETIC]:
    setattr(Array, f"__{_name}__", _operator(f"__{_name}__"))
for _name in set(ARITHMETIC) - {"divmod"}:
    setattr(Array, f"__i{_name}__", _in_place(f"__i{_name}__"))
for _name in _METHODS.split():
    setattr(Array, _name, _method(_name))
