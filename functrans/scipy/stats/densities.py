"""Continuous distributions of one variable."""

from __future__ import annotations

import math
from typing import Any

import functrans.numpy as jnp
from functrans import special
from functrans.core.types import Value
from functrans.primitives.pointwise.special import power_series
from functrans.scipy.stats.families import Formula, continuous
from functrans.special.gammas import log_gamma_ratio

__all__ = [
    "beta",
    "cauchy",
    "chi2",
    "expon",
    "gamma",
    "gennorm",
    "gumbel_l",
    "gumbel_r",
    "laplace",
    "logistic",
    "norm",
    "pareto",
    "t",
    "truncnorm",
    "uniform",
    "vonmises",
    "wrapcauchy",
]

_LOG_2PI = math.log(2 * math.pi)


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


cauchy = continuous(
    "cauchy",
    "The Cauchy distribution.",
    **_symmetric(
        logpdf=lambda z: -math.log(math.pi) - _log1p_square(z),
        cdf=lambda z: jnp.arctan2(1, -z) / math.pi,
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
    constant = log_gamma_ratio(df / 2, df.dtype.type(0.5)) - jnp.log(math.pi * df) / 2
    finite = constant - (df + 1) / 2 * _log1p_square(z / jnp.sqrt(df))
    return jnp.where(df == jnp.inf, _normal_logpdf(z), finite)


t = continuous("t", "Student's t distribution.", "df", logpdf=_t_logpdf)


def _gennorm_cdf(z: Value, beta: Value) -> Value:
    tail = special.gammaincc(1 / beta, jnp.abs(z) ** beta) / 2
    return jnp.where(z < 0, tail, 1 - tail)


gennorm = continuous(
    "gennorm",
    "The generalised normal distribution.",
    "beta",
    **_symmetric(
        logpdf=lambda z, beta: jnp.log(beta / 2) - special.gammaln(1 / beta) - jnp.abs(z) ** beta,
        cdf=_gennorm_cdf,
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


def _gamma_logpdf(z: Value, a: Value) -> Value:
    return special.xlogy(a - 1, z) - z - special.gammaln(a)


gamma = continuous(
    "gamma",
    "The gamma distribution.",
    "a",
    support=_positive,
    logpdf=_gamma_logpdf,
    cdf=lambda z, a: special.gammainc(a, z),
    sf=lambda z, a: special.gammaincc(a, z),
)

chi2 = continuous(
    "chi2",
    "The chi-square distribution.",
    "df",
    support=_positive,
    logpdf=lambda z, df: _gamma_logpdf(z / 2, df / 2) - math.log(2),
    cdf=lambda z, df: special.gammainc(df / 2, z / 2),
    sf=lambda z, df: special.gammaincc(df / 2, z / 2),
)

beta = continuous(
    "beta",
    "The beta distribution.",
    "a b",
    support=_unit,
    logpdf=lambda z, a, b: (
        special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)
    ),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
)


def _gumbel_logpdf(z: Value) -> Value:
    return jnp.where(z == jnp.inf, -jnp.inf, z - jnp.exp(z))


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


def _log_normal_mass(a: Value, b: Value) -> Value:
    """`log(ndtr(b) - ndtr(a))`. An infinite bound has no derivative, rather than a NaN."""
    a, b = (jnp.where(jnp.isinf(x), jnp.sign(x) * jnp.inf, x) for x in (a, b))
    low, high = jnp.where(a > 0, -b, a), jnp.where(a > 0, -a, b)
    log_high = special.log_ndtr(high)
    in_a_tail = log_high + _log1mexp(special.log_ndtr(low) - log_high)
    outside = special.ndtr(low) + special.ndtr(-high)
    inside = (special.erf(high / math.sqrt(2)) - special.erf(low / math.sqrt(2))) / 2
    central = jnp.where(outside < 0.5, jnp.log1p(-outside), jnp.log(inside))
    return jnp.where(a == b, -jnp.inf, jnp.where(high < -0.5, in_a_tail, central))


def _truncnorm_logcdf(z: Value, a: Value, b: Value) -> Value:
    whole = _log_normal_mass(a, b)
    below, above = _log_normal_mass(a, z) - whole, _log_normal_mass(z, b) - whole
    return jnp.where(below < above, below, jnp.log1p(-jnp.exp(above)))


truncnorm = continuous(
    "truncnorm",
    "The normal distribution between `loc + a * scale` and `loc + b * scale`.",
    "a b",
    support=lambda a, b: (a, b),
    valid=lambda a, b: a < b,
    logpdf=lambda z, a, b: _normal_logpdf(z) - _log_normal_mass(a, b),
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
