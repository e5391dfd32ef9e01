"""Optimistix: Newton with an implicit gradient, Levenberg-Marquardt and BFGS."""

import jax
import jax.numpy as jnp
import optimistix as optx

jax.config.update("jax_enable_x64", True)


def newton_grad():
    def root(dt):
        fn = lambda y, dt: y - 1.0 - jnp.tanh(y) * dt
        return optx.root_find(fn, optx.Newton(1e-10, 1e-10), jnp.ones(3), dt).value.sum()

    return jax.jit(jax.value_and_grad(root)), (jnp.array([0.1, 0.2, 0.3]),)


def least_squares():
    t = jnp.linspace(0, 4, 50)
    data = 2.5 * jnp.exp(-1.3 * t) + 0.5 + 0.01 * jnp.sin(40 * t)
    residuals = lambda p, _: p[0] * jnp.exp(-p[1] * t) + p[2] - data
    solver = optx.LevenbergMarquardt(1e-8, 1e-8)
    return jax.jit(lambda p: optx.least_squares(residuals, solver, p).value), (jnp.ones(3),)


def bfgs():
    f = lambda x, _: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    solve = lambda x: optx.minimise(f, optx.BFGS(1e-10, 1e-10), x, max_steps=2000).value
    return jax.jit(solve), (jnp.zeros(8),)


CASES = [newton_grad, least_squares, bfgs]
