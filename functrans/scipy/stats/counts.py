"""Distributions over whole numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans import special
from functrans.core.types import Value
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.pointwise.special import power_series
from functrans.scipy.stats.families import discrete, floats, nan_unless
from functrans.special import densities
from functrans.special.densities import binomial, log_beta_density, log_binomial, log_poisson
from functrans.special.gammas import log_gamma_ratio
from functrans.special.incomplete import log_betainc, log_gammainc
from functrans.special.operands import patched

__all__ = ["bernoulli", "betabinom", "binom", "geom", "nbinom", "poisson"]


def _is_probability(p: Value) -> Value:
    return (p >= 0) & (p <= 1)


def _is_count(n: Value) -> Value:
    return (n >= 0) & (n == jnp.floor(n))


def _betabinom_logpmf(k: Value, n: Value, a: Value, b: Value) -> Value:
    def by_bayes() -> Value:
        # Likelihood times prior over posterior, at any p. At the posterior's mean all are small.
        fewer = a + k < b + (n - k)
        x, y, c, d = (jnp.where(fewer, *pair) for pair in ((k, n - k), (n - k, k), (a, b), (b, a)))
        p = stop_gradient((c + x) / (a + b + n))
        return log_binomial(x, y, p) + log_beta_density(c, d, p) - log_beta_density(c + x, d + y, p)

    rises = log_gamma_ratio(a, k) + log_gamma_ratio(b, n - k) - log_gamma_ratio(a + b, n)
    return patched(densities.log_ways(k, n - k) + rises, n > 200, by_bayes)


def _all_fail(k: Value, p: Value) -> Value:
    """`(1 - p)**k`. The power has slopes at 1, and the logarithm keeps the digits of a small p."""
    return jnp.where(p < 0.5, jnp.exp(k * jnp.log1p(-p)), (1 - p) ** k)


bernoulli = discrete(
    "bernoulli",
    "One trial, which gives 1 with the probability `p`.",
    "p",
    support=lambda p: (0, 1),
    valid=_is_probability,
    logpmf=lambda k, p: jnp.where(k == 1, jnp.log(p), jnp.log1p(-p)),
    pmf=lambda k, p: jnp.where(k == 1, p, 1 - p),
    cdf=lambda k, p: 1 - p,
    sf=lambda k, p: p,
    ppf=lambda q, p: jnp.asarray(jnp.where(q == 0, -1, (q > 1 - p) | (q == 1)), q.dtype),
)

binom = discrete(
    "binom",
    "The number of successes in `n` trials.",
    "n p",
    support=lambda n, p: (0, n),
    valid=lambda n, p: _is_count(n) & _is_probability(p),
    logpmf=lambda k, n, p: log_binomial(k, n - k, p),
    pmf=lambda k, n, p: binomial(k, n - k, p),
    logcdf=lambda k, n, p: log_betainc(k + 1, n - k, p, lower=False),
    logsf=lambda k, n, p: log_betainc(k + 1, n - k, p, lower=True),
    cdf=lambda k, n, p: special.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: special.betainc(k + 1, n - k, p),
)

betabinom = discrete(
    "betabinom",
    "The binomial distribution, with a probability from the beta distribution.",
    "n a b",
    support=lambda n, a, b: (0, n),
    valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    logpmf=_betabinom_logpmf,
)

nbinom = discrete(
    "nbinom",
    "The number of failures before success number `n`.",
    "n p",
    support=lambda n, p: (0, math.inf),
    valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    logpmf=lambda k, n, p: log_binomial(n, k, p) - jnp.log1p(k / n),
    pmf=lambda k, n, p: binomial(n, k, p) * densities.share(n, k),
    logcdf=lambda k, n, p: log_betainc(n, k + 1, p, lower=True),
    logsf=lambda k, n, p: log_betainc(n, k + 1, p, lower=False),
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: special.betaincc(n, k + 1, p),
)

geom = discrete(
    "geom",
    "The number of trials up to and including the first success.",
    "p",
    support=lambda p: (1, math.inf),
    valid=lambda p: (p > 0) & (p <= 1),
    logpmf=lambda k, p: special.xlog1py(k - 1, -p) + jnp.log(p),
    pmf=lambda k, p: p * _all_fail(k - 1, p),
    cdf=lambda k, p: jnp.where(p < 0.5, -jnp.expm1(k * jnp.log1p(-p)), 1 - _all_fail(k, p)),
    sf=_all_fail,
    logsf=lambda k, p: k * jnp.log1p(-p),
)

poisson = discrete(
    "poisson",
    "The Poisson distribution with the mean `mu`.",
    "mu",
    support=lambda mu: (0, math.inf),
    valid=lambda mu: mu >= 0,
    logpmf=log_poisson,
    pmf=densities.poisson,
    logcdf=lambda k, mu: log_gammainc(k + 1, mu, lower=False),
    logsf=lambda k, mu: log_gammainc(k + 1, mu, lower=True),
    cdf=lambda k, mu: special.gammaincc(k + 1, mu),
    sf=lambda k, mu: special.gammainc(k + 1, mu),
)


@np.errstate(all="ignore")
def _poisson_entropy(mu: Any, loc: Any = 0) -> Value:
    """The entropy, in nats."""
    mu, _ = jnp.broadcast_arrays(*floats(mu, loc))
    # Below a mean of 200 the counts up to 400 hold all of the mass. Above, a series takes over.
    log_p = poisson.logpmf(np.arange(400), jnp.asarray(mu, float)[..., None])
    summed = jnp.sum(jnp.where(log_p == -jnp.inf, 0, -jnp.exp(log_p) * log_p), -1)
    series = power_series(1 / mu, [0, -1 / 12, -1 / 24, -19 / 360, -9 / 80, -863 / 2520])
    large = jnp.log(2 * math.pi * math.e * mu) / 2 + series
    # At 0 the slope is infinite, as that of the root is.
    small = jnp.where(mu == 0, jnp.sqrt(mu), jnp.asarray(summed, mu.dtype))
    return nan_unless(mu >= 0, jnp.where(mu < 200, small, large))


poisson.entropy = _poisson_entropy
_poisson_entropy.__module__, _poisson_entropy.__qualname__ = poisson.__name__, "entropy"
poisson.__all__.append("entropy")
