"""Distributions and statistics against SciPy, and their derivatives against differences."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.stats

import functrans as ft
import functrans.numpy as jnp
from functrans.scipy import stats

INF, NAN = np.inf, np.nan
POINTS = [-INF, -25, -1, 0.5, 0.75, 1.4, 2.5, 3, 9, 70, INF, NAN]
COUNTS = [-1, 0, 1, 2, 2.5, 3, 6, 7, 40, NAN]
PROBABILITIES = [-0.1, 0, 1e-12, 0.2, 0.5, 0.9, 1, 1.1, NAN]

#: Sets of shape parameters. The first is an ordinary one, and some of the others are invalid.
CONTINUOUS = {
    **dict.fromkeys("cauchy expon gumbel_l gumbel_r laplace logistic norm uniform".split(), ((),)),
    "beta": [(2.5, 0.7), (1, 1), (-1, 2)],
    "chi2": [(3,), (2,), (0,)],
    "gamma": [(2.5,), (1,), (0.3,), (-1,)],
    "gennorm": [(1.5,), (-1,)],
    "pareto": [(2.5,), (0,)],
    "t": [(4,), (1e9,), (INF,), (-1,)],
    "truncnorm": [(-1, 2), (-INF, 0.3), (4, INF), (-14, -12), (2, 1)],
    "vonmises": [(2,), (900,), (-1,)],
    "wrapcauchy": [(0.4,), (1.5,)],
}
DISCRETE = {
    "bernoulli": [(0.3,), (0,), (1,), (2,)],
    "betabinom": [(6, 2.5, 0.7), (50, 30, 40), (6, -1, 1)],
    "binom": [(6, 0.3), (6, 0), (6, 1), (50, 0.6), (2.5, 0.3)],
    "geom": [(0.3,), (1,), (0,)],
    "nbinom": [(2.5, 0.3), (300, 0.9), (2, 1), (0, 0.5)],
    "poisson": [(2.5,), (0,), (-1,)],
}
OTHERS = """ModeResult dirichlet gaussian_kde mode multinomial multivariate_normal rankdata
sem""".split()


def test_every_name_is_tested():
    assert set(stats.__all__) == {*CONTINUOUS, *DISCRETE, *OTHERS, "ModeResult"}


def grid(name, kind):
    if name in DISCRETE:
        rows = (PROBABILITIES if kind == "ppf" else COUNTS), DISCRETE[name], [(0,), (1,)]
    else:
        points = PROBABILITIES if kind in ("ppf", "isf") else POINTS
        rows = points, CONTINUOUS[name], [(0, 1), (0.5, 2), (0, -1)]
    return list(np.array([(x, *a, *b) for x, a, b in itertools.product(*rows)], float).T)


def expected(name, kind, args):
    theirs = getattr(scipy.stats, name)
    with np.errstate(all="ignore"):
        if name not in DISCRETE or kind not in ("logcdf", "logsf"):
            return getattr(theirs, kind)(*args)
        # SciPy takes these as plain logarithms, which lose their digits near 0.
        tail, other = (f(*args) for f in (theirs.cdf, theirs.sf)[:: 1 if kind == "logcdf" else -1])
        return np.where(tail < 0.5, np.log(tail), np.log1p(-other))


def kinds(name):
    return [kind for kind in getattr(stats, name).__all__ if kind != "entropy"]


@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_values(name, run):
    ours, grids = getattr(stats, name), {kind: grid(name, kind) for kind in kinds(name)}
    results = run(lambda grids: {kind: getattr(ours, kind)(*grids[kind]) for kind in grids})(grids)
    for kind, got in results.items():
        want = expected(name, kind, grids[kind])
        # SciPy gives NaN for some densities at infinity, and lets some logarithms underflow.
        lost = np.isnan(want) & np.isinf(grids[kind][0]) | (want == -INF) & (got < -700)
        np.testing.assert_allclose(got[~lost], want[~lost], 2e-12, 1e-300, err_msg=kind)


@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_gradients(name):
    """By every parameter, and by the point where that is continuous."""
    ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
    if name in DISCRETE:
        count = 2 if name in ("binom", "betabinom") else 1
        everything = [0 if name == "bernoulli" else 2, *DISCRETE[name][0]]
        fixed, point = everything[:count], np.array(everything[count:], float)
    else:
        x = 1.9 if name == "pareto" else 0.7
        fixed, point = [], np.array([x, *CONTINUOUS[name][0], 0.1, 1.3])
    names = [k for k in kinds(name) if k not in ("ppf", "isf") or name not in (*DISCRETE, "pareto")]
    values = lambda module, args: [getattr(module, kind)(*fixed, *args) for kind in names]
    got = ft.jit(ft.jacrev(lambda args: jnp.stack(values(ours, args))))(point)
    want = [
        np.subtract(values(theirs, point + step), values(theirs, point - step)) / 2e-6
        for step in 1e-6 * np.eye(point.size)
    ]
    np.testing.assert_allclose(got, np.transpose(want), 1e-6, 1e-8)


@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_shapes_and_dtypes(name):
    shapes = (CONTINUOUS | DISCRETE)[name][0]
    for kind in kinds(name):
        function = getattr(getattr(stats, name), kind)
        for x, dtype in [(np.ones((0, 2), np.float32), np.float32), (np.int8(1), np.float64)]:
            result = function(x, *shapes)
            assert (type(result), result.shape, result.dtype) == (ft.Array, x.shape, dtype), kind
            assert not result.flags.writeable


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (stats.norm.logsf, lambda x: mp.log(mp.ncdf(-x)), [-12, 300]),
        (stats.cauchy.logcdf, lambda x: mp.log(0.5 + mp.atan(x) / mp.pi), [-1e12, 1e12]),
        (stats.logistic.logpdf, lambda x: -2 * mp.log(2 * mp.cosh(x / 2)), [1e-9, 60]),
        (stats.gumbel_l.logcdf, lambda x: mp.log(-mp.expm1(-mp.exp(x))), [-60, -3.1, -2.9, 4]),
        (stats.expon.logcdf, lambda x: mp.log(-mp.expm1(-x)), [1e-12, 60]),
        (
            lambda a: stats.truncnorm.logpdf(41, a, INF),
            lambda a: mp.log(mp.npdf(41) / mp.ncdf(-a)),
            [-9, 0, 40],
        ),
    ],
)
def test_derivatives_in_the_tails(function, exact, points):
    for order in range(3):
        got = ft.vmap(function)(np.array(points, float))
        with mp.workdps(100):
            want = [float(mp.diff(exact, x, order)) for x in points]
        np.testing.assert_allclose(got, want, 1e-11, 1e-300)
        function = ft.grad(function)


def test_gradients_at_the_edges():
    assert ft.grad(stats.poisson.logpmf, 1)(0, 0.0) == -1
    assert ft.grad(stats.gamma.logpdf, (0, 1))(-1.0, 2.0) == (0, 0)
    assert ft.grad(lambda scale: stats.norm.cdf(INF, 0, scale))(2.0) == 0
    assert np.isnan(ft.grad(stats.norm.logpdf)(1.0, 0.0, -1.0))
    half_normal = lambda scale: stats.truncnorm.logpdf(1.0, 0 / scale, INF / scale, 0, scale)
    np.testing.assert_allclose(ft.grad(half_normal)(2.0), 1 / 8 - 1 / 2)


def test_a_distribution_is_a_module_with_named_parameters():
    from functrans.scipy.stats.gamma import logpdf

    assert logpdf(scale=2, a=1, x=4) == -2 - np.log(2)
    with pytest.raises(TypeError, match="'a'"):
        logpdf(1.0)


def test_poisson_entropy():
    means = np.array([0, 1e-3, 2.5, 199, 201, 900])
    want = scipy.special.entr(scipy.stats.poisson.pmf(np.arange(2000)[:, None], means)).sum(0)
    np.testing.assert_allclose(stats.poisson.entropy(means), want, 1e-11)


def test_distributions_of_vectors(run):
    x = np.random.default_rng(0).dirichlet([1, 2, 3], 4)
    cov, alpha, counts = np.cov(x.T) + np.eye(3), np.array([0.5, 1, 4]), [[2, 0, 3], [1, 1, 1]]

    def values(module, x):
        return [
            module.multivariate_normal.logpdf(x, alpha, cov),
            module.multivariate_normal.pdf(x, alpha, 2.0),
            module.multivariate_normal.logpdf(x[0], 1.0, 2.0),
            module.dirichlet.logpdf(x.T, alpha),
            module.dirichlet.pdf(x[0, :2], alpha),
            module.multinomial.logpmf(counts, 5, x[0]),
            module.multinomial.pmf(counts, 3, x[0]),
        ]

    for got, want in zip(run(lambda x: values(stats, x))(x), values(scipy.stats, x)):
        np.testing.assert_allclose(got, want, 1e-13, strict=True)
    want = [scipy.stats.multivariate_normal.logpdf(x[0], alpha, c) for c in (cov, 2 * cov)]
    got = run(stats.multivariate_normal.logpdf)(x[0], alpha, np.stack([cov, 2 * cov]))
    np.testing.assert_allclose(got, want, 1e-13)


@pytest.mark.parametrize(("size", "bandwidth"), [(1, None), (2, "silverman"), (2, 0.3)])
def test_gaussian_kde(size, bandwidth):
    rng = np.random.default_rng(0)
    data, weights, points = rng.normal(size=(size, 9)), rng.random(9), rng.normal(size=(size, 3))

    def values(kde):
        box = [kde.integrate_box_1d(-INF, 0.3)] if size == 1 else []
        gaussian = kde.integrate_gaussian(np.ones(size), np.eye(size))
        return [kde(points), kde.logpdf(99 * points), gaussian, kde.integrate_kde(kde), *box]

    ours, theirs = (
        module.gaussian_kde(data, bandwidth, weights) for module in (stats, scipy.stats)
    )
    for got, want in zip(ft.jit(values)(ours), values(theirs)):
        np.testing.assert_allclose(got, want, 1e-12)
    spread = np.cov(data, aweights=weights, bias=True) + theirs.covariance
    np.testing.assert_allclose(np.cov(ours.resample(ft.random.key(0), 40_000)), spread, atol=0.03)


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_summaries(axis, run):
    x = np.array([[3, 1, 3, 2, 1], [0, 0, 0, NAN, NAN], [3, 5, 4, 2, 2], [7, 1, 3, 9, NAN]])

    def values(module, x):
        methods = ("average", "min", "max", "dense", "ordinal")
        return [
            *(module.rankdata(x, method, axis=axis, nan_policy="omit") for method in methods),
            module.rankdata(x, axis=axis),
            *module.mode(x, axis),
            *module.mode(x[:, :3], axis, keepdims=True),
            module.sem(x, axis),
            module.sem(x[:, :4], axis, nan_policy="omit", keepdims=True),
        ]

    for got, want in zip(run(lambda x: values(stats, x))(x), values(scipy.stats, x)):
        assert got.shape == np.shape(want)
        np.testing.assert_allclose(got, want, 1e-14)
