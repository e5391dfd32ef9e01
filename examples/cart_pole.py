"""Swings a pole up by pushing its cart, with the least effort, by collocation.

The states and forces at all the times are unknowns at once, and the laws of motion are constraints
between neighbours. `minimize` finds that their derivatives are banded, and hands them to SciPy's
trust-constr as sparse matrices.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp

import functrans as ft
import functrans.numpy as jnp
from functrans import sparse
from functrans.scipy.optimize import minimize

CART, BOB, LENGTH, GRAVITY, MAX_FORCE = 1.0, 0.3, 0.5, 9.81, 12.0
TIMES, DT = np.linspace(0, 2, 81, retstep=True)
#: The cart's place, the pole's angle from hanging down, and their speeds.
START, GOAL = np.zeros(4), np.array([1, np.pi, 0, 0])


def motion(state, force):
    _, angle, speed, spin = state
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    push = (force + BOB * sin * (LENGTH * spin**2 + GRAVITY * cos)) / (CART + BOB * sin**2)
    return jnp.stack([speed, spin, push, -(push * cos + GRAVITY * sin) / LENGTH])


def defects(plan):
    """What Simpson's rule misses in each interval, along a cubic, and what the two ends miss."""
    x, u = plan["states"], plan["forces"]
    slopes = ft.vmap(motion)(x, u)
    middles = (x[:-1] + x[1:]) / 2 + DT / 8 * (slopes[:-1] - slopes[1:])
    between = ft.vmap(motion)(middles, (u[:-1] + u[1:]) / 2)
    steps = DT / 6 * (slopes[:-1] + 4 * between + slopes[1:])
    return x[0] - START, x[1:] - x[:-1] - steps, x[-1] - GOAL


def effort(plan):
    return jnp.trapezoid(plan["forces"] ** 2, dx=DT)


def replayed(forces):
    """The last state by SciPy's integrator, so that the plan does not merely agree with itself."""
    compiled = ft.jit(motion)
    slope = lambda t, state: compiled(state, np.interp(t, TIMES, forces))
    return solve_ivp(slope, TIMES[[0, -1]], START, rtol=1e-9, atol=1e-9).y[:, -1]


def plot(plan, path):
    figure = Figure(figsize=(8, 6), layout="constrained")
    scene, panel = figure.subplots(2, height_ratios=[2, 1])
    for time, (place, angle, *_) in zip(TIMES[::2], plan["states"][::2]):
        ends = [place, place + LENGTH * np.sin(angle)], [0, -LENGTH * np.cos(angle)]
        scene.plot(*ends, "-o", color=(time / 2, 0.3, 1 - time / 2), markevery=[1], alpha=0.7)
    scene.set(aspect="equal", xlabel="place (m)", title="The pole, from blue to red")
    panel.plot(TIMES, plan["forces"])
    panel.set(xlabel="time (s)", ylabel="force (N)")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="cart_pole.png", help="where to save the plot")
    path = parser.parse_args().plot

    guess = {"states": np.linspace(START, GOAL, len(TIMES)), "forces": np.zeros(len(TIMES))}
    print(sparse.jacobian(defects).colouring(guess))
    found = minimize(
        effort,
        guess,
        constraints={"type": "eq", "fun": defects},
        lower={"states": None, "forces": -MAX_FORCE},
        upper={"states": None, "forces": MAX_FORCE},
    )
    miss = np.abs(replayed(found.x["forces"]) - GOAL).max()
    print(
        f"Effort {found.fun:.2f} after {found.nit} steps. A replay ends {miss:.1e} from the goal."
    )
    plot(found.x, path)
    print(f"Saved {path}")
    if not (found.success and miss < 0.01):
        raise SystemExit("The pole does not end upright.")


if __name__ == "__main__":
    main()
