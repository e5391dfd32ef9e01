"""`Sum`, which is the transpose of broadcasting, and what other reductions share with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from functrans.core.primitive import Linear, LinearPrimitive, Mapped, Masked, Primitive
from functrans.core.types import LONG_SUM, ArrayType, Shape, Value
from functrans.lowering.plans import COMBINERS, Operand, Plan, reduction
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import reshape, reshape_masked, with_rank


def accumulator(dtype: np.dtype, terms: int) -> np.dtype:
    """The dtype to add so many `terms` in. A long float32 total rounds off what it gains."""
    is_long = terms > LONG_SUM and dtype.char in "fF"
    return np.promote_types(dtype, np.float64) if is_long else dtype


def sum_to(cotangent: Value, shape: Shape) -> Value:
    """The transpose of broadcasting from `shape`. A mask stays if it is constant over the sums."""
    if cotangent is None or cotangent.shape == shape:
        return cotangent
    rank = len(cotangent.shape)
    padded = (1,) * (rank - len(shape)) + shape
    axes = tuple(axis for axis in range(rank) if padded[axis] != cotangent.shape[axis])

    def total(x: Value) -> Value:
        return reshape(Sum(axes)(x) if axes else x, shape)

    if type(cotangent) is Masked:
        mask = with_rank(cotangent.mask, rank)
        if all(mask.shape[axis] == 1 for axis in axes):
            mask = reshape(mask, mask.shape[rank - len(shape) :])
            return Masked(total(cotangent.value), mask, cotangent.clean)
    return total(masks.applied(cotangent))


@dataclass(frozen=True)
class Reduce(Primitive):
    """Combines the elements along `axes`, which are in order, and keeps the dtype."""

    axes: tuple[int, ...]
    combine: ClassVar[str]

    def result_type(self, x: ArrayType) -> ArrayType:
        return x.with_shape(n for axis, n in enumerate(x.shape) if axis not in self.axes)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return COMBINERS[self.combine].reduce(x, self.axes, x.dtype)

    def keeping_axes(self, out: Value, shape: Shape) -> Value:
        """`out`, ready to broadcast against the operand of `shape`."""
        return reshape_masked(out, tuple(1 if a in self.axes else n for a, n in enumerate(shape)))

    def batch(self, size: int, x: Mapped) -> Value:
        return replace(self, axes=tuple(axis + 1 for axis in self.axes))(x.value)

    def lower(self, x: Operand) -> Plan:
        kept = [axis for axis in range(len(x.shape)) if axis not in self.axes]
        return reduction(x.shape, kept, x.__getitem__, self.combine, x.dtype)


class Sum(Reduce, LinearPrimitive):
    combine = "add"
    takes_masks = True

    def _accumulator(self, x: Value) -> np.dtype:
        return accumulator(x.dtype, math.prod(x.shape[axis] for axis in self.axes))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        if x.dtype.char not in "fF":
            return np.add.reduce(x, self.axes, x.dtype)
        return np.add.reduce(x, self.axes, self._accumulator(x)).astype(x.dtype, copy=False)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        kept = tuple(1 if a in self.axes else n for a, n in enumerate(primals[0].shape))
        return reshape_masked(sum_to(tangents[0], kept), out.shape)

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [masks.spread(self.keeping_axes(cotangent, x.shape), x.shape)]

    def expand(self, x: Value) -> Value:
        wide = self._accumulator(x)
        return None if wide == x.dtype else self(x.astype(wide)).astype(x.dtype)
