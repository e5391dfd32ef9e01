"""The incomplete gamma and beta functions, with derivatives by every argument.

Those by the shapes have no closed form. They come from differentiating a series or a continued
fraction for the smaller tail. Its depth is fixed beforehand, because at a whole-number shape the
value stops changing long before its derivative does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.control.loops import fori_loop
from functrans.api.derivatives import jvp
from functrans.core.types import Value
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.pointwise.special import digamma, from_scipy, gammaln
from functrans.special.gammas import betaln, digamma_rise
from functrans.special.operands import apply

__all__ = ["betainc", "betaincc", "gammainc", "gammaincc"]

#: The depth grows as the root of the shape. Past this shape, derivatives by it are NaN.
_LARGEST_SHAPE = 1e10


def _from_the_bottom(level: Callable[[Value, Value], Value], shape: Value) -> Value:
    """`level(1, level(2, ...))`, deep enough to converge for every element of `shape`."""
    feasible = stop_gradient(shape) <= _LARGEST_SHAPE
    largest = jnp.max(jnp.where(feasible, stop_gradient(shape), 0), initial=0)
    depth = jnp.asarray(45 + 10 * jnp.sqrt(largest), int)
    step = lambda done, below: level(jnp.asarray(depth - done, shape.dtype), below)
    return fori_loop(0, depth, step, jnp.where(feasible, jnp.zeros_like(shape), jnp.nan))


def _in_float64(*values: Value) -> list[Value]:
    return list(jnp.broadcast_arrays(*(jnp.asarray(x, np.float64) for x in values)))


def _gamma_tail(a: Value, x: Value, log_x: Value) -> tuple[Value, Value, Value]:
    """Whether the lower tail is used, that tail over `x` times the density, and its log's slope."""
    lower = x < a + 3

    def ratio(a: Value) -> Value:
        def level(n: Value, below: Value) -> Value:
            above = jnp.where(lower, x * (1 + below), n * (a - n))
            return above / jnp.where(lower, a + n, x - a + (2 * n + 1) + below)

        rest = _from_the_bottom(level, a)
        return jnp.where(lower, 1 + rest, 1 / (x - a + 1 + rest))

    value, slope = jvp(ratio, (a,), (jnp.ones_like(a),))
    log_slope = log_x - digamma(a + lower) + slope / value
    return lower, jnp.where(lower, value / a, value), log_slope


def log_gamma_quantile_slope(a: Value, log_x: Value) -> Value:
    """The derivative of `log(x)` by `a`, where `gammainc(a, x)` is held fixed."""
    wide_a, log_x = _in_float64(a, log_x)
    lower, ratio, log_slope = _gamma_tail(wide_a, jnp.exp(log_x), log_x)
    return jnp.asarray(jnp.where(lower, -ratio, ratio) * log_slope, a.dtype)


def _gammainc_by_a(a: Value, x: Value) -> Value:
    dtype, (a, x) = a.dtype, _in_float64(a, x)
    lower, _, log_slope = _gamma_tail(a, x, jnp.log(x))
    slope = jnp.where(lower, _gammainc(a, x), -_gammaincc(a, x)) * log_slope
    return jnp.asarray(_flat_at(slope, (x == 0) | (x == jnp.inf), x), dtype)


def _flat_at(slope: Value, at_an_end: Value, x: Value) -> Value:
    """Zero at the ends of x's range. The mixed derivative may not be, so it is made infinite."""
    steep_zero = jnp.sqrt(jnp.where(jnp.isinf(x), 0, x - stop_gradient(x)))
    return jnp.where(at_an_end, steep_zero, slope)


def _power(x: Value, exponent: Value, log_rest: Value) -> Value:
    """`x**exponent * exp(log_rest)`. Near 0, the derivatives of the logarithmic form cancel."""
    direct = (x < 1) & (jnp.abs(log_rest) < 300)
    return jnp.where(
        direct, x**exponent * jnp.exp(log_rest), jnp.exp(exponent * jnp.log(x) + log_rest)
    )


def _gammainc_by_x(a: Value, x: Value) -> Value:
    dtype, (a, x) = a.dtype, _in_float64(a, x)
    density = _power(x, a - 1, -x - gammaln(a))
    return jnp.asarray(jnp.where(x == jnp.inf, 0, density), dtype)


def _betainc_by_x(t: Value, out: Value, a: Value, b: Value, x: Value) -> Value:
    a, b, x = _in_float64(a, b, x)
    near, p, q = (jnp.where(x < 0.5, *pair) for pair in ((x, 1 - x), (a, b), (b, a)))
    density = _power(near, p - 1, (q - 1) * jnp.log1p(-near) - betaln(a, b))
    return t * jnp.asarray(density, out.dtype)


def _betainc_by_shape(by_a: bool, a: Value, b: Value, x: Value) -> Value:
    dtype, (a, b, x) = a.dtype, _in_float64(a, b, x)
    # The fraction (DLMF 8.17.22) converges below this point. Above it, use the mirror image.
    lower = x < (a + 1) / (a + b + 2)
    p, q, y = jnp.where(lower, a, b), jnp.where(lower, b, a), jnp.where(lower, x, 1 - x)
    by_p = lower == by_a

    def log_denominator(p: Value, q: Value) -> Value:
        def level(m: Value, below: Value) -> Value:
            even = m * (q - m) * y / ((p + 2 * m - 1) * (p + 2 * m))
            odd = -(p + (m - 1)) * (p + q + (m - 1)) * y / ((p + (2 * m - 2)) * (p + (2 * m - 1)))
            return odd / (1 + even / (1 + below))

        return jnp.log1p(_from_the_bottom(level, jnp.maximum(p, q)))

    _, slope = jvp(log_denominator, (p, q), (jnp.asarray(by_p, float), jnp.asarray(~by_p, float)))
    own, other, log_own = (a, b, jnp.log(x)) if by_a else (b, a, jnp.log1p(-x))
    log_slope = log_own + jnp.where(
        by_p, digamma_rise(own + 1, other - 1), digamma_rise(own, other)
    )
    tail = jnp.where(lower, _betainc(a, b, x), -_betaincc(a, b, x))
    return jnp.asarray(_flat_at(tail * (log_slope - slope), y == 0, x), dtype)


_gammainc = from_scipy(
    "gammainc",
    lambda t, out, a, x: t * _gammainc_by_a(a, x),
    lambda t, out, a, x: t * _gammainc_by_x(a, x),
)
_gammaincc = from_scipy(
    "gammaincc",
    lambda t, out, a, x: t * -_gammainc_by_a(a, x),
    lambda t, out, a, x: t * -_gammainc_by_x(a, x),
)
_betainc = from_scipy(
    "betainc",
    lambda t, out, a, b, x: t * _betainc_by_shape(True, a, b, x),
    lambda t, out, a, b, x: t * _betainc_by_shape(False, a, b, x),
    _betainc_by_x,
)
_betaincc = from_scipy(
    "betaincc",
    lambda t, out, a, b, x: t * -_betainc_by_shape(True, a, b, x),
    lambda t, out, a, b, x: t * -_betainc_by_shape(False, a, b, x),
    lambda t, *others: -_betainc_by_x(t, *others),
)


def gammainc(a: Any, x: Any) -> Value:
    """The regularised lower incomplete gamma function."""
    return apply(_gammainc, a, x)


def gammaincc(a: Any, x: Any) -> Value:
    """`1 - gammainc(a, x)`."""
    return apply(_gammaincc, a, x)


def betainc(a: Any, b: Any, x: Any) -> Value:
    """The regularised incomplete beta function."""
    return apply(_betainc, a, b, x)


def betaincc(a: Any, b: Any, x: Any) -> Value:
    """`1 - betainc(a, b, x)`."""
    return apply(_betaincc, a, b, x)
