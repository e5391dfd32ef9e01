"""Primitives that move data to places that are themselves data: gather and scatter.

Both take one array of int64 starts for each of `axes`. The arrays broadcast together, and each
start is clamped so that its window of `sizes`, whose elements are `steps` apart, fits. The
windows, which keep every axis of the array, are laid out after the axes of the starts.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.in_place import needs_its_update
from functrans.core.primitive import Linear, LinearPrimitive, Mapped, Masked, Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Shape, Value, Values, broadcast_shapes, type_of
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
from functrans.primitives.movement import wide_totals
from functrans.primitives.movement.counting import Empty, Iota, iota
from functrans.primitives.pointwise.arithmetic import maximum, minimum
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import (
    Transpose,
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

T = TypeVar("T")


@dataclass(frozen=True)
class _Windows(Primitive):
    axes: tuple[int, ...]
    sizes: tuple[int, ...]
    #: All positive. None are given if all are 1.
    steps: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: x for name, x in super().settings.items() if name != "steps" or x}

    @property
    def gather(self) -> Gather:
        """What reads the same windows."""
        return Gather(self.axes, self.sizes, steps=self.steps)

    def scatter(self, combine: str, unique: bool = False) -> Scatter:
        return Scatter(self.axes, self.sizes, combine, unique, steps=self.steps)

    def moves(self, shape: Shape, starts: Sequence[T]) -> Iterator[tuple[int, range, int, T]]:
        """For each of `axes`: it, the window at 0, the last start that fits, and the starts."""
        steps = self.steps or (1,) * len(self.axes)
        for axis, size, step, start in zip(self.axes, self.sizes, steps, starts):
            reach = (size - 1) * step + 1 if size else 0
            yield axis, range(0, size * step, step), shape[axis] - reach, start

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
        if windows.size and any(last < 0 for _, _, last, _ in self.moves(x.shape, starts)):
            raise IndexError(f"a window of {self.window(x.shape)} does not fit in {x.shape}")
        return windows

    def slices(self, x: np.ndarray, starts: Sequence[np.ndarray]) -> tuple[Any, ...]:
        """The one window that scalar `starts` give."""
        index = [slice(None)] * x.ndim
        for axis, span, last, start in self.moves(x.shape, starts):
            first = max(min(int(start), last), 0)
            index[axis] = slice(first, first + span.stop, span.step)
        return (*index, ...)

    def offsets(self, x: np.ndarray, starts: Sequence[np.ndarray]) -> np.ndarray:
        """Where each element of each window is in the flattened `x`."""
        strides = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
        corners: Any = 0
        for axis, span, last, start in self.moves(x.shape, starts):
            corners = corners + np.clip(start, 0, max(last, 0)) * strides[axis]
            strides[axis] *= span.step
        inside = np.indices(self.window(x.shape), sparse=True)
        return np.add.outer(corners, sum(i * stride for i, stride in zip(inside, strides)))

    def locate(self, x: Operand, starts: Sequence[Operand], position: Position) -> Position:
        """The place in `x` of the windows' element at `position`."""
        rank = len(position) - len(x.shape)
        place = list(position[rank:])
        for axis, span, last, start in self.moves(x.shape, starts):
            first = lookup(read_broadcast(start, position[:rank]), last + 1)
            place[axis] = first + place[axis] * span.step
        return tuple(place)

    def over_batch(self, size: int, starts: Sequence[Value]) -> tuple[Any, list[Value], int]:
        """This primitive for an array with a batch axis, its starts, and their rank per example."""
        rank, axes = max(len(s.shape) for s in starts), tuple(axis + 1 for axis in self.axes)
        if Mapped not in map(type, starts):
            return replace(self, axes=axes), list(starts), rank
        rows = iota((size,) + (1,) * rank, 0)
        starts = [rows, *(aligned_batch(start, rank) for start in starts)]
        steps = self.steps and (1, *self.steps)
        return replace(self, axes=(0, *axes), sizes=(1, *self.sizes), steps=steps), starts, rank


def windows_at(spans: Mapping[int, range]) -> Gather:
    """What reads windows like these `spans`, by axis, from wherever they start."""
    steps = tuple(abs(span.step) if len(span) > 1 else 1 for span in spans.values())
    sizes = tuple(map(len, spans.values()))
    return Gather(tuple(spans), sizes, steps=steps if max(steps, default=1) > 1 else ())


def clamped(start: Value, last: int) -> Value:
    return minimum(maximum(start, INDEX.type(0)), INDEX.type(last))


class Part(LinearPrimitive):
    """Some of an array's elements, as they are. A gather from them can be one from the array."""

    picks = True

    def gathered(self, gather: Gather, starts: Sequence[Value], x: Value, *own: Value) -> Value:
        """`gather(self(x, *own), *starts)`."""
        raise NotImplementedError


def _long_axes(x: Value) -> dict[int, int]:
    return {axis: extent for axis, extent in enumerate(x.shape) if extent != 1}


def is_part(x: Tracer) -> bool:
    """Whether it is a `Part` whose array should be read in its place.

    A gather is left alone outside compiled code, where each read's transpose copies the array, and
    so is one of many windows outside a loop, which is often read whole, a row at a time.
    """
    if not (eqn := x.producer) or not isinstance(eqn.primitive, Part):
        return False
    trace, starts = x.recorder, eqn.invars[1:]
    return not starts or trace.conditional or (trace.compiling and not any(s.shape for s in starts))


def is_view_of_part(x: Tracer) -> bool:
    """Whether it is such a `Part` with axes of 1 added or dropped, as `table[:, 0]` is."""
    if not (eqn := x.producer) or not eqn.primitive.is_view:
        return False
    part = Tracer(x.recorder, eqn.invars[0])
    return is_part(part) and [*_long_axes(x).values()] == [*_long_axes(part).values()]


class Gather(_Windows, Part):
    def result_type(self, x: ArrayType, *starts: ArrayType) -> ArrayType:
        return self.check(x, starts)

    def evaluate(self, x: np.ndarray, *starts: np.ndarray) -> np.ndarray:
        if not any(start.ndim for start in starts):
            return x[self.slices(x, starts)]
        return x.reshape(-1)[self.offsets(x, starts)]

    def simplify(self, x: Tracer, *starts: Tracer) -> Value:
        """Read from the array itself, so that the transpose adds to that in place."""
        shape = self.windows_shape(x, starts)
        if not (eqn := x.producer) or not 0 < 2 * math.prod(shape) <= x.size:
            return None
        operands = [Tracer(x.recorder, var) for var in eqn.invars]
        if isinstance(eqn.primitive, Part) and is_part(x):
            places = (start.variable for start in starts)
            is_late = needs_its_update(eqn.invars[0], places, x.recorder.producers)
            return None if is_late else eqn.primitive.gathered(self, starts, *operands)
        whole: Value = operands[0] if operands else None
        if isinstance(eqn.primitive, Transpose):
            order, rank = eqn.primitive.order, len(shape) - x.ndim
            windows = replace(self, axes=tuple(order[axis] for axis in self.axes))(whole, *starts)
            return transpose(windows, (*range(rank), *(rank + axis for axis in order)))
        if is_view_of_part(x) and 1 not in (x.shape[axis] for axis in self.axes):
            moved = dict(zip(_long_axes(x), _long_axes(whole)))
            windows = replace(self, axes=tuple(moved[axis] for axis in self.axes))(whole, *starts)
            return reshape(windows, shape)
        return None

    def gathered(self, gather: Gather, starts: Sequence[Value], x: Value, *own: Value) -> Value:
        shape = self.windows_shape(x, own)
        rank, moves = len(shape) - x.ndim, [*gather.moves(shape, starts)]
        # Along the first axes `gather` chooses windows, and along the others it moves inside them.
        choices = {axis: start for axis, _, _, start in moves if axis < rank}
        choose = windows_at({axis: span for axis, span, _, _ in moves if axis < rank})
        spans, corner = {}, {}
        for axis, span, last, start in self.moves(x.shape, own):
            if choices and start.shape:
                start = choose(broadcast_to(start, shape[:rank]), *choices.values())
            spans[axis], corner[axis] = span, clamped(start, last)
        for place, span, last, start in moves:
            if (axis := place - rank) >= 0:
                start = reshape(start, start.shape + (1,) * rank) if start.shape else start
                if axis in spans:
                    start = corner[axis] + clamped(start, last) * spans[axis].step
                    span = spans[axis][: span.stop : span.step]
                spans[axis], corner[axis] = span, start
        return windows_at(spans)(x, *corner.values())

    def transpose_onto(self, totals: Values, cotangent: Value, x: Linear, *starts: Value) -> Values:
        return [self.scatter("add")(masks.instantiated(totals[0], x), cotangent, *starts)]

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
    takes_masks = True

    @property
    def reuses(self) -> Mapping[int, int]:
        return {0: 0}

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

    def simplify(self, x: Tracer, updates: Tracer, *starts: Tracer) -> Value:
        """Update the array itself and not its transpose, so that this can be in place."""
        eqn = x.producer
        if not eqn or not isinstance(eqn.primitive, Transpose) or 8 * updates.size > x.size:
            return None
        order, rank = eqn.primitive.order, updates.ndim - x.ndim
        back = (*range(rank), *(rank + axis for axis in eqn.primitive.inverse.order))
        scatter = replace(self, axes=tuple(order[axis] for axis in self.axes))
        whole = scatter(Tracer(x.recorder, eqn.invars[0]), transpose(updates, back), *starts)
        return transpose(whole, order)

    def _accumulator(self, x: Value, starts: Sequence[Value]) -> np.dtype:
        if self.combine != "add" or self.unique or x.dtype.char not in "fF":
            return x.dtype
        return accumulator(x.dtype, math.prod(np.broadcast_shapes(*(s.shape for s in starts))))

    def _is_unique(self, starts: Sequence[Value]) -> bool:
        return self.unique or all(math.prod(start.shape) == 1 for start in starts)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (x, updates, *starts), gather = primals, self.gather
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
        # The old element and the updates that tie share the derivative.
        best, zero, put = gather(out, *starts), x.dtype.type(0), replace(self, combine="set")
        # An update that is dropped has become the identity, and must not tie.
        is_real = updates != self._idle(x, starts)
        stays, wins = gather(x, *starts) == best, (updates == best) & is_real
        counts = put(Empty(type_of(x))(stays, wins, *starts), convert(stays, x.dtype), *starts)
        ties = gather(add(counts, convert(wins, x.dtype), *starts), *starts)
        kept = put(dx, select(stays, gather(dx, *starts), zero) / ties, *starts)
        return add(kept, select(wins, dupdates, zero) / ties, *starts)

    def transpose(self, cotangent: Value, x: Value, updates: Value, *starts: Value) -> list[Value]:
        cotangent, gather = masks.applied(cotangent), self.gather
        if self.combine == "mul" and type(updates) is not Linear:
            return [self(cotangent, updates, *starts), None]
        if self.combine not in ("set", "add"):
            return list(super().transpose(cotangent))
        arriving = gather(cotangent, *starts) if type(updates) is Linear else None
        if self.combine == "add":
            return [cotangent, arriving]
        if arriving is not None and not self._is_unique(starts):
            labels = reshape(Iota(math.prod(updates.shape))(), updates.shape)
            survivors = gather(
                self(Empty(ArrayType(x.shape, INDEX))(*starts), labels, *starts), *starts
            )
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
        if condition.shape:
            condition = self.gather(broadcast_to(condition, x.shape), *starts)
        return self(x, select(condition, updates, self._idle(x, starts)), *starts)

    def _idle(self, x: Value, starts: Sequence[Value]) -> Value:
        """The updates that change nothing."""
        if self.combine == "set":
            return self.gather(x, *starts)
        return x.dtype.type(-0.0 if self.combine == "add" else identity(self.combine, x.dtype))

    def only(self, kept: Value, x: Value, updates: Value, *starts: Value) -> Value:
        """Drop the windows that are not `kept`, which broadcasts with the starts."""
        batch, window = updates.shape[: updates.ndim - x.ndim], self.window(x.shape)
        count, whole = math.prod(batch), reshape(kept, kept.shape + (1,) * x.ndim)
        scatter = replace(self, unique=False)
        if self.combine != "set" or count <= 1:
            return scatter(x, select(whole, updates, self._idle(x, starts)), *starts)
        # Each that is dropped repeats the last that is kept, which nothing overwrites.
        none = INDEX.type(-1)
        numbers = select(reshape(broadcast_to(kept, batch), [count]), Iota(count)(), none)
        greatest, first = Scatter((0,), (1,), "max"), full([count], 0, INDEX)
        last = reshape(greatest(broadcast_to(none, [1]), reshape(numbers, (count, 1)), first), ())

        def repeated(z: Value, shape: Shape) -> Value:
            rows = reshape(broadcast_to(z, batch + shape), (count, *shape))
            return reshape(Gather((0,), (1,))(rows, last), shape)

        corner = [repeated(start, ()) if start.shape else start for start in starts]
        spare = select(last >= 0, repeated(updates, window), self.gather(x, *corner))
        moved = [select(kept, a, b) if a.shape else a for a, b in zip(starts, corner)]
        return scatter(x, select(whole, updates, spare), *moved)

    def expand(self, x: Value, updates: Value, *starts: Value) -> Value:
        if (dtype := self._accumulator(x, starts)) != x.dtype:
            return wide_totals.added(dtype, self, self.gather, x, updates, starts)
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
        for axis, span, last, start in self.moves(x.shape, starts):
            start = reshape(start, start.shape + (1,) * len(wide))
            if len(span) > 1:
                start = clamped(start, last) + iota(shape, colliding.index(rank + axis)) * span.step
            places.append(reshape(broadcast_to(start, shape), [math.prod(shape)]))
        scatter = replace(self, sizes=tuple(min(size, 1) for size in self.sizes), steps=())
        rest = [axis for axis in range(len(updates.shape)) if axis not in colliding]
        updates = transpose(updates, colliding + rest)
        return scatter(x, reshape(updates, (math.prod(shape), *scatter.window(x.shape))), *places)

    def lower(self, x: Operand, updates: Operand, *starts: Operand) -> Plan:
        combine = None if self.combine == "set" else self.combine
        writes = [
            Write(updates.shape, lambda at: (self.locate(x, starts, at), updates[at]), combine)
        ]
        is_most = math.prod(x.shape) <= max(8, 2 * math.prod(updates.shape))
        if any(start.shape for start in starts) or self.steps or not is_most:
            return Updates(0, writes)

        # One window that is most of the array costs little to merge into whatever reads it.
        def element(position: Position) -> Element:
            corner = self.locate(x, starts, (0,) * len(position))
            source = tuple(i - first for i, first in zip(position, corner))
            inside = within(source, updates.shape)
            if inside is False:
                return x[position]
            new = combined(combine, x[position], updates[source]) if combine else updates[source]
            return new if inside is True else scalar.select(inside, new, x[position])

        return Updates(0, writes, Map(element, cost=3))


def take_along_last(x: Value, indices: Value) -> Value:
    """`x[..., indices]` row by row. The indices must be in range."""
    rank = len(x.shape)
    rows = [iota(x.shape, axis) for axis in range(rank - 1)]
    windows = Gather(tuple(range(rank)), (1,) * rank)(x, *rows, indices)
    return reshape(windows, windows.shape[:rank])
