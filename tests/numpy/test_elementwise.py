"""Every function that is a ufunc in NumPy, against it, and the derivatives of the composed ones."""

import itertools

import mpmath
import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.test_util import check_grads
from tests.checks import check, close, derivatives, same

UFUNCS = sorted(
    name
    for name in jnp.__all__
    if isinstance(getattr(np, name, None), np.ufunc) and not getattr(np, name).signature
)
#: Aliases are tested once, under the name that NumPy gives them.
DISTINCT = [name for name in UFUNCS if getattr(np, name).__name__ == name]

REALS = [0.0, -0.0, 0.5, -0.75, 1, -1, 2.5, -3, 30, 1e-30, 1e30, np.inf, -np.inf, np.nan]
SAMPLES = [
    np.array(REALS),
    np.array(REALS, np.float32),
    np.array([0, 1, -1, 2, 7, -12, 18, 70, 2**31 - 1, -(2**31)], np.int32),
    np.array([0, 1, 6, 9, 2**64 - 1], np.uint64),
    np.array([False, True]),
    np.array([0.5 + 2j, -1.5 - 0.25j, 2j, 3]),
]


def expected(name, *args):
    """NumPy's result, with float32 for its float16, or None if it refuses."""
    with np.errstate(all="ignore"):
        try:
            result = getattr(np, name)(*args)
        except TypeError:
            return None
        if name == "signbit" or ft.tree.leaves(result)[0].dtype != np.float16:
            return result
        floats = [np.float32(args[0]), *args[1:]]
        return getattr(np, name)(*floats)


def grid(name, x):
    if getattr(np, name).nin == 1:
        return (x,)
    if name == "ldexp":
        return x[:, None], np.array([-200, 0, 3])
    return x[:, None], np.abs(x // 2) if name == "power" and x.dtype.kind == "i" else x


@pytest.mark.parametrize("name", DISTINCT)
def test_values_and_dtypes(name, run):
    function, cases, wanted = getattr(jnp, name), [], []
    for x in SAMPLES:
        args = grid(name, x)
        if name.startswith("logaddexp") and x.dtype.kind == "c":
            continue  # NumPy has no such form. It is checked against mpmath.
        if (want := expected(name, *args)) is None:
            with pytest.raises(TypeError):
                function(*args)
        elif name != "reciprocal" or x.dtype.kind in "fc":
            cases.append(args), wanted.append(want)
    results = run(lambda cases: [function(*args) for args in cases])(cases)
    for got, want in zip(ft.tree.leaves(results), ft.tree.leaves(wanted), strict=True):
        if want.dtype.kind in "fc":
            check(got, want, 8 * np.finfo(want.dtype).eps)
        else:
            same(got, want)


def test_aliases():
    for name in UFUNCS:
        assert getattr(jnp, name) is getattr(jnp, getattr(np, name).__name__)


@pytest.mark.parametrize("name", [name for name in DISTINCT if getattr(np, name).nin == 2])
def test_promotion(name):
    arrays = [np.ones((0,), dtype) for dtype in "int8 uint32 int64 float32 float64".split()]
    for x, y in itertools.product(arrays, [*arrays, 2, 2.5, True, np.float32(2)]):
        for pair in [(x, y), (y, x)]:
            if (want := expected(name, *pair)) is not None:
                for got in getattr(jnp, name)(*pair), ft.eval_shape(getattr(jnp, name), *pair):
                    dtypes = [[z.dtype for z in ft.tree.leaves(r)] for r in (got, want)]
                    assert dtypes[0] == dtypes[1], pair


@pytest.mark.parametrize(
    "name", [name for name in DISTINCT if "d" in "".join(getattr(np, name).types)]
)
def test_derivatives(name):
    x, y = np.array([0.3, 0.62, 0.85]) + (name == "arccosh"), np.array([0.4, 0.23, 0.7])
    args, function = (x, y)[: getattr(np, name).nin], getattr(jnp, name)
    if name == "ldexp":
        args, function = (x,), lambda x: jnp.ldexp(x, 3)
    smooth = lambda *xs: [z for z in ft.tree.leaves(function(*xs)) if z.dtype.kind == "f"]
    check_grads(smooth, args, order=2)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_sinc_has_accurate_derivatives_near_zero(run, dtype, rtol):
    x = np.array([0, 1e-20, -1e-6, 0.01, 0.3, -0.8, 1.2, 1.9, 2.7, 40.3], dtype)
    with mpmath.workdps(60):
        want = [[float(mpmath.diff(mpmath.sincpi, float(p), n)) for p in x] for n in range(9)]
    close(run(ft.vmap(derivatives(jnp.sinc, 8)))(x), want, rtol, 1e-45)


def test_i0_derivatives_at_zero():
    close(derivatives(jnp.i0, 4)(0.0), [1, 0, 1 / 2, 0, 3 / 8])


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        (lambda x: jnp.fmax(x, jnp.sqrt(-x)), 2.0, 1),
        (lambda x: jnp.nan_to_num(jnp.sqrt(x)), -1.0, 0),
        (lambda x: jnp.piecewise(x, [x > 0], [jnp.log, 0.0]), 0.0, 0),
        (lambda x: jnp.modf(x)[0], 0.0, 1),
        (lambda x: jnp.modf(x)[0], -2.0, 1),
        (lambda y: jnp.fmod(1.0, y), 0.1, -9),
        (lambda x: jnp.ldexp(x * 2.0**-1000, 1500), 1.0, 2.0**500),
        (lambda x: jnp.frexp(x)[0], 48.0, 2.0**-6),
        (lambda x: jnp.logaddexp2(x, 0.0), -900.0, 2.0**-900),
        (lambda x: jnp.logaddexp2(x, -np.inf), -np.inf, 0.5),
        (lambda x: jnp.heaviside(0.0, x), 0.5, 1),
        (lambda x: jnp.round(x, 2), 0.5, 0),
        (lambda x: jnp.angle(x + 1e200j), 1e200, -5e-201),
    ],
)
def test_slopes_at_awkward_points(run, function, at, slope):
    close(run(ft.grad(function))(at), slope)


@pytest.mark.parametrize(
    "name", ["modf", "divmod", "fmod", "copysign", "ceil", "rint", "nextafter"]
)
def test_signs_of_zero(name, run):
    args = grid(name, SAMPLES[0])
    for got, want in zip(
        *map(ft.tree.leaves, (run(getattr(jnp, name))(*args), expected(name, *args)))
    ):
        same(got, want)


def test_integers_compare_by_value(run):
    small, large = np.array([-1, 5], np.int8), np.array([2**64 - 1, 5], np.uint64)
    compare = lambda x, y: [x < y, x == y, x < 300, y > -1, x.astype(int) < 2**63, x <= -300]
    same(run(compare)(jnp.asarray(small), jnp.asarray(large)), compare(small, large))


def test_integer_reciprocal(run):
    same(run(jnp.reciprocal)(np.array([1, -1, 2, -7, 0])), [1, -1, 0, 0, 0])
