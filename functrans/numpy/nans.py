"""Reductions that pass over NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from functrans.core.types import Value
from functrans.lowering.scalar import INDEX
from functrans.numpy import ufuncs
from functrans.numpy.cumulative import cumprod, cumsum
from functrans.numpy.moments import count, mean, var
from functrans.numpy.operands import Axes, operand, refuse
from functrans.numpy.reductions import any, argmax, mask_for, neutral, prod, reduced, sum
from functrans.primitives.reductions.totals import Max, Min
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.sums import Reduce

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _numbers(a: Value, where: Any = None) -> Value:
    """`where`, less the places where `a` is NaN."""
    present = ufuncs.equal(a, a)
    return present if where is None else present & mask_for(where, a)


def _nan_as(value: Any, a: Any) -> Value:
    a = operand(a)
    return select(_numbers(a), a, a.dtype.type(value)) if a.dtype.kind in "fc" else a


def nansum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Value:
    return sum(_nan_as(0, a), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Value:
    return prod(_nan_as(1, a), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Value:
    return cumsum(_nan_as(0, a), axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Value:
    return cumprod(_nan_as(1, a), axis, dtype, out)


def _nan_extreme(
    kind: type[Reduce], a: Value, axis: Axes, keepdims: bool, initial: Any, where: Any
) -> Value:
    result = reduced(kind, _nan_as(neutral(kind, a.dtype), a), axis, keepdims, initial, where)
    if initial is not None or a.dtype.kind not in "fc":
        return result
    return select(any(_numbers(a), axis, keepdims=keepdims), result, a.dtype.type(np.nan))


def nanmax(
    a: Any,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Value:
    refuse("nanmax", out=out)
    return _nan_extreme(Max, operand(a), axis, keepdims, initial, where)


def nanmin(
    a: Any,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Value:
    refuse("nanmin", out=out)
    return _nan_extreme(Min, operand(a), axis, keepdims, initial, where)


def _nan_arg_extreme(kind: type[Reduce], a: Value, axis: int | None, keepdims: Any) -> Value:
    over = axis if a.shape else None
    leads = ufuncs.equal(a, _nan_extreme(kind, a, over, True, None, None))
    found = any(leads, over, keepdims=bool(keepdims))
    return select(found, argmax(leads, axis, keepdims=keepdims), INDEX.type(-1))


def nanargmax(
    a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Value:
    """The index of the greatest element that is not NaN, or -1 if there is none."""
    refuse("nanargmax", out=out)
    return _nan_arg_extreme(Max, operand(a), axis, keepdims)


def nanargmin(
    a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Value:
    """The index of the least element that is not NaN, or -1 if there is none."""
    refuse("nanargmin", out=out)
    return _nan_arg_extreme(Min, operand(a), axis, keepdims)


def nanmean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    where: Any = None,
) -> Value:
    return mean(a, axis, dtype, out, keepdims, where=_numbers(operand(a), where))


def nanvar(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = None,
    mean: Any = None,
) -> Value:
    a = operand(a)
    where = _numbers(a, where)
    result = var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean)
    return ufuncs.pick(ufuncs.greater(count(a, axis, keepdims, where), ddof), result, np.nan)


def nanstd(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = None,
    mean: Any = None,
) -> Value:
    return ufuncs.sqrt(nanvar(a, axis, dtype, out, ddof, keepdims, where, mean))
