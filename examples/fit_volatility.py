"""Fits a GARCH(1, 1) model with Student's t errors to share prices, by maximum likelihood.

The variance follows a recurrence, so the likelihood is a `scan`. `minimize` takes Newton steps on a
dict of parameters, and the exact Hessian at the optimum gives the standard errors.

Data: Google's daily prices from 2004 to 2008, from Matplotlib's sample data (goog.npz).
"""

import argparse

import numpy as np
import scipy.signal
import scipy.stats
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.flatten_util import ravel_pytree
from functrans.scipy import stats
from functrans.scipy.optimize import minimize

GUESS = {"mean": 0.0, "floor": 0.2, "reaction": 0.1, "memory": 0.8, "freedom": 6.0}
LOWER = {"mean": None, "floor": 1e-6, "reaction": 0.0, "memory": 0.0, "freedom": 2.1}


def variances(p, returns):
    def day(variance, change):
        surprise = (change - p["mean"]) ** 2
        return p["floor"] + p["reaction"] * surprise + p["memory"] * variance, variance

    return lax.scan(day, jnp.var(returns), returns)[1]


def misfit(p, returns):
    """The negative log-likelihood."""
    scale = jnp.sqrt(variances(p, returns) * (1 - 2 / p["freedom"]))
    return -jnp.sum(stats.t.logpdf(returns, p["freedom"], p["mean"], scale))


def misfit_by_scipy(p, returns):
    inflow = p["floor"] + p["reaction"] * (returns[:-1] - p["mean"]) ** 2
    variance = scipy.signal.lfilter([1], [1, -p["memory"]], [returns.var(), *inflow])
    scale = np.sqrt(variance * (1 - 2 / p["freedom"]))
    return -scipy.stats.t.logpdf(returns, p["freedom"], p["mean"], scale).sum()


def plot(dates, returns, p, path):
    scale = np.sqrt(variances(p, returns) * (1 - 2 / p["freedom"]))
    low, high = scipy.stats.t.interval(0.95, p["freedom"], p["mean"], scale)
    figure = Figure(figsize=(8, 4), layout="constrained")
    panel = figure.subplots()
    panel.fill_between(dates, low, high, alpha=0.3, label="fitted 95% interval, a day ahead")
    panel.plot(dates, returns, ".", color="black", markersize=2, label="Google's shares")
    panel.set_ylabel("daily return (%)")
    figure.legend(loc="outside upper center", ncols=2)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="fit_volatility.png", help="where to save it")
    path = parser.parse_args().plot

    prices = get_sample_data("goog.npz")["price_data"]
    returns = 100 * np.diff(np.log(prices["adj_close"]))
    start = minimize(misfit, GUESS, (returns,), method="L-BFGS-B", lower=LOWER).x
    fit = minimize(misfit, start, (returns,), method="trust-exact")
    best, unravel = ravel_pytree(fit.x)
    covariance = np.linalg.inv(ft.jit(ft.hessian(lambda x: misfit(unravel(x), returns)))(best))
    errors = np.sqrt(np.diag(covariance))
    for name in GUESS:
        print(f"{name:>9}: {fit.x[name]:.4f} ± {unravel(errors)[name]:.4f}")
    plot(prices["date"][1:], returns, fit.x, path)
    print(f"Saved {path}")

    # A move of t standard errors along a column of the covariance must cost t² / 2.
    moves = [t * column / error for column, error in zip(covariance, errors) for t in (-0.01, 0.01)]
    costs = [misfit_by_scipy(unravel(best + move), returns) - fit.fun for move in moves]
    if not np.allclose(costs, 0.01**2 / 2, rtol=0.03, atol=0):
        raise SystemExit("SciPy's likelihood does not have this optimum and these errors.")


if __name__ == "__main__":
    main()
