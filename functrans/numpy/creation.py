"""Making arrays, and asking about their types."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from functrans.core import shapes
from functrans.core.elementwise import convert, select
from functrans.core.trace import adopt
from functrans.core.tracer import Tracer
from functrans.core.types import Value, supported_dtype
from functrans.numpy.operands import as_shape, common_dtype, operand, owned
from functrans.primitives.layout import Iota, iota

__all__ = [
    "arange",
    "array",
    "asarray",
    "astype",
    "copy",
    "eye",
    "full",
    "full_like",
    "iscomplexobj",
    "linspace",
    "ndim",
    "ones",
    "ones_like",
    "result_type",
    "shape",
    "size",
    "zeros",
    "zeros_like",
]


def asarray(a: Any, dtype: Any = None, *, copy: bool | None = None) -> Value:
    """`a` as an immutable array. A writable array is copied, so later writes do not reach it."""
    return owned(a, dtype)


def array(object: Any, dtype: Any = None, copy: bool | None = True, ndmin: int = 0) -> Value:
    x = owned(object, dtype)
    return shapes.with_rank(x, max(ndmin, x.ndim))


def astype(x: Any, dtype: Any, /, *, copy: bool = False) -> Value:
    return adopt(convert(operand(x), supported_dtype(dtype)))


def copy(a: Any) -> Value:
    return owned(a)


def result_type(*args: Any) -> np.dtype:
    is_dtype = lambda x: isinstance(x, np.dtype | type | str)
    return common_dtype(*(np.empty(0, x) if is_dtype(x) else x for x in args))


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Value:
    return adopt(shapes.broadcast_to(operand(fill_value, dtype), as_shape(shape)))


def zeros(shape: Any, dtype: Any = None) -> Value:
    return full(shape, 0, dtype or float)


def ones(shape: Any, dtype: Any = None) -> Value:
    return full(shape, 1, dtype or float)


def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Value:
    a = a if hasattr(a, "shape") and hasattr(a, "dtype") else operand(a)
    return full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


def zeros_like(a: Any, dtype: Any = None, shape: Any = None) -> Value:
    return full_like(a, 0, dtype, shape)


def ones_like(a: Any, dtype: Any = None, shape: Any = None) -> Value:
    return full_like(a, 1, dtype, shape)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Value:
    shape = as_shape((N, N if M is None else M))
    return convert(iota(shape, 0) + k == iota(shape, 1), supported_dtype(dtype))


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Value:
    plain = [x.item() if type(x) is Tracer else x for x in (start, stop, step)]
    if stop is None and step is None and type(plain[0]) is int:
        return Iota(max(plain[0], 0), supported_dtype(dtype or int))()
    return owned(np.arange(*plain, dtype=dtype))


def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Value:
    dtype = common_dtype(start, stop, 1.0)
    start, stop = owned(start, dtype), owned(stop, dtype)
    steps = shapes.reshape(
        Iota(operator.index(num), dtype)(), (num, *[1] * max(start.ndim, stop.ndim))
    )
    points = steps * ((stop - start) / max(num - endpoint, 1)) + start
    return select(steps == num - 1, stop, points) if endpoint and num > 1 else points


def shape(a: Any) -> tuple[int, ...]:
    return operand(a).shape


def ndim(a: Any) -> int:
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    return math.prod(shape(a)) if axis is None else shape(a)[axis]


def iscomplexobj(x: Any) -> bool:
    return operand(x).dtype.kind == "c"
