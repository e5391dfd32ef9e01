"""`scipy.special` against mpmath, over scales and sizes of parameters, in both widths."""

from functools import cache, partial
from itertools import product

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import functrans as ft
from functrans.scipy import special
from tests.edges.audit_scipy import beta_tails, faults, gamma_tails

SMALL, LARGE = [1e-100, 1e-20, 1e-6], [1e4, 1e9, 1e100]
ORDINARY = [0.02, 0.7, 2.9, 11.5, 24.5, 80]
POSITIVE = SMALL + ORDINARY + LARGE
UNIT = [*SMALL, 0.02, 0.3, 0.5 + 1e-6, 0.8, 1 - 1e-6, 1 - 1e-13]
SHAPES = [1e-20, 1e-4, 0.6, 3, 19.5, 150, 3e4, 1e8, 1e15]


def signed(points):
    return [sign * x for x in points for sign in (1, -1)]


def around(mean, deviation, end=mp.inf):
    """Far out in both tails, and near the mode."""
    near = [mean + z * deviation for z in (-30, -5, 0.3, 4, 30)]
    return [x for x in (1e-20, mean / 50, *near, 9 * mean + 40) if 0 < x < end]


GAMMAS = [(a, x) for a in (1e-20, 1e-4, 0.6, 3, 25, 99, 101, 3e4) for x in around(a, a**0.5)]
GAMMAS += [(4e6, 4e6 + z * 2e3) for z in (-30, -5, 0.3)]
BETAS = [
    (a, b, x)
    for a, b in [(1e-6, 1e-4), (0.6, 3), (25, 0.01), (2, 1e8), (3e3, 40), (150, 400), (3e4, 2e4)]
    for x in around(a / (a + b), (a * b / (a + b + 1)) ** 0.5 / (a + b), 1)
]


def ndtri(p):
    start = mp.mpf(scipy.special.ndtri(float(p)))
    for _ in range(mp.mp.prec.bit_length() - 4):
        start -= (mp.ncdf(start) - p) / mp.npdf(start)
    return start


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def lambertw(branch):
    return lambda x: mp.lambertw(x, branch).real


#: The exact function and the points.
BY_ALL = {
    "erf": (mp.erf, signed(SMALL + ORDINARY)),
    "erfc": (mp.erfc, signed(SMALL + ORDINARY)),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [-24.5, -2.9, *POSITIVE[:-1]]),
    "erfinv": (mp.erfinv, UNIT),
    "ndtr": (mp.ncdf, signed(SMALL + ORDINARY)),
    "log_ndtr": (log_ndtr, [*signed(SMALL + ORDINARY), -1e4, -1e9]),
    "ndtri": (ndtri, UNIT),
    "dawsn": (lambda x: x * mp.hyp1f1(1, 1.5, -x * x), POSITIVE[:-1]),
    "gamma": (mp.gamma, [*signed(SMALL[1:] + ORDINARY[:-1]), 160]),
    "gammaln": (lambda x: mp.loggamma(x).real, [*POSITIVE, -1e-6, -2.9, -1e4 - 0.5]),
    "loggamma": (mp.loggamma, POSITIVE),
    "digamma": (mp.digamma, [*POSITIVE, -1e-6, -2.9, -1e4 - 0.25]),
    "factorial": (mp.factorial, SMALL + ORDINARY),
    "expit": (mp.sigmoid, signed(SMALL + ORDINARY)),
    "logit": (lambda p: mp.log(p / (1 - p)), UNIT),
    "entr": (lambda x: -x * mp.log(x), POSITIVE),
    "exp1": (mp.e1, SMALL + ORDINARY),
    "expi": (mp.ei, signed(SMALL + ORDINARY)),
    "spence": (lambda x: mp.polylog(2, 1 - x).real, [0.4, 0.8, 1 + 1e-6, 11.5, *LARGE]),
    "i0": (partial(mp.besseli, 0), signed(SMALL + ORDINARY)),
    "i1": (partial(mp.besseli, 1), signed(SMALL + ORDINARY)),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), signed(POSITIVE[:-1])),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), signed(POSITIVE[:-1])),
    "ellipk": (mp.ellipk, UNIT + [-x for x in POSITIVE]),
    "ellipe": (mp.ellipe, UNIT + [-x for x in POSITIVE]),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), [*product(SHAPES, SHAPES[1::2])]),
    "beta": (mp.beta, [*product(SHAPES, SHAPES[1::2])]),
    "poch": (mp.rf, [*product(SHAPES, [1e-9, 0.5, 3, 10.25])]),
    "comb": (mp.binomial, [(n, k) for n in SHAPES for k in (1e-6, 0.5, 3, 25, 140) if k < n]),
    "xlogy": (lambda x, y: x * mp.log(y), [*product([1e-20, -3], POSITIVE)]),
    "xlog1py": (lambda x, y: x * mp.log1p(y), [*product([1e-20, -3], POSITIVE)]),
    "rel_entr": (lambda p, q: p * mp.log(p / q), [*product(SHAPES, [1e-20, 3.00001, 1e15])]),
    "kl_div": (lambda p, q: p * mp.log(p / q) - p + q, [*product(SHAPES, [1e-20, 3.00001, 1e15])]),
    "boxcox": (lambda x, y: mp.powm1(x, y) / y, [*product(SHAPES, [-1.5, 1e-9, 0.4])]),
    "boxcox1p": (lambda x, y: mp.powm1(1 + x, y) / y, [*product(SHAPES, [-1.5, 1e-9, 0.4])]),
    "gammainc": (lambda a, x: gamma_tails(a, x)[0], GAMMAS),
    "gammaincc": (lambda a, x: gamma_tails(a, x)[1], GAMMAS),
    "betainc": (lambda a, b, x: beta_tails(a, b, x)[0], BETAS),
    "betaincc": (lambda a, b, x: beta_tails(a, b, x)[1], BETAS),
}


def second_kind(function):
    """At a whole order mpmath takes a slow limit, so step aside by less than a float can show."""
    return cache(lambda v, x: function(v + mp.ldexp(mp.isint(v), -90), x))


besselk, bessely = second_kind(mp.besselk), second_kind(mp.bessely)


BESSELS = [*product([-2.5, 0, 7.3, 60.5], [1e-3, 2.9, 31, 600])]
FAR = [*product([0, 0.3, 7, 300], [1e4, 1e8])]
KUMMERS = [*product([-60.5, -3, 0.01, 2.5, 80], [-7.5, 0.3, 45], [-90, -4, 1e-6, 0.8, 30, 200])]
GAUSSES = [
    (*parameters, x)
    for parameters in [
        *[(0.5, 1.25, 2.5), (1, 2, 3), (-4, 2.5, 0.3), (0.3, 0.3001, 1.7), (12.5, -20.3, 6.1)],
        *[(40, 55.5, 120), (100.5, 200, 30.25), (-70, 90.5, 150), (2.2, 3.1, -14.5)],
    ]
    for x in (-300, -1.5, 1e-6, 0.4, 0.93)
]
#: These have derivatives by their last argument only.
BY_THE_LAST = {
    "jv": (mp.besselj, BESSELS + FAR),
    "yv": (bessely, BESSELS + FAR),
    "iv": (mp.besseli, BESSELS),
    "kv": (besselk, BESSELS),
    "ive": (lambda v, x: mp.besseli(v, x) * mp.exp(-x), BESSELS + FAR),
    "kve": (lambda v, x: besselk(v, x) * mp.exp(x), BESSELS + FAR),
    "expn": (mp.expint, [*product([0, 1, 4, 70], [1e-6, 0.7, 11.5, 80])]),
    "zeta": (mp.zeta, [*product([1.001, 2.5, 9], [1e-3, 0.7, 80, 1e9])]),
    "hyp1f1": (mp.hyp1f1, KUMMERS),
}
OTHERS = {
    "lambertw": (lambda x: special.lambertw(x).real, lambertw(0), [-0.3678, -0.1, *POSITIVE]),
    "lambertw-1": (lambda x: special.lambertw(x, -1).real, lambertw(-1), [-0.3678, -0.1, -1e-20]),
    "polygamma": (partial(special.polygamma, 3), partial(mp.polygamma, 3), POSITIVE[2:]),
    "polygamma40": (partial(special.polygamma, 40), partial(mp.polygamma, 40), ORDINARY[2:]),
    "multigammaln": (
        lambda a: special.multigammaln(a, 2),
        lambda a: mp.loggamma(a) + mp.loggamma(a - 0.5) + mp.log(mp.pi) / 2,
        POSITIVE[4:],
    ),
}


@pytest.mark.parametrize("name", BY_ALL)
def test_by_every_argument(name):
    # tests/scipy/test_special.py has the Hessians of the incomplete functions, which compile loops.
    assert not faults(getattr(special, name), *BY_ALL[name], order=1 if "inc" in name else 2)


@pytest.mark.parametrize("name", BY_THE_LAST)
def test_by_the_last_argument(name):
    exact, points = BY_THE_LAST[name]
    assert not faults(getattr(special, name), exact, points, fixed=len(points[0]) - 1)


@pytest.mark.parametrize("name", "j0 j1 y0 y1 k0 k1 k0e k1e".split())
def test_bessel_functions_of_a_fixed_order(name):
    exact = partial(BY_THE_LAST[f"{name[0]}v{name[2:]}"][0], int(name[1]))
    assert not faults(getattr(special, name), exact, [1e-3, 2.9, 600, 1e8])


def test_gauss_hypergeometric_function():
    lost = [(100.5, 200, 30.25, x) for x in (-300, -1.5)]
    assert not faults(special.hyp2f1, mp.hyp2f1, GAUSSES, 3, order=1, tolerance=1e-8, lost=lost)


@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kv", "jve", "yve", "ive", "kve"])
def test_bessel_functions_of_a_complex_argument(name):
    """Along both axes, since most of the scaled ones are not holomorphic."""
    scale = {"jve": lambda z: -abs(z.imag), "yve": lambda z: -abs(z.imag)}
    scale |= {"ive": lambda z: -abs(z.real), "kve": lambda z: z}
    plain, f = getattr(mp, f"bessel{name[0]}"), partial(getattr(special, name), 1.25)
    exact = lambda z: plain(1.25, z) * mp.exp(scale.get(name, lambda z: 0)(z))

    def compare(z, way):
        slope = lambda z: ft.jvp(f, (z,), (way,))[1]
        with mp.workdps(20):
            _, *want = mp.diffs(lambda t: exact(z + t * mp.mpc(way)), 0, 2)
        np.testing.assert_allclose(ft.jvp(slope, (z,), (way,)), np.array(want, complex), 1e-10)

    for z, way in product([0.5 + 2j, -3 - 1j, 45 + 20j, -60 + 1j], [1 + 0j, 1j]):
        compare(z, way)


def test_slopes_at_the_origin(run):
    orders = np.arange(3.0)
    for f, curves in [(special.jv, [-0.5, 0, 0.25]), (special.iv, [0.5, 0, 0.25])]:
        slope = ft.grad(f, 1)
        assert run(ft.vmap(slope))(orders, 0 * orders).tolist() == [0, 0.5, 0]
        assert run(ft.vmap(ft.grad(slope, 1)))(orders, 0 * orders).tolist() == curves
    slopes = [run(ft.grad(f))(0.0) for f in (special.ellipk, special.ellipe)]
    np.testing.assert_allclose(slopes, [np.pi / 8, -np.pi / 8])
    assert run(ft.grad(lambda x: special.lambertw(x).real))(0.0) == 1


@pytest.mark.parametrize("name", OTHERS)
def test_with_settings(name):
    assert not faults(*OTHERS[name])
