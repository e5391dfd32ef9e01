"""Follows a comet round the Sun by Taylor series of order 20, to machine precision.

If the state has a series, `jet` gives that of its rate of change, and integrating that makes one
more coefficient right. The last coefficients then say how long a step the series can bear.
"""

import argparse

import mpmath
import numpy as np
from matplotlib.figure import Figure

import functrans as ft
import functrans.numpy as jnp
from functrans import lax

ORDER, ECCENTRICITY, PERIOD = 20, 0.75, 2 * np.pi
#: The place and the velocity furthest from the Sun, on an ellipse whose half-length is 1.
START = np.array([1 + ECCENTRICITY, 0, 0, np.sqrt((1 - ECCENTRICITY) / (1 + ECCENTRICITY))])
TOLERANCE = 1e-13


def motion(state):
    place, velocity = state[:2], state[2:]
    return jnp.concatenate([velocity, -place * (place @ place) ** -1.5])


def series_from(state):
    """The coefficients of the solution through `state`, from degree 1 on."""

    def improved(_, terms):
        rate, rest = ft.jet(motion, (state,), (terms,), factorial_scaled=False)
        return jnp.stack([rate, *rest[:-1]]) / np.arange(1, ORDER + 1)[:, None]

    return lax.fori_loop(0, ORDER, improved, jnp.zeros((ORDER, state.size)))


@ft.jit
def step(time, state):
    terms = series_from(state)
    sizes = jnp.abs(terms[-2:]).max(axis=1)
    reach = jnp.min((1e-17 / sizes) ** (1 / np.array([ORDER - 1, ORDER])))
    end = jnp.minimum(time + reach, PERIOD)
    return end, state + (end - time) * jnp.polyval(terms[::-1], end - time)


def exact_place(time):
    """By Kepler's equation, in 30 digits."""
    with mpmath.workdps(30):
        miss = lambda angle: angle + ECCENTRICITY * mpmath.sin(angle) - time
        angle = mpmath.findroot(miss, (0, 7), "anderson")
        width = mpmath.sqrt(1 - ECCENTRICITY**2)
        return float(mpmath.cos(angle) + ECCENTRICITY), float(width * mpmath.sin(angle))


def plot(times, places, errors, path):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    sky, panel = figure.subplots(1, 2)
    sky.plot(*places.T, "o", markersize=4)
    sky.plot(0, 0, "*", markersize=14, color="orange")
    sky.set(aspect="equal", adjustable="datalim", title=f"One orbit in {len(times)} steps")
    panel.plot(times, errors, "o-", markersize=3)
    panel.set(xlabel="time", title="The distance from Kepler's solution")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="orbit.png", help="where to save the plot")
    path = parser.parse_args().plot

    time, state, times, places = np.float64(0), START, [], []
    while time < PERIOD:
        time, state = step(time, state)
        times.append(float(time))
        places.append(state[:2])
    errors = np.linalg.norm(np.subtract(places, [*map(exact_place, times)]), axis=1)
    print(f"One orbit took {len(times)} steps, and stayed within {errors.max():.1e} of Kepler's.")
    plot(times, np.array(places), errors, path)
    print(f"Saved {path}")
    if not errors.max() < TOLERANCE:
        raise SystemExit(f"That is more than {TOLERANCE:.0e}.")


if __name__ == "__main__":
    main()
