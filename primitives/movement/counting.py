"""Arrays that are made from nothing: that of its own indices, and one yet to be written."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from functrans.core.primitive import Mapped, Primitive
from functrans.core.types import ArrayType, Shape, Value
from functrans.lowering import scalar
from functrans.lowering.index import index_value
from functrans.lowering.plans import Map, Operand, Plan, Updates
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


@dataclass(frozen=True)
class Empty(Primitive):
    """An array whose elements are written before they are read. It is batched if an operand is."""

    type: ArrayType
    mergeable = False

    def result_type(self, *operands: ArrayType) -> ArrayType:
        return self.type

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.zeros(*self.type)

    def batch(self, size: int, *operands: Value) -> Value:
        arrays = (x.value for x in operands if type(x) is Mapped)
        return Empty(self.type.with_shape((size, *self.type.shape)))(*arrays)

    def lower(self, *operands: Operand) -> Plan:
        return Updates(None, ())
