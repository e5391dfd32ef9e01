"""The compiled maths functions against mpmath (float64) and against float64 SciPy (float32)."""

import ctypes
import itertools
from functools import cache

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from functrans.compiler.emit.instructions import define_map
from functrans.compiler.emit.ir import Module
from functrans.compiler.emit.maths import FUNCTIONS
from functrans.compiler.runtime import native
from functrans.lowering.scalar import Expr, in_order

# Bounds on the error in units in the last place: (float32, float64). They are not proved, but
# stand a little above the worst seen in far more samples than these tests draw.
ULP_BOUNDS = {
    "exp": (1.2, 1.2),
    "exp2": (1.2, 1.2),
    "expm1": (1.6, 2.1),
    "logistic": (2.5, 2.5),
    "sinh": (2.8, 2.8),
    "cosh": (2.7, 2.7),
    "tanh": (2.8, 2.8),
    "sech2": (5.5, 5.5),
    "log": (1.0, 1.0),
    "log2": (1.2, 1.2),
    "log10": (1.2, 1.2),
    "log1p": (1.6, 1.6),
    "arcsinh": (2.0, 2.0),
    "arccosh": (2.2, 2.2),
    "arctanh": (2.1, 2.1),
    "power": (1.0, 1.0),
    "cbrt": (1.0, 1.0),
    "hypot": (1.2, 1.2),
    "sin": (1.6, 1.6),
    "cos": (1.6, 1.6),
    "tan": (3.8, 3.8),
    "arcsin": (2.5, 2.5),
    "arccos": (1.3, 1.3),
    "arctan": (1.7, 2.5),
    "arctan2": (2.0, 2.5),
    "erf": (2.0, 2.0),
    "erfc": (3.5, 3.5),
    "erfinv": (2.5, 2.5),
    "ndtri": (4.0, 4.0),
    "gammaln": (4.0, 4.0),
    "digamma": (10.0, 10.0),
}

BINARY = {"power", "arctan2", "hypot"}
DTYPES = [np.dtype(np.float32), np.dtype(np.float64)]


def log_gamma(x):
    """SciPy's overflows at a denormal, and can have the wrong sign next to 2."""
    beside_two = (x - 2) * (1 - np.euler_gamma)
    return np.select([x < 1e-300, abs(x - 2) < 1e-12], [-np.log(x), beside_two], special.gammaln(x))


NOT_IN_NUMPY = {
    "sech2": lambda x: (1 / np.cosh(x)) ** 2,
    "logistic": lambda x: np.exp(special.log_expit(x)),
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": lambda x: np.copysign(special.erfinv(x), x),
    "ndtri": special.ndtri,
    "gammaln": log_gamma,
    "digamma": special.digamma,
}
NOT_IN_MPMATH = {
    "sech2": lambda x: mp.sech(x) ** 2,
    "logistic": mp.sigmoid,
    "exp2": lambda x: 2**x,
    "ndtri": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
    "gammaln": mp.loggamma,
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
}

each_function = pytest.mark.parametrize("name", FUNCTIONS)
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def arity(name):
    return 2 if name in BINARY else 1


def map_text(name, dtype, lanes):
    module = Module()
    define_map(module, name, dtype, arity(name), lanes)
    return module.text()


@cache
def library(name, dtype):
    text = map_text(name, dtype, native.host().vector_bytes // dtype.itemsize)
    imports = [f"{kind}:numpy.{name}:{2 * dtype.char}" for kind in ("ufunc", "ufunc_data")]
    code = native.object_code([text], native.host())
    return native.link(code, [f"map_{name}"], [symbol for symbol in imports if symbol in text])


def compiled(name, *args):
    arrays = [*map(np.ascontiguousarray, args), np.empty_like(args[0])]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays), ctypes.c_int64)
    function = signature(library(name, args[0].dtype)[f"map_{name}"])
    function(*(array.ctypes.data for array in arrays), args[0].size)
    return arrays[-1]


def in_float64(name, *args):
    with np.errstate(all="ignore"):
        return (NOT_IN_NUMPY.get(name) or getattr(np, name))(*(x.astype(float) for x in args))


def ulp_errors(name, *args):
    """Each result's error. A wrong infinity, NaN or sign counts as infinitely large."""
    got, wide = compiled(name, *args), in_float64(name, *args)
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        rounded, error = wide.astype(got.dtype), got - wide
        exponent = np.frexp(np.maximum(abs(wide), info.tiny))[1] - 1 - info.nmant
        error = abs(np.ldexp(error, -exponent))
    if got.dtype == np.float64:
        exact = NOT_IN_MPMATH.get(name) or getattr(mp, name.replace("arc", "a"))
        # mpmath has neither a signed zero nor a quick answer far past an underflow.
        regular = np.isfinite([got, wide, *args]).all(0) & np.all(args, 0) & (got != 0)
        # Its power loses as many bits as the exponent has.
        with mp.workprec(160):
            for i in np.flatnonzero(regular):
                difference = exact(*(mp.mpf(x[i]) for x in args)) - got[i]
                error[i] = abs(difference) * mp.ldexp(1, -int(exponent[i]))
    error = np.where(np.isfinite(rounded), error, np.where(got == rounded, 0, np.inf))
    error[np.isnan(error) | (np.signbit(got) != np.signbit(rounded))] = np.inf
    error[np.isnan(got) & np.isnan(wide)] = 0
    return error


def assert_within_bound(name, *args):
    if name == "ndtri":
        # Its caller hands smaller probabilities to SciPy.
        args = [p[~((p > 0) & (p < np.finfo(p.dtype).eps / 4))] for p in args]
    if name in ("gammaln", "digamma"):
        # Their caller hands the rest to SciPy.
        args = [x[~(x <= 0)] for x in args]
    errors = ulp_errors(name, *args)
    worst = errors.argmax()
    bound = ULP_BOUNDS[name][DTYPES.index(args[0].dtype)]
    assert errors[worst] <= bound, f"{name}{tuple(x[worst] for x in args)}"


def spread(rng, dtype, count):
    """Numbers of both signs: of every size, near 0 and 1, and over the whole range of exp."""
    info = np.finfo(dtype)
    lowest = info.minexp - info.nmant
    sizes = [
        np.exp2(rng.uniform(lowest, info.maxexp - 0.01, count)),
        np.exp2(rng.uniform(-info.nmant - 2, info.nmant + 12, count)),
        1 + rng.uniform(-1, 1, count) * np.exp2(rng.uniform(-info.nmant, 0, count)),
        *(rng.uniform(0, stop, count) for stop in (0.5, 1, 2, 6, 30, -0.7 * lowest)),
    ]
    return (np.concatenate(sizes) * rng.choice([-1, 1], len(sizes) * count)).astype(dtype)


def samples(name, dtype, count, seed=0):
    rng = np.random.default_rng(seed)
    x = spread(rng, dtype, count)
    if name not in BINARY:
        return [x]
    y = rng.permutation(spread(rng, dtype, count))
    with np.errstate(all="ignore"):
        if name == "power":
            # Results of every size. Only whole powers of a negative number are real.
            matched = rng.uniform(-1.1, 1.1, x.size) * np.finfo(dtype).maxexp / np.log2(abs(x))
            matched = np.where(x < 0, np.rint(matched), matched)
        else:
            matched = x * rng.uniform(-3, 3, x.size)
        return [np.tile(x, 2), np.concatenate([y, matched.astype(dtype)])]


def landmarks(dtype):
    """Where IEEE 754 or a function's definition has a special case."""
    info = np.finfo(dtype)
    tiny = [0, info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.eps]
    near_one = [0.5, 1 - info.epsneg, 1, 1 + info.eps, 2, 2.5, 3]
    whole = [1 / info.eps - 0.5, 1 / info.eps + 1, 2 / info.eps - 1, 2 / info.eps]
    sizes = np.array([*tiny, *near_one, *whole, info.max / 2, info.max, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def thresholds(dtype):
    """The floats around each place where a result overflows, turns denormal or vanishes."""
    info = np.finfo(dtype)
    lowest = info.nmant - info.minexp
    powers = np.array([info.maxexp, -info.minexp, lowest, lowest + 1, info.nmant + 2])
    logs = np.log(2) * np.concatenate([powers, powers + 1, powers / 2 + 1])
    centres = np.concatenate([powers, logs, [2.0**17, 2.0**40, 2.0**60]]).astype(dtype)
    sizes = (centres + np.arange(-2, 3, dtype=dtype)[:, None] * np.spacing(centres)).ravel()
    return np.concatenate([sizes, -sizes])


@each_dtype
@each_function
def test_error_is_within_its_bound(name, dtype):
    assert_within_bound(name, *samples(name, dtype, 10_000 if dtype == np.float32 else 400))


@each_dtype
@each_function
def test_special_values(name, dtype):
    if name in BINARY:
        assert_within_bound(name, *(x.ravel() for x in np.meshgrid(*[landmarks(dtype)] * 2)))
    else:
        assert_within_bound(name, np.concatenate([landmarks(dtype), thresholds(dtype)]))


@each_dtype
@each_function
def test_a_scalar_gets_the_same_result_as_a_lane(name, dtype):
    args = [np.concatenate([landmarks(dtype), x]) for x in samples(name, dtype, 8)]
    alone = [compiled(name, *(x[i : i + 1] for x in args))[0] for i in range(args[0].size)]
    np.testing.assert_array_equal(alone, compiled(name, *args))


@each_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_next_to_a_multiple_of_half_pi(name, dtype):
    turns = np.rint(np.exp2(np.random.default_rng(0).uniform(0, 44, 400)))
    # The numerators of the convergents of π/2 lie closer to a multiple than any smaller integer.
    closest = [11, 344, 355, 51819, 52174, 260515, 573204, 4846147, 5419351, 37362253, 42781604]
    assert_within_bound(name, np.concatenate([turns * (np.pi / 2), closest]).astype(dtype))


@each_dtype
@pytest.mark.parametrize(
    "name, root", [("gammaln", 1), ("gammaln", 2), ("digamma", 1.4616321449683622)]
)
def test_gamma_functions_next_to_a_root(name, root, dtype):
    steps = np.outer([-1, 1], np.exp2(np.arange(-53.0, 0))).ravel()
    assert_within_bound(name, (root + steps).astype(dtype))


@each_dtype
def test_results_that_are_floats_come_out_exactly(dtype):
    def check(name, expected, *args):
        got = compiled(name, *(np.array(x, dtype) for x in args))
        np.testing.assert_array_equal(got, np.array(expected, dtype), err_msg=name)

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    twos, whole = np.ldexp(1.0, exponents), np.arange(1, 250)
    check("exp2", twos, exponents)
    check("log2", exponents, twos)
    check("power", twos, np.full(twos.size, 2), exponents)
    check("log10", range(info.precision + 5), [float(10**n) for n in range(info.precision + 5)])
    check("cbrt", -whole, -(whole**3))
    check("hypot", 5 * whole, 3 * whole, 4 * whole)
    check("power", whole, whole**2, np.full(whole.size, 0.5))
    pairs = [
        (b, n)
        for b, n in itertools.product(range(-99, 100), range(40))
        if abs(b) ** n < 2**info.nmant
    ]
    check("power", [b**n for b, n in pairs], *zip(*pairs))
    for name in ("exp", "cos", "cosh", "sech2", "erfc"):
        check(name, [1], [0])
    for name in ("log", "arccos", "arccosh"):
        check(name, [0], [1])
    for name, lowest, highest in [
        ("tanh", -1, 1),
        ("erf", -1, 1),
        ("erfc", 2, 0),
        ("sech2", 0, 0),
        ("logistic", 0, 1),
        ("exp", 0, np.inf),
        ("expm1", -1, np.inf),
    ]:
        check(name, [lowest, lowest, highest, highest], [-np.inf, -1000, 1000, np.inf])


@each_dtype
def test_familiar_angles_are_correctly_rounded(dtype):
    for name, args, turns in [
        ("arcsin", [[1, -1]], [0.5, -0.5]),
        ("arccos", [[0, -1]], [0.5, 1]),
        ("arctan", [[1, np.inf]], [0.25, 0.5]),
        ("arctan2", [[1, 1, 1, 0], [1, 0, -1, -1]], [0.25, 0.5, 0.75, 1]),
    ]:
        got = compiled(name, *np.array(args, dtype))
        np.testing.assert_array_equal(got, (np.pi * np.array(turns)).astype(dtype), err_msg=name)


@each_dtype
@pytest.mark.parametrize("name", ["tanh", "sech2", "logistic", "erf", "sin", "cos"])
def test_bounded_functions_never_pass_one(name, dtype):
    assert abs(compiled(name, *samples(name, dtype, 20_000))).max() <= 1


@each_function
def test_at_most_one_division(name):
    arguments = [Expr("argument", (), DTYPES[1]) for _ in range(arity(name))]
    divisions = [node.op for node in in_order([FUNCTIONS[name](*arguments)])].count("div")
    # The gamma functions also take a logarithm, which has one of its own.
    assert divisions <= 1 + (name in ("gammaln", "digamma"))


@each_function
def test_only_angles_have_a_slow_path(name):
    assert ("ufunc:" in map_text(name, DTYPES[1], 4)) == (name in {"sin", "cos", "tan"})


@each_dtype
@pytest.mark.parametrize(("first", "second", "extra"), [("tanh", "sech2", 2), ("sin", "cos", 1)])
def test_a_pair_shares_its_arithmetic(first, second, extra, dtype, monkeypatch):
    def arithmetic(name):
        text = map_text(name, dtype, 4)
        return sum(text.count(word) for word in ("= fdiv <", "= fmul <", "= call <"))

    monkeypatch.setitem(FUNCTIONS, "pair", lambda x: FUNCTIONS[first](x) + FUNCTIONS[second](x))
    assert arithmetic("pair") <= arithmetic(second) + extra
