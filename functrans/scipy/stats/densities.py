"""Continuous distributions of one variable."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans import special
from functrans.core.types import Value
from functrans.primitives.pointwise.special import power_series
from functrans.scipy.stats.families import Formula, continuous
from functrans.special.densities import beta_density, log_beta_density, log_poisson, poisson
from functrans.special.gammas import log_gamma_ratio
from functrans.special.incomplete import log_betainc, log_gammainc
from functrans.special.operands import patched
from functrans.special.tails import exp_excess

__all__ = [
    "beta", "cauchy", "chi2", "expon", "gamma", "gennorm", "gumbel_l", "gumbel_r", "laplace",
    "logistic", "norm", "pareto", "t", "truncnorm", "uniform", "vonmises", "wrapcauchy",
]  # fmt: skip

_LOG_2PI = math.log(2 * math.pi)
_NODES, _WEIGHTS = (x.tolist() for x in np.polynomial.legendre.leggauss(5))


def _positive(*shapes: Value) -> tuple[float, float]:
    return 0, math.inf


def _unit(*shapes: Value) -> tuple[float, float]:
    return 0, 1


def _symmetric(**formulas: Formula) -> dict[str, Any]:
    """Add the functions of the upper tail, for a density that is even."""
    upper = {
        "cdf": ("sf", lambda z, *shapes: formulas["cdf"](-z, *shapes)),
        "logcdf": ("logsf", lambda z, *shapes: formulas["logcdf"](-z, *shapes)),
        "ppf": ("isf", lambda q, *shapes: -formulas["ppf"](q, *shapes)),
    }
    return formulas | dict(upper[kind] for kind in formulas if kind in upper)


def _log1mexp(x: Value) -> Value:
    """`log(1 - exp(x))`."""
    return jnp.where(x > -math.log(2), jnp.log(-jnp.expm1(x)), jnp.log1p(-jnp.exp(x)))


def _log1p_square(z: Value) -> Value:
    """`log(1 + z²)`, also where the square overflows."""
    return jnp.where(jnp.abs(z) < 1e9, jnp.log1p(z * z), 2 * jnp.log(jnp.abs(z)))


def _normal_logpdf(z: Value) -> Value:
    return -0.5 * z * z - _LOG_2PI / 2


norm = continuous(
    "norm",
    "The normal distribution.",
    **_symmetric(
        logpdf=_normal_logpdf, cdf=special.ndtr, logcdf=special.log_ndtr, ppf=special.ndtri
    ),
)


def _cauchy_ppf(q: Value) -> Value:
    tail = jnp.where(q < 0.5, -1 / jnp.tan(math.pi * q), 1 / jnp.tan(math.pi * (1 - q)))
    return jnp.where(jnp.abs(q - 0.5) < 0.25, jnp.tan(math.pi * (q - 0.5)), tail)


def _cauchy_logcdf(z: Value) -> Value:
    """Far to the left, the slope of the cumulative function underflows before this one does."""
    tail = jnp.arctan2(1, jnp.where(z < 0, -z, z)) / math.pi
    left = jnp.where(z < -1e9, -jnp.log(-z) - math.log(math.pi), jnp.log(tail))
    return jnp.where(z < 0, left, jnp.log1p(-tail))


cauchy = continuous(
    "cauchy",
    "The Cauchy distribution.",
    **_symmetric(
        logpdf=lambda z: -math.log(math.pi) - _log1p_square(z),
        cdf=lambda z: jnp.arctan2(1, -z) / math.pi,
        logcdf=_cauchy_logcdf,
        ppf=_cauchy_ppf,
    ),
)

laplace = continuous(
    "laplace",
    "The Laplace distribution.",
    **_symmetric(
        logpdf=lambda z: -jnp.abs(z) - math.log(2),
        cdf=lambda z: jnp.where(z < 0, jnp.exp(z) / 2, 1 - jnp.exp(-z) / 2),
        logcdf=lambda z: jnp.where(z < 0, z - math.log(2), jnp.log1p(-jnp.exp(-z) / 2)),
        ppf=lambda q: jnp.where(q < 0.5, jnp.log(2 * q), -jnp.log(2 * (1 - q))),
    ),
)


def _logistic_logpdf(z: Value) -> Value:
    # The slope of the form for the tails cancels near 0.
    near = -jnp.log1p(jnp.sinh(z / 2) ** 2) - math.log(4)
    return jnp.where(jnp.abs(z) < 1, near, -jnp.abs(z) - 2 * jnp.log1p(jnp.exp(-jnp.abs(z))))


logistic = continuous(
    "logistic",
    "The logistic distribution.",
    probability="x",
    **_symmetric(
        logpdf=_logistic_logpdf,
        cdf=special.expit,
        logcdf=lambda z: -jnp.logaddexp(0, -z),
        ppf=special.logit,
    ),
)


def _t_logpdf(z: Value, df: Value) -> Value:
    """For a large `df` its slope is that of the small difference from the normal density."""
    plain = log_gamma_ratio(df / 2, df.dtype.type(0.5)) - jnp.log(math.pi * df) / 2
    series = [-1 / 4, 1 / 24, -1 / 20, 17 / 112, -31 / 36, 691 / 88]
    large = lambda: power_series((1 / df) ** 2, series) / df - _LOG_2PI / 2

    def nearly_normal() -> Value:
        w = z * z / df
        return -z * z / 2 * (1 + 1 / df) * power_series(-w, [1 / k for k in range(1, 13)])

    decay = -(df + 1) / 2 * _log1p_square(z / jnp.sqrt(df))
    decay = patched(decay, (df > 50) & (z * z < df / 100), nearly_normal)
    return jnp.where(df == jnp.inf, _normal_logpdf(z), patched(plain, df > 50, large) + decay)


t = continuous("t", "Student's t distribution.", "df", logpdf=_t_logpdf)


def _gennorm_centre(z: Value, beta: Value) -> tuple[Value, Value]:
    """Where `|z|**beta` is about to underflow, and the cumulative function there."""
    power = jnp.abs(z) ** beta
    mass = z * jnp.exp(-special.gammaln(1 + 1 / beta)) * (1 - power / (1 + beta))
    return power < 1e-20, (1 + mass) / 2


def _gennorm_cdf(z: Value, beta: Value) -> Value:
    tail = special.gammaincc(1 / beta, jnp.abs(z) ** beta) / 2
    return jnp.where(*_gennorm_centre(z, beta), jnp.where(z < 0, tail, 1 - tail))


def _gennorm_logcdf(z: Value, beta: Value) -> Value:
    log_tail = log_gammainc(1 / beta, jnp.abs(z) ** beta, lower=False) - math.log(2)
    is_central, central = _gennorm_centre(z, beta)
    outer = jnp.where(z < 0, log_tail, jnp.log1p(-jnp.exp(log_tail)))
    return jnp.where(is_central, jnp.log(central), outer)


gennorm = continuous(
    "gennorm",
    "The generalised normal distribution.",
    "beta",
    **_symmetric(
        logpdf=lambda z, beta: jnp.log(beta / 2) - special.gammaln(1 / beta) - jnp.abs(z) ** beta,
        cdf=_gennorm_cdf,
        logcdf=_gennorm_logcdf,
    ),
)

uniform = continuous(
    "uniform",
    "The uniform distribution from `loc` to `loc + scale`.",
    support=_unit,
    logpdf=jnp.zeros_like,
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
)

expon = continuous(
    "expon",
    "The exponential distribution.",
    support=_positive,
    logpdf=lambda z: -z,
    cdf=lambda z: -jnp.expm1(-z),
    sf=lambda z: jnp.exp(-z),
    logsf=lambda z: -z,
    ppf=lambda q: -jnp.log1p(-q),
    isf=lambda q: -jnp.log(q),
)

pareto = continuous(
    "pareto",
    "The Pareto distribution.",
    "b",
    support=lambda b: (1, math.inf),
    logpdf=lambda z, b: jnp.log(b) - (b + 1) * jnp.log(z),
    cdf=lambda z, b: -jnp.expm1(-b * jnp.log(z)),
    sf=lambda z, b: z**-b,
    logsf=lambda z, b: -b * jnp.log(z),
    ppf=lambda q, b: jnp.exp(-jnp.log1p(-q) / b),
    isf=lambda q, b: q ** (-1 / b),
)

gamma = continuous(
    "gamma",
    "The gamma distribution.",
    "a",
    support=_positive,
    logpdf=lambda z, a: log_poisson(a - 1, z, a),
    pdf=lambda z, a: poisson(a - 1, z, a),
    cdf=lambda z, a: special.gammainc(a, z),
    sf=lambda z, a: special.gammaincc(a, z),
    logcdf=lambda z, a: log_gammainc(a, z, lower=True),
    logsf=lambda z, a: log_gammainc(a, z, lower=False),
)

chi2 = continuous(
    "chi2",
    "The chi-square distribution.",
    "df",
    support=_positive,
    logpdf=lambda z, df: log_poisson(df / 2 - 1, z / 2, df / 2) - math.log(2),
    pdf=lambda z, df: poisson(df / 2 - 1, z / 2, df / 2) / 2,
    cdf=lambda z, df: special.gammainc(df / 2, z / 2),
    sf=lambda z, df: special.gammaincc(df / 2, z / 2),
    logcdf=lambda z, df: log_gammainc(df / 2, z / 2, lower=True),
    logsf=lambda z, df: log_gammainc(df / 2, z / 2, lower=False),
)

beta = continuous(
    "beta",
    "The beta distribution.",
    "a b",
    support=_unit,
    logpdf=lambda z, a, b: log_beta_density(a, b, z),
    pdf=lambda z, a, b: beta_density(a, b, z),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
    logcdf=lambda z, a, b: log_betainc(a, b, z, lower=True),
    logsf=lambda z, a, b: log_betainc(a, b, z, lower=False),
)


def _gumbel_logpdf(z: Value) -> Value:
    # The slope of the plain form cancels at the mode.
    near = -1 - exp_excess(z)
    return jnp.where(jnp.abs(z) < 0.5, near, jnp.where(z == jnp.inf, -jnp.inf, z - jnp.exp(z)))


def _gumbel_logcdf(z: Value) -> Value:
    """Far to the left, where the cumulative function is nearly `exp(z)`, use its series."""
    y = jnp.exp(z)
    series = [0, -1 / 2, 1 / 24, 0, -1 / 2880, 0, 1 / 181440, 0, -1 / 9676800]
    return jnp.where(z < -3, z + power_series(y, series), _log1mexp(-y))


gumbel_l = continuous(
    "gumbel_l",
    "The Gumbel distribution of a minimum.",
    probability="p",
    logpdf=_gumbel_logpdf,
    cdf=lambda z: -jnp.expm1(-jnp.exp(z)),
    sf=lambda z: jnp.exp(-jnp.exp(z)),
    logcdf=_gumbel_logcdf,
    logsf=lambda z: -jnp.exp(z),
    ppf=lambda p: jnp.log(-jnp.log1p(-p)),
    isf=lambda p: jnp.log(-jnp.log(p)),
)

gumbel_r = continuous(
    "gumbel_r",
    "The Gumbel distribution of a maximum.",
    probability="p",
    logpdf=lambda z: _gumbel_logpdf(-z),
    cdf=lambda z: jnp.exp(-jnp.exp(-z)),
    sf=lambda z: -jnp.expm1(-jnp.exp(-z)),
    logcdf=lambda z: -jnp.exp(-z),
    logsf=lambda z: _gumbel_logcdf(-z),
    ppf=lambda p: -jnp.log(-jnp.log(p)),
    isf=lambda p: -jnp.log(-jnp.log1p(-p)),
)


def _log_normal_mass(a: Value, b: Value) -> tuple[Value, Value]:
    """A point `c`, and `log(ndtr(b) - ndtr(a)) + c² / 2`, which stays small far out in a tail.

    An infinite bound has no derivative, rather than a NaN.
    """
    a, b = (jnp.where(jnp.isinf(x), jnp.sign(x) * jnp.inf, x) for x in (a, b))
    low, high = jnp.where(a > 0, -b, a), jnp.where(a > 0, -a, b)
    outside = special.ndtr(low) + special.ndtr(-high)
    inside = (special.erf(high / math.sqrt(2)) - special.erf(low / math.sqrt(2))) / 2
    central = jnp.where(outside < 0.5, jnp.log1p(-outside), jnp.log(inside))

    def in_a_tail() -> Value:
        far, near = (jnp.log(special.erfcx(-x / math.sqrt(2)) / 2) for x in (low, high))
        log_ratio = far - near + (high - low) * (high + low) / 2
        return near + jnp.where(low == -jnp.inf, 0, _log1mexp(log_ratio))

    def narrow() -> Value:
        steps = [(high - low) * (1 + node) / 2 for node in _NODES]
        total = sum(w * jnp.exp(s * (high - s / 2)) for s, w in zip(steps, _WEIGHTS))
        return jnp.log(total / 2) + jnp.log(high - low) - _LOG_2PI / 2

    is_far, is_narrow = high < -0.5, (high - low) * (1 + jnp.abs(high)) < 0.1
    mass = patched(patched(central, is_far, in_a_tail), is_narrow, narrow)
    return jnp.where(is_far | is_narrow, -high, 0), jnp.where(a == b, -jnp.inf, mass)


def _over_mass(c: Value, scaled: Value, a: Value, b: Value) -> Value:
    """The logarithm of `exp(scaled - c² / 2)` over the mass from `a` to `b`."""
    d, whole = _log_normal_mass(a, b)
    return scaled - whole - (c - d) * (c + d) / 2


def _truncnorm_logcdf(z: Value, a: Value, b: Value) -> Value:
    below, above = (_over_mass(*_log_normal_mass(*ends), a, b) for ends in ((a, z), (z, b)))
    return jnp.where(below < above, below, jnp.log1p(-jnp.exp(above)))


truncnorm = continuous(
    "truncnorm",
    "The normal distribution between `loc + a * scale` and `loc + b * scale`.",
    "a b",
    support=lambda a, b: (a, b),
    valid=lambda a, b: a < b,
    logpdf=lambda z, a, b: _over_mass(z, -_LOG_2PI / 2, a, b),
    logcdf=_truncnorm_logcdf,
    logsf=lambda z, a, b: _truncnorm_logcdf(-z, -b, -a),
    cdf=lambda z, a, b: jnp.exp(_truncnorm_logcdf(z, a, b)),
    sf=lambda z, a, b: jnp.exp(_truncnorm_logcdf(-z, -b, -a)),
)

vonmises = continuous(
    "vonmises",
    "The von Mises distribution of an angle.",
    "kappa",
    valid=lambda kappa: kappa >= 0,
    logpdf=lambda z, kappa: (
        -2 * kappa * jnp.sin(z / 2) ** 2 - _LOG_2PI - jnp.log(special.i0e(kappa))
    ),
)

wrapcauchy = continuous(
    "wrapcauchy",
    "The Cauchy distribution, wrapped around the angles from 0 to 2π.",
    "c",
    support=lambda c: (0, 2 * math.pi),
    valid=lambda c: (c > 0) & (c < 1),
    logpdf=lambda z, c: (
        jnp.log((1 - c) * (1 + c) / ((1 - c) ** 2 + 4 * c * jnp.sin(z / 2) ** 2)) - _LOG_2PI
    ),
)
