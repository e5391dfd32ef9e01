"""The same elements in another shape: broadcast, reshape and transpose."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from functrans.core.primitive import Linear, LinearPrimitive, Mapped, Masked, Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Shape, Shaped, Value, broadcast_shapes
from functrans.lowering.index import flat_offset
from functrans.lowering.plans import Alias, Map, Operand, Plan, read_broadcast


def broadcast_to(x: Value, shape: Iterable[int]) -> Value:
    return x if x.shape == (shape := tuple(shape)) else Broadcast(shape)(x)


def reshape(x: Value, shape: Iterable[int]) -> Value:
    return x if x.shape == (shape := tuple(shape)) else Reshape(shape)(x)


def transpose(x: Value, order: Iterable[int]) -> Value:
    return x if (order := tuple(order)) == tuple(range(len(order))) else Transpose(order)(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(len(x.shape)))
    order.insert(destination % len(order), order.pop(source))
    return transpose(x, order)


def as_rows(x: Value, axes: Sequence[int]) -> Value:
    """`x` with `axes` merged into one last axis."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    length = math.prod(x.shape[axis] for axis in axes)
    return reshape(transpose(x, (*kept, *axes)), (*(x.shape[axis] for axis in kept), length))


def full(shape: Iterable[int], value: Any, dtype: np.dtype) -> Value:
    return broadcast_to(dtype.type(value), shape)


def zeros(like: Shaped) -> Value:
    return full(like.shape, 0, like.dtype)


def with_rank(x: Value, rank: int) -> Value:
    return reshape(x, (1,) * (rank - len(x.shape)) + x.shape)


def batched(x: Value, size: int) -> Value:
    """An operand of a batching rule, with the batch axis whether or not it is `Mapped`."""
    return x.value if type(x) is Mapped else broadcast_to(x, (size, *x.shape))


def aligned_batch(x: Value, rank: int) -> Value:
    """An operand of a batching rule, ready to broadcast against examples of `rank`."""
    if type(x) is not Mapped:
        return x
    return reshape(x.value, x.value.shape[:1] + (1,) * (rank - len(x.shape)) + x.shape)


@dataclass(frozen=True)
class Broadcast(Primitive):
    shape: Shape
    takes_masks = True

    def result_type(self, x: ArrayType) -> ArrayType:
        if broadcast_shapes("broadcast_to", x.shape, self.shape) != self.shape:
            raise ValueError(f"broadcast_to: the shape {x.shape} does not fit {self.shape}")
        return x.with_shape(self.shape)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.full(self.shape, x)

    def simplify(self, x: Tracer) -> Value:
        eqn = x.producer
        if eqn and type(eqn.primitive) in (Broadcast, Reshape):
            source = Tracer(x.recorder, eqn.invars[0])
            if type(eqn.primitive) is Broadcast or not source.shape:
                return self(source)
        return None

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (t,) = tangents
        return Masked(self(t.value), t.mask, t.clean) if type(t) is Masked else self(t)

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [cotangent]

    def batch(self, size: int, x: Mapped) -> Value:
        return broadcast_to(aligned_batch(x, len(self.shape)), (size, *self.shape))

    def lower(self, x: Operand) -> Plan:
        return Map(lambda position: read_broadcast(x, position))


@dataclass(frozen=True)
class Reshape(Primitive):
    shape: Shape
    takes_masks = folds = is_view = True

    def result_type(self, x: ArrayType) -> ArrayType:
        if x.size != math.prod(self.shape):
            raise ValueError(f"reshape: an array of shape {x.shape} cannot become {self.shape}")
        return x.with_shape(self.shape)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.shape)

    def simplify(self, x: Tracer) -> Value:
        eqn = x.producer
        if eqn and type(eqn.primitive) in (Reshape, Broadcast):
            source = Tracer(x.recorder, eqn.invars[0])
            if source.size == x.size:
                return reshape(source, self.shape)
            if not source.shape:
                return broadcast_to(source, self.shape)
        return None

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return reshape_masked(tangents[0], self.shape)

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [reshape_masked(cotangent, x.shape)]

    def batch(self, size: int, x: Mapped) -> Value:
        return reshape(x.value, (size, *self.shape))

    def lower(self, x: Operand) -> Plan:
        # If each axis of `x` is only split, its index is a sum of the result's indices.
        spans, stop = [], 0
        for extent in x.shape:
            start = stop
            while math.prod(self.shape[start:stop]) < extent:
                stop += 1
            if math.prod(self.shape[start:stop]) != extent:
                return Alias()
            spans.append(slice(start, stop))
        return Alias(lambda at: x[tuple(flat_offset(at[s], self.shape[s]) for s in spans)])


def reshape_masked(x: Value, shape: Shape) -> Value:
    if type(x) is not Masked:
        return reshape(x, shape)
    mask = x.mask
    if mask.shape and [n for n in x.shape if n != 1] == [n for n in shape if n != 1]:
        padded = with_rank(mask, len(x.shape)).shape
        extents = (m for m, n in zip(padded, x.shape) if n != 1)
        mask = reshape(mask, [1 if n == 1 else next(extents) for n in shape])
    elif mask.shape:
        mask = reshape(broadcast_to(mask, x.shape), shape)
    return Masked(reshape(x.value, shape), mask, x.clean)


@dataclass(frozen=True)
class Transpose(Primitive):
    order: tuple[int, ...]
    takes_masks = True

    def result_type(self, x: ArrayType) -> ArrayType:
        if sorted(self.order) != list(range(x.ndim)):
            raise ValueError(f"transpose: {self.order} is no order of the axes of {x.shape}")
        return x.with_shape(x.shape[axis] for axis in self.order)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.transpose(self.order)

    def simplify(self, x: Tracer) -> Value:
        eqn = x.producer
        if eqn and isinstance(first := eqn.primitive, Transpose):
            order = (first.order[a] for a in self.order)
            return transpose(Tracer(x.recorder, eqn.invars[0]), order)
        moved = [axis for axis in self.order if x.shape[axis] != 1]
        return reshape(x, (x.shape[a] for a in self.order)) if moved == sorted(moved) else None

    @property
    def inverse(self) -> Transpose:
        return Transpose(tuple(map(self.order.index, range(len(self.order)))))

    def _masked(self, x: Value) -> Value:
        if type(x) is not Masked:
            return self(x)
        return Masked(self(x.value), self(with_rank(x.mask, len(self.order))), x.clean)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return self._masked(tangents[0])

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [self.inverse._masked(cotangent)]

    def batch(self, size: int, x: Mapped) -> Value:
        return transpose(x.value, (0, *(axis + 1 for axis in self.order)))

    def lower(self, x: Operand) -> Plan:
        back = self.inverse.order
        return Map(lambda position: x[tuple(position[axis] for axis in back)])


@dataclass(frozen=True)
class Stored(LinearPrimitive):
    """The identity, which makes the compiler keep its operand in memory."""

    def result_type(self, x: ArrayType) -> ArrayType:
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [cotangent]

    def batch(self, size: int, x: Mapped) -> Value:
        return self(x.value)

    def lower(self, x: Operand) -> Plan:
        return Alias()
