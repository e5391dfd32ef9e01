"""Derivatives where the textbook formula cancels, overflows or underflows."""

import math

import mpmath
import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import check, close, mp_diff, nth


def tanh_derivative(x, order):
    """Each derivative is a polynomial in t = tanh x: p <- p'(t) * (1 - t**2)."""
    p = [0, 1]
    for _ in range(order):
        slope = [k * c for k, c in enumerate(p)][1:]
        p = [a - b for a, b in zip([*slope, 0, 0], [0, 0, *slope])]
    with mpmath.workdps(500):
        t = mpmath.tanh(mpmath.mpf(float(x)))
        return float(sum(c * t**k for k, c in enumerate(p)))


@pytest.mark.parametrize("order", range(1, 7))
@pytest.mark.parametrize(
    "points",
    [[0.0, 0.3, -1.7, 400.0], [10.0, 20.0, -20.0]],
    ids=["centre-and-underflow", "tails"],
)
def test_tanh_derivatives_keep_relative_accuracy(run, points, order):
    """In the tails 1 - tanh(x)**2 cancels: 8 digits are gone at 10, all at 20."""
    f = jnp.tanh
    for _ in range(order):
        f = ft.grad(f)
    want = [tanh_derivative(x, order) for x in points]
    check(run(ft.vmap(f))(np.array(points)), want, rtol=1e-12)


@pytest.mark.parametrize("modes", ["fff", "frf", "rfr", "rrf", "rrr"])
def test_third_derivative_of_tanh_in_any_mix_of_modes(run, modes):
    def forward(f):
        return lambda x: ft.jvp(f, (x,), (jnp.ones_like(x),))[1]

    def f(x):  # a chain, so that every cotangent depends on x as well
        return jnp.tanh(x * jnp.tanh(x))

    for mode in modes:
        f = forward(f) if mode == "f" else ft.grad(f)
    with mpmath.workdps(50):
        want = mpmath.diff(lambda x: mpmath.tanh(x * mpmath.tanh(x)), mpmath.mpf(0.75), 3)
    check(run(f)(np.array(0.75)), float(want), rtol=1e-12)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_tanh_derivatives_in_the_tails(run, order):
    xs = np.array([-300.0, -27.0, -9.5, 6.0, 18.5, 45.0])
    close(run(ft.vmap(nth(jnp.tanh, order)))(xs), mp_diff(mpmath.tanh, xs, order), rtol=1e-11)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_tanh_derivatives_vanish_beyond_the_range(run, order):
    xs = np.array([-np.inf, -1e300, -800.0, 400.0, 1e20, np.inf])
    close(run(ft.vmap(nth(jnp.tanh, order)))(xs), np.zeros(6))


def test_tanh_second_derivative_near_zero(run):
    xs = np.array([-3e-9, 1e-20, 7e-150])
    close(run(ft.vmap(nth(jnp.tanh, 2)))(xs), -2 * xs)


@pytest.mark.parametrize("order", [1, 2])
def test_sigmoid_derivatives_in_both_tails(run, order):
    xs = np.array([-600.0, -45.0, 25.0, 45.0, 600.0])
    want = mp_diff(lambda x: 1 / (1 + mpmath.exp(-x)), xs, order)
    close(run(ft.vmap(nth(ft.nn.sigmoid, order)))(xs), want, rtol=1e-11)


def test_expm1_derivative_for_negative_arguments(run):
    xs = np.array([-650.0, -55.0, -22.0, -1e-30])
    close(run(ft.vmap(ft.grad(jnp.expm1)))(xs), np.exp(xs))


@pytest.mark.parametrize("order", [1, 2])
def test_sinc_derivatives_close_to_zero(run, order):
    xs = np.array([1e-40, -2e-9, 3e-6, 1e-3, 0.3])
    close(run(ft.vmap(nth(jnp.sinc, order)))(xs), mp_diff(mpmath.sincpi, xs, order), rtol=1e-9)


def test_sinc_derivatives_at_zero(run):
    f = run(lambda x: [nth(jnp.sinc, n)(x) for n in (1, 2, 3)])
    close(f(0.0), [0.0, -(np.pi**2) / 3, 0.0])


def test_arcsinh_derivative_where_the_square_overflows(run):
    xs = np.array([-1e250, 4e160, 1e100])
    close(run(ft.vmap(ft.grad(jnp.arcsinh)))(xs), 1 / np.abs(xs))


def test_quotient_derivative_where_the_square_leaves_the_range(run):
    g = run(ft.grad(lambda a, b: a / b, argnums=1))
    close(g(6e-170, 2e-170), -1.5e170)
    close(g(6e170, 2e170), -1.5e-170)


def test_softplus_slope_from_minus_to_plus_infinity(run):
    xs = np.array([-np.inf, -900.0, 0.0, 900.0, np.inf])
    close(run(ft.vmap(ft.grad(ft.nn.softplus)))(xs), [0.0, 0.0, 0.5, 1.0, 1.0])


def test_logaddexp_weights_sum_to_one_for_huge_arguments(run):
    g = run(ft.grad(jnp.logaddexp, argnums=(0, 1)))
    for x in (3e9, -4e17, 2e100):
        close(g(x, x), [0.5, 0.5])


def test_logaddexp_second_derivative_for_distant_arguments(run):
    g = run(ft.vmap(nth(lambda x: jnp.logaddexp(x, 1.0), 2)))
    close(g(np.array([-2000.0, 1.0, 2000.0])), [0.0, 0.25, 0.0])


def test_logsumexp_ignores_impossible_terms(run):
    g = run(ft.grad(ft.nn.logsumexp))
    close(g(np.array([-np.inf, math.log(3), -np.inf, 0.0])), [0.0, 0.75, 0.0, 0.25])


def test_nested_logsumexp_with_an_impossible_row(run):
    f = lambda x: ft.nn.logsumexp(ft.nn.logsumexp(x, axis=1))
    x = np.array([[-np.inf, -np.inf], [0.0, math.log(4)]])
    close(run(ft.grad(f))(x), [[0.0, 0.0], [0.2, 0.8]])
