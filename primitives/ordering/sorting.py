"""Sorting and selecting along the last axis. Ties keep their order, and NaN is greatest."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from functrans.core.types import ArrayType, Value
from functrans.lowering.plans import Blocks, Operand
from functrans.lowering.scalar import INDEX
from functrans.lowering.tasks import Launch
from functrans.primitives import kernels
from functrans.primitives.kernels.launched import Launched
from functrans.primitives.movement.indexing import take_along_last
from functrans.primitives.movement.layout import take_range
from functrans.transforms.primitives.reshaping import batched, full

#: Rows up to this long are sorted faster than they are selected from.
_SORTED_ROW = 16
#: Each rank costs a pass over its row, so for more than these a sort is faster.
_SELECTED_RANKS = 6


class _OfRows(Launched):
    def batch(self, size: int, *operands: Value) -> Value:
        return self(*(batched(x, size) for x in operands))


class _ByRows(_OfRows):
    def reads(self, x: Operand) -> Blocks:
        return Blocks(math.prod(x.shape[:-1]))


@dataclass(frozen=True)
class Sort(_ByRows):
    descending: bool

    def result_type(self, x: ArrayType) -> ArrayType:
        return x

    def kernel(self, x: ArrayType) -> Launch:
        return kernels.sort(x.dtype, x.size // x.shape[-1], x.shape[-1], self.descending)

    def jvp(self, primals: Sequence[Value], tangents: Sequence[Value]) -> tuple[Value, Value]:
        order = Argsort(self.descending)(*primals)
        return take_along_last(primals[0], order), take_along_last(tangents[0], order)


@dataclass(frozen=True)
class Argsort(_ByRows):
    descending: bool

    def result_type(self, x: ArrayType) -> ArrayType:
        return ArrayType(x.shape, INDEX)

    def kernel(self, x: ArrayType) -> Launch:
        return kernels.argsort(x.dtype, x.size // x.shape[-1], x.shape[-1], self.descending)


@dataclass(frozen=True)
class Ranked(_OfRows):
    """What `Argsort` has at `count` ranks of each row, which are clamped to it.

    If `whole`, there is one rank, and the result has all the indices: those of lesser elements,
    of equal ones, and of greater ones, each in order.
    """

    count: int
    whole: bool

    def result_type(self, x: ArrayType, ranks: ArrayType) -> ArrayType:
        if ranks != ArrayType((*x.shape[:-1], 1 if self.whole else self.count), INDEX):
            raise TypeError(f"{self.name}: the ranks {ranks} do not fit {x}")
        return ArrayType(x.shape, INDEX) if self.whole else ranks

    def kernel(self, x: ArrayType, ranks: ArrayType) -> Launch:
        return kernels.ranked(x.dtype, x.size // x.shape[-1], x.shape[-1], self.count, self.whole)


@dataclass(frozen=True)
class Greatest(_OfRows):
    """The indices, in order, of the `count` greatest elements of each row."""

    count: int

    def result_type(self, x: ArrayType) -> ArrayType:
        return ArrayType((*x.shape[:-1], self.count), INDEX)

    def kernel(self, x: ArrayType) -> Launch:
        return kernels.greatest(x.dtype, x.size // x.shape[-1], x.shape[-1], self.count)


def _selects(x: Value) -> bool:
    return x.shape[-1] > _SORTED_ROW and x.dtype.kind != "c"


def order_statistics(x: Value, ranks: Value) -> Value:
    """The elements that a sort would put at `ranks`, which have a row for each row of `x`."""
    if _selects(x) and ranks.shape[-1] <= _SELECTED_RANKS:
        return take_along_last(x, Ranked(ranks.shape[-1], False)(x, ranks))
    return take_along_last(Sort(False)(x), ranks)


def partitioning(x: Value, rank: int) -> Value:
    """Indices that put the element of `rank` in place, after the lesser and before the greater."""
    if not _selects(x):
        return Argsort(False)(x)
    return Ranked(1, True)(x, full((*x.shape[:-1], 1), rank, INDEX))


def top_k(x: Value, k: int) -> tuple[Value, Value]:
    """The `k` greatest elements of each row, greatest first, and their indices."""
    if not x.shape or not 0 <= (k := operator.index(k)) <= x.shape[-1]:
        raise ValueError(f"top_k: cannot take {k} elements from the last axis of {x.shape}")
    if _selects(x) and 0 < 2 * k <= x.shape[-1]:
        best = Greatest(k)(x)
        indices = take_along_last(best, Argsort(True)(take_along_last(x, best)))
    else:
        indices = take_range(Argsort(True)(x), len(x.shape) - 1, range(k))
    return take_along_last(x, indices), indices
