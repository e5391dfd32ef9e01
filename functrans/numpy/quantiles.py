"""Medians and quantiles, by selection. Among ties, a derivative follows the stable sort."""

from __future__ import annotations

from typing import Any

import numpy as np

from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.lowering.scalar import INDEX
from functrans.numpy import cumulative, moments, reductions, ufuncs
from functrans.numpy.manipulation import concatenate
from functrans.numpy.mathematics import isfinite
from functrans.numpy.operands import Axes, as_axes, common_dtype, operand, owned, refuse
from functrans.numpy.rows import flat, floating, quiet, resized
from functrans.numpy.searching import forbid
from functrans.numpy.signals import blend
from functrans.numpy.ufuncs import pick
from functrans.primitives.movement.indexing import take_along_last
from functrans.primitives.ordering.searching import Search
from functrans.primitives.ordering.sorting import Argsort, order_statistics
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import broadcast_to, full, move_axis, reshape

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

#: The methods that give an element: its rank, for the quantile `q` of `n`.
_DISCRETE = {
    "lower": lambda n, q: ufuncs.floor((n - 1) * q),
    "higher": lambda n, q: ufuncs.ceil((n - 1) * q),
    "nearest": lambda n, q: ufuncs.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: ufuncs.ceil(n * q) - 1,
    "closest_observation": lambda n, q: ufuncs.rint(n * q) - 1,
}


def _plotting_position(alpha: float, beta: float) -> Any:
    """The family of Hyndman and Fan (1996)."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


#: The methods whose rank may lie between two elements.
_CONTINUOUS = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (_DISCRETE["lower"](n, q) + _DISCRETE["higher"](n, q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (ufuncs.ceil(n * q) - 1 + ufuncs.floor(n * q)) / 2,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _at(rows: Value, count: Value, *ranks: Value) -> list[Value]:
    """The elements of some equally long lists of ranks, among the `count` least of each row."""
    wanted = ufuncs.maximum(ufuncs.minimum(concatenate(ranks, -1, INDEX), count - 1), 0)
    found = order_statistics(rows, broadcast_to(wanted, (*rows.shape[:-1], wanted.shape[-1])))
    width = ranks[0].shape[-1]
    return [found[..., k * width : (k + 1) * width] for k in range(len(ranks))]


def _counted(rows: Value, skip_nan: bool) -> Value:
    if skip_nan:
        return reductions.count_nonzero(ufuncs.equal(rows, rows), -1, keepdims=True)
    return owned([rows.shape[-1]])


def _spoiled(result: Value, rows: Value) -> Value:
    """`result`, with NaN for the value and the slopes of each row that has one."""
    if rows.dtype.kind not in "fc":
        return result
    return pick(reductions.any(ufuncs.isnan(rows), -1, keepdims=True), result * np.nan, result)


def _reduced_shape(a: Value, axes: tuple[int, ...], keepdims: bool) -> tuple[int, ...]:
    kept = tuple(n for k, n in enumerate(a.shape) if k not in axes)
    return resized(a.shape, axes) if keepdims else kept


@quiet
def _median(a: Value, axis: Axes, keepdims: bool, skip_nan: bool) -> Value:
    axes, dtype = as_axes(axis, a.ndim), floating(a.dtype)
    rows, shape = reshaping.as_rows(a, axes), _reduced_shape(a, axes, keepdims)
    if not rows.size:
        return adopt(full(shape, np.nan, dtype))
    count = _counted(rows, skip_nan)
    if rows.shape[-1] % 2 and not skip_nan:
        middle = convert(_at(rows, count, count // 2)[0], dtype)
    else:
        low, high = (convert(x, dtype) for x in _at(rows, count, (count - 1) // 2, count // 2))
        middle = pick(isfinite(low + high), (low + high) / 2, low / 2 + high / 2)
    return reshape(middle if skip_nan else _spoiled(middle, rows), shape)


def _weighted(name: str, rows: Value, weights: Value, q: Value) -> Value:
    forbid(~(weights >= 0) | ~isfinite(weights), f"{name}: weights must be finite and not negative")
    order = Argsort(False)(rows)
    totals = cumulative.cumsum(take_along_last(pick(rows == rows, weights, 0), order), -1)
    forbid(reductions.all(weights == 0, -1), f"{name}: the weights are all zero")
    # Even the quantile 0 passes over elements that have no weight.
    shares = pick(totals == 0, -1, totals / totals[..., -1:])
    ranks = Search(False)(shares, broadcast_to(q, (*rows.shape[:-1], q.size)))
    return take_along_last(rows, take_along_last(order, ufuncs.minimum(ranks, rows.shape[-1] - 1)))


def _between(rows: Value, count: Value, rank: Value, dtype: np.dtype) -> Value:
    # Not clip, which would halve the slope at the ends. The last rank ends the last interval.
    rank = pick(rank < 0, 0, pick(rank > count - 1, count - 1, rank))
    below = ufuncs.maximum(ufuncs.minimum(convert(rank, INDEX), count - 2), 0)
    low, high = _at(rows, count, below, below + 1)
    return blend(*(convert(x, dtype) for x in (low, high, rank - below)))


@quiet
def _quantile(
    name: str, a: Any, q: Any, axis: Axes, method: str, keepdims: bool, weights: Any
) -> Value:
    a, whole, skip_nan = owned(a), 100 if "percent" in name else 1, name.startswith("nan")
    if method not in (methods := [*_CONTINUOUS, *_DISCRETE]):
        raise ValueError(f"{name}: method must be one of {methods}, not {method!r}")
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"{name}: only the method 'inverted_cdf' takes weights")
    if (dtype := common_dtype(floating(a.dtype).type(0), q)).kind == "c":
        raise TypeError(f"{name}: the array and q must be real")
    axes = as_axes(axis, a.ndim)
    rows = reshaping.as_rows(a, axes)
    shape = (*operand(q).shape, *_reduced_shape(a, axes, keepdims))
    q = flat(q, float) / whole
    forbid(~((q >= 0) & (q <= 1)), f"{name}: q must be from 0 to {whole}")
    if not rows.shape[-1]:
        return adopt(full(shape, np.nan, dtype))
    count = _counted(rows, skip_nan)
    if weights is not None:
        weights = owned(moments.aligned_weights(name, weights, a, axis), float)
        result = _weighted(name, rows, reshaping.as_rows(weights, axes), q)
    elif method in _DISCRETE:
        (result,) = _at(rows, count, convert(_DISCRETE[method](count, q), INDEX))
    else:
        result = _between(rows, count, _CONTINUOUS[method](count, q), dtype)
    return reshape(move_axis(result if skip_nan else _spoiled(result, rows), -1, 0), shape)


def median(
    a: Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Value:
    refuse("median", out=out)
    return _median(operand(a), axis, keepdims, skip_nan=False)


def nanmedian(
    a: Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Value:
    refuse("nanmedian", out=out)
    return _median(operand(a), axis, keepdims, skip_nan=True)


def quantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Value:
    refuse("quantile", out=out)
    return _quantile("quantile", a, q, axis, method, keepdims, weights)


def nanquantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Value:
    refuse("nanquantile", out=out)
    return _quantile("nanquantile", a, q, axis, method, keepdims, weights)


def percentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
    out_sharding: None = None,
) -> Value:
    refuse("percentile", out=out, out_sharding=out_sharding)
    return _quantile("percentile", a, q, axis, method, keepdims, weights)


def nanpercentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Value:
    refuse("nanpercentile", out=out)
    return _quantile("nanpercentile", a, q, axis, method, keepdims, weights)
