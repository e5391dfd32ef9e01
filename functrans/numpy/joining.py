"""Joining, splitting, repeating and editing arrays."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.lowering.scalar import INDEX
from functrans.numpy import manipulation, ufuncs
from functrans.numpy.indexing import getitem
from functrans.numpy.manipulation import concatenate, expand_dims, moveaxis, ravel, squeeze
from functrans.numpy.opaque import moves_elements
from functrans.numpy.operands import along, as_shape, known, operand, owned, refuse
from functrans.primitives.calls.checks import Check
from functrans.primitives.movement.indexing import Gather
from functrans.primitives.movement.layout import Concatenate, take_range
from functrans.primitives.reductions.cumulative import Cumulative
from functrans.transforms.primitives import reshaping

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "delete", "dsplit", "dstack",
    "hsplit", "hstack", "insert", "repeat", "resize", "roll", "split", "tile", "unstack", "vsplit",
    "vstack",
]  # fmt: skip


def concat(arrays: Any, /, *, axis: int | None = 0) -> Value:
    return concatenate(arrays, axis)


def append(arr: Any, values: Any, axis: int | None = None) -> Value:
    return concatenate([operand(arr), operand(values)], axis)


def vstack(tup: Any, dtype: Any = None) -> Value:
    return concatenate([manipulation.atleast_2d(x) for x in tup], 0, dtype)


def hstack(tup: Any, dtype: Any = None) -> Value:
    pieces = [manipulation.atleast_1d(x) for x in tup]
    return concatenate(pieces, int(bool(pieces) and pieces[0].ndim > 1), dtype)


def dstack(tup: Any, dtype: Any = None) -> Value:
    return concatenate([manipulation.atleast_3d(x) for x in tup], 2, dtype)


def column_stack(tup: Any) -> Value:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in map(owned, tup)], 1)


def block(arrays: Any) -> Value:
    def joined(item: Any) -> tuple[Value, int]:
        """The block of `item`, and how many lists deep it is."""
        if isinstance(item, tuple):
            raise TypeError("block: arrange the blocks in lists, not tuples")
        if not isinstance(item, list):
            return owned(item), 0
        if not item:
            raise ValueError("block: a list of blocks is empty")
        pieces, depths = zip(*map(joined, item))
        if len(set(depths)) > 1:
            raise ValueError(f"block: the lists are nested to different depths: {depths}")
        depth = depths[0] + 1
        rank = max(depth, *(x.ndim for x in pieces))
        return concatenate([reshaping.with_rank(x, rank) for x in pieces], -depth), depth

    return joined(arrays)[0]


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Value, ...]:
    x = owned(x)
    if not x.ndim:
        raise ValueError("unstack: a 0-d array has no axis to split")
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(squeeze(take_range(x, axis, range(k, k + 1)), axis) for k in range(x.shape[axis]))


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    ary, cuts = owned(ary), known("split", indices_or_sections)
    axis = normalize_axis_index(axis, ary.ndim)
    whole = range(ary.shape[axis])
    if not cuts.ndim:
        if (sections := int(cuts)) <= 0:
            raise ValueError(f"split: the number of sections must be positive, not {sections}")
        each, longer = divmod(len(whole), sections)
        cuts = np.array([k * each + min(k, longer) for k in range(1, sections)])
    bounds = itertools.pairwise([None, *cuts.tolist(), None])
    return [take_range(ary, axis, whole[start:stop]) for start, stop in bounds]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    pieces = array_split(ary, indices_or_sections, axis)
    if not known("split", indices_or_sections).ndim and pieces[0].shape != pieces[-1].shape:
        shape = operand(ary).shape
        raise ValueError(f"split: axis {axis} of {shape} has no {len(pieces)} equal sections")
    return pieces


def _with_axes(function: str, ary: Any, count: int) -> Value:
    if (ary := owned(ary)).ndim < count:
        raise ValueError(f"{function} needs {count} or more axes, not the shape {ary.shape}")
    return ary


def vsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    return split(_with_axes("vsplit", ary, 2), indices_or_sections, 0)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    ary = _with_axes("hsplit", ary, 1)
    return split(ary, indices_or_sections, int(ary.ndim > 1))


def dsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    return split(_with_axes("dsplit", ary, 3), indices_or_sections, 2)


@moves_elements
def tile(A: Any, reps: Any) -> Value:
    x, counts = owned(A), as_shape(reps)
    rank = max(x.ndim, len(counts))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x.shape))
    x = reshaping.reshape(x, [k for _, n in pairs for k in (1, n)])
    x = reshaping.broadcast_to(x, itertools.chain(*pairs))
    return reshaping.reshape(x, [count * n for count, n in pairs])


def resize(a: Any, new_shape: Any) -> Value:
    flat, shape = ravel(a), as_shape(new_shape)
    size = int(np.prod(shape))
    if not flat.size:
        return owned(reshaping.full(shape, 0, flat.dtype))
    return reshaping.reshape(tile(flat, -(-size // flat.size))[:size], shape)


def _taken(x: Value, axis: int, indices: Value) -> Value:
    return getitem(x, (*[slice(None)] * axis, indices))


_COUNT = Check(range(2**63 - 1), ValueError, "repeat: an element cannot be repeated {} times")


@moves_elements
def repeat(
    a: Any,
    repeats: Any,
    axis: int | None = None,
    *,
    total_repeat_length: int | None = None,
    out_sharding: None = None,
) -> Value:
    """Traced `repeats` need `total_repeat_length`, which the last element fills out."""
    refuse("repeat", out_sharding=out_sharding)
    x, axis = along(a, axis)
    length = x.shape[axis]
    if total_repeat_length is not None:
        (total,), counts = as_shape(total_repeat_length), owned(repeats, INDEX)
        _COUNT.on_all(counts)
        starts = Cumulative("add", 0, False, True)(reshaping.broadcast_to(counts, [length]))
        begun = owned(reshaping.full([total], 0, INDEX)).at[starts].add(1, mode="drop")
        return _taken(x, axis, Cumulative("add", 0, False, False)(begun) - 1)
    counts = known("repeat, without total_repeat_length,", repeats)
    if counts.size != 1:
        return _taken(x, axis, np.repeat(np.arange(length), counts.tolist()))
    before, after, (count,) = x.shape[:axis], x.shape[axis + 1 :], as_shape(counts.item())
    copies = reshaping.broadcast_to(expand_dims(x, axis + 1), (*before, length, count, *after))
    return reshaping.reshape(copies, (*before, length * count, *after))


def _rolled(x: Value, shift: Any, axis: int) -> Value:
    length = x.shape[axis]
    if not length:
        return x
    if type(shift) is Tracer and shift.variable.literal is None:
        start = length - ufuncs.remainder(operand(shift, INDEX), length)
        return Gather((axis,), (length,))(Concatenate(axis)(x, x), start)
    if not (cut := -int(shift) % length):
        return x
    return Concatenate(axis)(*(take_range(x, axis, r) for r in (range(cut, length), range(cut))))


def roll(a: Any, shift: Any, axis: int | Sequence[int] | None = None) -> Value:
    x = owned(a)
    if axis is None:
        return reshaping.reshape(roll(ravel(x), shift, 0), x.shape)
    axes = normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    shifts = list(shift) if np.iterable(shift) else [shift]
    (count,) = np.broadcast_shapes(len(axes), len(shifts))
    for k in range(count):
        x = _rolled(x, shifts[k % len(shifts)], axes[k % len(axes)])
    return x


def delete(
    arr: Any, obj: Any, axis: int | None = None, *, assume_unique_indices: bool = False
) -> Value:
    """`obj` may be traced if it is one integer, or with `assume_unique_indices`."""
    x, axis = along(arr, axis)
    length = x.shape[axis]
    if type(obj) is Tracer and obj.dtype.kind in "iu" and (assume_unique_indices or obj.size == 1):
        kept = owned(reshaping.full([length], 1, INDEX)).at[obj].set(0)
        return repeat(x, kept, axis, total_repeat_length=length - obj.size)
    gone = obj if isinstance(obj, slice) or np.size(obj) == 0 else known("delete", obj)
    return _taken(x, axis, np.delete(np.arange(length), gone))


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Value:
    x, axis = along(arr, axis)
    length, values = x.shape[axis], owned(values, x.dtype)
    if isinstance(obj, slice):
        obj = np.arange(length)[obj]
    places = owned(obj, INDEX if np.size(obj) == 0 else None)
    if places.dtype.kind == "b":
        places = owned(np.flatnonzero(known("insert", places)))
    if places.dtype.kind not in "iu" or places.ndim > 1:
        raise ValueError("insert: obj must be a slice, an integer or a 1-d array of integers")
    values = reshaping.with_rank(values, max(x.ndim, values.ndim))
    if not places.ndim:
        values = moveaxis(values, 0, axis)
    count = values.shape[axis] if places.size == 1 else places.size
    places = owned(reshaping.broadcast_to(places, [count]), INDEX)
    message = f"insert: index {{}} is out of bounds for axis {axis} with size {length}"
    Check(range(-length, length + 1), IndexError, message).on_all(places)
    values = reshaping.broadcast_to(values, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    if type(obj) is int or isinstance(obj, np.integer):
        old = range(length)
        before, after = (take_range(x, axis, span) for span in (old[:obj], old[obj:]))
        return Concatenate(axis)(before, values, after)
    places = ufuncs.pick(places < 0, places + length, places)
    # Each new element goes just before the old one at its place, and ties keep their order.
    order = concatenate([places, np.arange(length)]).argsort(stable=True)
    return _taken(Concatenate(axis)(values, x), axis, order)
