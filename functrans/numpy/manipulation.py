"""Changing shapes, and joining arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from functrans.core import shapes
from functrans.core.elementwise import select
from functrans.core.types import Value
from functrans.numpy.operands import Axes, as_axes, as_shape, common_dtype, operand, owned
from functrans.primitives.layout import Concatenate, iota

__all__ = [
    "broadcast_to",
    "concatenate",
    "expand_dims",
    "moveaxis",
    "ravel",
    "reshape",
    "squeeze",
    "stack",
    "swapaxes",
    "transpose",
    "tril",
]


def reshape(a: Any, shape: Any, order: str = "C") -> Value:
    a = owned(a)
    extents = [operator.index(n) for n in (shape if np.iterable(shape) else (shape,))]
    known = math.prod(n for n in extents if n != -1)
    if extents.count(-1) == 1 and known > 0 and a.size % known == 0:
        extents[extents.index(-1)] = a.size // known
    if any(n < 0 for n in extents):
        raise ValueError(f"reshape: an array of shape {a.shape} cannot become {shape}")
    if order not in ("C", "F"):
        raise ValueError(f"reshape: order must be 'C' or 'F', not {order!r}")
    return (
        shapes.reshape(a, extents)
        if order == "C"
        else transpose(shapes.reshape(a.T, extents[::-1]))
    )


def ravel(a: Any, order: str = "C") -> Value:
    a = owned(a)
    return reshape(a, a.size, order)


def transpose(a: Any, axes: Sequence[int] | None = None) -> Value:
    a = owned(a)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"transpose: the axes {axes} do not match the shape {a.shape}")
    return shapes.transpose(a, order)


def swapaxes(a: Any, axis1: int, axis2: int) -> Value:
    a = owned(a)
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    return shapes.transpose(a, ({first: second, second: first}.get(k, k) for k in range(a.ndim)))


def moveaxis(a: Any, source: Any, destination: Any) -> Value:
    a = owned(a)
    sources, targets = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    moved, others = (
        dict(zip(targets, sources, strict=True)),
        (k for k in range(a.ndim) if k not in sources),
    )
    return shapes.transpose(a, [moved[k] if k in moved else next(others) for k in range(a.ndim)])


def expand_dims(a: Any, axis: int | Sequence[int]) -> Value:
    a = owned(a)
    rank, extents = a.ndim + np.size(axis), iter(a.shape)
    new = as_axes(axis, rank)
    return shapes.reshape(a, [1 if k in new else next(extents) for k in range(rank)])


def squeeze(a: Any, axis: Axes = None) -> Value:
    a = owned(a)
    axes = [k for k, n in enumerate(a.shape) if n == 1] if axis is None else as_axes(axis, a.ndim)
    if any(a.shape[k] != 1 for k in axes):
        raise ValueError(f"squeeze: the axis {axis} of the shape {a.shape} is not of size 1")
    return shapes.reshape(a, [n for k, n in enumerate(a.shape) if k not in axes])


def broadcast_to(array: Any, shape: Any) -> Value:
    return shapes.broadcast_to(owned(array), as_shape(shape))


def concatenate(arrays: Any, axis: int | None = 0, dtype: Any = None) -> Value:
    if not (arrays := list(arrays)):
        raise ValueError("concatenate needs at least one array")
    dtype = common_dtype(*arrays) if dtype is None else dtype
    pieces = [ravel(operand(x, dtype)) if axis is None else operand(x, dtype) for x in arrays]
    if not pieces[0].shape:
        raise ValueError("concatenate: 0-d arrays have no axis to join along. Use stack.")
    return Concatenate(normalize_axis_index(axis or 0, pieces[0].ndim))(*pieces)


def stack(arrays: Any, axis: int = 0, dtype: Any = None) -> Value:
    pieces = [operand(x) for x in arrays]
    if len({x.shape for x in pieces}) > 1:
        raise ValueError(f"stack: the shapes differ: {[x.shape for x in pieces]}")
    return concatenate([expand_dims(x, axis) for x in pieces], axis, dtype)


def tril(m: Any, k: int = 0) -> Value:
    m = operand(m)
    return select(iota(m.shape[-2:], 0) + k >= iota(m.shape[-2:], 1), m, m.dtype.type(0))
