"""The base of differentiable elementwise primitives, and the cast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from functrans.core.array import astype
from functrans.core.primitive import Linear
from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Element
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.broadcasting import Broadcasting


class Elementwise(Broadcasting):
    """Its tangent is the sum of what each operand contributes."""

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        """The tangent that the operand at `position` contributes, if its own is `t`."""
        return super().tangent(out, operands, [t])

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        total = None
        for position, t in enumerate(tangents):
            share = masks.scaled(partial(self.partial, position, out, primals), t)
            total = masks.added(total, share)
        return masks.spread(total, out.shape)

    def derivatives(self, orders: np.ndarray, *operands: Value) -> tuple[Value, Value] | None:
        """All those in the last operand at once, for Taylor mode, if each is a new primitive.

        `orders` counts from 1 along a new first axis. A derivative is the second result times the
        running product of the first. Without this rule the program grows with the order.
        """
        return None


class RealLinear(Elementwise):
    """A function of one operand that is linear over the real numbers."""

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return masks.scaled(self, tangents[0], keeps_zeros=True)


@dataclass(frozen=True)
class Convert(RealLinear):
    """NumPy's `astype`. From complex to real it drops the imaginary part."""

    dtype: np.dtype

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return self.dtype

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return astype(x if self.dtype.kind in "bc" else x.real, self.dtype)

    def element(self, x: Element) -> Element:
        return scalar.convert(x, self.dtype)

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [masks.scaled(Convert(x.dtype), cotangent, keeps_zeros=True)]


def convert(x: Value, dtype: np.dtype) -> Value:
    return x if x.dtype == dtype else Convert(dtype)(x)
