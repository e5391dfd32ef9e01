"""Lets stones slide down real hills, in a Numba simulation whose force is a functrans gradient.

`to_numba` makes the slope of a smooth surface into a function that `@njit` code calls with no
Python in between. The energy that each stone loses must equal the work that its drag has done.

Data: the elevation model of the Jacksboro fault, Tennessee, from Matplotlib's sample data.
"""

import argparse

import numba
import numpy as np
import scipy.fft
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure

import functrans as ft
import functrans.numpy as jnp
from functrans.interop import to_numba

#: In metres and seconds. The slopes are gentle, so the motion is taken to be level.
EAST, NORTH, GRAVITY, DRAG, DT = 30_000.0, 31_800.0, 9.81, 0.03, 0.25
MODES, STEPS = 16, 4000


def surface(elevation):
    """The height at any point, from the longest waves of a map whose first row is its north."""
    amplitudes = scipy.fft.dctn(elevation[::-1].astype(float))[:MODES, :MODES] / elevation.size
    amplitudes[0] /= 2
    amplitudes[:, 0] /= 2
    waves = np.pi * np.arange(MODES)
    return lambda x, y: jnp.cos(waves * y / NORTH) @ amplitudes @ jnp.cos(waves * x / EAST)


def simulator(height):
    slope = to_numba(ft.grad(height, (0, 1)), 0.0, 0.0)

    @numba.njit
    def simulate(starts):
        """Each stone's path, and the energy that is in its motion or that drag has taken."""
        paths, spent = np.empty((len(starts), STEPS, 2)), np.zeros(len(starts))
        for stone in range(len(starts)):
            x, y, u, v = starts[stone, 0], starts[stone, 1], 0.0, 0.0
            for step in range(STEPS):
                x, y = x + DT / 2 * u, y + DT / 2 * v
                east, north = slope(x, y)
                u, v = u - DT * GRAVITY * east, v - DT * GRAVITY * north
                x, y = x + DT / 2 * u, y + DT / 2 * v
                kept = np.exp(-DRAG * DT)
                spent[stone] += (1 - kept**2) * (u * u + v * v) / 2
                u, v = kept * u, kept * v
                paths[stone, step, 0], paths[stone, step, 1] = x, y
            spent[stone] += (u * u + v * v) / 2
        return paths, spent

    return simulate


def plot(height, paths, path):
    x, y = np.linspace(0, EAST, 150), np.linspace(0, NORTH, 150)
    heights = ft.vmap(ft.vmap(height, (0, None)), (None, 0))(x, y)
    figure = Figure(figsize=(7, 6), layout="constrained")
    panel = figure.subplots()
    land = panel.contourf(x / 1000, y / 1000, heights, 20, cmap="YlOrBr")
    figure.colorbar(land, label="smoothed height (m)")
    panel.plot(*paths.T / 1000, color="C0", linewidth=0.8)
    panel.plot(*paths[:, -1].T / 1000, ".", color="black")
    panel.set(xlabel="east (km)", ylabel="north (km)", title="Paths, and where they end")
    panel.set(xlim=(0, EAST / 1000), ylim=(0, NORTH / 1000), aspect="equal")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="sliding_stones.png", help="where to save it")
    path = parser.parse_args().plot

    height = surface(get_sample_data("jacksboro_fault_dem.npz")["elevation"])
    starts = np.random.default_rng(0).uniform(0, [EAST, NORTH], (200, 2))
    paths, spent = simulator(height)(starts)
    drops = ft.vmap(height)(*starts.T) - ft.vmap(height)(*paths[:, -1].T)
    imbalance = np.abs(drops - spent / GRAVITY).max()
    print(f"The mean drop is {drops.mean():.0f} m. Energy balances to {imbalance:.1e} m")
    plot(height, paths, path)
    print(f"Saved {path}")
    if not (drops.mean() > 10 and imbalance < 0.01):
        raise SystemExit("The stones' energy does not balance.")


if __name__ == "__main__":
    main()
