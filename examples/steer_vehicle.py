"""Steers a car through a double lane change, from a C program with no Python in it.

The cost of a plan of steering angles is a `scan` over a bicycle model. `to_c` exports it with its
gradient, and steer_vehicle.c improves the plan before each step of its own simulation: this is
model predictive control. It needs `cc`.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import functrans as ft
import functrans.numpy as jnp
from functrans import interop, lax

HORIZON, STEP = 20, 0.1  # The same as in the C program.
WHEELBASE, SPEED = 2.7, 10.0


def lane(x):
    """How far to the left the car should be, in metres."""
    return 1.75 * (jnp.tanh((x - 35) / 6) - jnp.tanh((x - 80) / 6))


def cost(plan, car):
    def step(pose, angle):
        x, y, heading = pose
        turn = STEP * SPEED / WHEELBASE * jnp.tan(angle)
        x += STEP * SPEED * jnp.cos(heading + turn / 2)
        y += STEP * SPEED * jnp.sin(heading + turn / 2)
        return (x, y, heading + turn), y - lane(x)

    _, errors = lax.scan(step, (car["x"], car["y"], car["heading"]), plan)
    changes = jnp.diff(plan, prepend=car["angle"][None])
    return jnp.sum(errors**2) + 30 * jnp.sum(changes**2)


def drive(folder):
    """Export, build and run. The rows are x, y, the steering angle and the microseconds spent."""
    car = dict.fromkeys(["x", "y", "heading", "angle"], np.float64(0))
    exported = interop.to_c(ft.grad(cost), np.zeros(HORIZON), car, name="slope", folder=folder)
    print(exported.header_file.read_text())
    source, program = Path(__file__).with_suffix(".c"), Path(folder, "steer")
    build = ["cc", "-O2", "-I", folder, source, exported.object_file, "-lm", "-o", program]
    subprocess.run(build, check=True)
    return np.loadtxt(subprocess.check_output([program], text=True).splitlines()).T


def plot(x, y, angle, path):
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    road, wheel = figure.subplots(2, sharex=True)
    road.plot(x, lane(x), color="0.8", linewidth=8, label="the lane")
    road.plot(x, y, label="the car")
    road.set(ylabel="metres to the left")
    road.legend()
    wheel.plot(x, np.degrees(angle))
    wheel.set(xlabel="metres along the road", ylabel="steering, degrees")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="steer_vehicle.png", help="where to save it")
    path = parser.parse_args().plot

    with tempfile.TemporaryDirectory() as folder:
        x, y, angle, microseconds = drive(folder)
    # The car starts a metre off its lane.
    error = np.abs(y - lane(x))[x > 20].max()
    print(f"Planning took {np.median(microseconds):.0f} µs a step.")
    print(f"The car kept within {100 * error:.1f} cm of its lane for {x[-1] - 20:.0f} m.")
    plot(x, y, angle, path)
    print(f"Saved {path}")
    if not (error < 0.1 and x[-1] > 110):
        raise SystemExit("The car left its lane.")


if __name__ == "__main__":
    main()
