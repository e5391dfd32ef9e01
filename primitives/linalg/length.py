"""The Euclidean norm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from functrans.core.primitive import Mapped
from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import part_dtype
from functrans.primitives.linalg.matrices import Stacked, conj, real
from functrans.primitives.pointwise.arithmetic import direction, imag
from functrans.primitives.pointwise.elementary import sqrt
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.sums import Sum


@dataclass(frozen=True)
class Length(Stacked):
    """The norm over `axes`. Squares do not leave the range, and its slope at the origin is 0."""

    axes: tuple[int, ...]

    def result_type(self, x: ArrayType) -> ArrayType:
        return ArrayType(Sum(self.axes).result_type(x).shape, part_dtype(x.dtype))

    def expand(self, x: Value) -> Value:
        total, info = Sum(self.axes), np.finfo(x.dtype)
        first, *others = (real(x), imag(x)) if x.dtype.kind == "c" else (x,)
        rough = total(sum((part * part for part in others), first * first))
        # Powers of two change no digit, and these bring any finite square into range.
        up = info.dtype.type(2.0 ** (3 * info.maxexp // 4))
        large, small, one = rough == np.inf, rough < info.tiny / info.eps, info.dtype.type(1)
        scale = total.keeping_axes(select(large, 1 / up, select(small, up, one)), x.shape)
        first, *others = (part * scale for part in (first, *others))
        length = sqrt(total(sum((part * part for part in others), first * first)))
        return length * select(large, up, select(small, 1 / up, one))

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        (x,), total = primals, Sum(self.axes)
        unit = direction(conj(x), convert(total.keeping_axes(out, x.shape), x.dtype))
        return total(real(tangents[0] * unit))

    def batch(self, size: int, x: Mapped) -> Value:
        return Length(tuple(axis + 1 for axis in self.axes))(x.value)
