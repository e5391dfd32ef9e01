"""Samplers against draws recorded from JAX, and against SciPy's distributions."""

from functools import partial

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import functrans as ft
from functrans import random
from functrans.random import keys

KEY = random.key(42)
LOGITS = np.arange(6.0).reshape(2, 3) / 4
SHARES = np.array([0.2, 0.3, 0.5])
COVARIANCE = np.array([[2, 0.3], [0.3, 1]])
COUNT = 20_000

#: The flattened draws that JAX 0.10.2 made from key(42), with jax_enable_x64.
RECORDED = [
    (random.ball, lambda draw: draw(3), [-0.04422263011, -0.2611601288, -0.4976854081]),
    (random.bernoulli, lambda draw: draw(0.5, 12), [1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1]),
    (random.beta, lambda draw: draw(0.5, 2, 3), [0.05412583996, 0.01697673733, 0.06059136005]),
    (random.binomial, lambda draw: draw(10, 0.3, 6), [2, 1, 5, 3, 7, 1]),
    (random.binomial, lambda draw: draw(100, 0.6, 6), [57, 64, 69, 54, 64, 65]),
    (random.bits, lambda draw: draw(2), [7871734211187709741, 276886910877598708]),
    (random.bits, lambda draw: draw(3, np.uint8), [162, 217, 249]),
    (
        random.categorical,
        lambda draw: draw(LOGITS, 0, (4, 3)),
        [1, 1, 1, 0, 0, 1, 0, 0, 1, 1, 0, 1],
    ),
    (
        random.categorical,
        lambda draw: draw(LOGITS, shape=(3, 2), replace=False),
        [2, 2, 0, 1, 1, 0],
    ),
    (random.cauchy, lambda draw: draw(3), [-0.2343460434, -21.19070235, 0.237237771]),
    (random.chisquare, lambda draw: draw(3, 3), [3.412375049, 1.92698753, 8.271386696]),
    (random.choice, lambda draw: draw(10, 6), [5, 8, 3, 1, 5, 6]),
    (random.choice, lambda draw: draw(10, 6, False), [7, 4, 2, 5, 3, 6]),
    (random.choice, lambda draw: draw(3, 9, p=SHARES), [2, 2, 1, 1, 1, 1, 1, 1, 2]),
    (random.choice, lambda draw: draw(3, 3, False, SHARES), [2, 0, 1]),
    (random.dirichlet, lambda draw: draw(SHARES), [0.1102530886, 0.01277471967, 0.8769721918]),
    (
        random.double_sided_maxwell,
        lambda draw: draw(1, 2, 3),
        [-2.695635141, -3.687795252, 4.713807701],
    ),
    (random.exponential, lambda draw: draw(3), [0.5563942244, 0.01512386072, 0.8536549993]),
    (random.f, lambda draw: draw(3, 5, 3), [1.158641616, 0.4334901446, 6.869564969]),
    (random.gamma, lambda draw: draw(0.3, 3), [0.04064462723, 0.0007189152153, 0.002360249743]),
    (
        random.generalized_normal,
        lambda draw: draw(1.5, 3),
        [-0.4028062415, -0.09948843484, 0.3544250222],
    ),
    (random.geometric, lambda draw: draw(0.2, 6), [4, 19, 3, 2, 2, 2]),
    (random.gumbel, lambda draw: draw(3), [0.1606272063, -1.434854499, 0.58901365]),
    (random.gumbel, lambda draw: draw(3, mode="high"), [0.5862781993, 4.191481602, 0.1582281489]),
    (random.laplace, lambda draw: draw(3), [0.158462306, 3.505886822, -0.1605078188]),
    (random.loggamma, lambda draw: draw(0.001, 3), [-1075.138231, -2098.554682, -2215.063621]),
    (random.logistic, lambda draw: draw(3), [-0.2952152622, -4.183910141, 0.2987806842]),
    (random.lognormal, lambda draw: draw(0.5, 3), [0.911780614, 0.3379314279, 1.097975222]),
    (random.maxwell, lambda draw: draw(3), [2.185681119, 0.8664673314, 0.8407561365]),
    (random.multinomial, lambda draw: draw(20, SHARES), [5, 4, 11]),
    (
        random.multivariate_normal,
        lambda draw: draw(np.ones(2), COVARIANCE),
        [0.7387781447, -1.159624833],
    ),
    (random.normal, lambda draw: draw(3), [-0.1847117453, -2.16982456, 0.1869355518]),
    (random.normal, lambda draw: draw(3, np.float32), [-0.02830462, 0.4671319, 0.295703]),
    (random.normal, lambda draw: draw(1, complex), [-0.5093295293 + 0.4595430486j]),
    (
        random.orthogonal,
        lambda draw: draw(2),
        [-0.7028631207, -0.711325125, 0.711325125, -0.7028631207],
    ),
    (random.pareto, lambda draw: draw(2, 3), [1.320746507, 1.007590594, 1.532388301]),
    (random.permutation, lambda draw: draw(9), [7, 4, 2, 5, 3, 6, 8, 0, 1]),
    (random.permutation, lambda draw: draw(LOGITS, 1, True), [0.5, 0, 0.25, 1, 1.25, 0.75]),
    (random.poisson, lambda draw: draw(3, 6), [6, 2, 2, 1, 5, 2]),
    (random.poisson, lambda draw: draw(30, 6), [34, 35, 24, 26, 22, 25]),
    (random.rademacher, lambda draw: draw(6), [1, 1, -1, -1, -1, -1]),
    (random.randint, lambda draw: draw(3, -3, 2**40), [1035178984364, 739875200905, 138003697212]),
    (random.randint, lambda draw: draw(3, -3, 100_000, np.int32), [517, 63848, 47715]),
    (random.randint, lambda draw: draw(6, 0, 256, np.uint8), [196, 18, 183, 193, 141, 107]),
    (random.rayleigh, lambda draw: draw(2, 3), [2.610148634, 5.795884058, 2.106892148]),
    (random.t, lambda draw: draw(3, 3), [-0.6930095593, -0.5820081154, 2.189139715]),
    (random.triangular, lambda draw: draw(0, 1, 3, 3), [1.145374809, 0.2122032246, 1.401521507]),
    (
        random.truncated_normal,
        lambda draw: draw(-2, 2, 3),
        [-0.1762176394, -1.785659055, 0.1783369712],
    ),
    (
        random.truncated_normal,
        lambda draw: draw(2.5, np.inf, 3),
        [2.691194846, 2.505353231, 2.788893751],
    ),
    (
        random.uniform,
        lambda draw: draw(3, minval=-1, maxval=3),
        [0.7069102666, -0.9399597219, 1.296577672],
    ),
    (random.wald, lambda draw: draw(2, 3), [5.324020671, 1.386283686, 0.2658722707]),
    (random.weibull_min, lambda draw: draw(2, 3, 3), [1.644968301, 0.4945963253, 1.897248093]),
]


def test_every_sampler_has_recorded_draws():
    assert {row[0].__name__ for row in RECORDED} == {*random.__all__} - {*keys.__all__}


@pytest.mark.parametrize(
    ("sampler", "call", "want"), RECORDED, ids=[r[0].__name__ for r in RECORDED]
)
def test_draws_are_jaxs(sampler, call, want):
    got = call(partial(sampler, KEY))
    assert type(got) is ft.Array and not got.flags.writeable
    if got.dtype.kind in "biu":
        assert got.ravel().tolist() == want
    else:
        np.testing.assert_allclose(got.ravel(), want, 1e-6 if got.dtype == np.float32 else 1e-9)


def test_batched_raw_keys_without_the_compiler_give_the_same_draws():
    batch = random.split(random.PRNGKey(42))[np.array([1, 0])]
    batch = batch.at[1].set(random.PRNGKey(42))
    with ft.disable_jit():
        for sampler, call, want in RECORDED:
            got = ft.vmap(lambda key, sampler=sampler, call=call: call(partial(sampler, key)))(
                batch
            )
            np.testing.assert_allclose(got[1].ravel(), want, 1e-6, err_msg=sampler.__name__)


CONTINUOUS = {
    "normal": ((), stats.norm()),
    "gumbel": ((), stats.gumbel_r()),
    "wald": ((2.0,), stats.invgauss(2)),
    "gamma": ((0.3,), stats.gamma(0.3)),
    "t": ((3.0,), stats.t(3)),
    "truncated_normal": ((40.0, 41.0), stats.truncnorm(40, 41)),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions(name):
    parameters, exact = CONTINUOUS[name]
    assert stats.kstest(getattr(random, name)(KEY, *parameters, COUNT), exact.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *(("poisson", (mean,)) for mean in (0.5, 9.9, 10.0, 1e9)),
        *(("binomial", pair) for pair in [(20.0, 0.5), (21.0, 0.5), (1e12, 1e-10), (1e9, 0.9)]),
    ],
)
def test_counts(name, parameters):
    exact = (stats.poisson if name == "poisson" else stats.binom)(*parameters)
    draws = getattr(random, name)(KEY, *parameters, COUNT)
    edges = np.unique(np.quantile(draws, np.linspace(0.02, 0.98, 15), method="lower"))
    shares = np.diff([0, *exact.cdf(edges), 1])
    assert stats.chisquare(np.bincount(np.searchsorted(edges, draws)), COUNT * shares).pvalue > 0.01


def test_parameters_at_and_past_their_limits():
    nan, inf = np.nan, np.inf
    same = np.testing.assert_array_equal
    same(random.poisson(KEY, [0, -1, nan, inf]), [0, -1, -1, 2**63 - 1])
    same(random.binomial(KEY, [5, 5, 0, -1, 5], [0, 1, 0.5, 0.5, 2]), [0, 5, 0, nan, nan])
    same(random.gamma(KEY, [0, -5, nan, inf]), [0, nan, nan, inf])
    same(random.randint(KEY, 3, [5, 5, 5], [5, 2, 6]), [5, 5, 5])
    same(random.randint(KEY, 3, 255, 256, np.uint8), [255, 255, 255])
    assert set(random.randint(KEY, 99, 254, 300, np.uint8).tolist()) == {254, 255}
    assert random.gamma(KEY, 1.0, (0, 2)).shape == random.choice(KEY, 0, (0, 2)).shape == (0, 2)


def test_a_gamma_draw_moves_with_its_quantile():
    shapes = np.array([0.05, 1, 2, 30.5])
    draw = lambda a: random.gamma(KEY, a)
    slope = ft.grad(lambda a: draw(a).sum())
    x, first, second = ft.jit(lambda a: (draw(a), slope(a), ft.jvp(slope, (a,), (a**0,))[1]))(
        shapes
    )
    level, step = special.gammainc(shapes, x), 1e-4 * shapes
    below, above = (special.gammaincinv(shapes + side * step, level) for side in (-1, 1))
    np.testing.assert_allclose(first, (above - below) / (2 * step), 1e-5)
    np.testing.assert_allclose(second, (above - 2 * x + below) / step**2, 1e-4)


@pytest.mark.parametrize(("dtype", "tiny"), [("f4", 1e-6), ("f4", 1e-37), ("f8", 1e-307)])
def test_among_tiny_shapes_one_takes_all(dtype, tiny):
    key, alpha = random.key(0), np.array([tiny, 3 * tiny], dtype)

    def draws(alpha):
        shares = random.dirichlet(key, alpha, (2000,), dtype)[:, 0]
        return ft.numpy.stack([shares, random.beta(key, *alpha, (2000,), dtype)])

    found, slopes = ft.jvp(draws, (alpha,), (np.ones(2, dtype),))
    np.testing.assert_allclose(found.mean(1), 0.25, atol=0.04)
    is_extreme = (found == 0) | (found == 1)
    assert is_extreme.mean() > 0.99 and np.isfinite(slopes).all()


def test_a_gamma_draw_that_underflows_does_not_move():
    assert ft.grad(partial(random.gamma, random.key(0)))(1e-200) == 0


def test_choice_reaches_rare_items_with_float32_weights():
    """After the first weight, a float32 total has no room for any of the others."""
    p = np.full(1_000_001, 2.0**-26, np.float32)
    p[0] = 1
    chosen = np.asarray(random.choice(random.key(0), p.size, (100_000,), p=p))
    rare = chosen[chosen > 0]
    np.testing.assert_allclose(rare.size / chosen.size, 1 - 1 / p.sum(dtype=float), 0.1)
    assert stats.chisquare(np.bincount(rare % 8, minlength=8)).pvalue > 1e-3


def test_the_slope_of_a_log_gamma_draw_that_underflows():
    # There the probability is x**a / gamma(a + 1).
    a, (log_x, slope) = 1e-5, ft.value_and_grad(partial(random.loggamma, KEY))(1e-5)
    assert log_x < -1000
    np.testing.assert_allclose(slope, (float(mp.digamma(a + 1)) - log_x) / a, 1e-13)


@pytest.mark.parametrize("lower", [0.5, 30.0])
def test_a_truncated_normal_draw_moves_with_its_bound(lower):
    x, slope = ft.value_and_grad(lambda a: random.truncated_normal(KEY, a, np.inf))(lower)
    hazard = lambda x: np.exp(stats.norm.logpdf(x) - stats.norm.logsf(x))
    np.testing.assert_allclose(slope, hazard(lower) / hazard(x), 1e-11)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: random.normal(0), TypeError, "normal needs a key"),
        (lambda: random.normal(random.split(KEY)), ValueError, "single key"),
        (lambda: random.normal(KEY, dtype=int), ValueError, "must be float or complex"),
        (lambda: random.normal(KEY, out_sharding=1), NotImplementedError, "normal.*out_sharding"),
        (lambda: random.gamma(KEY, np.ones(3), ()), ValueError, "do not broadcast"),
        (lambda: random.gumbel(KEY, mode="medium"), ValueError, "'low' or 'high'"),
        (lambda: random.choice(KEY, 3, 4, replace=False), ValueError, "4 of 3"),
        (lambda: random.choice(KEY, 4, p=SHARES), ValueError, "there are 4 items"),
        (lambda: random.permutation(KEY, 2.5), TypeError, "an array or an integer"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
