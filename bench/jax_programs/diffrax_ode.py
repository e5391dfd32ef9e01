"""Diffrax: Tsit5 on Lotka-Volterra and Kvaerno5 on Robertson, with gradients."""

import diffrax as dx
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def predators(p):
    field = lambda t, y, p: jnp.stack(
        [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]
    )
    solution = dx.diffeqsolve(
        dx.ODETerm(field),
        dx.Tsit5(),
        0.0,
        20.0,
        0.1,
        jnp.array([1.0, 1.0]),
        p,
        saveat=dx.SaveAt(ts=jnp.linspace(0, 20, 50)),
        stepsize_controller=dx.PIDController(rtol=1e-8, atol=1e-8),
    )
    return jnp.mean(solution.ys**2)


def robertson(k):
    def field(t, y, k):
        a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return jnp.stack([c - a, a - b - c, b])

    solution = dx.diffeqsolve(
        dx.ODETerm(field),
        dx.Kvaerno5(),
        0.0,
        100.0,
        2e-4,
        jnp.array([1.0, 0.0, 0.0]),
        k,
        stepsize_controller=dx.PIDController(rtol=1e-8, atol=1e-8),
    )
    return solution.ys[0, 0]


P, K = jnp.array([1.5, 1.0, 3.0, 1.0]), jnp.array([0.04, 3e7, 1e4])


def tsit5():
    return jax.jit(predators), (P,)


def tsit5_grad():
    return jax.jit(jax.value_and_grad(predators)), (P,)


def tsit5_vmap():
    return jax.jit(lambda ps: jax.vmap(predators)(ps).mean()), (
        P * jnp.linspace(0.8, 1.2, 64)[:, None],
    )


def kvaerno5():
    return jax.jit(robertson), (K,)


def kvaerno5_grad():
    return jax.jit(jax.value_and_grad(lambda s: robertson(K * s))), (jnp.ones(3),)


CASES = [tsit5, tsit5_grad, tsit5_vmap, kvaerno5, kvaerno5_grad]
