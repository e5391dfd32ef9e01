"""`where` keeps an unselected NaN out of a derivative, and hides no selected one."""

import math

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import close, nth


def test_where_forward_mode_ignores_the_unselected_branch(run):
    f = lambda x: jnp.where(x > 0, jnp.sqrt(x), 3 * x)
    x = np.array([-4.0, 0.0, 4.0])
    close(run(lambda x: ft.jvp(f, (x,), (np.ones(3),))[1])(x), [3.0, 3.0, 0.25])


def test_where_does_not_hide_a_singularity_in_the_selected_branch(run):
    g = run(ft.grad(lambda x: jnp.sum(jnp.where(x < 1, jnp.sqrt(x), x))))
    np.testing.assert_array_equal(g(np.array([-1.0, 0.0, 2.0])), [np.nan, np.inf, 1.0])


def test_zero_times_infinity_is_never_a_wrong_finite_slope(run):
    # Both have a zero cotangent meeting an infinite partial, and a nonzero slope.
    for f, slope in ((lambda x: jnp.cbrt(x) ** 3, 1.0), (lambda x: jnp.cos(jnp.sqrt(x)), -0.5)):
        g = float(run(ft.grad(f))(0.0))
        assert math.isnan(g) or g == pytest.approx(slope)


def test_where_unselected_branch_does_not_poison_the_gradient(run):
    f = lambda x: jnp.sum(jnp.where(x > 0, x * jnp.log(x), -2 * x))
    close(run(ft.grad(f))(np.array([-3.0, 0.0, math.e])), [-2.0, -2.0, 2.0])


def test_where_unselected_branch_does_not_poison_a_shared_parameter(run):
    y = np.array([1.0, np.nan, 4.0])
    loss = lambda m: jnp.sum(jnp.where(np.isnan(y), 0.0, (m - y) ** 2))
    close(run(ft.grad(loss))(3.0), 2.0)


def test_where_unselected_branch_does_not_poison_second_derivatives(run):
    f = lambda x: jnp.where(x > 0, jnp.sqrt(x), x**2)
    close(run(ft.vmap(nth(f, 2)))(np.array([-1.0, 0.0, 4.0])), [2.0, 2.0, -1 / 32])
