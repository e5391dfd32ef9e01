"""The term of a weighted log-sum-exp."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Element
from functrans.primitives.pointwise.elementary import exp
from functrans.transforms.primitives.elementwise import Elementwise


class WeightedExp(Elementwise):
    """`weight * exp(x)`, which is 0 at a zero weight even if the exponential overflows.

    A `select` would give that value too, but would zero the slope in the weight.
    """

    kinds = "fc"
    cost = 27

    def evaluate(self, weight: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.where(weight == 0, weight, weight * np.exp(x))

    def element(self, weight: Element, x: Element) -> Element:
        vanishes = weight.eq(scalar.constant(0, weight.dtype))
        return scalar.select(vanishes, weight, weight * exp.element(x))

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * (out if position else exp(operands[1]))


weighted_exp = WeightedExp()
