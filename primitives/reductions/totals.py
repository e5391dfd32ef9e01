"""Reductions other than the sum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from functrans.core.primitive import Mapped, Primitive
from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import INDEX
from functrans.primitives.movement.counting import iota
from functrans.primitives.movement.layout import Concatenate, take_range
from functrans.primitives.reductions.cumulative import Cumulative
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import as_rows, reshape
from functrans.transforms.primitives.sums import Reduce, Sum


def _products_around(x: Value) -> list[Value]:
    """Along the last axis, the products of the elements before each one, and of those after it."""
    length = x.shape[-1]
    if not 1000 < length == math.prod(x.shape):
        return [Cumulative("mul", len(x.shape) - 1, reverse, True)(x) for reverse in (False, True)]
    # One long chain waits for every product. As two rows, they run on two threads.
    flipped = lambda row: take_range(row, 1, range(length)[::-1])
    row = reshape(x, (1, length))
    both = Cumulative("mul", 1, False, True)(Concatenate(0)(row, flipped(row)))
    before, after = (take_range(both, 0, range(k, k + 1)) for k in (0, 1))
    return [reshape(before, x.shape), reshape(flipped(after), x.shape)]


class _Extreme(Reduce):
    """Elements that tie share the derivative equally. NaN wins, and spoils every slope."""

    def result_type(self, x: ArrayType) -> ArrayType:
        if any(x.shape[axis] == 0 for axis in self.axes):
            raise ValueError(f"{self.name}: there is no element along the axes {self.axes} of {x}")
        if x.dtype.kind == "c":
            raise TypeError(f"{self.name}: complex numbers have no order")
        return super().result_type(x)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (x,), (t,), total = primals, tangents, Sum(self.axes)
        best = self.keeping_axes(out, x.shape)
        wins = ~(x < best if self.combine == "max" else best < x)
        count = select(out == out, total(convert(wins, t.dtype)), t.dtype.type(np.nan))
        return total(select(wins, t, t.dtype.type(0))) / count


class Max(_Extreme):
    combine = "max"


class Min(_Extreme):
    combine = "min"


class Prod(Reduce):
    combine = "mul"

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        # Each slope is the product of all the other elements. Dividing would fail at zeros.
        x, t = as_rows(primals[0], self.axes), as_rows(tangents[0], self.axes)
        before, after = _products_around(x)
        return Sum((len(x.shape) - 1,))(t * (before * after))

    def expand(self, x: Value) -> Value:
        # Vector lanes would multiply in another order, where inf may meet 0 that NumPy's does not.
        rows = as_rows(x, self.axes)
        *kept, length = rows.shape
        if x.dtype.kind not in "fc" or length <= 4:
            return None
        products = Cumulative("mul", len(kept), False, False)(rows)
        return reshape(take_range(products, len(kept), range(length - 1, length)), kept)


@dataclass(frozen=True)
class ArgExtreme(Primitive):
    """The first index along `axis` of the greatest or the least element, or of a NaN."""

    axis: int
    greatest: bool

    @property
    def _extreme(self) -> _Extreme:
        return (Max if self.greatest else Min)((self.axis,))

    def result_type(self, x: ArrayType) -> ArrayType:
        return ArrayType(self._extreme.result_type(x).shape, INDEX)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.argmax(self.axis) if self.greatest else x.argmin(self.axis)

    def batch(self, size: int, x: Mapped) -> Value:
        return replace(self, axis=self.axis + 1)(x.value)

    def expand(self, x: Value) -> Value:
        wins = (x == self._extreme.keeping_axes(self._extreme(x), x.shape)) | (x != x)
        beyond = INDEX.type(x.shape[self.axis])
        return Min((self.axis,))(select(wins, iota(x.shape, self.axis), beyond))
