"""Running sums, products and extremes that keep the dtype."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from functrans.core.types import Value
from functrans.numpy.operands import operand
from functrans.primitives.scans import Cumulative


def _running(combine: str, x: Any, axis: int, reverse: bool, exclusive: bool) -> Value:
    x = operand(x)
    return Cumulative(combine, normalize_axis_index(axis, x.ndim), bool(reverse), bool(exclusive))(
        x
    )


def cumsum(operand: Any, axis: int = 0, reverse: bool = False, exclusive: bool = False) -> Value:
    """The running sum. If `exclusive`, each result leaves out its own element."""
    return _running("add", operand, axis, reverse, exclusive)


def cumprod(operand: Any, axis: int = 0, reverse: bool = False, exclusive: bool = False) -> Value:
    """The running product. Its derivatives never divide, so they are exact at zeros."""
    return _running("mul", operand, axis, reverse, exclusive)


def cummax(operand: Any, axis: int = 0, reverse: bool = False) -> Value:
    return _running("max", operand, axis, reverse, False)


def cummin(operand: Any, axis: int = 0, reverse: bool = False) -> Value:
    return _running("min", operand, axis, reverse, False)
