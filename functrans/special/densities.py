"""The Poisson and binomial terms at real counts, from which the densities of their kin follow.

Near its mode a log density is far smaller than the `k log(x)` and `gammaln(k)` that make it up.
For large counts it is Stirling's formula less a deviance, where nothing cancels (Loader, 2000).
"""

from __future__ import annotations

import math

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.pointwise.special import gammaln, xlog1py, xlogy
from functrans.special.gammas import betaln, log_gamma_ratio, stirling_error
from functrans.special.logarithmic import deviance
from functrans.special.operands import patched

#: Above this count the plain formulas lose more than a few digits.
MANY = 20


def _at_the_mode(k: Value) -> Value:
    return -(jnp.log(k) + math.log(2 * math.pi)) / 2 - stirling_error(k)


def log_poisson(k: Value, x: Value, a: Value | None = None) -> Value:
    """`log(x**k exp(-x) / gamma(a))`, where `a` is `k + 1`. Give it if that sum would round."""
    plain = xlogy(k, x) - x - gammaln(k + 1 if a is None else a)
    return patched(plain, k > MANY, lambda: _at_the_mode(k) - deviance(k, x))


def poisson(k: Value, x: Value, a: Value | None = None) -> Value:
    """`exp(log_poisson)`. Near 0, where the slopes of that form cancel, it is a power of `x`."""
    power = lambda: x**k * jnp.exp(-x - gammaln(k + 1 if a is None else a))
    return patched(jnp.exp(log_poisson(k, x, a)), x < 1, power)


def log_ways(k: Value, m: Value) -> Value:
    """The logarithm of `k + m` choose `k`."""
    fewer, more = jnp.where(k <= m, k, m), jnp.where(k <= m, m, k)
    return log_gamma_ratio(more + 1, fewer) - gammaln(fewer + 1)


def _log_binomial_of_many(k: Value, m: Value, p: Value) -> Value:
    n = k + m
    peak = _at_the_mode(k) + _at_the_mode(m) - _at_the_mode(n)
    return peak - deviance(k, n * p) - deviance(m, n * (1 - p))


def log_binomial(k: Value, m: Value, p: Value) -> Value:
    """The log probability of `k` successes and `m` failures."""
    plain = log_ways(k, m) + xlogy(k, p) + xlog1py(m, -p)
    return patched(plain, (k > MANY) & (m > MANY), lambda: _log_binomial_of_many(k, m, p))


def log_beta_density(a: Value, b: Value, x: Value) -> Value:
    plain = xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)
    many = lambda: _log_binomial_of_many(a - 1, b - 1, x) + jnp.log(a + b - 1)
    return patched(plain, (a > MANY) & (b > MANY), many)


def _with_powers_at_the_ends(
    logarithm: Value, k: Value, m: Value, p: Value, log_constant: Value
) -> Value:
    """`exp(logarithm)`, which is `p**k (1 - p)**m exp(log_constant)`."""
    near, own, other = (jnp.where(p < 0.5, *pair) for pair in ((p, 1 - p), (k, m), (m, k)))
    # This keeps both factors in range.
    scale = stop_gradient(1 + jnp.abs(k) + jnp.abs(m))

    def power() -> Value:
        rest = log_constant + other * jnp.log1p(-near) - own * jnp.log(scale)
        return (near * scale) ** own * jnp.exp(rest)

    return patched(jnp.exp(logarithm), near * scale < 1, power)


def binomial(k: Value, m: Value, p: Value) -> Value:
    return _with_powers_at_the_ends(log_binomial(k, m, p), k, m, p, log_ways(k, m))


def beta_density(a: Value, b: Value, x: Value) -> Value:
    return _with_powers_at_the_ends(log_beta_density(a, b, x), a - 1, b - 1, x, -betaln(a, b))


def share(a: Value, b: Value) -> Value:
    """`a / (a + b)`, with a slope by `a` that does not cancel when `b` is small."""
    return jnp.where(a > b, 1 - b / (a + b), a / (a + b))
