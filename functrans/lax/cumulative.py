"""Running sums, products and extremes that keep the dtype."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy.operands import inexact, operand
from functrans.primitives.movement.counting import iota
from functrans.primitives.movement.layout import shift
from functrans.primitives.reductions.cumulative import Cumulative, Recurrence

__all__ = ["cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum"]


def _running(combine: str, x: Any, axis: int, reverse: bool, exclusive: bool) -> Value:
    x = operand(x)
    axis = normalize_axis_index(axis, x.ndim)
    return Cumulative(combine, axis, bool(reverse), bool(exclusive))(x)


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


def cumlogsumexp(operand: Any, axis: int = 0, reverse: bool = False) -> Value:
    """The running `logsumexp`, in linear time.

    Each result is the greatest term so far, plus `log1p` of the others measured against it. Their
    sum follows a linear recurrence, which rescales it whenever a term sets a new record.
    """
    (x,) = inexact(operand)
    axis = normalize_axis_index(axis, x.ndim)
    if reverse:
        return jnp.flip(cumlogsumexp(jnp.flip(x, axis), axis), axis)
    position = iota(x.shape, axis)
    is_record = x > shift(cummax(x, axis), axis, False, -np.inf)
    leader = cummax(jnp.where(is_record, position, 0), axis)
    peak = jnp.take_along_axis(x, leader, axis, mode="promise_in_bounds")
    before = shift(peak, axis, False, 0)
    gap = jnp.where(is_record, jnp.subtract(before, x), jnp.subtract(x, before))
    # Equal infinities count as equal terms.
    gap = jnp.where((x == before) & jnp.isinf(x), 0, gap)
    ratio = jnp.where(position == 0, 0, jnp.exp(gap))
    others = Recurrence(axis, False)(jnp.where(is_record, ratio, 1), ratio)
    return jnp.add(peak, jnp.log1p(others))
