"""Internal: what the functions that work along an axis have in common."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from functrans.core.types import Shape, Value
from functrans.numpy.operands import owned
from functrans.primitives.movement.layout import take_range
from functrans.transforms.primitives.reshaping import reshape, transpose

#: Decorates a function that uses operators, which are NumPy's own on eager arrays and may warn.
quiet = np.errstate(all="ignore")


def flat(a: Any, dtype: Any = None) -> Value:
    a = owned(a, dtype)
    return reshape(a, [a.size])


def along(a: Value, axis: int | None) -> tuple[Value, int]:
    """With no axis, or no axes, NumPy works on the flattened array. This makes no copy."""
    a = reshape(a, [a.size]) if axis is None or not a.shape else a
    return a, normalize_axis_index(axis or 0, a.ndim)


def as_rows(a: Value, axes: Sequence[int]) -> Value:
    """`a` with `axes` merged into one last axis."""
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    length = math.prod(a.shape[axis] for axis in axes)
    return reshape(transpose(a, (*kept, *axes)), (*(a.shape[axis] for axis in kept), length))


def resized(shape: Shape, axes: Sequence[int], extent: int = 1) -> Shape:
    return tuple(extent if axis in axes else n for axis, n in enumerate(shape))


def part(a: Value, axis: int, start: int | None = None, stop: int | None = None) -> Value:
    return take_range(a, axis, range(a.shape[axis])[start:stop])


def floating(dtype: np.dtype) -> np.dtype:
    """The dtype of a mean: integers of any width give float64."""
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)
