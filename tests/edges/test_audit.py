"""Elementwise derivatives to the third order, against mpmath, over the whole range of floats.

Each is right, to 200 units in the last place, or not finite. A first derivative whose true value
is in range must also be finite, unless an argument is a denormal.
"""

import itertools
import operator

import mpmath as mp
import numpy as np
import pytest

import functrans.numpy as jnp
from tests.edges.audit import MODES, faults, partials

each_width = pytest.mark.parametrize("dtype", [np.float32, np.float64])
DENORMAL = -1.02


def sizes(dtype, shares=(DENORMAL, -0.9, -0.6, -0.4, -0.3, -0.1, 0.1, 0.22, 0.3, 0.45, 0.6, 0.9)):
    """Numbers whose exponents are these shares of the largest."""
    return [1.37 * 2.0 ** int(share * np.finfo(dtype).maxexp) for share in shares]


def assert_kept(run, f, reference, points, dtype, known=frozenset()):
    wrong, lost = faults(run, f, reference, points, dtype)
    assert wrong == known
    tiny = np.finfo(dtype).tiny
    assert not [at for at, orders in lost if sum(orders) == 1 and min(map(abs, at)) > tiny]


def named(names):
    return {n: (getattr(jnp, n), getattr(mp, n.replace("arc", "a"))) for n in names.split()}


ANALYTIC = named("log log10 log1p sqrt arcsin arccos arctan arcsinh arccosh arctanh") | {
    "log2": (jnp.log2, lambda x: mp.log(x, 2)),
    "reciprocal": (jnp.reciprocal, lambda x: 1 / x),
}
EXPONENTIAL = named("exp expm1 sinh cosh tanh") | {
    "exp2": (jnp.exp2, lambda x: 2**x),
    "i0": (jnp.i0, lambda x: mp.besseli(0, x)),
}
CIRCULAR = named("sin cos tan")
POWERS = {f"**{p}": (lambda x, p=p: x**p,) * 2 for p in (-16, -0.5, 3, 2.5, 17)}
REAL = {"cbrt": (jnp.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))), "abs": (jnp.abs, abs)}
UNARY = ANALYTIC | EXPONENTIAL | CIRCULAR | POWERS | REAL


@each_width
@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_real(run, name, dtype):
    points = [*sizes(dtype), 0.3, 1 - 2**-20, 1 + 2**-20, 1.5707963, 20.0, 80.0]
    points = [x for x in points if x < 100 or name not in EXPONENTIAL]
    assert_kept(run, *UNARY[name], [(s * x,) for x in points for s in (1, -1)], dtype)


@each_width
def test_sinc(run, dtype):
    points = [(x,) for x in (*sizes(dtype)[:6], 0.0, -0.3, 0.9, 1.2, -7.25)]
    assert_kept(run, jnp.sinc, mp.sincpi, points, dtype)


@each_width
@pytest.mark.parametrize("name", ["hypot", "arctan2"])
def test_one_coordinate_dwarfs_the_other(run, name, dtype):
    scales = [*sizes(dtype, (DENORMAL, -0.6, -0.3, -0.1, 0.1, 0.3, 0.6)), 0.7]
    points = [(x, -1.3 * y) for x in scales for y in scales]
    info = np.finfo(dtype)
    points += [(float(x),) * 2 for x in (info.max, info.smallest_subnormal)]
    assert_kept(run, *named(name)[name], [*points, (0.0, 2.0), (2.0, 0.0)], dtype)


@each_width
def test_division(run, dtype):
    scales = sizes(dtype, (-0.9, -0.4, -0.1, 0.0, 0.2, 0.6, 0.9))
    points = [(x, -1.3 * y) for x in scales for y in scales]
    # A known exception: two reverse sweeps form 1 / y**2, which underflows, before they use x.
    known = {((scales[-1], -1.3 * scales[-2]), (0, 2))}
    assert_kept(run, jnp.divide, operator.truediv, points, dtype, known)


@each_width
def test_power(run, dtype):
    bases = [*sizes(dtype, (-0.3, -0.05, 0.05, 0.3)), 0.3, 1.0, 1 + 2**-20]
    exponents = [-2.5, -1.0, 0.0, 2**-30, 0.75, 1.0, 2.0, 3.25]
    assert_kept(run, jnp.power, operator.pow, list(itertools.product(bases, exponents)), dtype)


@each_width
def test_power_at_a_zero_base(run, dtype):
    """The limit from above is `0` for y > i, and otherwise infinite unless it is a polynomial's."""
    exponents = np.array([-1, 0, 0.5, 1, 1.5, 2, 3, 3.5], dtype)
    towers = run(lambda *xs: [partials(jnp.power, xs, m) for m in MODES])(0 * exponents, exponents)
    for path, values in itertools.chain(*(tower.items() for tower in towers)):
        i = path.count(0)
        for y, got in zip(exponents.tolist(), values.tolist()):
            if y > i:
                assert got == 0, (path, y)
            elif 1 not in path and y >= 0 and y.is_integer():
                assert got == mp.ff(y, i), (path, y)
            else:
                assert not np.isfinite(got), (path, y)


def test_a_constant_square_root_is_sqrt(run):
    x = np.array([-0.0, -np.inf])
    root = run(lambda x: jnp.power(x, 0.5))(x)
    assert np.signbit(root[0]) and np.isnan(root[1])
    assert not np.isfinite(
        [*run(lambda x: partials(lambda x: x**0.5, [x], "rrr"))(x).values()]
    ).any()


@each_width
@pytest.mark.parametrize(("f", "base"), [(jnp.logaddexp, mp.e), (jnp.logaddexp2, 2)])
def test_logaddexp(run, f, base, dtype):
    def reference(x, y):
        return mp.log(base**x + base**y, base)

    points = [(0.0, 0.0), (2**-60, 0.0), (0.5, -1.0), (-40.0, 30.0), (1e6, 1e6 + 2), (-3e3, 1.0)]
    assert_kept(run, f, reference, points, dtype)


COMPLEX = ANALYTIC | CIRCULAR | named("exp expm1 sinh cosh tanh") | {"**2.5": POWERS["**2.5"]}


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", COMPLEX)
def test_functions_of_one_complex(name, dtype):
    near = 1 + 2**-20
    points = [1e-9 + 2e-9j, 0.3 - 0.6j, -2 + 1j, near + 1e-7j, 1e-7 - near * 1j, 1 + 25j, -25 - 1j]
    if name in ANALYTIC:
        points += [x * (-1 + 2j) for x in sizes(dtype, (0.22, 0.3, 0.6))]
    assert_kept(lambda f: f, *COMPLEX[name], [(z,) for z in points], dtype)


CUTS = {"arcsin": 2, "arccos": -2, "arccosh": -2, "arctanh": 2, "sqrt": -2, "log": -2, "**2.5": -2}
CUTS |= {"arcsinh": 2j, "arctan": -2j}


@pytest.mark.parametrize("name", CUTS)
def test_the_sign_of_zero_picks_the_side_of_a_branch_cut(run, name):
    (f, reference), on = COMPLEX[name], CUTS[name]

    def beside(gap):
        return [
            complex(s * gap, t * on.imag) if on.imag else complex(t * on, s * gap)
            for s in (1, -1)
            for t in (1, -1)
        ]

    towers = run(lambda z: [partials(f, [z], modes) for modes in MODES])(np.array(beside(0.0)))
    for order in (1, 2, 3):
        with mp.workdps(40):
            want = [complex(mp.diff(reference, z, order, h=1e-30)) for z in beside(1e-20)]
        for tower in towers:
            np.testing.assert_allclose(tower[(0,) * order], want, rtol=1e-13)


LIMITS = {  # The slope at -inf and at inf, where there is one.
    "exp": (0, None), "expm1": (0, None), "log": (None, 0), "sqrt": (None, 0), "cbrt": (0, 0),
    "arctan": (0, 0), "arcsinh": (0, 0), "arccosh": (None, 0), "tanh": (0, 0), "abs": (-1, 1),
    "reciprocal": (0, 0), "**-16": (0, 0), "**-0.5": (None, 0),
}  # fmt: skip


@each_width
def test_infinities_and_nan(run, dtype):
    def everything(x):
        return {name: partials(f, [x], "rfr") for name, (f, _) in UNARY.items()}

    for name, tower in run(everything)(np.array([-np.inf, np.inf, np.nan], dtype)).items():
        first, *higher = (np.asarray(tower[(0,) * order]) for order in (1, 2, 3))
        assert np.isnan(first[2]), name
        for i, limit in enumerate(LIMITS.get(name, ())):
            if limit is not None:
                assert first[i] == limit, name
                assert all(d[i] == 0 or np.isnan(d[i]) for d in higher), name
