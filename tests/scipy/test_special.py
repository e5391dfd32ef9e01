"""Special functions: values against SciPy, and derivatives against mpmath."""

import itertools
import os
import subprocess
import sys
from functools import partial

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import functrans as ft
from functrans.scipy import special

INF, NAN = np.inf, np.nan
EDGES = [-INF, -40.5, -2, -1, -0.3, 0, 1e-30, 0.3, 0.5, 0.9, 1, 2.5, 7, 60, INF, NAN]
FEW = [-1.5, 0, 0.3, 1, 2, 30, INF, NAN]
NONZERO = [-1.5, 0.3, 1, 2]
FINITE = [0, *NONZERO]

UNARY = """dawsn digamma ellipe ellipk entr erf erfc erfcx erfinv exp1 expi expit gamma gammaln
gammasgn i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e lambertw log_ndtr loggamma logit ndtr ndtri psi spence
wofz y0 y1 zeta""".split()
BINARY = """beta betaln boxcox boxcox1p gammainc gammaincc iv ive jv jve kl_div kv kve owens_t poch
rel_entr xlog1py xlogy yv yve""".split()

#: The values that each argument takes, in every combination.
GRIDS = {
    **dict.fromkeys(UNARY, (EDGES,)),
    **dict.fromkeys(BINARY, (FEW, FEW)),
    "betainc": (FEW, FEW, FEW),
    "betaincc": (FEW, FEW, FEW),
    "comb": ([-1, 0, 2.5, 5, 40], [-1, 0, 2, 6]),
    "expn": ([-1, 0, 1, 4], FEW),
    "factorial": ([-1.5, 0, 0.5, 5, 20],),
    "hyp1f1": (FINITE, NONZERO, FINITE),
    "hyp2f1": (FINITE, FINITE, NONZERO, FINITE),
}
WITH_SETTINGS = {
    "bernoulli": lambda sp, x: sp.bernoulli(6),
    "comb": lambda sp, x: sp.comb(np.arange(1, 5), 3, repetition=True),
    "jv": lambda sp, x: [getattr(sp, f)(x - 1, x + 1j) for f in ("jv", "yve", "ive", "kv")],
    "lambertw": lambda sp, x: [sp.lambertw(-x / 30, -1), sp.lambertw(x + 1j, np.arange(3))],
    "log_softmax": lambda sp, x: sp.log_softmax(x),
    "logsumexp": lambda sp, x: sp.logsumexp(x, 1, b=x),
    "multigammaln": lambda sp, x: sp.multigammaln(x + 2, 3),
    "polygamma": lambda sp, x: [sp.polygamma(n, x - 2) for n in (0, 1, 2, np.arange(3))],
    "softmax": lambda sp, x: [sp.softmax(x), sp.softmax(x, axis=0)],
    "wofz": lambda sp, x: [getattr(sp, f)(x + 1j) for f in ("wofz", "erf", "gamma", "loggamma")],
    "zeta": lambda sp, x: sp.zeta(x + 1, x),
}


def test_every_function_has_a_row():
    assert set(special.__all__) == {*GRIDS, *WITH_SETTINGS}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values(run, dtype):
    grids = {
        name: [np.array(column, dtype) for column in zip(*itertools.product(*grid))]
        for name, grid in GRIDS.items()
    }
    results = run(lambda grids: {name: getattr(special, name)(*grids[name]) for name in grids})(
        grids
    )
    for name, got in results.items():
        want = getattr(scipy.special, name)(*grids[name])
        is_complex = name in ("lambertw", "wofz")
        assert got.dtype == (np.result_type(dtype, 1j) if is_complex else dtype), name
        info = np.finfo(dtype)
        np.testing.assert_allclose(
            got, want.astype(got.dtype), 40 * info.eps, info.tiny, err_msg=name
        )


@pytest.mark.parametrize("name", WITH_SETTINGS)
def test_values_with_settings(name, run):
    x = np.array([[0.3, 1.5, 2.25], [4.0, 0.7, 9.0]])
    got = run(partial(WITH_SETTINGS[name], special))(x)
    np.testing.assert_allclose(got, WITH_SETTINGS[name](scipy.special, x), 1e-13)


@pytest.mark.parametrize("name", GRIDS)
def test_shapes_and_batching(name):
    function, count = getattr(special, name), len(GRIDS[name])
    for shape in [(), (0, 2)]:
        result = function(*[np.ones(shape, int)] * count)
        assert type(result) is ft.Array and result.shape == shape and not result.flags.writeable
    args = [np.array([1.0, 2.0])] * (count - 1) + [np.array([0.2, 0.7])]
    np.testing.assert_array_equal(ft.vmap(function)(*args), function(*args))


def ndtri(p):
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def owens_t(h, a):
    return mp.quad(lambda x: mp.exp(-h * h * (1 + x * x) / 2) / (1 + x * x), [0, a]) / (2 * mp.pi)


SHAPES = [(0.01, 0.5), (1, 1e-5), (2, 3), (3, 6.5), (5, 90), (400, 390), (60, 2), (0.5, 3.6)]
BETAS = [(0.5, 2, 0.3), (2, 3, 0.9), (40, 60, 0.41), (1, 1, 1e-4), (3, 200, 0.3), (30, 0.1, 0.5)]
PAIRS = [(0.5, 2.5), (1e8, 0.5), (3, 1e-9), (40, 41.5), (-1.3, 0.1)]

#: The exact function and the points. Each argument that is not a Python int is differentiated.
DERIVATIVES = {
    "erf": (mp.erf, [-6, 1e-9, 0.7]),
    "erfc": (mp.erfc, [-1, 1e-9, 20]),
    "erfinv": (mp.erfinv, [1e-9, -0.6, 1 - 1e-12]),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [-5, 0, 2.9, 3.1, 40, 1e7]),
    "ndtr": (mp.ncdf, [-30, 0.3, 9]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e6, -40, -4.3, -4.2, 0, 2, 12]),
    "ndtri": (ndtri, [1e-20, 0.1, 0.5 + 1e-9, 0.999]),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [1e-8, 2, 6.9, -13, 1e5]),
    "gamma": (mp.gamma, [-2.3, 0.1, 30]),
    "gammaln": (lambda x: mp.log(abs(mp.gamma(x))), [-2.3, 1e-8, 3, 1e9]),
    "loggamma": (mp.loggamma, [0.2, 50]),
    "digamma": (mp.digamma, [-7.2, 0.2, 1e6]),
    "expit": (mp.sigmoid, [-40, 1e-7, 50]),
    "logit": (lambda p: mp.log(p / (1 - p)), [1e-20, 0.3, 1 - 1e-12]),
    "entr": (lambda x: -x * mp.log(x), [1e-20, 2]),
    "exp1": (mp.e1, [1e-5, 2, 200]),
    "expi": (mp.ei, [-30, 0.1, 50]),
    "spence": (lambda x: mp.polylog(2, 1 - x).real, [0.4, 0.8, 1, 1 + 1e-7, 9]),
    "i0": (partial(mp.besseli, 0), [-3, 1e-8, 100]),
    "i1": (partial(mp.besseli, 1), [-3, 1e-8, 100]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [-30, -2, 1e-8, 24, 1e8]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [-30, -2, 1e-8, 24, 1e8]),
    "factorial": (mp.factorial, [0.2, 6]),
    "betaln": (lambda a, b: mp.log(abs(mp.beta(a, b))), PAIRS),
    # With a tiny b, its mixed derivative is a difference of terms of the size 1 / b.
    "beta": (mp.beta, [pair for pair in PAIRS if pair[1] > 1e-3]),
    "poch": (mp.rf, PAIRS),
    "comb": (mp.binomial, [(7, 2), (1e6, 3)]),
    "xlogy": (lambda x, y: x * mp.log(y), [(0, 2), (3, 1e-20)]),
    "xlog1py": (lambda x, y: x * mp.log1p(y), [(0, 2), (3, 1e-20)]),
    "rel_entr": (lambda p, q: p * mp.log(p / q), [(0.2, 3), (1e-20, 0.5)]),
    "kl_div": (lambda p, q: p * mp.log(p / q) - p + q, [(0.2, 3), (0.3, 0.3 + 1e-10)]),
    "boxcox": (lambda x, y: mp.powm1(x, y) / y, [(2, 1e-9), (30, -2), (0.1, 0.4)]),
    "boxcox1p": (lambda x, y: mp.powm1(1 + x, y) / y, [(1e-9, 2.5), (30, -2)]),
    "gammainc": (lower_gamma, SHAPES),
    "gammaincc": (upper_gamma, SHAPES[2:5]),
    "betainc": (lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True), BETAS),
    "betaincc": (lambda a, b, x: mp.betainc(b, a, 0, 1 - x, regularized=True), BETAS[:2]),
    "owens_t": (owens_t, [(0.5, 2)]),
}
#: These have derivatives by their last argument only.
BY_THE_LAST = {
    "polygamma": (mp.polygamma, [1], [0.3, 1e6]),
    "zeta": (mp.zeta, [2.5], [0.3, 1e6]),
    "expn": (mp.expint, [1], [0.3, 40]),
    "hyp1f1": (mp.hyp1f1, [0.5, 2.5], [-20, 0, 3]),
    "hyp2f1": (mp.hyp2f1, [0.5, 1.25, 2.5], [-20, 0, 0.9]),
}


def forward(function, position):
    def derivative(*args):
        one = lambda x: function(*args[:position], x, *args[position + 1 :])
        return ft.jvp(one, (args[position],), (np.ones(args[position].shape),))[1]

    return derivative


def backward(function, position):
    return ft.grad(lambda *args: function(*args).sum(), position)


def assert_derivatives(function, exact, points):
    """Three orders in one argument. In several, the gradient and the Hessian."""
    points = np.array(points, float).reshape(len(points), -1)
    count = points.shape[1]
    routes = [
        route
        for order in range(1, 4 if count == 1 else 3)
        for route in itertools.combinations_with_replacement(range(count), order)
    ]

    def derivative(route, *args):
        result = function
        for position, mode in zip(route, (backward, forward, backward)):
            result = mode(result, position)
        return result(*args)

    got = ft.jit(lambda *args: [derivative(route, *args) for route in routes])(*points.T)
    for route, values in zip(routes, got):
        orders = [route.count(position) for position in range(count)]
        with mp.workdps(45):
            want = [float(mp.diff(exact, [*map(mp.mpf, point)], orders)) for point in points]
        rtol = 1e-13 * 30 ** len(route)
        np.testing.assert_allclose(values, want, rtol, 1e-60, err_msg=f"by the arguments {route}")


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivatives(name):
    assert_derivatives(getattr(special, name), *DERIVATIVES[name])


@pytest.mark.parametrize("name", BY_THE_LAST)
def test_derivatives_by_the_last_argument(name):
    exact, fixed, points = BY_THE_LAST[name]
    assert_derivatives(partial(getattr(special, name), *fixed), partial(exact, *fixed), points)


@pytest.mark.parametrize("z", [0.5 + 1j, 3e4 + 2j, 13 - 12.5j])
def test_the_slope_of_wofz(z):
    with mp.workdps(45):
        want = mp.diff(lambda z: mp.exp(-z * z) * mp.erfc(-1j * z), mp.mpc(z))
    np.testing.assert_allclose(ft.grad(special.wofz, holomorphic=True)(z), complex(want), 1e-12)


def test_slopes_at_the_ends_of_a_domain():
    assert ft.grad(special.xlogy, 1)(0.0, 0.0) == 0
    assert ft.grad(ft.grad(special.xlogy, 1), 0)(0.0, 0.0) == INF
    assert ft.grad(special.gammainc, (0, 1))(1.0, 0.0) == (0, 1)
    assert not np.isfinite(ft.grad(ft.grad(special.gammainc), 1)(1.0, 0.0))
    assert ft.grad(special.gammainc, (0, 1))(2.0, INF) == (0, 0)
    assert ft.grad(special.betainc, (0, 1, 2))(1.0, 1.0, 1.0) == (0, 0, 1)
    assert ft.grad(special.i1e)(0.0) == 0.5
    assert ft.grad(special.boxcox, 1)(0.0, 2.0) == 0.25


def test_hyp1f1_refuses_what_would_hang_or_crash_scipy():
    assert np.isnan(special.hyp1f1([-1000, 0.5], [-INF, 1], [-INF, 1e12])).all()


def test_a_hypergeometric_series_may_end_before_its_pole():
    assert special.hyp1f1([0, -1, 0.3, -3], [0, -1, 0, -2], 0.5).tolist() == [1, 1.5, INF, INF]
    assert special.hyp2f1([0, -1, 0.3], 2, [0, -1, 0], 0.5).tolist() == [1, 2, INF]
    assert ft.grad(special.hyp1f1, 2)(-1, -1, 0.5) == 1


def test_a_missing_derivative_is_an_error():
    with pytest.raises(ft.errors.DifferentiationError, match="jv"):
        ft.grad(special.jv)(0.5, 2.0)
    with pytest.raises(ft.errors.DifferentiationError, match="hyp1f1"):
        ft.grad(special.hyp1f1)(0.5, 2.0, 1.0)


def test_scipys_own_ufuncs_take_tracers():
    function = lambda x: scipy.special.erf(x) + scipy.special.digamma(x)
    np.testing.assert_allclose(ft.grad(function)(1.0), 2 / np.sqrt(np.pi) / np.e + np.pi**2 / 6)


DOMAIN_ERRORS = """
import itertools, warnings
import numpy as np, scipy.special, functrans as ft
from concurrent.futures import ThreadPoolExecutor
warnings.simplefilter("error")
edges = [-np.inf, -1e3, -2, -0.5, 0, 1e-300, 0.5, 1, 800, np.inf, np.nan]
grids = {{
    name: np.resize([*itertools.product(edges, repeat=count)], (15_000, count)).T.copy()
    for name, count in {counts}.items()
}}
everything = lambda grids: [getattr(ft.scipy.special, name)(*grids[name]) for name in grids]
compiled = ft.jit(everything)
with ThreadPoolExecutor(2) as pool:
    first, second = pool.map(compiled, [grids, grids])
for name, a, b in zip(sorted(grids), first, second):
    np.testing.assert_array_equal(a, b, name)
"""


def test_domain_errors_on_several_threads():
    """SciPy's loops run without the GIL there, so one that called into Python would crash."""
    counts = {name: len(grid) for name, grid in GRIDS.items()}
    script = DOMAIN_ERRORS.format(counts=counts)
    environment = os.environ | {"FUNCTRANS_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
