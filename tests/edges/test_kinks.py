"""Powers, norms and extremes at the points where they are not smooth."""

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from tests.checks import close, nth


def test_polynomial_with_an_array_of_exponents_at_zero(run):
    c = np.array([4.0, -3.0, 5.0, 2.0])
    p = lambda x: jnp.sum(c * x ** jnp.arange(4))
    close(run(lambda x: [nth(p, n)(x) for n in (1, 2, 3)])(0.0), [-3.0, 10.0, 12.0])


def test_power_at_a_zero_base(run):
    g = run(ft.grad(jnp.power, argnums=(0, 1)))
    close(g(0.0, 2.5), [0.0, 0.0])
    close(g(0.0, 1.0), [1.0, 0.0])
    close(g(0.0, 0.5), [np.inf, 0.0])


def test_power_with_a_float_zero_exponent_is_constant(run):
    g = run(ft.vmap(ft.grad(jnp.power)))
    close(g(np.array([0.0, -2.0, 3.0]), np.zeros(3)), np.zeros(3))


def test_squared_norm_is_differentiable_at_the_origin(run):
    close(run(ft.grad(lambda x: jnp.linalg.norm(x) ** 2))(np.zeros(3)), np.zeros(3))


def test_hypot_gradient_at_every_scale(run):
    g = run(ft.grad(jnp.hypot, argnums=(0, 1)))
    for s in (1e-200, 1.0, 1e200):
        close(g(-5 * s, 12 * s), [-5 / 13, 12 / 13])


def test_conventions_at_kinks(run):
    def f(x):
        return [ft.grad(h)(x) for h in (jnp.abs, lambda x: jnp.maximum(x, 0.0), ft.nn.relu)]

    close(run(f)(0.0), [1.0, 0.5, 0.0])


def test_max_shares_the_gradient_between_ties(run):
    g = run(ft.grad(lambda x: jnp.sum(jnp.max(x, axis=1) * np.array([6.0, 1.0]))))
    x = np.array([[2.0, 7.0, 7.0, 7.0], [0.0, -0.0, -1.0, -np.inf]])
    close(g(x), [[0.0, 2.0, 2.0, 2.0], [0.5, 0.5, 0.0, 0.0]])
