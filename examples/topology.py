"""Finds the stiffest beam that uses 40% of a rectangle, on a mesh of 100,000 unknowns.

The stiffness matrix is assembled from traced values and solved inside `jit`. `grad` goes through
the filter, the assembly and the solve, and reuses the factors, so there is no adjoint to derive.
The method is SIMP with optimality criteria.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, sparse

VOLUME, PENALTY, POISSON = 0.4, 3, 0.3
#: The stiffness of empty space, and the most that a density may change in one step.
VOID, MOVE = 1e-6, 0.2
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def element_stiffness():
    """That of a unit square in plane stress, by Gauss's rule on its bilinear shape functions."""
    law = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]]) / (1 - POISSON**2)
    signs, total = 2 * CORNERS - 1, np.zeros((8, 8))
    for point in signs / np.sqrt(3):
        dx, dy = (signs * (1 + signs * point)[:, ::-1] / 2).T
        strain = np.stack([[dx, 0 * dx], [0 * dy, dy], [dy, dx]]).transpose(0, 2, 1).reshape(3, 8)
        total += strain.T @ law @ strain / 4
    return total


def compliance_of(width, height):
    """Half of a beam on rollers, which is mirrored at its left edge and loaded at the top there."""
    is_free = np.ones((width + 1, height + 1, 2), bool)
    is_free[0, :, 0] = is_free[-1, 0, 1] = False
    numbers = np.where(is_free, is_free.cumsum().reshape(is_free.shape) - 1, -1)
    unknowns = np.concatenate([numbers[i : i + width, j : j + height] for i, j in CORNERS], -1)
    rows, columns = np.broadcast_arrays(unknowns[..., :, None], unknowns[..., None, :])
    kept, size = np.flatnonzero((rows >= 0) & (columns >= 0)), is_free.sum()
    load = np.where(np.arange(size) == numbers[0, -1, 1], -1.0, 0)
    print(f"{size:,} unknowns")

    def compliance(density):
        values = (VOID + density**PENALTY)[..., None, None] * element_stiffness()
        triplets = (x.ravel()[kept] for x in (values, rows, columns))
        return load @ sparse.solve(sparse.from_triplets(*triplets, (size, size)), load)

    return compliance


def smoothed(design):
    """A blur that is a share of the height wide, so that members do not thin with the mesh."""
    for _ in range(max(round((design.shape[1] / 50) ** 2), 1)):
        padded = jnp.pad(design, 1, mode="edge")
        design = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
        design = (design[:, :-2] + design[:, 1:-1] + design[:, 2:]) / 3
    return design


def improved(design, slope):
    """Move material to where it helps most, at a price that bisection sets to keep the volume."""

    def at(log_price):
        wanted = design * jnp.sqrt(jnp.maximum(-slope, 0) / jnp.exp(log_price))
        return jnp.clip(jnp.clip(wanted, design - MOVE, design + MOVE), 1e-3, 1)

    def halve(_, ends):
        middle = ends.mean()
        return jnp.where(at(middle).mean() > VOLUME, ends.at[0].set(middle), ends.at[1].set(middle))

    return at(lax.fori_loop(0, 40, halve, jnp.array([-30.0, 30.0])).mean())


def plot(density, history, path):
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    beam, progress = figure.subplots(2, height_ratios=[1, 1])
    beam.imshow(np.concatenate([density[::-1], density]).T, "Greys", origin="lower")
    beam.set_axis_off()
    progress.semilogy(history)
    progress.set(xlabel="step", ylabel="compliance")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="topology.png", help="where to save the plot")
    parser.add_argument("--height", type=int, default=130, help="the elements across the beam")
    settings = parser.parse_args()
    shape = 3 * settings.height, settings.height
    compliance = compliance_of(*shape)

    @ft.jit
    def step(design):
        value, slope = ft.value_and_grad(lambda design: compliance(smoothed(design)))(design)
        return value, improved(design, slope)

    design, history = np.full(shape, VOLUME), []
    for number in range(50):
        value, design = step(design)
        history.append(float(value))
        if number % 10 == 0 or number == 49:
            print(f"step {number:2}: compliance {value:.1f}")
    plot(smoothed(design), history, settings.plot)
    print(f"Saved {settings.plot}")
    if not (history[-1] < history[0] / 4 and abs(design.mean() - VOLUME) < 1e-3):
        raise SystemExit("The beam is not four times as stiff as a uniform one of its weight.")


if __name__ == "__main__":
    main()
