"""Primitives that move data to places that are themselves data: gather and scatter.

Both take one array of int64 starts for each of `axes`. The arrays broadcast together, and each
start is clamped so that its window of `sizes` fits. The windows, which keep every axis of the
array, are laid out after the axes of the starts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear, LinearPrimitive, Mapped, Masked, Primitive
from functrans.core.types import ArrayType, Shape, Value, Values, broadcast_shapes
from functrans.lowering import scalar
from functrans.lowering.index import Position, lookup, within
from functrans.lowering.plans import (
    COMBINERS,
    Map,
    Operand,
    Plan,
    Updates,
    Write,
    combined,
    identity,
    read_broadcast,
)
from functrans.lowering.scalar import INDEX, Element
from functrans.primitives.movement import tallies
from functrans.primitives.movement.counting import Iota, iota
from functrans.primitives.pointwise.arithmetic import maximum, minimum
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import (
    aligned_batch,
    batched,
    broadcast_to,
    full,
    move_axis,
    reshape,
    transpose,
    zeros,
)
from functrans.transforms.primitives.sums import accumulator


@dataclass(frozen=True)
class _Windows(Primitive):
    axes: tuple[int, ...]
    sizes: tuple[int, ...]

    def window(self, shape: Shape) -> Shape:
        sizes = dict(zip(self.axes, self.sizes))
        return tuple(sizes.get(axis, extent) for axis, extent in enumerate(shape))

    def windows_shape(self, x: Value, starts: Sequence[Value]) -> Shape:
        return broadcast_shapes("index", (), *(start.shape for start in starts)) + self.window(
            x.shape
        )

    def check(self, x: ArrayType, starts: Sequence[ArrayType]) -> ArrayType:
        windows = x.with_shape(self.windows_shape(x, starts))
        if len(starts) != len(self.axes) or any(start.dtype != INDEX for start in starts):
            raise TypeError(f"{self.name} needs one int64 array for each of the axes {self.axes}")
        if windows.size and any(n > x.shape[axis] for axis, n in zip(self.axes, self.sizes)):
            raise IndexError(f"a window of {self.window(x.shape)} does not fit in {x.shape}")
        return windows

    def slices(self, x: np.ndarray, starts: Sequence[np.ndarray]) -> tuple[Any, ...]:
        """The one window that scalar `starts` give."""
        index = [slice(None)] * x.ndim
        for axis, size, start in zip(self.axes, self.sizes, starts):
            first = max(min(int(start), x.shape[axis] - size), 0)
            index[axis] = slice(first, first + size)
        return (*index, ...)

    def offsets(self, x: np.ndarray, starts: Sequence[np.ndarray]) -> np.ndarray:
        """Where each element of each window is in the flattened `x`."""
        strides = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
        corners: Any = sum(
            np.clip(start, 0, max(x.shape[axis] - size, 0)) * strides[axis]
            for axis, size, start in zip(self.axes, self.sizes, starts)
        )
        inside = np.indices(self.window(x.shape), sparse=True)
        return np.add.outer(corners, sum(i * stride for i, stride in zip(inside, strides)))

    def locate(self, x: Operand, starts: Sequence[Operand], position: Position) -> Position:
        """The place in `x` of the windows' element at `position`."""
        rank = len(position) - len(x.shape)
        place = list(position[rank:])
        for axis, size, start in zip(self.axes, self.sizes, starts):
            place[axis] += lookup(read_broadcast(start, position[:rank]), x.shape[axis] - size + 1)
        return tuple(place)

    def over_batch(self, size: int, starts: Sequence[Value]) -> tuple[Any, list[Value], int]:
        """This primitive for an array with a batch axis, its starts, and their rank per example."""
        rank, axes = max(len(s.shape) for s in starts), tuple(axis + 1 for axis in self.axes)
        if Mapped not in map(type, starts):
            return replace(self, axes=axes), list(starts), rank
        rows = iota((size,) + (1,) * rank, 0)
        starts = [rows, *(aligned_batch(start, rank) for start in starts)]
        return replace(self, axes=(0, *axes), sizes=(1, *self.sizes)), starts, rank


class Gather(_Windows, LinearPrimitive):
    def result_type(self, x: ArrayType, *starts: ArrayType) -> ArrayType:
        return self.check(x, starts)

    def evaluate(self, x: np.ndarray, *starts: np.ndarray) -> np.ndarray:
        if not any(start.ndim for start in starts):
            return x[self.slices(x, starts)]
        return x.reshape(-1)[self.offsets(x, starts)]

    def transpose_onto(self, totals: Values, cotangent: Value, x: Linear, *starts: Value) -> Values:
        total = masks.instantiated(totals[0], x)
        return [Scatter(self.axes, self.sizes, "add")(total, cotangent, *starts)]

    def batch(self, size: int, x: Value, *starts: Value) -> Value:
        gather, all_starts, rank = self.over_batch(size, starts)
        if type(x) is not Mapped:
            return self(x, *all_starts[1:])
        windows = gather(x.value, *all_starts)
        if len(all_starts) == len(starts):
            return move_axis(windows, rank, 0)
        return reshape(windows, (size, *self.windows_shape(x, starts)))

    def lower(self, x: Operand, *starts: Operand) -> Plan:
        cost = 3 if any(start.shape for start in starts) else 0
        return Map(lambda position: x[self.locate(x, starts, position)], cost)


@dataclass(frozen=True)
class Scatter(_Windows):
    """`x` with `updates` put into its windows. Where windows overlap, "set" keeps the last."""

    combine: str
    #: The caller's promise that no two windows overlap.
    unique: bool = False
    takes_masks = updates = True

    def result_type(self, x: ArrayType, updates: ArrayType, *starts: ArrayType) -> ArrayType:
        if updates != (expected := self.check(x, starts)):
            raise TypeError(f"scatter: the updates are {updates}, but the windows are {expected}")
        return x

    def evaluate(self, x: np.ndarray, updates: np.ndarray, *starts: np.ndarray) -> np.ndarray:
        result = np.array(x, self._accumulator(x, starts), order="C")
        if not any(start.ndim for start in starts):
            window = result[self.slices(x, starts)]
            window[...] = (
                updates if self.combine == "set" else COMBINERS[self.combine](window, updates)
            )
            return result
        flat, offsets = result.reshape(-1), self.offsets(x, starts).reshape(-1)
        if self.combine == "set":
            flat[offsets] = updates.reshape(-1)
        else:
            terms = updates.reshape(-1).astype(flat.dtype, copy=False)
            COMBINERS[self.combine].at(flat, offsets, terms)
        return result.astype(x.dtype, copy=False)

    def _accumulator(self, x: Value, starts: Sequence[Value]) -> np.dtype:
        if self.combine != "add" or self.unique or x.dtype.char not in "fF":
            return x.dtype
        return accumulator(x.dtype, math.prod(np.broadcast_shapes(*(s.shape for s in starts))))

    def _is_unique(self, starts: Sequence[Value]) -> bool:
        return self.unique or all(math.prod(start.shape) == 1 for start in starts)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (x, updates, *starts), gather = primals, Gather(self.axes, self.sizes)
        dx, dupdates = map(masks.instantiated, tangents[:2], primals)
        if self.combine in ("set", "add"):
            value = self(dx, dupdates, *starts)
            whole = all if self.combine == "set" else any
            if whole(map(masks.is_whole, tangents[:2])):
                return value
            mask = self(*map(masks.mask_of, tangents[:2], primals), *starts)
            return Masked(value, mask, clean=True)
        add = replace(self, combine="add")
        if self.combine == "mul":
            if tangents[1] is not None:
                raise DifferentiationError("only a ScatterProduct has derivatives in its factors")
            return self(dx, updates, *starts)
        stays, wins, zero = x == out, updates == gather(out, *starts), x.dtype.type(0)
        ties = add(convert(stays, x.dtype), convert(wins, x.dtype), *starts)
        return add(select(stays, dx, zero), select(wins, dupdates, zero), *starts) / ties

    def transpose(self, cotangent: Value, x: Value, updates: Value, *starts: Value) -> list[Value]:
        cotangent, gather = masks.applied(cotangent), Gather(self.axes, self.sizes)
        if self.combine == "mul" and type(updates) is not Linear:
            return [self(cotangent, updates, *starts), None]
        if self.combine not in ("set", "add"):
            return list(super().transpose(cotangent))
        arriving = gather(cotangent, *starts) if type(updates) is Linear else None
        if self.combine == "add":
            return [cotangent, arriving]
        if arriving is not None and not self._is_unique(starts):
            labels = reshape(Iota(math.prod(updates.shape))(), updates.shape)
            survivors = gather(self(full(x.shape, -1, INDEX), labels, *starts), *starts)
            arriving = masks.restricted(arriving, survivors == labels)
        return [self(cotangent, zeros(updates), *starts) if type(x) is Linear else None, arriving]

    def batch(self, size: int, x: Value, updates: Value, *starts: Value) -> Value:
        scatter, all_starts, rank = self.over_batch(size, starts)
        scatter, updates = replace(scatter, unique=self._is_unique(starts)), batched(updates, size)
        if len(all_starts) == len(starts):
            updates = move_axis(updates, 0, rank)
        else:
            updates = reshape(updates, (*updates.shape[: rank + 1], 1, *updates.shape[rank + 1 :]))
        return scatter(batched(x, size), updates, *all_starts)

    def update_if(self, condition: Value, x: Value, updates: Value, *starts: Value) -> Value:
        if self.combine == "set":
            idle = Gather(self.axes, self.sizes)(x, *starts)
        else:
            idle = x.dtype.type(-0.0 if self.combine == "add" else identity(self.combine, x.dtype))
        return self(x, select(condition, updates, idle), *starts)

    def expand(self, x: Value, updates: Value, *starts: Value) -> Value:
        if (dtype := self._accumulator(x, starts)) != x.dtype:
            return tallies.added(dtype, self, Gather(self.axes, self.sizes), x, updates, starts)
        # The compiler may reorder loops, but it runs any one loop in order. So all the writes
        # that can collide have to be along one axis.
        if self.combine != "set" or self._is_unique(starts):
            return None
        rank = len(updates.shape) - len(x.shape)
        wide = [rank + axis for axis, size in zip(self.axes, self.sizes) if size > 1]
        if rank + len(wide) < 2:
            return None
        colliding = [*range(rank), *wide]
        shape = tuple(updates.shape[axis] for axis in colliding)
        places = []
        for axis, size, start in zip(self.axes, self.sizes, starts):
            start = reshape(start, start.shape + (1,) * len(wide))
            if size > 1:
                start = minimum(maximum(start, INDEX.type(0)), INDEX.type(x.shape[axis] - size))
                start += iota(shape, colliding.index(rank + axis))
            places.append(reshape(broadcast_to(start, shape), [math.prod(shape)]))
        scatter = replace(self, sizes=tuple(min(size, 1) for size in self.sizes))
        rest = [axis for axis in range(len(updates.shape)) if axis not in colliding]
        updates = transpose(updates, colliding + rest)
        return scatter(x, reshape(updates, (math.prod(shape), *scatter.window(x.shape))), *places)

    def lower(self, x: Operand, updates: Operand, *starts: Operand) -> Plan:
        combine = None if self.combine == "set" else self.combine
        size = math.prod(x.shape)
        if any(start.shape for start in starts) or size > max(8, 2 * math.prod(updates.shape)):
            item = lambda at: (self.locate(x, starts, at), updates[at])
            return Updates(0, [Write(updates.shape, item, combine)])

        # One window that is most of the array costs nothing to merge into whatever reads it.
        def element(position: Position) -> Element:
            corner = self.locate(x, starts, (0,) * len(position))
            source = tuple(i - first for i, first in zip(position, corner))
            inside = within(source, updates.shape)
            if inside is False:
                return x[position]
            new = combined(combine, x[position], updates[source]) if combine else updates[source]
            return new if inside is True else scalar.select(inside, new, x[position])

        return Map(element, cost=3)


def take_along_last(x: Value, indices: Value) -> Value:
    """`x[..., indices]` row by row. The indices must be in range."""
    rank = len(x.shape)
    rows = [iota(x.shape, axis) for axis in range(rank - 1)]
    windows = Gather(tuple(range(rank)), (1,) * rank)(x, *rows, indices)
    return reshape(windows, windows.shape[:rank])
