"""Means and variances. Elements that `where` leaves out have no part in a derivative."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from functrans.core.trace import adopt
from functrans.core.types import Value, supported_dtype
from functrans.lowering.scalar import INDEX, part_dtype
from functrans.numpy import ufuncs
from functrans.numpy.operands import Axes, as_axes, operand, refuse
from functrans.numpy.reductions import mask_for, sum
from functrans.numpy.rows import floating
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import broadcast_to, full, reshape, transpose

__all__ = ["average", "mean", "std", "var"]


def count(a: Value, axis: Axes, keepdims: bool, where: Any) -> Value:
    if where is None:
        return INDEX.type(math.prod(a.shape[k] for k in as_axes(axis, a.ndim)))
    return sum(mask_for(where, a), axis, keepdims=keepdims)


def _per(total: Value, number: Value) -> Value:
    """`total / number`, in the dtype of `total`."""
    return convert(ufuncs.divide(total, convert(number, floating(total.dtype))), total.dtype)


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
    return _per(total, count(a, axis, keepdims, where))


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
    freedom = ufuncs.maximum(ufuncs.subtract(count(a, axis, keepdims, where), lost), 0)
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
    in_order = transpose(weights, map(axes.index, sorted(axes)))
    return broadcast_to(reshape(in_order, extents), a.shape)


def average(
    a: Any, axis: Axes = None, weights: Any = None, returned: bool = False, keepdims: bool = False
) -> Any:
    a = operand(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        total = full(result.shape, count(a, axis, keepdims, None), result.dtype)
    else:
        weights = aligned_weights("average", weights, a, axis)
        weights = convert(weights, np.promote_types(floating(a.dtype), weights.dtype))
        total = sum(weights, axis, keepdims=keepdims)
        result = ufuncs.divide(sum(ufuncs.multiply(a, weights), axis, keepdims=keepdims), total)
    return (result, adopt(total)) if returned else result
