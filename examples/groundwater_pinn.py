"""Trains a physics-informed network to find the flow of groundwater under real hills.

The hydraulic head obeys Laplace's equation. It equals the height of the land at the top, and no
water crosses the sides or the bottom. The loss holds the network's `laplacian`, so training takes
third derivatives. Adam starts and BFGS finishes. A Fourier series gives the exact answer.

Data: the elevation model of the Jacksboro fault, Tennessee, from Matplotlib's sample data.
"""

import argparse
from itertools import pairwise

import numpy as np
import scipy.fft
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, optimizers
from functrans.scipy.optimize import minimize

#: Lengths are in units of the section's width, and heads in units of the land's spread.
DEPTH, WIDTH_KM = 0.3, 30.0
WAVES = np.pi * np.arange(6)
SIZES = (2, 8, 8, 1)


def network(layers, point):
    x, z = point
    # Even about both sides and the bottom, so that no water can cross them.
    hidden = jnp.stack([jnp.cos(np.pi * x), 2 * (z / DEPTH) ** 2 - 1])
    for weights, bias in layers[:-1]:
        hidden = jnp.tanh(hidden @ weights + bias)
    return (hidden @ layers[-1][0] + layers[-1][1])[0]


def exact(amplitudes, points):
    x, z = points.T[..., None]
    return np.cos(WAVES * x) * np.cosh(WAVES * z) / np.cosh(WAVES * DEPTH) @ amplitudes


def grid(columns, heights):
    return np.stack(np.meshgrid(np.linspace(0, 1, columns), heights), -1).reshape(-1, 2)


def train(surface, heights):
    inside = grid(24, np.linspace(0, DEPTH, 8))

    def loss(layers):
        head = lambda point: network(layers, point)
        laplacians = ft.vmap(ft.laplacian(head))(inside)
        return jnp.mean((laplacians / 50) ** 2) + jnp.mean((ft.vmap(head)(surface) - heights) ** 2)

    rng = np.random.default_rng(0)
    layers = [(rng.normal(0, m**-0.5, (m, n)), np.zeros(n)) for m, n in pairwise(SIZES)]
    adam = optimizers.adam(optimizers.cosine_decay_schedule(0.02, 1000))

    def step(_, carry):
        layers, state = carry
        updates, state = adam.update(ft.grad(loss)(layers), state)
        return optimizers.apply_updates(layers, updates), state

    layers, _ = ft.jit(lambda x: lax.fori_loop(0, 1000, step, (x, adam.init(x))))(layers)
    return minimize(loss, layers, method="BFGS", options={"maxiter": 700}).x


def plot(points, heads, errors, path):
    x, z = WIDTH_KM * (points - [0, DEPTH]).T
    figure = Figure(figsize=(8, 5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    figure.colorbar(top.tricontourf(x, z, heads, 20), label="the network's head (m)")
    limit = np.abs(errors).max()
    shading = bottom.tricontourf(x, z, errors, 20, cmap="RdBu", vmin=-limit, vmax=limit)
    figure.colorbar(shading, label="its error (m)")
    figure.supylabel("height below the surface (km)", fontsize="medium")
    bottom.set_xlabel("distance east (km)")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="groundwater_pinn.png", help="where to save it")
    path = parser.parse_args().plot

    land = get_sample_data("jacksboro_fault_dem.npz")["elevation"][170].astype(float)
    # The water table follows the land's longest waves.
    amplitudes = scipy.fft.dct((land - land.mean()) / land.std())[: len(WAVES)] / len(land)
    surface, points = grid(48, [DEPTH]), grid(101, np.linspace(0, DEPTH, 31))
    layers = train(surface, exact(amplitudes, surface))
    heads = ft.vmap(network, (None, 0))(layers, points) * land.std()
    errors = heads - exact(amplitudes, points) * land.std()
    print(f"The head spans {np.ptp(heads):.0f} m. The worst error is {np.abs(errors).max():.2f} m")
    plot(points, heads + land.mean(), errors, path)
    print(f"Saved {path}")
    if not np.abs(errors).max() < 0.02 * np.ptp(heads):
        raise SystemExit("The network is over 2% from the exact solution.")


if __name__ == "__main__":
    main()
