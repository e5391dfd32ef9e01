"""The array of its own indices."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from functrans.core.primitive import Primitive
from functrans.core.types import ArrayType, Shape, Value
from functrans.lowering import scalar
from functrans.lowering.index import index_value
from functrans.lowering.plans import Map, Plan
from functrans.lowering.scalar import INDEX
from functrans.transforms.primitives.reshaping import reshape


@dataclass(frozen=True)
class Iota(Primitive):
    size: int
    dtype: np.dtype = INDEX

    def result_type(self) -> ArrayType:
        return ArrayType((self.size,), self.dtype)

    def evaluate(self) -> np.ndarray:
        return np.arange(self.size).astype(self.dtype, copy=False)

    def lower(self) -> Plan:
        # Vectors of 64-bit integers convert to floats one lane at a time on most CPUs.
        counter = np.dtype(np.int32) if self.size < 2**31 and self.dtype != INDEX else INDEX
        return Map(lambda at: scalar.convert(index_value(at[0], counter), self.dtype), cost=1)


def iota(shape: Shape, axis: int, dtype: np.dtype = INDEX) -> Value:
    """The index along `axis`, ready to broadcast to `shape`."""
    return reshape(Iota(shape[axis], dtype)(), (n if a == axis else 1 for a, n in enumerate(shape)))
