"""Modified Bessel functions and hypergeometric functions. Their derivatives are by x only."""

from __future__ import annotations

import math
from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy.operands import inexact
from functrans.primitives.pointwise.elementary import Function
from functrans.primitives.pointwise.special import from_scipy, power_series
from functrans.special.operands import apply

__all__ = ["hyp1f1", "hyp2f1", "i0", "i0e", "i1", "i1e"]


def _side(x: Value) -> Value:
    """The slope of `abs`."""
    return jnp.where(x < 0, x.dtype.type(-1), x.dtype.type(1))


def _neighbours(bessel: Any, n: Value, x: Value) -> Value:
    """The derivative of Iₙ, in a form that is regular at 0."""
    return (bessel(n - 1, x) + bessel(n + 1, x)) / 2


def _scaled_slope(order: int, out: Value, x: Value, unscaled: Value) -> Value:
    """The slope of `exp(-|x|) Iₙ(x)`. Far out its terms cancel, so use the series DLMF 10.40.1."""
    term, series = 1 / math.sqrt(2 * math.pi), []
    for k in range(24):
        series.append(-(k + 0.5) * term)
        term *= ((2 * k + 1) ** 2 - 4 * order**2) / (8 * (k + 1))
    u = 1 / jnp.abs(x)
    far = u * jnp.sqrt(u) * power_series(u, series)
    return jnp.where(jnp.abs(x) > 25, far if order else _side(x) * far, unscaled - _side(x) * out)


_iv: Function = from_scipy("iv", None, lambda t, out, n, x: t * _neighbours(_iv, n, x))
_ive: Function = from_scipy(
    "ive", None, lambda t, out, n, x: t * (_neighbours(_ive, n, x) - _side(x) * out)
)
_i0 = from_scipy("i0", lambda t, out, x: t * _i1(x))
_i1: Function = from_scipy("i1", lambda t, out, x: t * _neighbours(_iv, x.dtype.type(1), x))
_i0e = from_scipy("i0e", lambda t, out, x: t * _scaled_slope(0, out, x, _i1e(x)))
_i1e: Function = from_scipy(
    "i1e", lambda t, out, x: t * _scaled_slope(1, out, x, _neighbours(_ive, x.dtype.type(1), x))
)


def _contiguous(factor: Value, shifted: Value) -> Value:
    """Where the factor is 0 the function is constant, and the shifted one may have a pole."""
    return jnp.where(factor == 0, 0, factor * shifted)


_hyp1f1: Function = from_scipy(
    "hyp1f1",
    *(None, None),
    lambda t, out, a, b, x: t * _contiguous(a / b, _hyp1f1(a + 1, b + 1, x)),
)
_hyp2f1: Function = from_scipy(
    "hyp2f1",
    *(None, None, None),
    lambda t, out, a, b, c, x: t * _contiguous(a * b / c, _hyp2f1(a + 1, b + 1, c + 1, x)),
)


def i0(x: Any) -> Value:
    """The modified Bessel function of order 0."""
    return apply(_i0, x)


def i1(x: Any) -> Value:
    """The modified Bessel function of order 1."""
    return apply(_i1, x)


def i0e(x: Any) -> Value:
    """`exp(-|x|) i0(x)`. At 0 its derivatives are those from the right, like that of `abs`."""
    return apply(_i0e, x)


def i1e(x: Any) -> Value:
    """`exp(-|x|) i1(x)`."""
    return apply(_i1e, x)


def hyp1f1(a: Any, b: Any, x: Any) -> Value:
    """Kummer's confluent hypergeometric function. It is NaN if an argument passes 1e8 in size."""
    # Out there SciPy 1.17's loop can run for minutes, or crash, as at (-1000, -inf, -inf).
    arguments = (
        v * jnp.where(jnp.abs(v) > 1e8, v.dtype.type(jnp.nan), 1) for v in inexact(a, b, x)
    )
    return _hyp1f1(*arguments)


def hyp2f1(a: Any, b: Any, c: Any, x: Any) -> Value:
    """Gauss's hypergeometric function."""
    return apply(_hyp2f1, a, b, c, x)
