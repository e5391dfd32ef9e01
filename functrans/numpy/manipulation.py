"""Changing shapes and the order of axes and elements, and the two basic ways to join arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from functrans.core import types
from functrans.core.types import Shape, Value
from functrans.numpy.opaque import moves_elements
from functrans.numpy.operands import Axes, as_axes, as_shape, common_dtype, operand, owned, refuse
from functrans.primitives.movement.layout import Concatenate, take_ranges
from functrans.transforms.primitives import reshaping

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "concatenate", "expand_dims", "flip", "fliplr", "flipud", "matrix_transpose",
    "moveaxis", "permute_dims", "ravel", "reshape", "rollaxis", "rot90", "squeeze", "stack",
    "swapaxes", "transpose",
]  # fmt: skip


@moves_elements
def reshape(
    a: Any, shape: Any, order: str = "C", *, copy: bool | None = None, out_sharding: None = None
) -> Value:
    refuse("reshape", out_sharding=out_sharding)
    a = owned(a)
    extents = [operator.index(n) for n in (shape if np.iterable(shape) else (shape,))]
    known = math.prod(n for n in extents if n != -1)
    if extents.count(-1) == 1 and known > 0 and a.size % known == 0:
        extents[extents.index(-1)] = a.size // known
    if any(n < 0 for n in extents):
        raise ValueError(f"reshape: an array of shape {a.shape} cannot become {shape}")
    if order not in ("C", "F"):
        raise ValueError(f"reshape: order must be 'C' or 'F', not {order!r}")
    if order == "C":
        return reshaping.reshape(a, extents)
    return transpose(reshaping.reshape(a.T, extents[::-1]))


def ravel(a: Any, order: str = "C", *, out_sharding: None = None) -> Value:
    refuse("ravel", out_sharding=out_sharding)
    a = owned(a)
    return reshape(a, a.size, order)


def transpose(a: Any, axes: Sequence[int] | None = None) -> Value:
    a = owned(a)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"transpose: the axes {axes} do not match the shape {a.shape}")
    return reshaping.transpose(a, order)


def swapaxes(a: Any, axis1: int, axis2: int) -> Value:
    a = owned(a)
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    return reshaping.transpose(a, ({first: second, second: first}.get(k, k) for k in range(a.ndim)))


def moveaxis(a: Any, source: Any, destination: Any) -> Value:
    a = owned(a)
    sources, targets = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    moved = dict(zip(targets, sources, strict=True))
    others = (k for k in range(a.ndim) if k not in sources)
    return reshaping.transpose(a, [moved[k] if k in moved else next(others) for k in range(a.ndim)])


@moves_elements
def expand_dims(a: Any, axis: int | Sequence[int]) -> Value:
    a = owned(a)
    rank, extents = a.ndim + np.size(axis), iter(a.shape)
    new = as_axes(axis, rank)
    return reshaping.reshape(a, [1 if k in new else next(extents) for k in range(rank)])


def squeeze(a: Any, axis: Axes = None) -> Value:
    a = owned(a)
    axes = [k for k, n in enumerate(a.shape) if n == 1] if axis is None else as_axes(axis, a.ndim)
    if any(a.shape[k] != 1 for k in axes):
        raise ValueError(f"squeeze: the axis {axis} of the shape {a.shape} is not of size 1")
    return reshaping.reshape(a, [n for k, n in enumerate(a.shape) if k not in axes])


@moves_elements
def broadcast_to(array: Any, shape: Any, *, out_sharding: None = None) -> Value:
    refuse("broadcast_to", out_sharding=out_sharding)
    return reshaping.broadcast_to(owned(array), as_shape(shape))


@moves_elements
def concatenate(arrays: Any, axis: int | None = 0, dtype: Any = None) -> Value:
    if getattr(arrays, "ndim", 0) > 1 and len(arrays) and axis is not None:
        # The pieces are already in one array, so the program need not grow with their number.
        axis = normalize_axis_index(axis, arrays.ndim - 1)
        x = moveaxis(operand(arrays, dtype), 0, axis)
        merged = x.shape[axis] * x.shape[axis + 1]
        return reshaping.reshape(x, (*x.shape[:axis], merged, *x.shape[axis + 2 :]))
    if not (arrays := list(arrays)):
        raise ValueError("concatenate needs at least one array")
    dtype = common_dtype(*arrays) if dtype is None else dtype
    pieces = [ravel(operand(x, dtype)) if axis is None else operand(x, dtype) for x in arrays]
    if not pieces[0].shape:
        raise ValueError("concatenate: 0-d arrays have no axis to join along. Use stack.")
    return Concatenate(normalize_axis_index(axis or 0, pieces[0].ndim))(*pieces)


@moves_elements
def stack(arrays: Any, axis: int = 0, out: None = None, dtype: Any = None) -> Value:
    refuse("stack", out=out)
    if getattr(arrays, "ndim", 0) and len(arrays):
        return moveaxis(operand(arrays, dtype), 0, axis)
    pieces = [operand(x) for x in arrays]
    if len({x.shape for x in pieces}) > 1:
        raise ValueError(f"stack: the shapes differ: {[x.shape for x in pieces]}")
    return concatenate([expand_dims(x, axis) for x in pieces], axis, dtype)


def permute_dims(a: Any, /, axes: Sequence[int]) -> Value:
    return transpose(a, axes)


def matrix_transpose(x: Any, /) -> Value:
    if (x := owned(x)).ndim < 2:
        raise ValueError(f"matrix_transpose needs two or more axes, not the shape {x.shape}")
    return swapaxes(x, -1, -2)


def rollaxis(a: Any, axis: int, start: int = 0) -> Value:
    a = owned(a)
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim)
    return moveaxis(a, axis, start - (start > axis))


def flip(m: Any, axis: Axes = None) -> Value:
    m = owned(m)
    axes = as_axes(axis, m.ndim)
    return take_ranges(m, (range(n)[:: -1 if k in axes else 1] for k, n in enumerate(m.shape)))


def flipud(m: Any) -> Value:
    return flip(m, 0)


def fliplr(m: Any) -> Value:
    return flip(m, 1)


def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Value:
    m, turns = owned(m), operator.index(k) % 4
    first, second = normalize_axis_tuple(axes, m.ndim)
    m = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(m, first, second) if turns % 2 else m


def broadcast_shapes(*shapes: Any) -> Shape:
    return types.broadcast_shapes("broadcast_shapes", (), *map(as_shape, shapes))


def broadcast_arrays(*args: Any) -> list[Value]:
    arrays = [owned(x) for x in args]
    shape = types.broadcast_shapes("broadcast_arrays", (), *(x.shape for x in arrays))
    return [reshaping.broadcast_to(x, shape) for x in arrays]


def _each_reshaped(arrays: Sequence[Any], shape_for: Callable[[Shape], Shape]) -> Any:
    results = [reshaping.reshape(x, shape_for(x.shape)) for x in map(owned, arrays)]
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: Any) -> Any:
    return _each_reshaped(arys, lambda shape: shape or (1,))


def atleast_2d(*arys: Any) -> Any:
    return _each_reshaped(arys, lambda shape: (1,) * (2 - len(shape)) + shape)


def atleast_3d(*arys: Any) -> Any:
    return _each_reshaped(
        arys, lambda shape: shape if len(shape) > 2 else (*(1, 1, *shape)[-2:], 1)
    )
