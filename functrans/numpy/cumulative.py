"""Running sums and products."""

from __future__ import annotations

from typing import Any

from functrans.core.types import Value
from functrans.lowering.plans import identity
from functrans.numpy.operands import operand, refuse
from functrans.numpy.reductions import widened
from functrans.numpy.rows import along, resized
from functrans.primitives.movement.layout import Concatenate
from functrans.primitives.reductions.cumulative import Cumulative
from functrans.transforms.primitives.reshaping import full

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum"]


def _running(combine: str, a: Any, axis: int | None, dtype: Any) -> Value:
    a, axis = along(widened(a, dtype), axis)
    return Cumulative(combine, axis, False, False)(a)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Value:
    refuse("cumsum", out=out)
    return _running("add", a, axis, dtype)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Value:
    """The running product. Its derivatives never divide, so they are exact at zeros."""
    refuse("cumprod", out=out)
    return _running("mul", a, axis, dtype)


def _cumulative(combine: str, x: Any, axis: int | None, dtype: Any, include_initial: bool) -> Value:
    x = operand(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs an axis to accumulate along")
    totals, axis = along(_running(combine, x, axis, dtype), axis)
    if not include_initial:
        return totals
    start = full(resized(totals.shape, [axis]), identity(combine, totals.dtype), totals.dtype)
    return Concatenate(axis)(start, totals)


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Value:
    return _cumulative("add", x, axis, dtype, include_initial)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Value:
    return _cumulative("mul", x, axis, dtype, include_initial)
