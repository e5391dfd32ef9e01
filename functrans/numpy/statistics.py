"""Covariances and histograms."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from functrans.core.types import Value
from functrans.lowering.scalar import INDEX
from functrans.numpy import moments, reductions, ufuncs
from functrans.numpy.einsums import einsum
from functrans.numpy.grids import linspace
from functrans.numpy.manipulation import concatenate, flip, squeeze
from functrans.numpy.mathematics import isfinite
from functrans.numpy.operands import common_dtype, known, operand, owned, refuse
from functrans.numpy.products import matmul
from functrans.numpy.rows import floating, part, quiet, resized
from functrans.numpy.searching import forbid, searchsorted
from functrans.numpy.signals import diff
from functrans.numpy.ufuncs import pick
from functrans.primitives.movement.indexing import Gather, Scatter
from functrans.primitives.pointwise.arithmetic import make_complex, stop_gradient
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import broadcast_to, full, reshape, with_rank

__all__ = [
    "bincount", "corrcoef", "cov", "digitize", "histogram", "histogram2d", "histogram_bin_edges",
    "histogramdd",
]  # fmt: skip


def _variables(m: Value, rowvar: bool) -> Value:
    if m.ndim > 2:
        raise ValueError(f"cov: the shape {m.shape} has more than two axes")
    return m.T if m.ndim == 2 and not rowvar else with_rank(m, 2)


def _observation_weights(name: str, weights: Any, data: Value) -> Value:
    weights = owned(weights, ufuncs.real(data).dtype)
    if weights.shape != data.shape[1:]:
        raise RuntimeError(f"cov: {name} of shape {weights.shape} for {data.shape[1]} observations")
    forbid(weights < 0, f"cov: {name} cannot be negative")
    return weights


@quiet
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    dtype: Any = None,
) -> Value:
    given = [operand(x) for x in (m, y) if x is not None]
    dtype = common_dtype(*given, np.float64(0)) if dtype is None else dtype
    data = concatenate([_variables(owned(x, dtype), rowvar) for x in given])
    ddof, weights = int(not bias) if ddof is None else ddof, None
    if fweights is not None:
        weights = _observation_weights("fweights", fweights, data)
        forbid(weights != ufuncs.rint(weights), "cov: fweights must be whole numbers", TypeError)
    if aweights is not None:
        aweights = _observation_weights("aweights", aweights, data)
        weights = aweights if weights is None else weights * aweights
    total = data.shape[1] if weights is None else reductions.sum(weights)
    lost = ddof if aweights is None else ddof * reductions.sum(weights * aweights) / total
    centred = data - moments.average(data, 1, weights, keepdims=True)
    products = matmul(centred, ufuncs.conj(centred if weights is None else centred * weights).T)
    return squeeze(products / convert(ufuncs.maximum(total - lost, 0), data.dtype))


@quiet
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, dtype: Any = None) -> Value:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.shape:
        return c / c
    scales = ufuncs.sqrt(ufuncs.real(einsum("ii->i", c)))
    c = c / scales[:, None] / scales
    # Rounding may pass 1, where the slope is zero. Clipping would lose the curvature there.
    parts = [z - stop_gradient(z - ufuncs.clip(z, -1, 1)) for z in (c.real, c.imag)]
    return make_complex(*parts) if c.dtype.kind == "c" else parts[0]


def tally(slots: Value, weights: Value, length: int) -> Value:
    """Internal: the sum of the `weights` in each of `length` slots. Later slots are dropped."""
    amounts = reshape(broadcast_to(weights, slots.shape), (*slots.shape, 1))
    totals = Scatter((0,), (1,), "add")(full([length + 1], 0, weights.dtype), amounts, slots)
    return part(totals, 0, 0, length)


def _amounts(name: str, weights: Any, shape: tuple[int, ...]) -> Value:
    if weights is None:
        return INDEX.type(1)
    if (weights := operand(weights)).shape != shape:
        raise ValueError(f"{name}: weights of shape {weights.shape} do not fit the shape {shape}")
    return convert(weights, INDEX) if weights.dtype.kind == "b" else weights


def bincount(
    x: Any,
    weights: Any = None,
    minlength: int = 0,
    *,
    length: int | None = None,
    out_sharding: None = None,
) -> Value:
    """How often each integer occurs. Under `jit` or `vmap` give a `length`, and lose any beyond."""
    refuse("bincount", out_sharding=out_sharding)
    if (x := operand(x)).size and x.dtype.kind not in "biu":
        raise TypeError(f"bincount counts integers, not {x.dtype}")
    if x.ndim != 1:
        raise ValueError(f"bincount: the array must have one axis, not the shape {x.shape}")
    if min(operator.index(minlength), operator.index(length or 0)) < 0:
        raise ValueError("bincount: a length cannot be negative")
    x = convert(x, INDEX)
    forbid(ufuncs.less(x, 0), "bincount cannot count negative integers")
    if length is None:
        length = max(int(known("bincount without `length=`", x).max(initial=-1)) + 1, minlength)
    amounts = _amounts("bincount", weights, x.shape)
    dtype = INDEX if weights is None else np.promote_types(amounts.dtype, float)
    return tally(x, convert(amounts, dtype), operator.index(length))


def digitize(x: Any, bins: Any, right: bool = False, *, method: str | None = None) -> Value:
    bins, side = owned(bins), "left" if right else "right"
    if bins.ndim != 1:
        raise ValueError(f"digitize: the bins must have one axis, not the shape {bins.shape}")
    if common_dtype(x, bins).kind == "c":
        raise TypeError("digitize takes only real numbers")
    falls, rises = reductions.any(bins[1:] < bins[:-1]), reductions.any(bins[1:] > bins[:-1])
    forbid(falls & rises, "digitize: the bins must be in increasing or decreasing order")
    places = searchsorted(pick(falls, flip(bins), bins), x, side, method=method or "scan")
    return pick(falls, bins.size - places, places)


@quiet
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Value:
    """`bins` is a count or the edges. As in NumPy, `weights` does not move them."""
    if isinstance(bins, str):
        raise NotImplementedError(f"histogram does not support estimating bins, as with {bins!r}")
    if np.ndim(bins):
        if (edges := owned(bins)).ndim != 1 or not edges.size:
            raise ValueError(f"histogram: the edges must be a vector, not of shape {edges.shape}")
        forbid(edges[1:] < edges[:-1], "histogram: the edges must be in increasing order")
        return edges
    if (bins := operator.index(bins)) < 1:
        raise ValueError(f"histogram: there must be at least one bin, not {bins}")
    a = operand(a)
    if range is None:
        range = (reductions.min(a), reductions.max(a)) if a.size else (0, 1)
    low, high = (owned(end, floating(common_dtype(a, *range))) for end in range)
    is_valid = isfinite(low) & isfinite(high) & (low <= high)
    forbid(~is_valid, "histogram needs a finite range, in order")
    margin = convert(low == high, low.dtype) / 2
    edges = linspace(low - margin, high + margin, bins + 1)
    forbid(edges[1:] <= edges[:-1], f"histogram: too few floats in the range for {bins} bins")
    return edges


@quiet
def _bin_of(x: Value, edges: Value, bins: Any) -> Value:
    """Which bin `x` is in, if it is in any."""
    if np.ndim(bins):
        return searchsorted(edges[1:-1], x, "right")
    # Equal bins need no search. Rounding may put the guess one off, which the edges then mend.
    last, low, high = edges.size - 2, edges[0], edges[-1]
    # Halving keeps a huge range finite, and 2**60 a tiny one's reciprocal, even in float32.
    unit = convert(pick(high - low < 2.0**-60, 2.0**60, 0.5), low.dtype)
    scaled = (x * unit - low * unit) * ((last + 1) / (high * unit - low * unit))
    guess = convert(pick(scaled > 0, pick(scaled < last, scaled, last), 0), INDEX)
    below, above = (Gather((0,), (1,))(edges, guess + k)[..., 0] for k in (0, 1))
    return guess - convert(x < below, INDEX) + convert((x >= above) & (guess < last), INDEX)


def _counts(
    columns: Sequence[Value], edges: Sequence[Value], bins: Sequence[Any], amounts: Value
) -> Value:
    shape, slots, inside = [edge.size - 1 for edge in edges], INDEX.type(0), np.True_
    for x, edge, given in zip(columns, edges, bins):
        slots = slots * (edge.size - 1) + _bin_of(x, edge, given)
        inside = inside & (edge[0] <= x) & (x <= edge[-1])
    return reshape(tally(pick(inside, slots, math.prod(shape)), amounts, math.prod(shape)), shape)


@quiet
def _density(counts: Value, edges: Sequence[Value]) -> Value:
    result = counts / reductions.sum(counts)
    for axis, edge in enumerate(edges):
        widths = convert(diff(edge), np.dtype(float))
        result = result / reshape(widths, resized((1,) * len(edges), [axis], widths.size))
    return result


def histogram(
    a: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool | None = None
) -> tuple[Value, Value]:
    a = owned(a)
    edges = histogram_bin_edges(a, bins, range)
    counts = _counts([a], [edges], [bins], _amounts("histogram", weights, a.shape))
    return _density(counts, [edges]) if density else counts, edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool | None = None
) -> tuple[Value, list[Value]]:
    """`sample` is an array with a row for each point, or a list with an array for each axis."""
    table = owned(sample).T if hasattr(sample, "shape") else owned(sample)
    if table.ndim > 2:
        raise ValueError("histogramdd: the sample has more than two axes")
    columns = [*with_rank(table, 2)]
    bins = bins if _is_sequence(bins) else [bins] * len(columns)
    range = [None] * len(columns) if range is None else range
    if not len(bins) == len(range) == len(columns):
        raise ValueError(f"histogramdd: give bins and range for each of {len(columns)} axes")
    edges = [*map(histogram_bin_edges, columns, bins, range)]
    amounts = _amounts("histogramdd", weights, columns[0].shape)
    amounts = convert(amounts, np.promote_types(amounts.dtype, float))
    counts = _counts(columns, edges, bins, amounts)
    return _density(counts, edges) if density else counts, edges


def _is_sequence(bins: Any) -> bool:
    return isinstance(bins, list | tuple) or np.ndim(bins) > 0


def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    weights: Any = None,
    density: bool | None = None,
) -> tuple[Value, Value, Value]:
    if _is_sequence(bins) and len(bins) > 2:
        bins = [bins, bins]
    counts, (x_edges, y_edges) = histogramdd([x, y], bins, range, weights, density)
    return counts, x_edges, y_edges
