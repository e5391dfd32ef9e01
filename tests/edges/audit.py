"""Every partial derivative up to the third, from functrans and from mpmath."""

import itertools
import math
from functools import cache

import mpmath as mp
import numpy as np

import functrans as ft
import functrans.numpy as jnp

ORDER = 3
#: The mode of each successive derivative: forward or reverse.
MODES = ["fff", "rrr", "rfr"]


def partial_derivative(f, position, mode):
    def derivative(*xs):
        def along(x):
            return f(*xs[:position], x, *xs[position + 1 :])

        ones = jnp.ones_like(xs[position])
        if mode == "f":
            return ft.jvp(along, (xs[position],), (ones,))[1]
        return ft.vjp(along, xs[position])[1](ones)[0]

    return derivative


def partials(f, xs, modes):
    """Of an elementwise function, by the positions of the arguments in the order of taking."""
    tower = {(): f}
    for order in range(1, ORDER + 1):
        for path in itertools.product(range(len(xs)), repeat=order):
            tower[path] = partial_derivative(tower[path[:-1]], path[-1], modes[order - 1])
    return {path: g(*xs) for path, g in tower.items() if path}


@cache
def exact(f, point, dtype):
    """Partials by their order in each argument, or None where a real `f` is not real.

    They are forward differences, with enough bits to leave their noise under `dtype`'s range.
    """
    info = np.finfo(dtype)
    floor = info.nmant - info.minexp
    # At 0 and 1 many partials are exactly zero, so the step's own error must vanish too.
    scales = [floor if x in (0, 1) else max(0, -math.frexp(abs(x))[1]) for x in point]
    steps = [mp.ldexp(1, -scale - 4 * info.nmant) for scale in scales]
    grid = [n for n in itertools.product(range(ORDER + 1), repeat=len(point)) if sum(n) <= ORDER]
    span = max(scales) + max(0, *(math.frexp(abs(x))[1] for x in point))
    with mp.workprec(2 * floor + ORDER * (span + 4 * info.nmant)):
        values = {
            n: f(*(mp.mpmathify(x) + k * h for x, k, h in zip(point, n, steps))) for n in grid
        }
        if info.dtype == dtype and any(mp.im(value) for value in values.values()):
            return None

        def difference(orders):
            total = mp.fsum(
                (-1) ** (sum(orders) - sum(n)) * math.prod(map(math.comb, orders, n)) * values[n]
                for n in grid
            )
            return complex(total / mp.fprod(h**k for h, k in zip(steps, orders)))

        return {orders: difference(orders) for orders in grid}


def faults(run, f, reference, points, dtype, ulps=200):
    """(finite and wrong, not finite though in range), each a set of (point, orders)."""
    xs = [np.array(column, dtype) for column in zip(*points)]
    results = run(lambda *xs: [partials(f, xs, modes) for modes in MODES])(*xs)
    info, wrong, lost = np.finfo(dtype), set(), set()
    eps, tiny, largest = float(info.eps), float(info.tiny), float(info.max)
    for i, point in enumerate(points):
        truth = exact(reference, tuple(x[i].item() for x in xs), np.dtype(dtype))
        for path, values in itertools.chain(*(r.items() for r in results)) if truth else ():
            assert values.dtype == dtype
            orders = tuple(map(path.count, range(len(xs))))
            got, want = complex(values[i]), truth[orders]
            size = math.hypot(want.real, want.imag)
            if not np.isfinite(got):
                if size < largest / 4:
                    lost.add((point, orders))
            elif not abs(got - want) <= ulps * (eps * min(size, largest) + tiny):
                wrong.add((point, orders))
    return wrong, lost
