"""Making arrays from values, from a shape, and from outside data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import (
    array_repr,
    array_str,
    get_printoptions,
    printoptions,
    save,
    savez,
    set_printoptions,
)

from functrans.api.devices import on_cpu
from functrans.core.array import is_frozen
from functrans.core.trace import adopt
from functrans.core.tracer import Tracer
from functrans.core.types import Value, supported_dtype
from functrans.numpy.opaque import moves_elements
from functrans.numpy.operands import as_shape, described, operand, owned, refuse
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert

__all__ = [
    "array", "array_repr", "array_str", "asarray", "astype", "copy", "empty", "empty_like",
    "from_dlpack", "frombuffer", "fromfile", "fromiter", "fromstring", "full", "full_like",
    "get_printoptions", "load", "ones", "ones_like", "printoptions", "save", "savez",
    "set_printoptions", "zeros", "zeros_like",
]  # fmt: skip


def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
    device: Any = None,
    out_sharding: None = None,
) -> Value:
    """`a` as an immutable array. A writable array is copied, so later writes do not reach it."""
    refuse("asarray", out_sharding=out_sharding)
    on_cpu("asarray", device)
    refuse("asarray", order=None if order == "K" else order)
    is_ready = is_frozen(a) and (dtype is None or dtype == a.dtype)
    if copy is False and type(a) is not Tracer and not is_ready:
        raise ValueError("asarray: copy=False, but an immutable array of this needs a copy")
    return owned(np.asarray(a) if isinstance(a, memoryview | bytearray) else a, dtype)


@moves_elements
def array(
    object: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    *,
    device: Any = None,
    out_sharding: None = None,
) -> Value:
    """As `asarray`. Nothing can tell an immutable array from its copy, so `copy` has no effect."""
    refuse("array", out_sharding=out_sharding)
    x = asarray(object, dtype, order, device=device)
    return reshaping.with_rank(x, max(ndmin, x.ndim))


def astype(x: Any, dtype: Any, /, *, copy: bool = False, device: Any = None) -> Value:
    on_cpu("astype", device)
    return adopt(convert(operand(x), supported_dtype(dtype)))


def copy(a: Any, order: str | None = None) -> Value:
    return asarray(a, order=order)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None
) -> Value:
    refuse("full", out_sharding=out_sharding)
    on_cpu("full", device)
    return adopt(reshaping.broadcast_to(operand(fill_value, dtype), as_shape(shape)))


def zeros(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Value:
    refuse("zeros", out_sharding=out_sharding)
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Value:
    refuse("ones", out_sharding=out_sharding)
    return full(shape, 1.0, dtype, device=device)


def empty(shape: Any, dtype: Any = None, *, device: Any = None, out_sharding: None = None) -> Value:
    """Zeros, since an immutable array cannot be filled in later."""
    refuse("empty", out_sharding=out_sharding)
    return zeros(shape, dtype, device=device)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    shape: Any = None,
    *,
    device: Any = None,
    out_sharding: None = None,
) -> Value:
    refuse("full_like", out_sharding=out_sharding)
    a = described(a)
    dtype = a.dtype if dtype is None else dtype
    return full(a.shape if shape is None else shape, fill_value, dtype, device=device)


def zeros_like(
    a: Any, dtype: Any = None, shape: Any = None, *, device: Any = None, out_sharding: None = None
) -> Value:
    refuse("zeros_like", out_sharding=out_sharding)
    return full_like(a, 0, dtype, shape, device=device)


def ones_like(
    a: Any, dtype: Any = None, shape: Any = None, *, device: Any = None, out_sharding: None = None
) -> Value:
    refuse("ones_like", out_sharding=out_sharding)
    return full_like(a, 1, dtype, shape, device=device)


def empty_like(
    prototype: Any, dtype: Any = None, shape: Any = None, *, device: Any = None
) -> Value:
    return zeros_like(prototype, dtype, shape, device=device)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Value:
    return asarray(x if type(x) is Tracer else np.from_dlpack(x), copy=copy, device=device)


def frombuffer(buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0) -> Value:
    return owned(np.frombuffer(buffer, dtype, count, offset))


def fromfile(*args: Any, **kwargs: Any) -> Value:
    return owned(np.fromfile(*args, **kwargs))


def fromiter(*args: Any, **kwargs: Any) -> Value:
    return owned(np.fromiter(*args, **kwargs))


def fromstring(string: str, dtype: Any = float, count: int = -1, *, sep: str) -> Value:
    return owned(np.fromstring(string, dtype, count, sep=sep))


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    loaded = np.load(file, *args, **kwargs)
    return owned(loaded) if isinstance(loaded, np.ndarray) else loaded
