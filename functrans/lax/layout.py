"""Making arrays, and moving their elements to places that are known in advance."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

import functrans.numpy as jnp
from functrans.core.trace import adopt
from functrans.core.types import Value, supported_dtype
from functrans.lax.settings import dilated
from functrans.numpy import broadcast_shapes
from functrans.numpy import operands as admit
from functrans.primitives.movement import counting, layout
from functrans.primitives.movement.windows import placed
from functrans.transforms.primitives import reshaping

__all__ = [
    "broadcast", "broadcast_in_dim", "broadcast_like", "broadcast_shapes", "broadcast_to_rank",
    "broadcasted_iota", "collapse", "concatenate", "dtype", "empty", "expand_dims", "full",
    "full_like", "index_in_dim", "iota", "pad", "reshape", "rev", "slice", "slice_in_dim", "split",
    "squeeze", "stack", "tile", "transpose", "unstack",
]  # fmt: skip


def dtype(x: Any) -> Any:
    return jnp.result_type(x)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, sharding: None = None) -> Value:
    admit.refuse("full", sharding=sharding)
    return jnp.full(shape, fill_value, dtype)


def full_like(
    x: Any, fill_value: Any, dtype: Any = None, shape: Any = None, sharding: None = None
) -> Value:
    admit.refuse("full_like", sharding=sharding)
    return jnp.full_like(admit.operand(x), fill_value, dtype, shape)


def empty(shape: Any, dtype: Any, *, out_sharding: None = None) -> Value:
    admit.refuse("empty", out_sharding=out_sharding)
    return jnp.zeros(shape, dtype)


def iota(dtype: Any, size: int) -> Value:
    """0, 1, ..., `size - 1`."""
    return broadcasted_iota(dtype, (size,), 0)


def broadcasted_iota(dtype: Any, shape: Any, dimension: int, *, out_sharding: None = None) -> Value:
    """Each element's index along `dimension`."""
    admit.refuse("broadcasted_iota", out_sharding=out_sharding)
    shape = admit.as_shape(shape)
    axis = normalize_axis_index(dimension, len(shape))
    return reshaping.broadcast_to(counting.iota(shape, axis, supported_dtype(dtype)), shape)


def broadcast(operand: Any, sizes: Sequence[int], *, out_sharding: None = None) -> Value:
    """Repeat along new first axes of `sizes`."""
    admit.refuse("broadcast", out_sharding=out_sharding)
    x = admit.operand(operand)
    return jnp.broadcast_to(x, admit.as_shape(sizes) + x.shape)


def broadcast_in_dim(
    operand: Any, shape: Any, broadcast_dimensions: Sequence[int], *, out_sharding: None = None
) -> Value:
    """Broadcast to `shape`, where axis `k` of the operand is axis `broadcast_dimensions[k]`."""
    admit.refuse("broadcast_in_dim", out_sharding=out_sharding)
    x, shape, axes = admit.operand(operand), admit.as_shape(shape), list(broadcast_dimensions)
    if len(axes) != x.ndim or len(set(axes).intersection(range(len(shape)))) != x.ndim:
        raise TypeError(f"broadcast_in_dim: {axes} does not place the axes of {x.shape} in {shape}")
    extents = dict(zip(axes, x.shape))
    x = reshaping.transpose(x, map(axes.index, sorted(axes)))
    x = reshaping.reshape(x, (extents.get(a, 1) for a in range(len(shape))))
    return jnp.broadcast_to(x, shape)


def broadcast_like(arr: Any, like_arr: Any) -> Value:
    return jnp.broadcast_to(arr, jnp.shape(like_arr))


def broadcast_to_rank(x: Any, rank: int) -> Value:
    """Add first axes of size 1 until there are `rank`."""
    return adopt(reshaping.with_rank(admit.operand(x), rank))


def reshape(
    operand: Any, new_sizes: Any, dimensions: Any = None, *, out_sharding: None = None
) -> Value:
    """Reshape, after transposing by `dimensions` if they are given."""
    admit.refuse("reshape", out_sharding=out_sharding)
    x = operand if dimensions is None else transpose(operand, dimensions)
    return jnp.reshape(x, admit.as_shape(new_sizes))


def collapse(operand: Any, start_dimension: int, stop_dimension: int | None = None) -> Value:
    """Merge the axes from `start_dimension` up to `stop_dimension` into one."""
    x = admit.operand(operand)
    axes = range(x.ndim)[start_dimension:stop_dimension]
    if axes.stop < axes.start:
        raise ValueError(f"collapse: axis {start_dimension} is after axis {stop_dimension}")
    merged = math.prod(x.shape[axis] for axis in axes)
    return jnp.reshape(x, (*x.shape[: axes.start], merged, *x.shape[axes.stop :]))


def transpose(operand: Any, permutation: Sequence[int]) -> Value:
    return jnp.transpose(operand, tuple(permutation))


def squeeze(array: Any, dimensions: Sequence[int]) -> Value:
    return jnp.squeeze(array, tuple(dimensions))


def expand_dims(array: Any, dimensions: Sequence[int]) -> Value:
    return jnp.expand_dims(array, tuple(dimensions))


def rev(operand: Any, dimensions: Sequence[int]) -> Value:
    return jnp.flip(operand, tuple(dimensions))


def concatenate(operands: Sequence[Any], dimension: int) -> Value:
    return jnp.concatenate(operands, dimension)


def stack(operands: Sequence[Any], axis: int = 0) -> Value:
    return jnp.stack(operands, axis)


def unstack(x: Any, axis: int = 0) -> tuple[Value, ...]:
    return jnp.unstack(x, axis=axis)


def tile(operand: Any, reps: Sequence[int]) -> Value:
    return jnp.tile(operand, reps)


def split(operand: Any, sizes: Sequence[int], axis: int = 0) -> list[Value]:
    """Pieces with those `sizes` along `axis`."""
    x, sizes = admit.operand(operand), admit.as_shape(sizes)
    axis = normalize_axis_index(axis, x.ndim)
    if sum(sizes) != x.shape[axis]:
        raise ValueError(f"split: the sizes {sizes} do not add up to axis {axis} of {x.shape}")
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [adopt(layout.take_range(x, axis, range(*pair))) for pair in ends]


def pad(operand: Any, padding_value: Any, padding_config: Sequence[Sequence[int]]) -> Value:
    """For each axis, `(low, high, interior)` say how much goes before, after and between elements.

    A negative `low` or `high` cuts elements off.
    """
    x = admit.operand(operand)
    fill = admit.operand(padding_value, x.dtype)
    config = [tuple(map(operator.index, triple)) for triple in padding_config]
    if fill.shape or [len(triple) for triple in config] != [3] * x.ndim:
        raise ValueError(
            f"pad needs a scalar value, and (low, high, interior) for each axis of {x.shape}"
        )
    lows, steps = [low for low, _, _ in config], [interior + 1 for _, _, interior in config]
    shape = tuple(low + dilated(n, gap + 1) + high for n, (low, high, gap) in zip(x.shape, config))
    if any(n < 0 for n in shape) or any(step < 1 for step in steps):
        raise ValueError(f"pad: {config} has a negative interior, or cuts more than {x.shape} has")
    return adopt(placed(x, fill, shape, lows, steps))


def slice(
    operand: Any,
    start_indices: Sequence[int],
    limit_indices: Sequence[int],
    strides: Sequence[int] | None = None,
) -> Value:
    """A slice whose bounds are known now, and lie inside the array."""
    x = admit.operand(operand)
    strides = [1] * x.ndim if strides is None else strides
    ranges = list(map(range, start_indices, limit_indices, strides))
    if {len(start_indices), len(limit_indices), len(strides)} != {x.ndim} or not all(
        0 <= r.start <= r.stop <= n and r.step > 0 for r, n in zip(ranges, x.shape)
    ):
        raise TypeError(
            f"slice: from {start_indices} to {limit_indices} by {strides} does not fit {x.shape}"
        )
    return adopt(layout.take_ranges(x, ranges))


def slice_in_dim(
    operand: Any, start_index: int | None, limit_index: int | None, stride: int = 1, axis: int = 0
) -> Value:
    """`slice` along one axis. A bound may be None, or count from the end."""
    x = admit.operand(operand)
    axis = normalize_axis_index(axis, x.ndim)
    starts, limits, strides, length = [0] * x.ndim, list(x.shape), [1] * x.ndim, x.shape[axis]
    for bounds, index in ((starts, start_index), (limits, limit_index)):
        if index is not None:
            bounds[axis] = (index := operator.index(index)) + length * (index < 0)
    strides[axis] = stride
    return slice(x, starts, limits, strides)


def index_in_dim(operand: Any, index: int, axis: int = 0, keepdims: bool = True) -> Value:
    x, index = admit.operand(operand), operator.index(index)
    length = x.shape[normalize_axis_index(axis, x.ndim)]
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")
    row = slice_in_dim(x, index % length, index % length + 1, axis=axis)
    return row if keepdims else jnp.squeeze(row, axis)
