"""Samples a Bayesian regression by Hamiltonian Monte Carlo, and checks it against exact answers.

A chain is a `scan` of leapfrog loops around `grad`. `vmap` runs four, and `jit` compiles them all.

Data: 442 diabetes patients, from Efron, Hastie, Johnstone and Tibshirani (2004), "Least Angle
Regression", Annals of Statistics, as scikit-learn ships them.
"""

import argparse

import numpy as np
import scipy.stats
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, random
from functrans.scipy.optimize import minimize

CHAINS, WARM_UP, DRAWS = 4, 200, 2000
LEAPS, STEP = 5, 0.3


def energy(theta, x, y):
    """Minus the log posterior, with flat priors on the weights and on the log of the noise."""
    weights, log_noise = theta[:-1], theta[-1]
    return len(y) * log_noise + jnp.sum((y - x @ weights) ** 2) * jnp.exp(-2 * log_noise) / 2


def chain(potential, key, start):
    force = ft.grad(lambda q: -potential(q))
    total = lambda q, p: potential(q) + p @ p / 2

    def leap(_, state):
        q, p = state
        q = q + STEP / 2 * p
        p = p + STEP * force(q)
        return q + STEP / 2 * p, p

    def draw(q, key):
        kick, coin = random.split(key)
        p = random.normal(kick, q.shape)
        proposal = lax.fori_loop(0, LEAPS, leap, (q, p))
        accepted = jnp.log(random.uniform(coin)) < total(q, p) - total(*proposal)
        q = jnp.where(accepted, proposal[0], q)
        return q, (q, accepted)

    return lax.scan(draw, start, random.split(key, WARM_UP + DRAWS))[1]


def sample(x, y):
    """Draws of the weights. The Hessian at the mode makes the posterior nearly round."""
    mode = minimize(energy, np.zeros(x.shape[1] + 1), (x, y), method="trust-exact").x
    root = np.linalg.cholesky(np.linalg.inv(ft.hessian(energy)(mode, x, y)))
    run = lambda key: chain(lambda q: energy(mode + root @ q, x, y), key, jnp.zeros_like(mode))
    points, accepted = ft.jit(ft.vmap(run))(random.split(random.key(0), CHAINS))
    print(f"Accepted {accepted.mean():.0%} of {accepted.size} proposals")
    return (mode + points[:, WARM_UP:] @ root.T).reshape(-1, mode.size)[:, :-1]


def exact_marginals(x, y):
    weights, (squares,), *_ = np.linalg.lstsq(x, y)
    freedom = len(y) - len(weights)
    scales = np.sqrt(squares / freedom * np.diag(np.linalg.inv(x.T @ x)))
    return [scipy.stats.t(freedom, weight, scale) for weight, scale in zip(weights, scales)]


def plot(names, draws, marginals, path):
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(2, 5).flat
    for panel, name, column, exact in zip(panels, names, draws.T, marginals):
        edges = panel.hist(column, 40, density=True, alpha=0.5, label="HMC")[1]
        panel.plot(edges, exact.pdf(edges), color="black", label="exact posterior")
        panel.set(xlabel=f"weight of {name}", yticks=[])
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="hmc.png", help="where to save the plot")
    path = parser.parse_args().plot

    data = load_diabetes()
    x = np.column_stack([scipy.stats.zscore(data.data), np.ones(len(data.data))])
    y = scipy.stats.zscore(data.target)
    draws, marginals = sample(x, y), exact_marginals(x, y)
    gap = max(scipy.stats.kstest(c, exact.cdf).statistic for c, exact in zip(draws.T, marginals))
    print(f"The largest gap from an exact distribution function is {gap:.3f}")
    plot(data.feature_names, draws, marginals, path)
    print(f"Saved {path}")
    if not gap < 0.03:
        raise SystemExit("The draws do not follow the exact posterior.")


if __name__ == "__main__":
    main()
