"""`ufunc`: an elementwise function with `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from functrans.api import mapping
from functrans.api.control import loops
from functrans.api.eager.repeats import compiled_on_repeats
from functrans.core.exports import Exportable
from functrans.core.types import Value, supported_dtype
from functrans.lowering.scalar import BOOL, INDEX
from functrans.numpy import reductions, ufuncs
from functrans.numpy.functional import vectorize
from functrans.numpy.manipulation import broadcast_to, concatenate, expand_dims, moveaxis, ravel
from functrans.numpy.operands import Axes, as_axes, operand, owned, refuse, refuse_in_place
from functrans.primitives.calls.checks import Check
from functrans.primitives.movement.counting import Iota
from functrans.primitives.reductions.cumulative import Cumulative
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.sums import accumulator

__all__ = [
    "add", "bitwise_and", "bitwise_or", "bitwise_xor", "frompyfunc", "logaddexp", "logaddexp2",
    "logical_and", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "negative",
    "subtract", "ufunc",
]  # fmt: skip


@dataclass(frozen=True)
class _Native:
    """The names under which an operation has a reduction, a running form and a scatter."""

    reduction: str
    running: str | None = None
    scatter: str | None = None


_NATIVE = {
    np.add: _Native("sum", "add", "add"),
    np.multiply: _Native("prod", "mul", "multiply"),
    np.maximum: _Native("max", "max", "max"),
    np.minimum: _Native("min", "min", "min"),
    np.logical_and: _Native("all"),
    np.logical_or: _Native("any"),
}
#: These may be regrouped, so they reduce as a tree rather than in a loop.
_ASSOCIATIVE = {
    *_NATIVE, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_xor, np.logaddexp,
    np.logaddexp2, np.fmax, np.fmin, np.gcd, np.hypot,
}  # fmt: skip


class ufunc(Exportable):
    """`func` of scalars, broadcast over arrays. Unlike NumPy's, its `at` returns a new array."""

    def __init__(
        self,
        func: Callable[..., Any],
        /,
        nin: int,
        nout: int,
        *,
        name: str | None = None,
        nargs: int | None = None,
        identity: Any = None,
    ) -> None:
        self.__name__, self.__doc__ = name or getattr(func, "__name__", "ufunc"), func.__doc__
        self.nin, self.nout, self.nargs, self.identity = nin, nout, nargs or nin, identity
        self._apply = vectorize(func)
        #: The NumPy ufunc that this one stands for, if any.
        self._model: Any = None

    def __repr__(self) -> str:
        return f"<jnp.ufunc {self.__name__!r}>"

    def __call__(self, *args: Any, out: None = None, where: None = None) -> Any:
        if out is not None or where is not None:
            refuse(self.__name__, out=out, where=where)
        if len(args) != self.nin:
            raise TypeError(f"{self.__name__} takes {self.nin} operands, not {len(args)}")
        return self._apply(*args)

    def _require_binary(self, method: str) -> None:
        if (self.nin, self.nout) != (2, 1):
            raise ValueError(f"{self.__name__}.{method} needs two operands and one result")

    def _folded(self, method: str, a: Any, dtype: Any, out: None) -> Value:
        """`a` in the dtype that `method` works in."""
        self._require_binary(method)
        refuse(f"{self.__name__}.{method}", out=out)
        x = owned(a)
        if dtype is None and self._model:
            dtype = self._model.resolve_dtypes((None, x.dtype, None), reduction=True)[0]
            dtype = np.float32 if dtype == np.float16 else dtype
        elif dtype is None:
            dtype = self._apply(*[x.dtype.type(1)] * 2).dtype
        return convert(x, supported_dtype(dtype))

    def _step(self, total: Value, x: Value) -> Value:
        return owned(self._apply(total, x), total.dtype)

    def reduce(
        self,
        a: Any,
        axis: Axes = 0,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Value:
        x = self._folded("reduce", a, dtype, out)
        axes = () if not x.ndim and axis in (0, -1) else as_axes(axis, x.ndim)
        if native := _NATIVE.get(self._model):
            total = getattr(reductions, native.reduction)
            if native.running:
                result = total(x, axes, keepdims=keepdims, initial=initial, where=where)
                return owned(result, x.dtype)
            result = total(x, axes, keepdims=keepdims, where=where)
            return result if initial is None else self._step(result, initial)
        if len(axes) > 1 and self._model and self._model not in _ASSOCIATIVE:
            raise ValueError(f"{self.__name__} depends on order, so it reduces one axis at a time")
        kept = tuple(n for k, n in enumerate(x.shape) if k not in axes)
        length = math.prod(x.shape[k] for k in axes)
        rows = lambda v: reshaping.reshape(moveaxis(v, axes, range(len(axes))), (length, *kept))
        if initial is None and (where is not None or not length or self._model in _ASSOCIATIVE):
            initial = self.identity
        if initial is None and (where is not None or not length):
            raise ValueError(f"{self.__name__}.reduce has no identity, so this needs `initial`")
        first = None if initial is None else broadcast_to(convert(operand(initial), x.dtype), kept)
        mask = None if where is None else rows(broadcast_to(operand(where, BOOL), x.shape))
        result = self._total(rows(x), first, mask)
        return expand_dims(result, axes) if keepdims else result

    def _total(self, rows: Value, first: Value, mask: Value) -> Value:
        if mask is not None:
            step = lambda total, row: (select(row[0], self._step(total, row[1]), total), None)
            return loops.scan(step, first, (mask, rows))[0]
        while self._model in _ASSOCIATIVE and len(rows) > 1:
            half = len(rows) // 2
            if len(rows) % 2:
                first = rows[-1] if first is None else self._step(first, rows[-1])
            rows = self._step(rows[:half], rows[half : 2 * half])
        if first is None:
            first, rows = rows[0], rows[1:]
        return loops.scan(lambda total, row: (self._step(total, row), None), first, rows)[0]

    def accumulate(self, a: Any, axis: int = 0, dtype: Any = None, out: None = None) -> Value:
        x = self._folded("accumulate", a, dtype, out)
        axis = normalize_axis_index(axis, x.ndim)
        native = _NATIVE.get(self._model)
        kinds = "iufc" if self._model in (np.add, np.multiply) else "iuf"
        if native and native.running and x.dtype.kind in kinds:
            return Cumulative(native.running, axis, False, False)(x)
        if x.shape[axis] < 2:
            return x
        rows = moveaxis(x, axis, 0)
        rest = loops.scan(lambda total, row: (self._step(total, row),) * 2, rows[0], rows[1:])[1]
        return moveaxis(concatenate([rows[:1], rest]), 0, axis)

    def reduceat(
        self, a: Any, indices: Any, axis: int = 0, dtype: Any = None, out: None = None
    ) -> Value:
        rows, starts = moveaxis(self._folded("reduceat", a, dtype, out), axis, 0), owned(indices)
        if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
            raise ValueError(f"{self.__name__}.reduceat needs a 1-d array of integer indices")
        starts = convert(starts, INDEX)
        message = f"reduceat: index {{}} is out of bounds for size {len(rows)}"
        Check(range(len(rows)), IndexError, message).on_all(starts)
        dtype = rows.dtype
        if self._model is np.add:
            rows = convert(rows, accumulator(dtype, len(rows)))

        def segment(start: Value, stop: Value) -> Value:
            step = lambda k, total: self._step(total, rows.at[k].get(mode="clip"))
            return loops.fori_loop(start + 1, stop, step, rows[start])

        stops = concatenate([starts, [len(rows)]])[1:]
        return moveaxis(convert(mapping.vmap(segment)(starts, stops), dtype), 0, axis)

    def outer(self, A: Any, B: Any, /) -> Value:
        self._require_binary("outer")
        A, B = operand(A), operand(B)
        return self._apply(reshaping.reshape(A, A.shape + (1,) * len(B.shape)), B)

    def at(self, a: Any, indices: Any, b: Any = None, /, *, inplace: bool = True) -> Value:
        refuse_in_place(f"{self.__name__}.at", inplace)
        x = owned(a)
        if self.nout != 1 or self.nin != 1 + (b is not None):
            raise ValueError(f"{self.__name__}.at needs one result, and `b` just if it is binary")
        if b is None:
            return x.at[indices].apply(self._apply)
        if (native := _NATIVE.get(self._model)) and native.scatter:
            return getattr(x.at[indices], native.scatter)(b)
        places = reshaping.reshape(Iota(x.size)(), x.shape)[indices]

        def step(flat: Value, item: tuple[Value, Value]) -> tuple[Value, None]:
            place, value = item
            return flat.at[place].set(self._step(flat[place], value)), None

        items = ravel(places), ravel(broadcast_to(b, places.shape))
        return reshaping.reshape(loops.scan(step, ravel(x), items)[0], x.shape)


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, *, identity: Any = None) -> ufunc:
    return ufunc(func, nin, nout, identity=identity)


@cache
def standing_for(model: np.ufunc, function: Callable[..., Any]) -> ufunc:
    """`function`, which broadcasts by itself, with the methods of NumPy's `model`."""
    result = ufunc(function, model.nin, model.nout, name=model.__name__, identity=model.identity)
    result._apply, result._model = compiled_on_repeats(function), model
    return result


add, multiply = standing_for(np.add, ufuncs.add), standing_for(np.multiply, ufuncs.multiply)
subtract = standing_for(np.subtract, ufuncs.subtract)
negative = standing_for(np.negative, ufuncs.negative)
maximum = standing_for(np.maximum, ufuncs.maximum)
minimum = standing_for(np.minimum, ufuncs.minimum)
logaddexp = standing_for(np.logaddexp, ufuncs.logaddexp)
logaddexp2 = standing_for(np.logaddexp2, ufuncs.logaddexp2)
bitwise_and = standing_for(np.bitwise_and, ufuncs.bitwise_and)
bitwise_or = standing_for(np.bitwise_or, ufuncs.bitwise_or)
bitwise_xor = standing_for(np.bitwise_xor, ufuncs.bitwise_xor)
logical_and = standing_for(np.logical_and, ufuncs.logical_and)
logical_or = standing_for(np.logical_or, ufuncs.logical_or)
logical_xor = standing_for(np.logical_xor, ufuncs.logical_xor)
