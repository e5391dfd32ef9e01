"""What a call across the border with Numba costs, and a progress bar: python -m bench.interop"""

import io
import sys
import timeit

import numba
import numpy as np

import functrans as ft
import functrans.numpy as jnp
from functrans import interop, lax

CALLS = 1_000_000
LIMIT_NS = 200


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


def compare(title, ours, other, reference):
    np.testing.assert_allclose(ours(), reference(), rtol=1e-7)
    a, b = (min(timeit.repeat(f, number=1, repeat=7)) / CALLS * 1e9 for f in (ours, reference))
    print(f"{title:34}{a:7.1f} ns    {other:24}{b:7.1f} ns    ratio {a / b:.2f}")
    return a


def main():
    exported = interop.to_numba(ft.grad(rosenbrock), np.ones(3))
    cost = compare("to_numba gradient", descent(exported), "by hand in Numba", descent(by_hand))
    fused = lambda x: jnp.stack([0.6 * x[0] - 0.8 * x[1], 0.8 * x[0] + 0.6 * x[1]])
    kernel = interop.from_numba(turn, lambda x: x)
    compare("from_numba kernel in a loop", iterated(kernel), "the same, fused", iterated(fused))
    watched = iterated(fused, ft.debug.fori_loop, file=io.StringIO())
    compare("a step with a progress bar", watched, "without", iterated(fused))
    if cost >= LIMIT_NS:
        sys.exit(f"a to_numba call takes {cost:.0f} ns, and the limit is {LIMIT_NS}")


if __name__ == "__main__":
    main()
