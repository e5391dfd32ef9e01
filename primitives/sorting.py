"""Sorting along the last axis. It is stable in both directions, and NaN is greatest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from functrans.core.primitive import Mapped
from functrans.core.scalar import INDEX
from functrans.core.tasks import Launch
from functrans.core.types import ArrayType, Value
from functrans.primitives import kernels
from functrans.primitives.indexing import take_along_last
from functrans.primitives.launched import Launched


@dataclass(frozen=True)
class Sort(Launched):
    descending: bool

    def result_type(self, x: ArrayType) -> ArrayType:
        return x

    def kernel(self, x: ArrayType) -> Launch:
        return kernels.sort(x.dtype, x.size // x.shape[-1], x.shape[-1], self.descending)

    def jvp(self, primals: Sequence[Value], tangents: Sequence[Value]) -> tuple[Value, Value]:
        order = Argsort(self.descending)(*primals)
        return take_along_last(primals[0], order), take_along_last(tangents[0], order)

    def batch(self, size: int, x: Mapped) -> Value:
        return self(x.value)


@dataclass(frozen=True)
class Argsort(Launched):
    descending: bool

    def result_type(self, x: ArrayType) -> ArrayType:
        return ArrayType(x.shape, INDEX)

    def kernel(self, x: ArrayType) -> Launch:
        return kernels.argsort(x.dtype, x.size // x.shape[-1], x.shape[-1], self.descending)

    def batch(self, size: int, x: Mapped) -> Value:
        return self(x.value)
