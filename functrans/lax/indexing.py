"""Reading and writing windows at places that are data. None of these raises IndexError."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import functrans.numpy as jnp
from functrans.core.trace import adopt
from functrans.core.types import Shape, Value
from functrans.lowering.scalar import INDEX
from functrans.numpy import operands as admit
from functrans.primitives.movement.counting import iota
from functrans.primitives.movement.indexing import Gather, Scatter
from functrans.primitives.movement.layout import take_range
from functrans.primitives.ordering.scattered_products import scatter_by
from functrans.transforms.primitives.reshaping import reshape, transpose

__all__ = [
    "GatherDimensionNumbers", "GatherScatterMode", "ScatterDimensionNumbers",
    "dynamic_index_in_dim", "dynamic_slice", "dynamic_slice_in_dim", "dynamic_update_index_in_dim",
    "dynamic_update_slice", "dynamic_update_slice_in_dim", "gather", "scatter", "scatter_add",
    "scatter_max", "scatter_min", "scatter_mul", "scatter_sub",
]  # fmt: skip


def as_indices(name: str, given: Any) -> Value:
    """As int64. An unsigned index too large for that stays out of range."""
    x = admit.operand(given)
    if x.dtype.kind not in "iu":
        raise TypeError(f"{name}: indices must be integers, not {x.dtype}")
    return admit.owned(jnp.minimum(x, 2**63 - 1) if x.dtype == np.uint64 else x, INDEX)


def _corner(
    name: str, x: Value, starts: dict[int, Any], sizes: Shape, wraps: bool | Sequence[bool]
) -> tuple[tuple[int, ...], Shape, list[Value]]:
    """The axes along which one window of `sizes` can move, and its sizes and starts along them."""
    if len(sizes) != x.ndim or any(size > n for size, n in zip(sizes, x.shape)):
        raise TypeError(f"{name}: a window of {sizes} does not fit in {x.shape}")
    moving = {}
    for (axis, start), wrap in zip(starts.items(), np.broadcast_to(wraps, len(starts))):
        if (start := as_indices(name, start)).shape:
            raise TypeError(f"{name}: each start must be a scalar, not of shape {start.shape}")
        if sizes[axis] < x.shape[axis]:
            moving[axis] = jnp.where(start < 0, start + x.shape[axis], start) if wrap else start
    return tuple(moving), tuple(sizes[axis] for axis in moving), list(moving.values())


def _read(name: str, x: Value, starts: dict[int, Any], sizes: Any, wraps: Any) -> Value:
    axes, sizes, corner = _corner(name, x, starts, admit.as_shape(sizes), wraps)
    return Gather(axes, sizes)(x, *corner) if axes else adopt(x)


def _write(name: str, x: Value, update: Any, starts: dict[int, Any], wraps: Any) -> Value:
    if admit.common_dtype(x, update) != x.dtype:
        raise TypeError(f"{name}: an update of {jnp.result_type(update)} does not fit {x.dtype}")
    update = admit.operand(update, x.dtype)
    axes, sizes, corner = _corner(name, x, starts, update.shape, wraps)
    return Scatter(axes, sizes, "set")(x, update, *corner) if axes else adopt(update)


def _on_every_axis(name: str, x: Value, starts: Any) -> dict[int, Any]:
    if len(starts) != x.ndim:
        raise ValueError(f"{name}: {len(starts)} starts do not fit the shape {x.shape}")
    return dict(enumerate(starts))


def dynamic_slice(
    operand: Any,
    start_indices: Any,
    slice_sizes: Sequence[int],
    *,
    allow_negative_indices: Any = True,
) -> Value:
    """A window. Its starts are clamped to fit, and negative ones count from the end."""
    name, x = "dynamic_slice", admit.operand(operand)
    starts = _on_every_axis(name, x, start_indices)
    return _read(name, x, starts, slice_sizes, allow_negative_indices)


def dynamic_slice_in_dim(
    operand: Any,
    start_index: Any,
    slice_size: int,
    axis: int = 0,
    *,
    allow_negative_indices: bool = True,
) -> Value:
    x = admit.operand(operand)
    axis = normalize_axis_index(axis, x.ndim)
    sizes = (*x.shape[:axis], slice_size, *x.shape[axis + 1 :])
    return _read("dynamic_slice_in_dim", x, {axis: start_index}, sizes, allow_negative_indices)


def dynamic_index_in_dim(
    operand: Any,
    index: Any,
    axis: int = 0,
    keepdims: bool = True,
    *,
    allow_negative_indices: bool = True,
) -> Value:
    row = dynamic_slice_in_dim(
        operand, index, 1, axis, allow_negative_indices=allow_negative_indices
    )
    return row if keepdims else jnp.squeeze(row, axis)


def dynamic_update_slice(
    operand: Any, update: Any, start_indices: Any, *, allow_negative_indices: Any = True
) -> Value:
    """`operand` with `update` in the window that `dynamic_slice` would read."""
    name, x = "dynamic_update_slice", admit.operand(operand)
    return _write(name, x, update, _on_every_axis(name, x, start_indices), allow_negative_indices)


def dynamic_update_slice_in_dim(
    operand: Any, update: Any, start_index: Any, axis: int, *, allow_negative_indices: bool = True
) -> Value:
    x = admit.operand(operand)
    starts = {**dict.fromkeys(range(x.ndim), 0), normalize_axis_index(axis, x.ndim): start_index}
    return _write("dynamic_update_slice_in_dim", x, update, starts, allow_negative_indices)


def dynamic_update_index_in_dim(
    operand: Any, update: Any, index: Any, axis: int, *, allow_negative_indices: bool = True
) -> Value:
    """`dynamic_update_slice_in_dim`, where `update` may lack the axis."""
    x = admit.operand(operand)
    if jnp.ndim(update) == x.ndim - 1:
        update = jnp.expand_dims(admit.promoted(x, update)[1], axis)
    return dynamic_update_slice_in_dim(
        x, update, index, axis, allow_negative_indices=allow_negative_indices
    )


class GatherScatterMode(enum.Enum):
    """What becomes of a window that is not wholly inside the array."""

    CLIP = "clip"
    FILL_OR_DROP = "fill"
    #: The caller promises that there is none. If there is, it is clipped.
    PROMISE_IN_BOUNDS = "promise_in_bounds"

    @classmethod
    def from_any(cls, mode: Any) -> GatherScatterMode:
        return cls(mode)

    @classmethod
    def _missing_(cls, value: object) -> GatherScatterMode | None:
        return cls.FILL_OR_DROP if value in ("drop", None) else None


class GatherDimensionNumbers(NamedTuple):
    """The settings of `gather`, as in StableHLO. The indices' last axis holds each start."""

    offset_dims: tuple[int, ...]
    collapsed_slice_dims: tuple[int, ...]
    start_index_map: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    start_indices_batching_dims: tuple[int, ...] = ()


class ScatterDimensionNumbers(NamedTuple):
    """The settings of `scatter`. Each mirrors the one in its place in `GatherDimensionNumbers`."""

    update_window_dims: tuple[int, ...]
    inserted_window_dims: tuple[int, ...]
    scatter_dims_to_operand_dims: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    scatter_indices_batching_dims: tuple[int, ...] = ()


class _Places:
    """The windows that an array of indices and its dimension numbers describe."""

    def __init__(self, name: str, x: Value, indices: Any, numbers: Sequence[Sequence[int]]) -> None:
        self.name, self.shape, indices = name, x.shape, as_indices(name, indices)
        offsets, collapsed, indexed, batching, indices_batching = map(tuple, numbers)
        self.batch = batch = indices.shape[:-1]
        self.axes = indexed + batching
        #: The axes of the array that a window keeps.
        self.kept = [axis for axis in range(x.ndim) if axis not in collapsed + batching]
        rank = len(batch) + len(offsets)
        #: The axes of the gathered or scattered values, with those of the windows last.
        self.order = [*(axis for axis in range(rank) if axis not in offsets), *offsets]
        if (
            indices.shape[-1:] != (len(indexed),)
            or (len(offsets), len(self.order)) != (len(self.kept), rank)
            or len(set(self.axes).intersection(range(x.ndim))) != len(self.axes)
            or [x.shape[axis] for axis in batching] != [batch[axis] for axis in indices_batching]
        ):
            raise TypeError(
                f"{name}: {numbers} does not fit an array of shape {x.shape} and indices of shape "
                f"{indices.shape}"
            )
        columns = (take_range(indices, len(batch), range(k, k + 1)) for k in range(len(indexed)))
        self.starts = [reshape(column, batch) for column in columns]
        self.starts += [iota(batch, axis) for axis in indices_batching]
        # Along any other axis, a window starts at 0.
        self.starts += [jnp.zeros(batch, INDEX)] * (x.ndim - len(self.axes))
        self.axes += tuple(axis for axis in range(x.ndim) if axis not in self.axes)

    def along_axes(self, sizes: Shape) -> Shape:
        return tuple(sizes[axis] for axis in self.axes)

    def check(self, sizes: Shape) -> None:
        if len(sizes) != len(self.shape) or any(
            size > self.shape[axis] if axis in self.kept else size != 1
            for axis, size in enumerate(sizes)
        ):
            raise TypeError(
                f"{self.name}: windows of {sizes} must fit in {self.shape}, and have size 1 along "
                f"all axes but {self.kept}"
            )

    def inside(self, sizes: Shape) -> Value:
        lasts = (self.shape[axis] - sizes[axis] for axis in self.axes)
        tests = [(start >= 0) & (start <= last) for start, last in zip(self.starts, lasts)]
        return reduce(jnp.logical_and, tests, jnp.ones(self.batch, bool))


def _default_fill(dtype: np.dtype) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min or np.iinfo(dtype).max
    return True if dtype.kind == "b" else np.nan


def gather(
    operand: Any,
    start_indices: Any,
    dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Sequence[int],
    *,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    mode: Any = None,
    fill_value: Any = None,
) -> Value:
    """StableHLO's gather. By default windows are clipped. Indexing is nearly always clearer."""
    x, sizes = admit.operand(operand), admit.as_shape(slice_sizes)
    places = _Places("gather", x, start_indices, dimension_numbers)
    places.check(sizes)
    windows = Gather(places.axes, places.along_axes(sizes))(x, *places.starts)
    if GatherScatterMode(mode or "clip") is GatherScatterMode.FILL_OR_DROP:
        fill = admit.operand(_default_fill(x.dtype) if fill_value is None else fill_value, x.dtype)
        inside = reshape(places.inside(sizes), places.batch + (1,) * x.ndim)
        windows = jnp.where(inside, windows, fill)
    windows = reshape(windows, (*places.batch, *(sizes[axis] for axis in places.kept)))
    return transpose(windows, map(places.order.index, range(windows.ndim)))


def _scatter(name: str, combine: str, prepare: Callable[[Any], Value] = admit.operand) -> Any:
    def function(
        operand: Any,
        scatter_indices: Any,
        updates: Any,
        dimension_numbers: ScatterDimensionNumbers,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Any = None,
    ) -> Value:
        x = admit.operand(operand)
        places = _Places(name, x, scatter_indices, dimension_numbers)
        updates = jnp.transpose(prepare(admit.operand(updates, x.dtype)), places.order)
        extents = dict(zip(places.kept, updates.shape[len(places.batch) :]))
        sizes = tuple(extents.get(axis, 1) for axis in range(x.ndim))
        places.check(sizes)
        if updates.shape[: len(places.batch)] != places.batch:
            raise TypeError(f"{name}: updates of {updates.shape} for starts of {places.batch}")
        write = scatter_by(combine, places.axes, places.along_axes(sizes), bool(unique_indices))
        operands = x, reshape(updates, places.batch + sizes), *places.starts
        if GatherScatterMode(mode) is GatherScatterMode.FILL_OR_DROP:
            return write.only(places.inside(sizes), *operands)
        return write(*operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = "StableHLO's scatter. By default, windows that do not fit are dropped."
    return function


scatter = _scatter("scatter", "set")
scatter_add = _scatter("scatter_add", "add")
scatter_sub = _scatter("scatter_sub", "add", jnp.negative)
scatter_mul = _scatter("scatter_mul", "mul")
scatter_max = _scatter("scatter_max", "max")
scatter_min = _scatter("scatter_min", "min")
