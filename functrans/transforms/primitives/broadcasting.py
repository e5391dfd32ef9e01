"""The type, value, batching and lowering that all elementwise primitives share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from functrans.core.primitive import Primitive
from functrans.core.types import ArrayType, Value, broadcast_shapes
from functrans.lowering.plans import Map, Operand, Plan, read_broadcast
from functrans.lowering.scalar import Element
from functrans.transforms.primitives.reshaping import aligned_batch


class Broadcasting(Primitive):
    """Its operands have one dtype, and broadcast against each other."""

    takes_masks = True
    folds = True
    #: The kinds of dtype that it takes.
    kinds: str = "biufc"
    #: Roughly its instructions for one element.
    cost: float = 1
    ufunc: Callable[..., Any]

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return dtype

    def result_type(self, x: ArrayType, *others: ArrayType) -> ArrayType:
        shape, dtype = x
        for other in others:
            if other.dtype != dtype:
                raise TypeError(f"{self.name}: the dtypes {dtype} and {other.dtype} differ")
            if other.shape != shape:
                shape = broadcast_shapes(self.name, shape, other.shape)
        if dtype.kind not in self.kinds:
            raise TypeError(f"{self.name} does not take {dtype}")
        return ArrayType(shape, self.result_dtype(dtype))

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return self.ufunc(*operands)

    def element(self, *operands: Element) -> Element:
        raise NotImplementedError

    def batch(self, size: int, *operands: Value) -> Value:
        rank = max(len(x.shape) for x in operands)
        return self(*(aligned_batch(x, rank) for x in operands))

    def lower(self, *operands: Operand) -> Plan:
        sizes = {x.shape for x in operands if any(n != 1 for n in x.shape)}
        return Map(
            lambda at: self.element(*[read_broadcast(x, at) for x in operands]),
            self.cost,
            aligned=len(sizes) <= 1,
        )
