"""What a call across the border with Numba costs, and a progress bar."""

import io
import timeit

import numba
import numpy as np

import functrans as ft
import functrans.numpy as jnp
from bench.harness.tables import Table
from bench.workloads import is_chosen
from functrans import interop, lax

CALLS = 1_000_000
LIMIT_NS = 200
ROWS = ("to_numba", "from_numba", "progress_bar")
METHOD = (
    "Nanoseconds for one step of a long loop. `to_numba` is an `@njit` loop that calls the "
    "gradient of Rosenbrock's function of three numbers, beside that gradient written in Numba, "
    f"and must stay under {LIMIT_NS}. The others are a compiled `fori_loop` that turns a point, "
    "beside the plain loop."
)


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@numba.njit
def by_hand(x):
    slope = np.zeros_like(x)
    for i in range(len(x) - 1):
        gap = x[i + 1] - x[i] ** 2
        slope[i] += -400 * x[i] * gap - 2 * (1 - x[i])
        slope[i + 1] += 200 * gap
    return slope


def descent(gradient):
    @numba.njit
    def run():
        x = np.array([-1.2, 1.0, 0.5])
        for _ in range(CALLS):
            slope = gradient(x)
            for i in range(3):
                x[i] -= 1e-6 * slope[i]
        return x

    return run


@numba.njit
def turn(x, out):
    out[0], out[1] = 0.6 * x[0] - 0.8 * x[1], 0.8 * x[0] + 0.6 * x[1]


def iterated(step, loop=lax.fori_loop, **options):
    return ft.jit(lambda: loop(0, CALLS, lambda _, x: step(x), jnp.ones(2), **options))


def pairs():
    """For each row, a loop that crosses a border and the same loop with no border."""
    fused = lambda x: jnp.stack([0.6 * x[0] - 0.8 * x[1], 0.8 * x[0] + 0.6 * x[1]])
    exported = interop.to_numba(ft.grad(rosenbrock), np.ones(3))
    imported = interop.from_numba(turn, lambda x: x)
    watched = iterated(fused, ft.debug.fori_loop, file=io.StringIO())
    loops = [
        (descent(exported), descent(by_hand)),
        (iterated(imported), iterated(fused)),
        (watched, iterated(fused)),
    ]
    return dict(zip(ROWS, loops))


def measure(prefixes):
    if not (names := [name for name in ROWS if is_chosen(name, prefixes)]):
        return
    table = Table("Numba both ways, and a progress bar", METHOD, ["ns", "reference ns"])
    loops = pairs()
    for name in names:
        with table.attempt(name):
            np.testing.assert_allclose(*(loop() for loop in loops[name]), rtol=1e-7)
            best = [min(timeit.repeat(loop, number=1, repeat=7)) for loop in loops[name]]
            table.rows[name] = [seconds / CALLS * 1e9 for seconds in best]
    cost = table.figures("ns").get("to_numba", 0)
    table.claim(cost < LIMIT_NS, f"a to_numba call takes {cost:.0f} ns")
    yield table
