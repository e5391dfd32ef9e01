"""Primitives that move data to places known in advance: slice, pad and concatenate."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from functrans.core.primitive import Linear, Mapped, Masked, Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Shape, Value, Values
from functrans.lowering import scalar
from functrans.lowering.index import Position, shifted, within
from functrans.lowering.plans import Map, Operand, Plan, Updates, Write, unrolled_axes
from functrans.lowering.scalar import INDEX, Element
from functrans.primitives.movement.indexing import (
    Gather,
    Part,
    clamped,
    is_part,
    is_view_of_part,
    windows_at,
)
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import batched, broadcast_to, reshape
from functrans.transforms.primitives.sums import Sum

#: The most pads that are added up as one formula, each of which is tested at every element.
_TERMS = 12


def _as_slices(ranges: Iterable[range]) -> tuple[slice, ...]:
    return tuple(
        slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in ranges
    )


def _through(ranges: Sequence[range], position: Position) -> Position:
    return tuple(i * r.step + r.start for r, i in zip(ranges, position))


def take_ranges(x: Value, ranges: Iterable[range]) -> Value:
    ranges = tuple(range(r.start, r.start + 1) if len(r) == 1 else r for r in ranges)
    return x if ranges == tuple(map(range, x.shape)) else Slice(ranges)(x)


def take_range(x: Value, axis: int, span: range) -> Value:
    return take_ranges(x, (span if a == axis else range(n) for a, n in enumerate(x.shape)))


def in_directions(windows: Value, spans: Mapping[int, range], rank: int) -> Value:
    """Windows run forwards. Turn them round where `spans`, of an array of `rank`, do not."""
    back = {windows.ndim - rank + axis for axis, span in spans.items() if span.step < 0}
    return take_ranges(
        windows, (range(n)[:: -1 if a in back else 1] for a, n in enumerate(windows.shape))
    )


def _takes_a_pad(total: Value) -> bool:
    """A total that is still a formula takes in a pad at little cost, unless it has many terms."""
    if _is_stored(total):
        return False
    for _ in range(_TERMS):
        if (
            type(total) is not Tracer
            or not (eqn := total.producer)
            or eqn.primitive is not masks.add
        ):
            return True
        total = Tracer(total.recorder, eqn.invars[0])
    return False


def _is_stored(x: Value) -> bool:
    """Whether it is an input or an update, or a view of one."""
    if type(x) is not Tracer or not (eqn := x.producer):
        return type(x) is Tracer
    if eqn.primitive.is_view:
        return _is_stored(Tracer(x.recorder, eqn.invars[0]))
    return bool(eqn.primitive.reuses)


def _corner(spans: Mapping[int, range]) -> list[Value]:
    return [INDEX.type(min(span[0], span[-1])) for span in spans.values()]


@dataclass(frozen=True)
class Slice(Part):
    ranges: tuple[range, ...]

    def result_type(self, x: ArrayType) -> ArrayType:
        return x.with_shape(map(len, self.ranges))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x[_as_slices(self.ranges)]

    def simplify(self, x: Tracer) -> Value:
        if (eqn := x.producer) and isinstance(first := eqn.primitive, Slice):
            ranges = (outer[inner] for outer, inner in zip(first.ranges, _as_slices(self.ranges)))
            return take_ranges(Tracer(x.recorder, eqn.invars[0]), ranges)
        is_small = 0 < 8 * math.prod(map(len, self.ranges)) <= x.size
        if is_small and (is_part(x) or is_view_of_part(x)):
            # As a gather, it goes through to the array that `x` is a part of.
            spans = {a: span for a, span in enumerate(self.ranges) if span != range(x.shape[a])}
            return in_directions(windows_at(spans)(x, *_corner(spans)), spans, x.ndim)
        return None

    def gathered(self, gather: Gather, starts: Sequence[Value], x: Value) -> Value:
        spans, corner = {}, {}
        for axis, own in enumerate(self.ranges):
            if own != range(x.shape[axis]):
                spans[axis], corner[axis] = own, INDEX.type(min(own[0], own[-1]))
        for axis, span, last, start in gather.moves(tuple(map(len, self.ranges)), starts):
            if axis in spans:
                own, span = spans[axis], spans[axis][: span.stop : span.step]
                start = clamped(start, last) * own.step + min(span[0], span[-1])
            spans[axis], corner[axis] = span, start
        return in_directions(windows_at(spans)(x, *corner.values()), spans, x.ndim)

    def transpose_onto(self, totals: Values, cotangent: Value, x: Linear) -> Values | None:
        (total,), size = totals, math.prod(x.shape)
        if _takes_a_pad(total) or not 0 < 8 * cotangent.size <= size or size <= 64:
            return None
        spans = dict(enumerate(self.ranges))
        add = windows_at(spans).scatter("add")
        return [add(total, in_directions(cotangent, spans, len(spans)), *_corner(spans))]

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [Pad(self.ranges, x.shape)(cotangent, x.dtype.type(0))]

    def batch(self, size: int, x: Mapped) -> Value:
        return Slice((range(size), *self.ranges))(x.value)

    def lower(self, x: Operand) -> Plan:
        return Map(lambda position: x[_through(self.ranges, position)])


@dataclass(frozen=True)
class Pad(Primitive):
    """An array of `shape` that has `x` at `ranges`, and the scalar `fill` elsewhere."""

    ranges: tuple[range, ...]
    shape: Shape
    takes_masks = True

    def result_type(self, x: ArrayType, fill: ArrayType) -> ArrayType:
        if x.shape != tuple(map(len, self.ranges)) or fill != x.with_shape(()):
            raise TypeError(f"pad: {x} and {fill} do not fit {self.ranges}")
        return x.with_shape(self.shape)

    def evaluate(self, x: np.ndarray, fill: np.ndarray) -> np.ndarray:
        result = np.full(self.shape, fill)
        result[_as_slices(self.ranges)] = x
        return result

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return moved_with_masks(self, primals, tangents)

    def transpose(self, cotangent: Value, x: Value, fill: Value) -> list[Value]:
        cotangent, from_fill = masks.applied(cotangent), None
        if type(fill) is Linear:
            inside = self(broadcast_to(np.True_, x.shape), np.False_)
            outside = select(inside, fill.dtype.type(0), cotangent)
            from_fill = Sum(tuple(range(len(self.shape))))(outside)
        return [take_ranges(cotangent, self.ranges), from_fill]

    def batch(self, size: int, x: Value, fill: Value) -> Value:
        pad = Pad((range(size), *self.ranges), (size, *self.shape))
        if type(fill) is not Mapped:
            return pad(x.value, fill)
        inside = self(broadcast_to(np.True_, x.shape), np.False_)
        fills = reshape(fill.value, (size,) + (1,) * len(self.shape))
        return select(inside, pad(batched(x, size), x.dtype.type(0)), fills)

    def lower(self, x: Operand, fill: Operand) -> Plan:
        if any(abs(r.step) != 1 for r in self.ranges):
            return Updates(1, [Write(x.shape, lambda at: (_through(self.ranges, at), x[at]))])

        def element(position: Position) -> Element:
            source = tuple((i - r.start) * r.step for r, i in zip(self.ranges, position))
            inside = within(source, x.shape)
            if isinstance(inside, bool):
                return x[source] if inside else fill[()]
            return scalar.select(inside, x[source], fill[()])

        return Map(element, cost=2)


def moved_with_masks(move: Primitive, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
    """The tangent of a primitive that only places its operands, masked where they have none."""
    value = move(*map(masks.instantiated, tangents, primals))
    if all(map(masks.is_whole, tangents)):
        return value
    return Masked(value, move(*map(masks.mask_of, tangents, primals)), clean=True)


def shift(x: Value, axis: int, reverse: bool, fill: float) -> Value:
    """`x` moved one place along `axis`, forwards unless `reverse`, with `fill` in the gap."""
    length = x.shape[axis]
    if not length:
        return x
    source, target = (range(length - 1), range(1, length))[:: -1 if reverse else 1]
    ranges = tuple(target if a == axis else range(n) for a, n in enumerate(x.shape))
    return Pad(ranges, x.shape)(take_range(x, axis, source), x.dtype.type(fill))


@dataclass(frozen=True)
class Concatenate(Primitive):
    axis: int
    takes_masks = True

    def result_type(self, *pieces: ArrayType) -> ArrayType:
        others = {(x.ndim, x.shape[: self.axis], x.shape[self.axis + 1 :], x.dtype) for x in pieces}
        if len(others) != 1:
            listed = ", ".join(map(str, pieces))
            raise ValueError(f"concatenate: {listed} must agree except along axis {self.axis}")
        ((_, before, after, dtype),) = others
        return ArrayType((*before, sum(x.shape[self.axis] for x in pieces), *after), dtype)

    def _spans(self, pieces: Sequence[Value]) -> list[range]:
        ends = itertools.accumulate((x.shape[self.axis] for x in pieces), initial=0)
        return [range(*pair) for pair in itertools.pairwise(ends)]

    def evaluate(self, *pieces: np.ndarray) -> np.ndarray:
        return np.concatenate(pieces, self.axis)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return moved_with_masks(self, primals, tangents)

    def transpose(self, cotangent: Value, *pieces: Value) -> list[Value]:
        cotangent = masks.applied(cotangent)
        return [take_range(cotangent, self.axis, span) for span in self._spans(pieces)]

    def batch(self, size: int, *pieces: Value) -> Value:
        return Concatenate(self.axis + 1)(*(batched(x, size) for x in pieces))

    def lower(self, *pieces: Operand) -> Plan:
        axis, shape = (
            self.axis,
            self.result_type(*(ArrayType(x.shape, x.dtype) for x in pieces)).shape,
        )
        placed = [(x, span) for x, span in zip(pieces, self._spans(pieces)) if math.prod(x.shape)]

        def write(x: Operand, span: range) -> Write:
            return Write(x.shape, lambda at: (shifted(at, axis, span.start), x[at]))

        # Beside one large piece, as in a roll, the others cost only at the edges of a loop.
        placed.sort(key=lambda piece: len(piece[1]))
        is_lopsided = len(placed) <= 3 and 8 * len(placed[-1][1]) >= 7 * shape[axis]
        if axis < len(shape) - unrolled_axes(shape) and not is_lopsided:
            return Updates(None, [write(*piece) for piece in placed])

        def element(position: Position) -> Element:
            result = None
            for x, span in placed:
                source = shifted(position, axis, -span.start)
                inside = within([source[axis]], [len(span)])
                if inside is True or (result is None and inside is not False):
                    result = x[source]
                elif inside is not False:
                    result = scalar.select(inside, x[source], result)
            return scalar.constant(0, pieces[0].dtype) if result is None else result

        return Map(element, cost=is_lopsided)
