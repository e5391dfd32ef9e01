"""Softmax and log-sum-exp."""

from __future__ import annotations

from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy.operands import Axes, as_axes, inexact
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.pointwise.weighted import weighted_exp


def only(where: Any, x: Value, otherwise: float) -> Value:
    return x if where is None else jnp.where(where, x, otherwise)


def _total(x: Value, axes: tuple[int, ...]) -> Value:
    return jnp.sum(x, axes, keepdims=True)


def _peak(x: Value, axes: tuple[int, ...]) -> Value:
    empty = any(x.shape[axis] == 0 for axis in axes)
    return jnp.subtract(_total(x, axes), np.inf) if empty else jnp.max(x, axes, keepdims=True)


def _below_peak(x: Value, axes: tuple[int, ...]) -> tuple[Value, Value, Value, Value]:
    """The greatest element, `x` less that, where a lone greatest is, and whether there is one.

    When one term dominates, the rest is lost in `1 + rest`, and slopes such as `1 - softmax`
    cancel. So the dominant term is the constant `exp(0)`, and its derivative flows through the
    peak instead. Terms that tie for the peak do not dominate, and are treated like any other.
    """
    peak = _peak(x, axes)
    wins = jnp.equal(x, peak)
    alone = jnp.equal(_total(jnp.astype(wins, x.dtype), axes), 1)
    dominant = jnp.logical_and(wins, alone)
    return peak, jnp.where(dominant, 0, jnp.subtract(x, peak)), dominant, alone


def _log_total(gaps: Value, dominant: Value, alone: Value, axes: tuple[int, ...]) -> Value:
    rest = _total(jnp.where(dominant, 0, jnp.exp(gaps)), axes)
    return jnp.log1p(jnp.where(alone, rest, rest - 1))


def softmax(x: Any, axis: Axes = -1, where: Any = None) -> Value:
    """`exp(x)`, scaled to sum to 1 along `axis`. Elements outside `where` are 0."""
    x = only(where, inexact(x)[0], -np.inf)
    axes = as_axes(axis, x.ndim)
    terms = jnp.exp(_below_peak(x, axes)[1])
    return only(where, jnp.divide(terms, _total(terms, axes)), 0)


def log_softmax(x: Any, axis: Axes = -1, where: Any = None) -> Value:
    """The logarithm of `softmax`. It keeps its relative accuracy near 0."""
    x = only(where, inexact(x)[0], -np.inf)
    axes = as_axes(axis, x.ndim)
    _, gaps, dominant, alone = _below_peak(x, axes)
    return only(where, gaps - _log_total(gaps, dominant, alone, axes), -np.inf)


def _plain_logsumexp(a: Value, axes: tuple[int, ...]) -> Value:
    peak, gaps, dominant, alone = _below_peak(a, axes)
    # Equal infinities share the derivative, as they do in logaddexp.
    gaps = jnp.where(jnp.equal(a, peak) & jnp.equal(jnp.abs(peak), np.inf), 0, gaps)
    return jnp.add(peak, _log_total(gaps, dominant, alone, axes))


def _scaled_sum(a: Value, b: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    """A shift, and the sum of `b * exp(a - shift)`."""
    peak = stop_gradient(_peak(jnp.where(jnp.equal(b, 0), -np.inf, jnp.real(a)), axes))
    shift = jnp.where(jnp.abs(peak) < np.inf, peak, 0)
    terms = weighted_exp(b, jnp.subtract(a, shift))
    return shift, _total(jnp.where(jnp.equal(a, -np.inf), 0, terms), axes)


def logsumexp(
    a: Any,
    axis: Axes = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: Any = None,
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow.

    With `return_sign`, the logarithm of the sum's magnitude, and the sum's sign.
    """
    a, weights = inexact(a, 1 if b is None else b)
    a, weights = only(where, a, -np.inf), only(where, weights, 0)
    axes = as_axes(axis, max(a.ndim, weights.ndim))
    if b is None and a.dtype.kind == "f":
        result = _plain_logsumexp(a, axes)
        sign = jnp.where(jnp.isnan(result), np.nan, jnp.asarray(result > -np.inf, a.dtype))
    else:
        a, weights = jnp.broadcast_arrays(a, weights)
        shift, total = _scaled_sum(a, weights, axes)
        result = jnp.add(shift, jnp.log(jnp.abs(total) if return_sign else total))
        sign = jnp.sign(total)
    if not keepdims:
        result, sign = jnp.squeeze(result, axes), jnp.squeeze(sign, axes)
    return (result, sign) if return_sign else result
