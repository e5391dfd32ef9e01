"""Values and derivatives of functions with parameters, from functrans and from mpmath.

A result may be off by its tolerance, plus what moving each argument by a few units in its last
place would do. That second part is what matters near a root, or where a function is steep. A
second derivative is measured beside the first ones, each in proportion to its arguments.
"""

import itertools
import math
from functools import cache

import mpmath as mp
import numpy as np

import functrans as ft
from tests.edges.audit import partial_derivative

STEP_BITS, MOVED_ULPS = 100, 16


def shared(x):
    """The nearest float32 if that is much like `x`, so that both widths meet the same point."""
    near = float(np.float32(x)) if 1e-30 < abs(x) < 1e30 else x
    return x if near.is_integer() and not float(x).is_integer() and abs(x) < 1e7 else near


def orders_up_to(order, count):
    return [n for n in itertools.product(range(order + 1), repeat=count) if sum(n) <= order]


def differences(f, point, fixed, order):
    """By their orders in the arguments after the `fixed` ones: (partial, bound on its noise)."""
    head, point = [*map(mp.mpf, point[:fixed])], point[fixed:]
    exponents = [math.frexp(x)[1] for x in point]
    bits = order * (STEP_BITS + max(0, *(-e for e in exponents))) + max(0, *exponents) + 150
    steps = [mp.ldexp(1, e - STEP_BITS) for e in exponents]
    grid, table = orders_up_to(order, len(point)), {}
    # mpmath keeps its coefficients for each precision.
    with mp.workprec(bits + -bits % 128):
        values = {n: f(*head, *(x + k * h for x, k, h in zip(point, n, steps))) for n in grid}
        for orders in grid:
            below = itertools.product(*(range(k + 1) for k in orders))
            total = mp.fsum(
                (-1) ** (sum(orders) - sum(n)) * math.prod(map(math.comb, orders, n)) * values[n]
                for n in below
            )
            volume = mp.fprod(h**k for h, k in zip(steps, orders))
            table[orders] = total / volume, mp.ldexp(abs(values[orders]), 60 - bits) / volume
    return table


def derivatives(f, xs, fixed, order):
    """The first in reverse mode, and the second forward over that."""
    varied = range(fixed, len(xs))
    found = {(): f(*xs)}
    gradient = ft.grad(lambda *xs: f(*xs).sum(), tuple(varied))
    found |= {(i,): slope for i, slope in zip(varied, gradient(*xs))}
    for i in varied if order > 1 else ():
        row = partial_derivative(gradient, i, "f")(*xs)
        found |= {(i, j): curve for j, curve in zip(varied, row)}
    return found


def leeway(truth, orders, point, tolerance, eps):
    want, noise = truth[orders]

    def sensitivity(orders):
        raised = [(*orders[:i], k + 1, *orders[i + 1 :]) for i, k in enumerate(orders)]
        return sum(abs(x * truth[n][0]) for x, n in zip(point, raised))

    size = abs(want)
    if sum(orders) == 2:
        size += sensitivity((0,) * len(point)) / mp.fprod(
            abs(mp.mpf(x)) ** k for x, k in zip(point, orders)
        )
    return tolerance * size + MOVED_ULPS * eps * sensitivity(orders) + noise


def faults(f, reference, points, fixed=0, order=2, tolerance=2e-12, lost=(), run=lambda f: f):
    """A line for each result that is wrong, or is in range and not finite, unless it may be `lost`.

    There are no derivatives by the first `fixed` arguments.
    """
    points = [tuple(map(shared, map(float, np.atleast_1d(point)))) for point in points]
    truths = [differences(reference, point, fixed, order + 1) for point in points]
    lines = []
    for dtype in (np.float32, np.float64):
        with np.errstate(over="ignore"):
            xs = np.array(points).T.astype(dtype)
        info = np.finfo(dtype)
        eps, tiny, largest = float(info.eps), float(info.tiny), float(info.max)
        for path, values in run(lambda *xs: derivatives(f, xs, fixed, order))(*xs).items():
            assert values.dtype == dtype
            orders = tuple(path.count(i) for i in range(fixed, len(xs)))
            relative = max(200 * eps, tolerance * 30 ** len(path))
            for point, held, got, truth in zip(points, xs.T.tolist(), values.tolist(), truths):
                want = truth[orders][0]
                may_be_lost = len(path) > 1 or abs(want) > largest / 4 or point in lost
                if tuple(held) != point or (may_be_lost and not math.isfinite(got)):
                    continue
                if (
                    not abs(got - want)
                    <= leeway(truth, orders, point[fixed:], relative, eps) + 200 * tiny
                ):
                    lines.append(f"{info.dtype} {point} by {path}: {got}, not {mp.nstr(want, 17)}")
    return lines


def _fraction(first, level):
    """`1 / (first + a₁ / (b₁ + ...))` by Lentz's method, where `level(n)` is `(aₙ, bₙ)`."""
    total, c, d = first, first, 0
    for n in itertools.count(1):
        a, b = level(n)
        c, d = b + a / c, 1 / (b + a * d)
        total *= c * d
        if abs(c * d - 1) < 16 * mp.eps:
            return 1 / total


@cache
def gamma_tails(a, x):
    """The lower and the upper one. mpmath's own function gives up on large shapes."""
    term = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1))
    if x > a + 10 * mp.sqrt(a) + 60:
        upper = a * term * _fraction(x - a + 1, lambda n: (n * (a - n), x - a + 2 * n + 1))
        return 1 - upper, upper
    with mp.extraprec(256):
        term = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1))
        lower = term * mp.mp.hypsum(1, 1, "ZR", [1, a + 1], x, maxterms=10**6)
        return lower, 1 - lower


@cache
def beta_tails(a, b, x):
    """The lower and the upper one, from DLMF 8.17.8."""

    def lower(a, b, x, y):
        logarithm = a * mp.log(x) + b * mp.log(y) + mp.loggamma(a + b) - mp.loggamma(b)
        series = mp.mp.hypsum(2, 1, "RZR", [a + b, 1, a + 1], x, maxterms=10**6)
        return mp.exp(logarithm - mp.loggamma(a + 1)) * series

    # Take the side whose series is shorter, unless the other tail would be lost in 1 minus it.
    with mp.extraprec(256):
        is_lower = (a + b) * x < a + 60 if x < 0.5 else (a + b) * (1 - x) >= b + 60
        tail = lower(a, b, x, 1 - x) if is_lower else lower(b, a, 1 - x, x)
        return (tail, 1 - tail) if is_lower else (1 - tail, tail)
