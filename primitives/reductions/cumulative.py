"""Running sums and products, and the linear recurrence that differentiates a running product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear, Mapped
from functrans.core.types import ArrayType, Shape, Value
from functrans.lowering.plans import Blocks, Operand
from functrans.lowering.tasks import Launch
from functrans.primitives import kernels
from functrans.primitives.kernels.launched import Launched
from functrans.primitives.movement.layout import shift
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import batched


def _around(shape: Shape, axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


class _Running(Launched):
    axis: int
    reverse: bool

    def reads(self, x: Operand, *others: Operand) -> Blocks:
        outer, _, inner = _around(x.shape, self.axis)
        return Blocks(outer, inner, -1 if self.reverse else 1)


@dataclass(frozen=True)
class Cumulative(_Running):
    """The running "add", "mul", "max" or "min". An `exclusive` one leaves out its own element."""

    combine: str
    axis: int
    reverse: bool
    exclusive: bool

    def result_type(self, x: ArrayType) -> ArrayType:
        return x

    def kernel(self, x: ArrayType) -> Launch:
        extents = _around(x.shape, self.axis)
        return kernels.cumulative(self.combine, x.dtype, *extents, self.reverse, self.exclusive)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (x,), (t,) = primals, tangents
        if self.combine == "add":
            return self(t)
        recur = Recurrence(self.axis, self.reverse)
        if self.combine == "mul":
            # y[i] = x[i] y[i-1], so dy[i] = x[i] dy[i-1] + y[i-1] dx[i]. Nothing is divided.
            inclusive = recur(x, t * (out if self.exclusive else self._shift(out, 1)))
        else:
            # The leaders so far share the derivative. A new record starts the count again.
            best = replace(self, exclusive=False)(x)
            holds = (best == self._shift(best, 0)).astype(x.dtype)
            # From a NaN on, every element leads, with a slope of NaN.
            slope = select(best == best, x.dtype.type(1), x.dtype.type(math.nan))
            leads = masks.restricted(t * slope, ~(x < best if self.combine == "max" else best < x))
            total = recur(holds, masks.applied(leads))
            inclusive = total / recur(holds, leads.mask.astype(x.dtype))
        return self._shift(inclusive, 0) if self.exclusive else inclusive

    def _shift(self, x: Value, fill: float) -> Value:
        return shift(x, self.axis, self.reverse, fill)

    def transpose(self, cotangent: Value, x: Linear) -> Sequence[Value]:
        if self.combine != "add":
            return super().transpose(cotangent)
        return [replace(self, reverse=not self.reverse)(cotangent)]

    def batch(self, size: int, x: Mapped) -> Value:
        return replace(self, axis=self.axis + 1)(x.value)


@dataclass(frozen=True)
class Recurrence(_Running):
    """`h[i] = a[i] h[i-1] + b[i]`. Its derivative and its transpose are recurrences too."""

    axis: int
    reverse: bool
    inverts = True

    def result_type(self, a: ArrayType, b: ArrayType) -> ArrayType:
        if a != b:
            raise TypeError(f"recurrence: the coefficients are {a} and {b}")
        return b

    def kernel(self, a: ArrayType, b: ArrayType) -> Launch:
        return kernels.recurrence(a.dtype, *_around(a.shape, self.axis), self.reverse)

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        da, db = tangents
        driven = None if da is None else da * shift(out, self.axis, self.reverse, 0)
        return self(primals[0], masks.added(driven, db))

    def transpose(self, cotangent: Value, a: Value, b: Linear) -> list[Value]:
        if type(a) is Linear:
            raise DifferentiationError("a recurrence is not linear in its factors")
        backwards = replace(self, reverse=not self.reverse)
        return [None, backwards(shift(a, self.axis, backwards.reverse, 0), cotangent)]

    def batch(self, size: int, a: Value, b: Value) -> Value:
        return replace(self, axis=self.axis + 1)(batched(a, size), batched(b, size))
