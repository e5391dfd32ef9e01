"""Statistics of samples."""

from __future__ import annotations

from typing import Any, NamedTuple

import functrans.numpy as jnp
from functrans import lax
from functrans.core.types import Value
from functrans.numpy.operands import owned
from functrans.scipy.stats.families import floats

__all__ = ["ModeResult", "mode", "rankdata", "sem"]


class ModeResult(NamedTuple):
    mode: Value
    count: Value


def _check_policy(function: str, nan_policy: str, *supported: str) -> None:
    if nan_policy not in supported:
        error = NotImplementedError if nan_policy in ("omit", "raise") else ValueError
        raise error(f"{function}: nan_policy must be one of {supported}, not {nan_policy!r}")


def _lines(a: Any, axis: int | None) -> Value:
    return jnp.ravel(a) if axis is None else jnp.moveaxis(owned(a), axis, -1)


def _runs(ordered: Value) -> tuple[Value, Value, Value]:
    """For each sorted element: whether it begins its run of equals, and that run's ends."""
    size, last = ordered.shape[-1], ordered.ndim - 1
    position, before = jnp.arange(size), jnp.roll(ordered, 1, -1)
    # NaNs are sorted to the end, and count as equal.
    begins = (position == 0) | (ordered != before) & (before == before)
    start = lax.cummax(jnp.where(begins, position, 0), last)
    stop = lax.cummin(jnp.where(jnp.roll(begins, -1, -1), position + 1, size), last, reverse=True)
    return begins, start, stop


def rankdata(
    a: Any, method: str = "average", *, axis: int | None = None, nan_policy: str = "propagate"
) -> Value:
    """Ranks from 1, as floats. Ties go by "average", "min", "max", "dense" or "ordinal"."""
    _check_policy("rankdata", nan_policy, "propagate", "omit")
    lines = _lines(a, axis)
    order = jnp.argsort(lines, -1, stable=True)
    begins, start, stop = _runs(jnp.take_along_axis(lines, order, -1))
    methods = {
        "average": lambda: (start + stop + 1) / 2,
        "min": lambda: start + 1,
        "max": lambda: stop,
        "dense": lambda: jnp.cumsum(begins, -1),
        "ordinal": lambda: jnp.broadcast_to(jnp.arange(1, lines.shape[-1] + 1), lines.shape),
    }
    if method not in methods:
        raise ValueError(f"rankdata: the method must be one of {list(methods)}, not {method!r}")
    ranks = jnp.put_along_axis(jnp.zeros(lines.shape), order, methods[method](), -1, inplace=False)
    missing = jnp.isnan(lines)
    missing = missing if nan_policy == "omit" else jnp.any(missing, -1, keepdims=True)
    ranks = jnp.where(missing, jnp.nan, ranks)
    return ranks if axis is None else jnp.moveaxis(ranks, -1, axis)


def mode(
    a: Any, axis: int | None = 0, nan_policy: str = "propagate", keepdims: bool = False
) -> ModeResult:
    """The most common value along `axis`, the smallest if several are, and its count."""
    _check_policy("mode", nan_policy, "propagate")
    a = jnp.atleast_1d(a)
    ordered = jnp.sort(_lines(a, axis), -1)
    if ordered.shape[-1]:
        _, start, stop = _runs(ordered)
        best = jnp.argmax(stop - start, -1, keepdims=True)
        results = [jnp.take_along_axis(x, best, -1)[..., 0] for x in (ordered, stop - start)]
    else:
        results = [jnp.full(ordered.shape[:-1], fill) for fill in (jnp.nan, 0)]
    if keepdims:
        axes = tuple(range(a.ndim)) if axis is None else axis
        results = [jnp.expand_dims(x, axes) for x in results]
    return ModeResult(*results)


def sem(
    a: Any,
    axis: int | None = 0,
    ddof: int = 1,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Value:
    """The standard error of the mean."""
    _check_policy("sem", nan_policy, "propagate", "omit")
    (a,) = floats(a)
    omit = nan_policy == "omit"
    count = jnp.sum(~(jnp.isnan(a) & omit), axis, a.dtype, keepdims=keepdims)
    std = jnp.nanstd if omit else jnp.std
    return std(a, axis, ddof=ddof, keepdims=keepdims) / jnp.sqrt(count)
