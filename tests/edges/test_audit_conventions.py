"""Whole gradients at ties, NaN and masks, and the known exceptions of docs/numerics.md."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax

nan, inf = np.nan, np.inf


def gradients(run, table, dtype):
    """For each row, its name and the gradient of its sum by a forward and by a reverse sweep."""

    def sweeps(f, x):
        def total(x):
            return jnp.sum(f(x))

        # One direction at a time would meet 0 * inf in the others, so each is a scalar argument.
        forward = [
            ft.jvp(lambda v, i=i: total(x.at[i].set(v)), (x[i],), (dtype(1),))[1]
            for i in range(len(x))
        ]
        return jnp.stack(forward), ft.grad(total)(x)

    points = {name: jnp.asarray(row[1], dtype) for name, row in table.items()}
    return run(lambda xs: {name: sweeps(table[name][0], x) for name, x in xs.items()})(points)


# function, point, gradient
CONVENTIONS = {
    "abs": (jnp.abs, [-0.0, 0.0, -1e-42, nan], [1, 1, -1, nan]),
    "maximum": (lambda x: jnp.maximum(x, 0), [-0.0, -inf, inf, nan], [0.5, 0, 1, nan]),
    "minimum": (lambda x: jnp.minimum(0, x), [0.0, -inf, inf, nan], [0.5, 1, 0, nan]),
    "maximum with NaN": (lambda x: jnp.maximum(x, nan), [1], [nan]),
    "infinite tie": (lambda x: jnp.maximum(x[0], x[1]), [inf, inf], [0.5, 0.5]),
    "clip": (lambda x: jnp.clip(x, 0, 1), [-1, 0, 0.5, 1, nan], [0, 0.5, 1, 0.5, nan]),
    "fmax": (lambda x: jnp.fmax(x[0], x[1]), [nan, 1], [0, 1]),
    "max": (jnp.max, [2, 1, 2], [0.5, 0, 0.5]),
    "max of NaN": (jnp.max, [1, nan], [nan, nan]),
    "min of NaN": (jnp.min, [nan, 1], [nan, nan]),
    "nanmax": (jnp.nanmax, [1, nan, 3], [0, 0, 1]),
    "cummax": (lax.cummax, [1, 0, 1, 2], [2.5, 0, 0.5, 1]),
    "cummin": (lax.cummin, [2, 1, 3], [1, 2, 0]),
    "cummax of NaN": (lambda x: lax.cummax(x)[-1], [nan, 1], [nan, nan]),
    "sort": (lambda x: jnp.sort(x) * np.arange(4, dtype="f4"), [nan, 1, 1, 0], [3, 1, 2, 0]),
    "steps": (lambda x: jnp.floor(x) + jnp.sign(x), [0, 1, nan], [0, 0, 0]),
    "hypot": (lambda x: jnp.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "arctan2": (lambda x: jnp.arctan2(x[0], x[1]), [0, 0], [nan, nan]),
    "logaddexp": (lambda x: jnp.logaddexp(x[0], x[1]), [-inf, -inf], [0.5, 0.5]),
    "var": (jnp.var, [3, 3], [0, 0]),
    "std": (jnp.std, [3, 3], [nan, nan]),
    "nanvar": (jnp.nanvar, [1, nan, 3], [-1, 0, 1]),
    "unselected": (lambda x: jnp.where(x > 0, jnp.sqrt(x), 0), [-1, 0, 4], [0, 0, 0.25]),
    "left out": (lambda x: jnp.sum(jnp.log(x), where=x > 0), [0, 4], [0, 0.25]),
    "beaten in maximum": (lambda x: jnp.maximum(jnp.log(x), 0), [0, 4], [0, 0.25]),
    "beaten in max": (lambda x: jnp.max(jnp.log(x)), [0, 4], [0, 0.25]),
    "beaten in cummax": (lambda x: lax.cummax(jnp.log(x)), [4, 0], [0.5, 0]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_conventions(run, dtype):
    for name, sweeps in gradients(run, CONVENTIONS, dtype).items():
        for got in sweeps:
            np.testing.assert_array_equal(got, CONVENTIONS[name][2], err_msg=name)


RIGHT_OR_NOT_FINITE = {
    "sliced away": (lambda x: jnp.sqrt(x)[1:], [0, 4], [0, 0.25]),
    "not gathered": (lambda x: jnp.sqrt(x)[np.array([1])], [0, 4], [0, 0.25]),
    "padded": (lambda x: jnp.sqrt(jnp.pad(x, 1)), [4], [0.25]),
    "overtaken in cummax": (lambda x: lax.cummax(jnp.sqrt(x))[-1], [0, 4], [0, 0.25]),
    "prod of inf": (jnp.prod, [2, inf, 3], [inf, 6, inf]),
    "prod of inf and 0": (jnp.prod, [0, inf, 3], [inf, 0, nan]),
    "prod that overflows": (jnp.prod, [1e200, 1e200, 1e-200, 1], [1, 1, inf, 1e200]),
    "cumprod of inf": (jnp.cumprod, [2, inf, 3], [inf, 8, inf]),
    "std that underflows": (jnp.std, [0, 1e-200], [-0.5, 0.5]),
}


def test_right_or_not_finite(run):
    for name, sweeps in gradients(run, RIGHT_OR_NOT_FINITE, np.float64).items():
        for got in sweeps:
            finite, want = np.isfinite(got), np.array(RIGHT_OR_NOT_FINITE[name][2])
            np.testing.assert_allclose(got[finite], want[finite], rtol=1e-14, err_msg=name)


@pytest.mark.parametrize(
    "f", [lambda x: jnp.hypot(x[0], x[1]) ** 2, lambda x: jnp.std(x) ** 2], ids=["hypot", "std"]
)
def test_a_squared_cone_has_no_false_hessian_at_its_tip(run, f):
    assert not np.isfinite(run(ft.hessian(f))(np.zeros(2))).any()


def known_exception(name, *case, reason):
    """A derivative that is finite and wrong, which docs/numerics.md tells users about."""
    mark = pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)
    return pytest.param(*case, id=name, marks=mark)


KNOWN_EXCEPTIONS = [
    known_exception(
        "a cotangent underflows",
        *(jnp.prod, [1, 1e300, 1e-200, 1e-200], [1e-100, 0, 1e100, 1e100]),
        reason="the partial product 1e-400 is 0 in float64 before 1e300 can bring it back",
    ),
    known_exception(
        "a value overflows",
        *(jnp.std, [0, 1e200], [-0.5, 0.5]),
        reason="the variance is infinite in float64, as NumPy's is, so its root has the slope 0",
    ),
    known_exception(
        "outside the domain",
        *(jnp.log, [-2], [nan]),
        reason="the value is NaN, but the slope is 1 / x, that of the complex logarithm, as in JAX",
    ),
    known_exception(
        "an exponent too large to decrement",
        *(lambda x: x**2.0**54, [-1], [-(2.0**54)]),
        reason="float64 cannot hold the odd exponent 2**54 - 1, so the slope loses its sign",
    ),
]


@pytest.mark.parametrize("f, x, want", KNOWN_EXCEPTIONS)
def test_known_exceptions(f, x, want):
    got = np.asarray(ft.grad(lambda x: jnp.sum(f(x)))(np.array(x, float)))
    finite = np.isfinite(got)
    np.testing.assert_allclose(got[finite], np.array(want)[finite], rtol=1e-9)
