"""Reductions and running totals. Elements that `where` leaves out have no part in a derivative."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from functrans.core.trace import adopt
from functrans.core.types import Value, supported_dtype
from functrans.lowering.plans import identity
from functrans.lowering.scalar import BOOL, INDEX, part_dtype
from functrans.numpy import ufuncs
from functrans.numpy.operands import Axes, as_axes, operand, refuse
from functrans.numpy.rows import along, as_rows, floating, resized
from functrans.primitives.movement.indexing import take_along_last
from functrans.primitives.movement.layout import Concatenate
from functrans.primitives.reductions.cumulative import Cumulative
from functrans.primitives.reductions.totals import ArgExtreme, Max, Min, Prod
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import broadcast_to, full, reshape, transpose
from functrans.transforms.primitives.sums import Reduce, Sum

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "average",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "max",
    "mean",
    "min",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "prod",
    "ptp",
    "std",
    "sum",
    "var",
]

_JOINS = {Sum: ufuncs.add, Prod: ufuncs.multiply, Max: ufuncs.maximum, Min: ufuncs.minimum}


def _neutral(kind: type[Reduce], dtype: np.dtype) -> Value:
    value = identity(kind.combine, dtype)
    return dtype.type(complex(value, value) if dtype.kind == "c" and np.isinf(value) else value)


def _mask(where: Any, a: Value) -> Value:
    where = operand(where)
    if where.dtype != BOOL:
        raise TypeError(f"`where` must be of booleans, not of {where.dtype}")
    return broadcast_to(where, a.shape)


def _numbers(a: Value, where: Any = None) -> Value:
    """`where`, less the places where `a` is NaN."""
    present = ufuncs.equal(a, a)
    return present if where is None else present & _mask(where, a)


def _reduce(
    kind: type[Reduce], a: Value, axis: Axes, keepdims: bool, initial: Any = None, where: Any = None
) -> Value:
    axes, ordered = as_axes(axis, a.ndim), kind in (Max, Min)
    if where is not None:
        if ordered and initial is None:
            raise ValueError(f"{kind.combine} has no identity, so `where` needs `initial` too")
        a = select(_mask(where, a), a, _neutral(kind, a.dtype))
    if not axes:
        result = adopt(a)
    elif initial is not None and 0 in a.shape:
        shape = (n for k, n in enumerate(a.shape) if k not in axes)
        result = full(shape, _neutral(kind, a.dtype), a.dtype)
    elif ordered and a.dtype.kind == "c":
        rows = as_rows(a, axes)
        best = _first_extreme(rows, rows.ndim - 1, kind is Max)
        result = reshape(take_along_last(rows, reshape(best, (*best.shape, 1))), best.shape)
    else:
        result = kind(axes)(a)
    if initial is not None:
        if (initial := operand(initial, a.dtype)).shape:
            raise ValueError(f"`initial` must be a scalar, but its shape is {initial.shape}")
        result = _JOINS[kind](result, initial)
    return reshape(result, resized(a.shape, axes)) if keepdims else result


def _widened(a: Any, dtype: Any, promote_integers: bool = True) -> Value:
    a = operand(a, dtype)
    if dtype is not None or not (promote_integers or a.dtype == BOOL):
        return a
    return operand(a, {"b": np.int64, "i": np.int64, "u": np.uint64}.get(a.dtype.kind))


def sum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    promote_integers: bool = True,
) -> Value:
    refuse("sum", out=out)
    return _reduce(Sum, _widened(a, dtype, promote_integers), axis, keepdims, initial, where)


def prod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    promote_integers: bool = True,
) -> Value:
    refuse("prod", out=out)
    return _reduce(Prod, _widened(a, dtype, promote_integers), axis, keepdims, initial, where)


def max(
    a: Any,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Value:
    """The greatest element, or NaN. Real elements that tie share the derivative equally."""
    refuse("max", out=out)
    return _reduce(Max, operand(a), axis, keepdims, initial, where)


def min(
    a: Any,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Value:
    """The least element, or NaN. Real elements that tie share the derivative equally."""
    refuse("min", out=out)
    return _reduce(Min, operand(a), axis, keepdims, initial, where)


amax, amin = max, min


def any(
    a: Any, axis: Axes = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Value:
    refuse("any", out=out)
    return _reduce(Sum, operand(a, BOOL), axis, keepdims, None, where)


def all(
    a: Any, axis: Axes = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Value:
    refuse("all", out=out)
    return _reduce(Prod, operand(a, BOOL), axis, keepdims, None, where)


def ptp(a: Any, axis: Axes = None, out: None = None, keepdims: bool = False) -> Value:
    refuse("ptp", out=out)
    return ufuncs.subtract(max(a, axis, keepdims=keepdims), min(a, axis, keepdims=keepdims))


def count_nonzero(a: Any, axis: Axes = None, keepdims: bool = False) -> Value:
    return sum(operand(a, BOOL), axis, keepdims=keepdims)


def _count(a: Value, axis: Axes, keepdims: bool, where: Any) -> Value:
    if where is None:
        return INDEX.type(math.prod(a.shape[k] for k in as_axes(axis, a.ndim)))
    return sum(_mask(where, a), axis, keepdims=keepdims)


def _per(total: Value, count: Value) -> Value:
    """`total / count`, in the dtype of `total`."""
    return convert(ufuncs.divide(total, convert(count, floating(total.dtype))), total.dtype)


def mean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = None,
) -> Value:
    refuse("mean", out=out)
    a = operand(a)
    total = sum(a, axis, floating(a.dtype) if dtype is None else dtype, None, keepdims, None, where)
    return _per(total, _count(a, axis, keepdims, where))


_mean = mean


def var(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = None,
    mean: Any = None,
    correction: Any = None,
) -> Value:
    refuse("var", out=out)
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction are the same thing, so give only one")
    a = operand(a)
    result = part_dtype(floating(a.dtype)) if dtype is None else supported_dtype(dtype)
    a = convert(a, np.promote_types(floating(a.dtype), result))
    centre = _mean(a, axis, keepdims=True, where=where) if mean is None else operand(mean, a.dtype)
    deviations = ufuncs.subtract(a, centre)
    # Not abs(...)**2, which has no second derivative at zero.
    squares = ufuncs.square(ufuncs.real(deviations))
    if a.dtype.kind == "c":
        squares = ufuncs.add(squares, ufuncs.square(ufuncs.imag(deviations)))
    lost = ddof if correction is None else correction
    freedom = ufuncs.maximum(ufuncs.subtract(_count(a, axis, keepdims, where), lost), 0)
    return convert(_per(sum(squares, axis, keepdims=keepdims, where=where), freedom), result)


def std(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = None,
    mean: Any = None,
    correction: Any = None,
) -> Value:
    refuse("std", out=out)
    return ufuncs.sqrt(
        var(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction)
    )


def aligned_weights(name: str, weights: Any, a: Value, axis: Axes) -> Value:
    """Internal: weights with the shape of `a`, or of its `axis`, in the shape of `a`."""
    weights = operand(weights)
    if weights.shape == a.shape:
        return weights
    shapes = f"{name}: the weights have the shape {weights.shape} and the array {a.shape}"
    if axis is None:
        raise TypeError(f"{shapes}, so give an axis")
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError(f"{shapes}, which do not agree along the axis {axis}")
    extents = (n if k in axes else 1 for k, n in enumerate(a.shape))
    return broadcast_to(
        reshape(transpose(weights, map(axes.index, sorted(axes))), extents), a.shape
    )


def average(
    a: Any, axis: Axes = None, weights: Any = None, returned: bool = False, keepdims: bool = False
) -> Any:
    a = operand(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        total = full(result.shape, _count(a, axis, keepdims, None), result.dtype)
    else:
        weights = aligned_weights("average", weights, a, axis)
        weights = convert(weights, np.promote_types(floating(a.dtype), weights.dtype))
        total = sum(weights, axis, keepdims=keepdims)
        result = ufuncs.divide(sum(ufuncs.multiply(a, weights), axis, keepdims=keepdims), total)
    return (result, adopt(total)) if returned else result


def _first_extreme(a: Value, axis: int, greatest: bool) -> Value:
    if a.dtype.kind != "c":
        return ArgExtreme(axis, greatest)(a)
    # Real parts decide, then imaginary ones. The first element with a NaN beats them all.
    kind, leads = Max if greatest else Min, np.True_
    for values in (ufuncs.real(a), ufuncs.imag(a)):
        best = _reduce(kind, select(leads, values, _neutral(kind, values.dtype)), axis, True)
        leads = ufuncs.equal(values, best) & leads
    nan = ufuncs.not_equal(a, a)
    return ArgExtreme(axis, True)(select(any(nan, axis, keepdims=True), nan, leads))


def _arg_extreme(a: Any, axis: int | None, keepdims: bool | None, greatest: bool) -> Value:
    a = operand(a)
    found = _first_extreme(*along(a, axis), greatest)
    axes = as_axes(axis if a.shape else None, a.ndim)
    return reshape(found, resized(a.shape, axes)) if keepdims else found


def argmax(
    a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Value:
    refuse("argmax", out=out)
    return _arg_extreme(a, axis, keepdims, True)


def argmin(
    a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Value:
    refuse("argmin", out=out)
    return _arg_extreme(a, axis, keepdims, False)


def _running(combine: str, a: Any, axis: int | None, dtype: Any) -> Value:
    a, axis = along(_widened(a, dtype), axis)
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
    result = _reduce(kind, _nan_as(_neutral(kind, a.dtype), a), axis, keepdims, initial, where)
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
    return ufuncs.where(ufuncs.greater(_count(a, axis, keepdims, where), ddof), result, np.nan)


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
