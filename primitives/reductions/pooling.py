"""The extremes of pooling, which give a tie's whole derivative to its first element."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from functrans.core.types import Value
from functrans.primitives.movement.counting import Iota
from functrans.primitives.reductions.totals import Max, Min
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import reshape
from functrans.transforms.primitives.sums import Reduce, Sum


class _FirstWins(Reduce):
    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (x,), (t,) = primals, tangents
        window = [n if axis in self.axes else 1 for axis, n in enumerate(x.shape)]
        # Ranks as wide as the data need no packing in vectors.
        counter = np.dtype(f"i{x.dtype.itemsize}")
        rank = reshape(Iota(math.prod(window), counter)(), window)
        wins = (x == self.keeping_axes(out, x.shape)) | (x != x)
        first = Min(self.axes)(select(wins, rank, counter.type(math.prod(window))))
        chosen = rank == self.keeping_axes(first, x.shape)
        return Sum(self.axes)(select(chosen, t, t.dtype.type(0)))


class FirstMax(_FirstWins, Max):
    pass


class FirstMin(_FirstWins, Min):
    pass
