"""A Kalman filter's likelihood, written with `scan`, fitted by SciPy with exact Hessians."""

import numpy as np
import scipy.optimize
import scipy.stats

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import close

STEPS = 80


def observations():
    """A hidden state that decays by 0.8 a step, seen through noise."""
    rng, state, seen = np.random.default_rng(0), 0.0, []
    for _ in range(STEPS):
        state = 0.8 * state + rng.normal()
        seen.append(state + 0.7 * rng.normal())
    return np.array(seen)


def by_filtering(parameters, ys):
    decay, drive, noise = jnp.tanh(parameters[0]), *jnp.exp(parameters[1:])

    def step(belief, y):
        mean, variance = belief
        surprise, spread = y - mean, variance + noise
        gain = variance / spread
        belief = decay * (mean + gain * surprise), decay**2 * (1 - gain) * variance + drive
        return belief, (jnp.log(2 * np.pi * spread) + surprise**2 / spread) / 2

    return jnp.sum(lax.scan(step, (0.0, drive / (1 - decay**2)), ys)[1])


def by_the_joint_density(parameters, ys):
    decay, drive, noise = np.tanh(parameters[0]), *np.exp(parameters[1:])
    lags = abs(np.arange(STEPS)[:, None] - np.arange(STEPS))
    covariance = drive / (1 - decay**2) * decay**lags + noise * np.eye(STEPS)
    return -scipy.stats.multivariate_normal.logpdf(ys, cov=covariance)


def test_a_compiled_hessian_goes_into_trust_exact():
    ys, start = observations(), np.array([0.5, 0.0, 0.0])
    found = scipy.optimize.minimize(
        ft.jit(by_filtering),
        start,
        (ys,),
        method="trust-exact",
        jac=ft.jit(ft.grad(by_filtering)),
        hess=ft.jit(ft.hessian(by_filtering)),
    )
    expected = scipy.optimize.minimize(by_the_joint_density, start, (ys,), method="L-BFGS-B")
    assert found.success and found.nit < 15
    close(found.fun, expected.fun, rtol=1e-8)
    close(found.x, expected.x, rtol=0, atol=1e-3)

    f, steps = lambda step: by_the_joint_density(found.x + step, ys), 1e-3 * np.eye(3)
    curvature = [[f(a + b) - f(a - b) - f(b - a) + f(-a - b) for a in steps] for b in steps]
    close(found.hess, np.array(curvature) / 4e-6, rtol=1e-4, atol=1e-4)
