"""Fits the four rates of a predator-prey model to noisy counts, and plots the fit.

The solver is a loop inside a loop. `jacfwd` differentiates through both, `jit` compiles the lot
into one native function, and SciPy's least-squares solver calls it like any other.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import functrans as ft
import functrans.numpy as jnp
from functrans import lax

NAMES = ("prey births", "predation", "predator deaths", "predator births")
TRUE_RATES = np.array([1.1, 0.4, 0.4, 0.1])
GUESS = np.array([0.9, 0.3, 0.5, 0.15])
START = np.array([10.0, 4.0])
TIMES = np.linspace(0, 30, 61)
NOISE = 0.1
STEPS_PER_SAMPLE = 10


def growth(state, rates):
    """The Lotka-Volterra equations."""
    prey, predators = state
    return state * jnp.stack([rates[0] - rates[1] * predators, rates[3] * prey - rates[2]])


def runge_kutta(state, rates, dt):
    k1 = growth(state, rates)
    k2 = growth(state + dt / 2 * k1, rates)
    k3 = growth(state + dt / 2 * k2, rates)
    k4 = growth(state + dt * k3, rates)
    return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def simulate(rates, times):
    """The populations at each of `times`, starting from time 0."""

    def advance(state, interval):
        step = lambda _, state: runge_kutta(state, rates, interval / STEPS_PER_SAMPLE)
        state = lax.fori_loop(0, STEPS_PER_SAMPLE, step, state)
        return state, state

    return lax.scan(advance, START, np.diff(times, prepend=0))[1]


def noisy_counts():
    """Made with SciPy's solver, so that the fit does not merely agree with itself."""
    exact = solve_ivp(lambda _, y: growth(y, TRUE_RATES), (0, 30), START, t_eval=TIMES, rtol=1e-9)
    return exact.y.T * np.random.default_rng(0).lognormal(0, NOISE, (len(TIMES), 2))


def fit(counts):
    """The rates, and their standard errors."""

    def residuals(rates):
        return jnp.ravel(jnp.log(simulate(rates, TIMES) / counts)) / NOISE

    result = least_squares(
        ft.jit(residuals), GUESS, ft.jit(ft.jacfwd(residuals)), bounds=(0, np.inf)
    )
    return result.x, np.sqrt(np.diag(np.linalg.inv(result.jac.T @ result.jac)))


def plot(counts, rates, path):
    times = np.linspace(0, TIMES[-1], 600)
    guessed, fitted = simulate(GUESS, times), simulate(rates, times)
    figure = Figure(figsize=(8, 5), layout="constrained")
    panels = figure.subplots(2, sharex=True)
    for k, (panel, species) in enumerate(zip(panels, ("prey", "predators"))):
        panel.plot(times, guessed[:, k], "--", color="0.7", label="first guess")
        panel.plot(times, fitted[:, k], color="C0", label="fit")
        panel.plot(TIMES, counts[:, k], ".", color="black", label="noisy counts")
        panel.set(ylabel=species, ylim=(0, None))
    panels[1].set_xlabel("time")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="fit_ode.png", help="where to save the plot")
    path = parser.parse_args().plot

    counts = noisy_counts()
    rates, errors = fit(counts)
    for name, rate, error, truth in zip(NAMES, rates, errors, TRUE_RATES):
        print(f"{name:>16}: {rate:.4f} ± {error:.4f}   (true value {truth})")
    plot(counts, rates, path)
    print(f"Saved {path}")
    if not np.all(np.abs(rates - TRUE_RATES) < 4 * errors):
        raise SystemExit("The fit missed the true rates by over four standard errors.")


if __name__ == "__main__":
    main()
