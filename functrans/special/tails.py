"""The smaller tail of a gamma or beta distribution, over the Poisson or binomial term there.

That ratio neither underflows nor cancels, and differentiating the steps that compute it gives the
derivatives by the shapes, which have no closed form. For a small shape it is a series or continued
fraction, whose depth is fixed beforehand: at a whole-number shape the value stops changing long
before its derivative does. For a large shape it is an integral of the density, by quadrature.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

import functrans.numpy as jnp
from functrans.api.control.loops import fori_loop
from functrans.core.types import Value
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.pointwise.special import power_series
from functrans.special.densities import share
from functrans.special.operands import Formula, patched

#: From this shape on, a tail is within e⁻⁴³ of whole after a step of 1.6 in log(x) or logit(x).
_LARGE = 100
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)

#: `exp(z) - 1 - z`, for z up to 1.6 in size.
exp_excess = Formula(
    "exp_excess",
    lambda z: z * z * power_series(z, [1 / math.factorial(k) for k in range(2, 23)]),
    lambda t, out, z: t * jnp.expm1(z),
)


def _only(wanted: Value, *values: tuple[Value, float]) -> list[Value]:
    """Each value, or its harmless stand-in: a loop would spread an unwanted NaN to a derivative."""
    return [jnp.where(wanted, x, stand_in) for x, stand_in in values]


def _from_the_bottom(level: Callable[[Value, Value], Value], depths: Value) -> Value:
    """`level(1, level(2, ...))`, to the greatest of `depths`."""
    depth = jnp.asarray(jnp.max(stop_gradient(depths), initial=0), int)
    step = lambda done, below: level(jnp.asarray(depth - done, float), below)
    return fori_loop(0, depth, step, jnp.zeros_like(depths))


def _integral(bend: Callable[[Value], Value], rate: Value, variance: Value, wanted: Value) -> Value:
    """Of `exp(-rate * s - bend(s))` from 0 on, where `bend` starts as `variance * s² / 2`."""
    reach = stop_gradient(60 / (rate / 2 + jnp.hypot(rate / 2, math.sqrt(30) * jnp.sqrt(variance))))

    def step(i: Value, total: Value) -> Value:
        s = reach * jnp.take((1 + _NODES) / 2, i)
        return total + jnp.take(_WEIGHTS / 2, i) * jnp.exp(-rate * s - bend(s))

    return reach * fori_loop(0, len(_NODES) * jnp.any(wanted), step, jnp.zeros_like(reach))


def gamma_is_lower(a: Value, x: Value) -> Value:
    """Whether `gamma_ratio` is of the lower tail."""
    return x < a + 3


def large_gamma_ratio(a: Value, x: Value, wanted: Value) -> Value:
    a, x = _only(wanted, (a, _LARGE), (x, _LARGE))
    side = jnp.where(gamma_is_lower(a, x), -1.0, 1.0)
    return a * _integral(lambda s: x * exp_excess(side * s), side * (x - a), x, wanted)


def _small_gamma_ratio(a: Value, x: Value, wanted: Value) -> Value:
    a, x = _only(wanted, (a, 1), (x, 1))
    lower = gamma_is_lower(a, x)

    def level(n: Value, below: Value) -> Value:
        above = jnp.where(lower, x * (1 + below), n * (a - n))
        return above / jnp.where(lower, a + n, x - a + (2 * n + 1) + below)

    rest = _from_the_bottom(level, jnp.where(wanted, 45 + 10 * jnp.sqrt(a), 0))
    return jnp.where(lower, 1 + rest, a / (x - a + 1 + rest))


def _by_size(
    small: Callable[..., Value],
    large: Callable[..., Value],
    shape: Value,
    wanted: Value,
    *args: Value,
) -> Value:
    is_small, is_large = wanted & (shape < _LARGE), wanted & (shape >= _LARGE)
    ratio = jnp.full(is_small.shape, jnp.nan)
    ratio = patched(ratio, is_small, lambda: small(*args, is_small))
    return patched(ratio, is_large, lambda: large(*args, is_large))


def gamma_ratio(a: Value, x: Value, wanted: Value = True) -> Value:
    """The tail over `poisson(a, x)`, where it is `wanted`."""
    wanted = wanted & (a >= 0) & (x >= 0) & (x < jnp.inf)
    return _by_size(_small_gamma_ratio, large_gamma_ratio, a, wanted, a, x)


def beta_is_lower(a: Value, b: Value, x: Value) -> Value:
    """Whether `beta_ratio` is of the lower tail."""
    return (b + 1) * x < (a + 1) * (1 - x)


def _large_beta_ratio(a: Value, b: Value, x: Value, y: Value, wanted: Value) -> Value:
    a, b, x, y = _only(wanted, (a, _LARGE), (b, _LARGE), (x, 0.5), (y, 0.5))
    bend = lambda s: (a + b) * jnp.log1p(y * exp_excess(x * s) + x * exp_excess(-y * s))
    return a * share(b, a) * _integral(bend, a * y - b * x, (a + b) * x * y, wanted)


def _small_beta_ratio(a: Value, b: Value, x: Value, y: Value, wanted: Value) -> Value:
    """The fraction of DiDonato and Morris (1992), which stays accurate if one shape is huge."""
    a, b, x, y = _only(wanted, (a, 1), (b, 1), (x, 0.5), (y, 0.5))
    gap = a * y - b * x + 1

    def level(m: Value, below: Value) -> Value:
        middle = a + (2 * m - 1)
        part = m * ((b - m) * x / middle)
        rest = (a + m) * ((gap + m * (1 + y)) / (middle + 2) + below)
        return (a + b + (m - 1)) * x / middle * part / (m + part + rest)

    depths = jnp.where(wanted, 120 + 4 * jnp.sqrt(jnp.minimum(a, b)), 0)
    return share(b, a) / (gap / (a + 1) + _from_the_bottom(level, depths))


def beta_ratio(a: Value, b: Value, x: Value, wanted: Value = True) -> Value:
    """The tail over `binomial(a, b, x)`, where it is `wanted`."""
    wanted = wanted & (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1)
    lower = beta_is_lower(a, b, x)
    mirrored = (jnp.where(lower, *pair) for pair in ((a, b), (b, a), (x, 1 - x), (1 - x, x)))
    return _by_size(_small_beta_ratio, _large_beta_ratio, jnp.minimum(a, b), wanted, *mirrored)
