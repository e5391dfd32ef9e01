"""Softmax, log-sum-exp and standardisation."""

from __future__ import annotations

import math
from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy.operands import Axes, as_axes, inexact
from functrans.special.normalized import log_softmax, logsumexp, only, softmax

__all__ = ["log_softmax", "logmeanexp", "logsumexp", "softmax", "standardize"]


def _count(x: Value, axis: Axes, where: Any, keepdims: bool) -> Any:
    """How many elements each mean is over."""
    if where is None:
        return x.dtype.type(math.prod(x.shape[k] for k in as_axes(axis, x.ndim)))
    ones = jnp.where(where, jnp.ones_like(x), 0)
    return jnp.sum(ones, axis, keepdims=keepdims)


def logmeanexp(x: Any, axis: Axes = None, where: Any = None, keepdims: bool = False) -> Value:
    """`log(mean(exp(x)))`, without overflow."""
    (x,) = inexact(x)
    total = logsumexp(x, axis, keepdims=keepdims, where=where)
    return jnp.subtract(total, jnp.log(_count(x, axis, where, keepdims)))


def standardize(
    x: Any,
    axis: Axes = -1,
    mean: Any = None,
    variance: Any = None,
    epsilon: Any = 1e-5,
    where: Any = None,
    *,
    algorithm: str = "fast",
) -> Value:
    """`(x - mean) / sqrt(variance + epsilon)`.

    The variance is taken about the mean, which cannot cancel. Only when `mean` is given does the
    "fast" algorithm differ: the variance is then `mean(x**2) - mean**2`.
    """
    if algorithm not in ("fast", "stable"):
        raise ValueError(f"standardize: the algorithm is 'fast' or 'stable', not {algorithm!r}")
    (x,) = inexact(x)

    def average(y: Value) -> Value:
        total = jnp.sum(only(where, y, 0), axis, keepdims=True)
        return jnp.divide(total, _count(x, axis, where, keepdims=True))

    centred = jnp.subtract(x, average(x) if mean is None else mean)
    if variance is None and mean is not None and algorithm == "fast":
        variance = jnp.maximum(average(jnp.square(x)) - jnp.square(mean), 0)
    elif variance is None:
        variance = average(jnp.square(centred))
    # `+` keeps two Python numbers weak, so they cannot widen the result.
    spread = jnp.asarray(variance + epsilon, jnp.result_type(centred, variance, epsilon))
    return jnp.divide(centred, jnp.sqrt(spread))
