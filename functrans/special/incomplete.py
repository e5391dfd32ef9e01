"""The incomplete gamma and beta functions and their logarithms, with every derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import functrans.numpy as jnp
from functrans.api.derivatives import jvp
from functrans.core.types import Value
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.pointwise.special import digamma, from_scipy
from functrans.special import densities, tails
from functrans.special.densities import MANY, log_binomial, log_poisson
from functrans.special.operands import apply, mended, patched

__all__ = ["betainc", "betaincc", "gammainc", "gammaincc"]


def _slope(function: Callable[[Value], Value], at: Value) -> tuple[Value, Value]:
    return jvp(function, (at,), (jnp.ones_like(at),))


def _flat_at(slope: Value, at_an_end: Value, x: Value) -> Value:
    """Zero at the ends of x's range. The mixed derivative may not be, so it is made infinite."""
    steep_zero = jnp.sqrt(jnp.where(jnp.isinf(x), 0, x - stop_gradient(x)))
    return jnp.where(at_an_end, steep_zero, slope)


def log_gamma_quantile_slope(a: Value, log_x: Value) -> Value:
    """The derivative of `log(x)` by `a`, where `gammainc(a, x)` is held fixed."""
    x = jnp.exp(log_x)
    ratio, slope = _slope(lambda a: tails.gamma_ratio(a, x), a)
    many = lambda: _slope(lambda a: log_poisson(a, x), a)[1]
    log_slope = patched(log_x - digamma(a + 1), (a > MANY) & (x > 1), many)
    return jnp.where(tails.gamma_is_lower(a, x), -1, 1) * (ratio * log_slope + slope) / a


def _gammainc_by_a(a: Value, x: Value) -> Value:
    _, slope = _slope(lambda a: densities.poisson(a, x) * tails.gamma_ratio(a, x), a)
    slope = jnp.where(tails.gamma_is_lower(a, x), slope, -slope)
    return _flat_at(slope, (x == 0) | (x == jnp.inf), x)


def _gammainc_by_x(a: Value, x: Value) -> Value:
    return jnp.where(x == jnp.inf, 0, densities.poisson(a - 1, x, a))


def _betainc_by_shape(by_a: bool, a: Value, b: Value, x: Value) -> Value:
    tail = lambda a, b: densities.binomial(a, b, x) * tails.beta_ratio(a, b, x)
    _, slope = _slope(lambda a: tail(a, b), a) if by_a else _slope(lambda b: tail(a, b), b)
    slope = jnp.where(tails.beta_is_lower(a, b, x), slope, -slope)
    return _flat_at(slope, (x == 0) | (x == 1), x)


def _is_cut_short(a: Value, x: Value) -> Value:
    """SciPy's series stops after 2,000 terms, which here are too few."""
    return (a > 1e4) & (x > a / 2) & (x < a - 4 * jnp.sqrt(a))


def _whole_lower_tail(a: Value, x: Value) -> Value:
    return jnp.exp(log_poisson(a, x)) * tails.large_gamma_ratio(a, x, _is_cut_short(a, x))


_gammainc = mended(
    "gammainc",
    lambda t, out, a, x: t * _gammainc_by_a(a, x),
    lambda t, out, a, x: t * _gammainc_by_x(a, x),
    fails=_is_cut_short,
    instead=_whole_lower_tail,
)
_gammaincc = mended(
    "gammaincc",
    lambda t, out, a, x: t * -_gammainc_by_a(a, x),
    lambda t, out, a, x: t * -_gammainc_by_x(a, x),
    fails=_is_cut_short,
    instead=lambda a, x: 1 - _whole_lower_tail(a, x),
)
_betainc = from_scipy(
    "betainc",
    lambda t, out, a, b, x: t * _betainc_by_shape(True, a, b, x),
    lambda t, out, a, b, x: t * _betainc_by_shape(False, a, b, x),
    lambda t, out, a, b, x: t * densities.beta_density(a, b, x),
)
_betaincc = from_scipy(
    "betaincc",
    lambda t, out, a, b, x: t * -_betainc_by_shape(True, a, b, x),
    lambda t, out, a, b, x: t * -_betainc_by_shape(False, a, b, x),
    lambda t, out, a, b, x: t * -densities.beta_density(a, b, x),
)


def _log_tail(tail: Value, other: Value, has_ratio: Value, far: Callable[[Value], Value]) -> Value:
    """Far out a tail underflows, and well before that the higher slopes of its logarithm cancel."""
    is_far = has_ratio & (tail < 1e-10)
    near = jnp.where(tail < 0.5, jnp.log(tail), jnp.log1p(-other))
    return patched(near, is_far, lambda: far(is_far))


def log_gammainc(a: Value, x: Value, lower: bool) -> Value:
    """The logarithm of `gammainc`, or unless `lower` of `gammaincc`, in float64."""
    both = _gammainc(a, x), _gammaincc(a, x)
    has_ratio = (tails.gamma_is_lower(a, x) == lower) & (x > 0) & (x < jnp.inf)
    far = lambda wanted: log_poisson(a, x) + jnp.log(tails.gamma_ratio(a, x, wanted))
    return _log_tail(both[not lower], both[lower], has_ratio, far)


def log_betainc(a: Value, b: Value, x: Value, lower: bool) -> Value:
    """The logarithm of `betainc`, or unless `lower` of `betaincc`, in float64."""
    both = _betainc(a, b, x), _betaincc(a, b, x)
    has_ratio = (tails.beta_is_lower(a, b, x) == lower) & (x > 0) & (x < 1)
    far = lambda wanted: log_binomial(a, b, x) + jnp.log(tails.beta_ratio(a, b, x, wanted))
    return _log_tail(both[not lower], both[lower], has_ratio, far)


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
