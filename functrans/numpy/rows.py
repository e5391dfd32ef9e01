"""Internal: what the functions that work along an axis have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from functrans.core.types import Shape, Value
from functrans.numpy.operands import owned
from functrans.primitives.movement.layout import Pad, take_range
from functrans.transforms.primitives.reshaping import reshape

#: Decorates a function that uses operators, which are NumPy's own on eager arrays and may warn.
quiet = np.errstate(all="ignore")


def flat(a: Any, dtype: Any = None) -> Value:
    a = owned(a, dtype)
    return reshape(a, [a.size])


def along(a: Value, axis: int | None) -> tuple[Value, int]:
    """With no axis, or no axes, NumPy works on the flattened array. This makes no copy."""
    a = reshape(a, [a.size]) if axis is None or not a.shape else a
    return a, normalize_axis_index(axis or 0, a.ndim)


def resized(shape: Shape, axes: Sequence[int], extent: int = 1) -> Shape:
    return tuple(extent if axis in axes else n for axis, n in enumerate(shape))


def part(a: Value, axis: int, start: int | None = None, stop: int | None = None) -> Value:
    return take_range(a, axis, range(a.shape[axis])[start:stop])


def fitted(x: Value, axis: int, length: int) -> Value:
    """`x` cut to `length` along `axis`, or extended with zeros."""
    if length <= x.shape[axis]:
        return part(x, axis, 0, length)
    return Pad(tuple(map(range, x.shape)), resized(x.shape, [axis], length))(x, x.dtype.type(0))


def floating(dtype: np.dtype) -> np.dtype:
    """The dtype of a mean: integers of any width give float64."""
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)
