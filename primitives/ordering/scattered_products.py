"""The scatter that multiplies. It sorts its factors by place, to find those that meet."""

from __future__ import annotations

import math
from collections.abc import Sequence

from functrans.core.types import Shape, Value
from functrans.primitives.movement.counting import Iota
from functrans.primitives.movement.indexing import Scatter, take_along_last
from functrans.primitives.movement.layout import Pad, take_range
from functrans.primitives.ordering.sorting import Argsort
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import reshape


def scatter_by(combine: str, axes: Shape, sizes: Shape, unique: bool, steps: Shape = ()) -> Scatter:
    kind = ScatterProduct if combine == "mul" else Scatter
    return kind(axes, sizes, combine, unique, steps=steps)


class ScatterProduct(Scatter):
    """Its derivatives never divide, so they are exact at zeros."""

    def _others(self, x: Value, updates: Value, starts: Sequence[Value]) -> Value:
        """For each update, the product of the element that it lands on and its other factors."""
        gather, count = self.gather, math.prod(updates.shape)
        if self._is_unique(starts) or not count:
            return gather(x, *starts)
        places = reshape(gather(reshape(Iota(math.prod(x.shape))(), x.shape), *starts), [count])
        order = Argsort(False)(places)
        places, factors = (take_along_last(reshape(z, [count]), order) for z in (places, updates))
        others = _neighbours(places, factors, 1) * _neighbours(places, factors, -1)
        unsorted = Scatter((0,), (1,), "set", True)(others, reshape(others, (count, 1)), order)
        return gather(x, *starts) * reshape(unsorted, updates.shape)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (x, updates, *starts), (dx, dupdates) = primals, map(masks.applied, tangents[:2])
        scaled = masks.instantiated(None, x) if dx is None else self(dx, updates, *starts)
        if dupdates is None:
            return scaled
        add = self.scatter("add", self.unique)
        return add(scaled, dupdates * self._others(x, updates, starts), *starts)

    def expand(self, x: Value, updates: Value, *starts: Value) -> Value:
        # The compiler updates the real and imaginary parts separately, which a product mixes.
        if x.dtype.kind != "c":
            return None
        products = self._others(x, updates, starts) * updates
        return self.scatter("set", self.unique)(x, products, *starts)


def _neighbours(places: Value, factors: Value, side: int) -> Value:
    """The product of the factors before each one (after, if `side` is -1) that share its place.

    Each step doubles the reach. A recurrence would carry one place's infinity into the next.
    """
    (count,), one = places.shape, factors.dtype.type(1)

    def moved(z: Value, distance: int, fill: Value) -> Value:
        source, target = (range(count - distance), range(distance, count))[::side]
        return Pad((target,), (count,))(take_range(z, 0, source), fill)

    shares = lambda distance: moved(places, distance, places.dtype.type(-1)) == places
    products = select(shares(1), moved(factors, 1, one), one)
    for distance in (2**k for k in range((count - 1).bit_length())):
        products = products * select(shares(distance), moved(products, distance, one), one)
    return products
