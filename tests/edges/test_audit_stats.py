"""`scipy.stats` against mpmath, in the tails and at the modes of small and large shapes."""

from itertools import product

import mpmath as mp
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.scipy import stats
from tests.edges.audit_scipy import beta_tails, faults, gamma_tails
from tests.edges.test_audit_special import BETAS, GAMMAS, UNIT, around, ndtri, signed

SIZES = [1e-20, 1e-4, 0.7, 3.5, 30, 80, 900, 1e9]
HUGE = [1e6, 1e9, 1e13]


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_ways(k, m):
    return mp.loggamma(k + m + 1) - mp.loggamma(k + 1) - mp.loggamma(m + 1)


def log_gamma_density(x, a):
    return (a - 1) * mp.log(x) - x - mp.loggamma(a)


def log_binomial(k, m, p):
    return log_ways(k, m) + k * mp.log(p) + m * mp.log1p(-p)


def even(smaller):
    """Both tails of an even density, from the smaller at `|x|`."""

    def tails(x, *shapes):
        tail = smaller(abs(x), *shapes)
        return (tail, 1 - tail) if x < 0 else (1 - tail, tail)

    return tails


def from_log_sf(logarithm):
    return -mp.expm1(logarithm), mp.exp(logarithm)


def normal_mass(a, b):
    return mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)


def counts(mean, deviation, end=mp.inf):
    return sorted({int(x) for x in around(mean, deviation, end)})


#: The log density, both tails and the points.
CONTINUOUS = {
    "norm": (lambda x: mp.log(mp.npdf(x)), even(lambda x: mp.ncdf(-x)), signed(SIZES)),
    "cauchy": (
        lambda x: -mp.log(mp.pi * (1 + x * x)),
        even(lambda x: mp.acot(x) / mp.pi),
        signed([*SIZES, 1e25, 1e200]),
    ),
    "laplace": (lambda x: -abs(x) - mp.log(2), even(lambda x: mp.exp(-x) / 2), signed(SIZES)),
    "logistic": (
        lambda x: -2 * mp.log(2 * mp.cosh(x / 2)),
        even(lambda x: mp.sigmoid(-x)),
        signed(SIZES),
    ),
    "expon": (lambda x: -x, lambda x: from_log_sf(-x), SIZES),
    "uniform": (lambda x: 0 * x, lambda x: (x, 1 - x), UNIT),
    "gumbel_l": (
        lambda x: x - mp.exp(x),
        lambda x: from_log_sf(-mp.exp(x)),
        [*signed(SIZES[:5]), -900],
    ),
    "gumbel_r": (
        lambda x: -x - mp.exp(-x),
        lambda x: from_log_sf(-mp.exp(-x))[::-1],
        [*signed(SIZES[:5]), 900],
    ),
    "pareto": (
        lambda x, b: mp.log(b) - (b + 1) * mp.log(x),
        lambda x, b: from_log_sf(-b * mp.log(x)),
        [*product([1 + 1e-6, 3.5, 1e9], [1e-9, 2.5, 900])],
    ),
    "gamma": (log_gamma_density, lambda x, a: gamma_tails(a, x), [(x, a) for a, x in GAMMAS]),
    "chi2": (
        lambda x, df: log_gamma_density(x / 2, df / 2) - mp.log(2),
        lambda x, df: gamma_tails(df / 2, x / 2),
        [(2 * x, 2 * a) for a, x in GAMMAS[::3]],
    ),
    "beta": (
        lambda x, a, b: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        lambda x, a, b: beta_tails(a, b, x),
        [(x, a, b) for a, b, x in BETAS],
    ),
    "gennorm": (
        lambda x, b: mp.log(b / 2) - mp.loggamma(1 / b) - abs(x) ** b,
        even(lambda x, b: gamma_tails(1 / b, x**b)[1] / 2),
        [*product([-30, -0.7, 1e-4, 3.5], [0.05, 1.5, 12])],
    ),
    "truncnorm": (
        lambda x, a, b: mp.log(mp.npdf(x) / normal_mass(a, b)),
        lambda x, a, b: [normal_mass(*ends) / normal_mass(a, b) for ends in ((a, x), (x, b))],
        [
            (a + share * (b - a), a, b)
            for a, b in [(-1, 2), (-9, 12), (40, 45), (-1001, -1000), (3, 3.01), (-1e-9, 1e-9)]
            for share in (0.01, 0.6)
        ],
    ),
    "t": (
        lambda x, df: -log_beta(df / 2, 0.5) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(x * x / df),
        None,
        [*product([1e-4, -0.7, 3.5, 900, 1e25], [1e-4, 0.7, 30, 80, 1e4, 1e9, 1e15])],
    ),
    "vonmises": (
        lambda x, kappa: kappa * mp.cos(x) - mp.log(2 * mp.pi * mp.besseli(0, kappa)),
        None,
        [*product([1e-5, 0.7, -3.1], SIZES)],
    ),
    "wrapcauchy": (
        lambda x, c: mp.log((1 - c * c) / (1 + c * c - 2 * c * mp.cos(x)) / (2 * mp.pi)),
        None,
        [*product([1e-5, 0.7, 3.1, 6.28], [1e-9, 0.4, 1 - 1e-6])],
    ),
}
#: These have no derivatives by the counts, which come first.
DISCRETE = {
    "bernoulli": (
        lambda k, p: mp.log(p) if k else mp.log1p(-p),
        lambda k, p: (1 - p, p),
        [*product([0], UNIT)],
    ),
    "geom": (
        lambda k, p: mp.log(p) + (k - 1) * mp.log1p(-p),
        lambda k, p: from_log_sf(k * mp.log1p(-p)),
        [*product([1, 7, 1e9], UNIT[1::2])],
    ),
    "poisson": (
        lambda k, mu: log_gamma_density(mu, k + 1),
        lambda k, mu: gamma_tails(k + 1, mu)[::-1],
        [(k, mu) for mu in (1e-20, 0.7, 25, 900, 3e4) for k in counts(mu, mu**0.5)],
    ),
    "binom": (
        lambda k, n, p: log_binomial(k, n - k, p),
        lambda k, n, p: beta_tails(k + 1, n - k, p)[::-1],
        [
            (k, n, p)
            for n, p in [(6, 1e-20), (50, 0.999), (900, 0.3), (1e9, 1e-8), (4e4, 0.6)]
            for k in counts(n * p, (n * p * (1 - p)) ** 0.5, n)
        ],
    ),
    "nbinom": (
        lambda k, n, p: log_binomial(n, k, p) + mp.log(n / (n + k)),
        lambda k, n, p: beta_tails(n, k + 1, p),
        [
            (k, n, p)
            for n, p in [(1e-6, 0.3), (2.5, 1e-4), (900, 0.6), (1e7, 1 - 1e-6)]
            for k in counts(n * (1 - p) / p, (n * (1 - p)) ** 0.5 / p)
        ],
    ),
    "betabinom": (
        lambda k, n, a, b: log_ways(k, n - k) + log_beta(a + k, b + n - k) - log_beta(a, b),
        None,
        [
            (k, n, a, b)
            for n in (10, 1e3, 1e7)
            for k in (0, 0.4 * n)
            for a, b in [(1e-6, 1e-4), (2.5, 0.7), (400, 600), (4e9, 6e9), (2, 1e9)]
        ],
    ),
}
#: Shapes so large that only the densities have a quick reference.
MODES = {
    "gamma": [(x, a) for a in HUGE for x in around(a, a**0.5)],
    "beta": [(x, a, 3 * a) for a in HUGE for x in around(0.25, 0.2 / a**0.5, 1)],
    "poisson": [(k, mu) for mu in HUGE for k in counts(mu, mu**0.5)],
    "binom": [(k, n, 0.25) for n in HUGE for k in counts(n / 4, n**0.5 / 2, n)],
    "nbinom": [(k, n, 0.5) for n in HUGE for k in counts(n, n**0.5)],
}
QUANTILES = {
    "norm": ndtri,
    "cauchy": lambda q: -mp.cot(mp.pi * q),
    "laplace": lambda q: mp.log(2 * q) if q < 0.5 else -mp.log(2 * (1 - q)),
    "logistic": lambda q: mp.log(q / (1 - q)),
    "expon": lambda q: -mp.log1p(-q),
    "gumbel_l": lambda q: mp.log(-mp.log1p(-q)),
    "gumbel_r": lambda q: -mp.log(-mp.log(q)),
}


def log_tail(tail, other):
    return mp.log(tail) if tail < 0.5 else mp.log1p(-other)


def cases(name):
    """(kind, exact function, points), for each function of a distribution."""
    log_density, tails, points = (CONTINUOUS | DISCRETE)[name]
    density, more = "pmf" if name in DISCRETE else "pdf", points + MODES.get(name, [])
    yield f"log{density}", log_density, more
    yield density, lambda *xs: mp.exp(log_density(*xs)), more
    if tails:
        yield "cdf", lambda *xs: tails(*xs)[0], points
        yield "sf", lambda *xs: tails(*xs)[1], points
        yield "logcdf", lambda *xs: log_tail(*tails(*xs)), points
        yield "logsf", lambda *xs: log_tail(*tails(*xs)[::-1]), points
    if name in QUANTILES:
        yield "ppf", QUANTILES[name], UNIT
        yield "isf", lambda q: QUANTILES[name](1 - q), UNIT[2:]


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_distributions(name):
    fixed = 2 if name in ("binom", "betabinom") else int(name in DISCRETE)
    for kind, exact, points in cases(name):
        f, order = getattr(getattr(stats, name), kind), 2 if kind[3:] in ("pdf", "pmf") else 1
        # A known exception: there it is a difference of far larger logarithms.
        tolerance = 1e-6 if name == "betabinom" else 2e-12
        assert not faults(f, exact, points, fixed, order, tolerance), kind


def test_dirichlet():
    def exact(x, y, a, b, c):
        terms = zip((x, y, 1 - x - y), (a, b, c))
        return mp.loggamma(a + b + c) + sum((k - 1) * mp.log(p) - mp.loggamma(k) for p, k in terms)

    one = lambda x, y, *alpha: stats.dirichlet.logpdf(jnp.stack([x, y]), jnp.stack(alpha))
    points = [(0.25, y, a, 2 * a, a) for a in [1e-9, 0.7, 30, 900, *HUGE] for y in (1e-6, 0.5)]
    assert not faults(ft.vmap(one), exact, points, order=1)


def test_multinomial():
    """Its probabilities move together, since their sum is fixed."""

    def exact(i, j, k, p):
        return log_binomial(i, j + k, p) + log_binomial(j, k, 0.5)

    def f(i, j, k, p):
        shares = jnp.stack([p, (1 - p) / 2, (1 - p) / 2], -1)
        return stats.multinomial.logpmf(jnp.stack([i, j, k], -1), i + j + k, shares)

    sizes = [2.0**n for n in (0, 5, 9, 20, 44)]
    assert not faults(f, exact, [(2 * n, n, n, p) for n in sizes for p in (2**-20, 0.5)], 3)
