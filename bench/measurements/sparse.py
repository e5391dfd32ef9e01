"""Sparse Jacobians and Hessians beside CasADi's, and how their preparation grows."""

import tempfile
import time
import tracemalloc
from unittest.mock import patch

import numpy as np
import scipy.sparse

import functrans as ft
import functrans.numpy as jnp
from bench.harness.tables import Table
from bench.harness.timing import median_seconds, require_agreement
from bench.workloads import is_chosen

NODES, POINTS = 2000, 2000
BESIDE = (
    f"The Jacobian of a cart-pole's trapezoidal defects at {NODES:,} times, and the Hessian of the "
    f"energy of {3 * POINTS:,} springs between {POINTS:,} points. `first` runs from the function "
    "to the first matrix, with no program cached. CasADi runs in its interpreter, as it does "
    "without a C compiler, on its own buffers. Each of its figures is the better of SX and MX."
)
SIDES, MAX_SECONDS, MAX_GB, MAX_GROWTH = (224, 708), 60, 4, 15
GROWTH = (
    "From a reaction-diffusion function on a square grid to its first Jacobian under `jit`: "
    "tracing, finding the pattern, colouring, compiling and one call. Memory is the peak that "
    f"`tracemalloc` sees, on a grid one wider. The larger must take under {MAX_SECONDS} s and "
    f"{MAX_GB} GB, and at most {MAX_GROWTH} times what the smaller takes."
)


def defects(xp, angle, speed, cart, pace, force):
    sin, cos = xp.sin(angle), xp.cos(angle)
    push = (force + sin * (speed**2 + cos)) / (1 + sin**2)
    pairs = (angle, speed), (speed, -push * cos - sin), (cart, pace), (pace, push)
    return [x[1:] - x[:-1] - 0.005 * (slope[1:] + slope[:-1]) for x, slope in pairs]


def strains(xp, *coordinates):
    rng = np.random.default_rng(0)
    i = rng.integers(POINTS, size=3 * POINTS)
    j = (i + rng.integers(1, 30, i.size)) % POINTS
    return [(xp.sqrt(sum((x[i] - x[j]) ** 2 for x in coordinates)) - 1) ** 2]


#: A function of some vectors, their number and length, and the order of its derivative.
PROBLEMS = {"sparse_jacobian": (defects, 5, NODES, 1), "sparse_hessian": (strains, 3, POINTS, 2)}


def ours(function, x, order):
    """Each of these gives a call that computes the matrix, and the matrix."""
    f = lambda x: jnp.concatenate(function(jnp, *x))
    derivative = ft.sparse.jacobian(f) if order == 1 else ft.sparse.hessian(lambda x: f(x).sum())
    compiled = ft.jit(derivative)
    return lambda: compiled(x), compiled(x).to_scipy()


def theirs(casadi, kind, function, x, order):
    symbols = kind.sym("x", x.size)
    y = casadi.vertcat(*function(casadi, *casadi.vertsplit(symbols, x.shape[1])))
    matrix = (
        casadi.jacobian(y, symbols) if order == 1 else casadi.hessian(casadi.sum1(y), symbols)[0]
    )
    buffer, evaluate = casadi.Function("f", [symbols], [matrix]).buffer()
    entries, (starts, rows) = np.zeros(matrix.nnz()), matrix.sparsity().get_ccs()
    buffer.set_arg(0, memoryview(x.ravel()))
    buffer.set_res(0, memoryview(entries))
    evaluate()
    found = scipy.sparse.csc_array((entries.copy(), rows, starts), matrix.shape)
    return lambda: (evaluate(), buffer, entries), found


def timed(prepare, *arguments):
    with (
        tempfile.TemporaryDirectory() as empty,
        patch.dict("os.environ", FUNCTRANS_CACHE_DIR=empty),
    ):
        start = time.perf_counter()
        return *prepare(*arguments), time.perf_counter() - start


def beside_casadi(names):
    import casadi

    ratios = ["CasADi / functrans", "CasADi / functrans, first"]
    columns = ["ms", "CasADi ms", ratios[0], "first s", "CasADi first s", ratios[1]]
    table = Table("Sparse derivatives beside CasADi", BESIDE, columns, ratios=ratios)
    for name in names:
        with table.attempt(name):
            function, count, length, order = PROBLEMS[name]
            x, probe = np.random.default_rng(1).normal(size=(2, count, length))
            call, matrix, first = timed(ours, function, x, order)
            rivals = [timed(theirs, casadi, k, function, x, order) for k in (casadi.SX, casadi.MX)]
            for _, expected, _ in rivals:
                require_agreement([matrix @ probe.ravel()], [expected @ probe.ravel()], name)
            run, their_run = median_seconds(call), min(median_seconds(r[0]) for r in rivals)
            their_first = min(r[2] for r in rivals)
            runs = [run * 1e3, their_run * 1e3, their_run / run]
            table.rows[name] = [*runs, first, their_first, their_first / first]
    return table


def reactions(xp, u, v):
    spread = lambda w: sum(xp.roll(w, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * w
    return [spread(u) + u * u * v - 4 * u, spread(v) + 3 * u - u * u * v]


def growth():
    table = Table("Preparing a large sparse Jacobian", GROWTH, ["s", "GB"])
    for side in SIDES:
        seconds = timed(ours, reactions, np.ones((2, side, side)), 1)[2]
        tracemalloc.start()
        ours(reactions, np.ones((2, side + 1, side + 1)), 1)
        table.rows[f"{2 * side**2:,} unknowns"] = [
            seconds,
            tracemalloc.get_traced_memory()[1] / 1e9,
        ]
        tracemalloc.stop()
    small, large = np.array([*table.rows.values()])
    table.claim(all(large < (MAX_SECONDS, MAX_GB)), "a million unknowns take too much")
    table.claim(all(large <= MAX_GROWTH * small), f"ten times the size costs {large / small} times")
    return table


def measure(prefixes):
    names = [name for name in (*PROBLEMS, "sparse_growth") if is_chosen(name, prefixes)]
    if names:
        # Imports and kernels are paid for once, by neither problem.
        ours(reactions, np.ones((2, 4, 4)), 1)
    if compared := [name for name in names if name in PROBLEMS]:
        yield beside_casadi(compared)
    if "sparse_growth" in names:
        yield growth()
