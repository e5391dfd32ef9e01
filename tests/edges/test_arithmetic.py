"""Floating-point and integer arithmetic is NumPy's, to the bit."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import close, same

# NumPy, the reference here, warns about these inputs.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def like_numpy(run, f, *args):
    """f(namespace, *args) gives exactly NumPy's result."""
    same(run(lambda *a: f(jnp, *a))(*map(jnp.asarray, args)), f(np, *args))


IDENTITIES_THAT_DO_NOT_HOLD = {
    "times_zero": (lambda xp, x: x * 0.0, [np.nan, np.inf, -3.0]),
    "minus_itself": (lambda xp, x: x - x, [np.nan, np.inf, 1.0]),
    "plus_zero": (lambda xp, x: x + 0.0, [-0.0, 0.0, 1.0]),
    "add_then_subtract": (lambda xp, x: (x + 1e17) - 1e17, [1.0, 7.0, 20.0]),
    "log_of_exp": (lambda xp, x: xp.log(xp.exp(x)), [800.0, -800.0, 0.0]),
    "root_of_square": (lambda xp, x: xp.sqrt(x * x), [1e200, 1e-200, -2.0]),
    "divide_by_constant": (lambda xp, x: x / 49.0, [49.0, 98.0, 5.0]),
}


@pytest.mark.parametrize("name", IDENTITIES_THAT_DO_NOT_HOLD)
def test_no_rewrite_that_changes_the_value(run, name):
    f, x = IDENTITIES_THAT_DO_NOT_HOLD[name]
    like_numpy(run, f, np.array(x))


def test_product_is_rounded_before_it_is_subtracted(run):
    a, b = np.linspace(0.1, 0.9, 33), np.linspace(1.3, 7.7, 33)
    like_numpy(run, lambda xp, a, b, c: a * b - c, a, b, a * b)


def test_denormals_survive_arithmetic(run):
    x = np.array([5e-324, -3e-315, 2.5e-308])
    like_numpy(run, lambda xp, x: xp.stack([x + x, x * 0.25, x * 1e300]), x)
    like_numpy(run, lambda xp, x: x != 0, x)


def test_derivative_at_a_denormal(run):
    close(run(ft.grad(jnp.sqrt))(2.0**-1060), 2.0**529)


@pytest.mark.parametrize("name", ["divide", "floor_divide", "remainder"])
def test_float_division_by_zero_and_infinity(run, name):
    a = np.array([3.0, -3.0, 0.0, 3.0, -3.0, 6.0, -6.0])
    b = np.array([0.0, 0.0, 0.0, -np.inf, np.inf, -3.0, 3.0])
    like_numpy(run, lambda xp, a, b: getattr(xp, name)(a, b), a, b)


@pytest.mark.parametrize("name", ["max", "argmax"])
def test_nan_wins_a_reduction_wherever_it_stands(run, name):
    x = np.array([[np.nan, 1.0, 9.0], [1.0, np.nan, 9.0], [9.0, 1.0, np.nan], [1.0, 9.0, 9.0]])
    like_numpy(run, lambda xp, x: getattr(xp, name)(x, axis=1), x)


def test_long_float32_sum_keeps_its_accuracy(run):
    x = np.full(3_000_000, 0.3, np.float32)
    got = np.asarray(run(jnp.sum)(x))
    assert got.dtype == np.float32
    close(got, float(x[0]) * x.size, rtol=1e-5)


@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_integer_division_signs_and_overflow(run, name):
    low = np.iinfo(np.int64).min
    a, b = np.array([-11, 11, -11, -12, low]), np.array([4, -4, -4, -4, -1])
    like_numpy(run, lambda xp, a, b: getattr(xp, name)(a, b), a, b)


@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_integer_division_by_zero(run, name):
    a, b = np.array([9, -9, 0]), np.zeros(3, np.int64)
    like_numpy(run, lambda xp, a, b: getattr(xp, name)(a, b), a, b)


def test_narrow_integers_wrap_at_every_step(run):
    like_numpy(run, lambda xp, x: (x + x) // 2, np.array([100, -100, 3], np.int8))


def test_int64_overflow_wraps_inside_a_comparison(run):
    like_numpy(run, lambda xp, x: x + 1 > x, np.array([np.iinfo(np.int64).max, 0]))
