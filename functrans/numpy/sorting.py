"""Sorting."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from functrans.core.primitive import Primitive
from functrans.core.shapes import move_axis, reshape
from functrans.core.types import Value
from functrans.numpy.operands import operand
from functrans.primitives.sorting import Argsort, Sort

__all__ = ["argsort", "sort"]


def _along(primitive: Primitive, a: Any, axis: int | None) -> Value:
    a = operand(a)
    if axis is None:
        return primitive(reshape(a, [a.size]))
    axis = normalize_axis_index(axis, a.ndim or 1)
    if not a.shape:
        return reshape(primitive(reshape(a, [1])), ())
    return move_axis(primitive(move_axis(a, axis, -1)), -1, axis)


def sort(a: Any, axis: int | None = -1, *, stable: bool = True, descending: bool = False) -> Value:
    """Always stable, in both directions. NaN is the greatest value."""
    return _along(Sort(bool(descending)), a, axis)


def argsort(
    a: Any, axis: int | None = -1, *, stable: bool = True, descending: bool = False
) -> Value:
    """The indices that `sort` takes its result from."""
    return _along(Argsort(bool(descending)), a, axis)
