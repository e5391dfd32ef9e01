"""A mask made from `arange` and traced bounds limits the loops, and changes no result."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.schedule.masked_loops import limits_of
from functrans.compiler.schedule.steps import Loop
from tests.compiler.shape_of import array, nests, program, steps

N = 203
X = np.random.default_rng(0).integers(1, 9, N).astype(float)
EDGES = [(0, N), (17, 18), (50, 131), (90, 30), (-5, 7), (190, 400), (-(2**63), 2**63 - 1), (N, N)]
#: Each is a function of NumPy or ours, with the number of limits that it has.
MASKED = {
    "between": (lambda xp, x, at, a, b: xp.where((at >= a) & (at < b), x, 0).sum(), 2),
    "closed": (lambda xp, x, at, a, b: xp.where((a < at + 2) & (at - 1 <= b), x, 0).sum(), 2),
    "outside": (lambda xp, x, at, a, b: xp.where((at < a) | (at > b), -xp.inf, x).max(), 2),
    "one": (lambda xp, x, at, a, b: xp.where(at == a, x, xp.inf).min(), 2),
    "both": (lambda xp, x, at, a, b: (xp.where(at < b, x, 0) * xp.where(at < a, x, 0)).sum(), 0),
    "count": (lambda xp, x, at, a, b: ((at >= a) & (at < b) & (x > 4)).sum(), 2),
    "any": (lambda xp, x, at, a, b: ((at >= a) & (x > 7) & (at < b)).any(), 2),
    "scaled": (lambda xp, x, at, a, b: (0.5 * abs(-xp.where(at < b, x, 0))).sum(), 1),
    "scaled by infinity": (lambda xp, x, at, a, b: (xp.inf * xp.where(at < b, x, 0)).sum(), 0),
    "either": (lambda xp, x, at, a, b: xp.where((at < a) | (at > b), x, 0).sum(), 0),
    "no identity": (lambda xp, x, at, a, b: xp.where(at < a, x, 1).sum(), 0),
}


def count_limits(block):
    return sum(
        len(limits_of(nest, counter, lambda node: node.op == "load"))
        for nest in nests(block, 100)
        for counter in nest.counters
    )


@pytest.mark.parametrize("name", MASKED)
def test_reductions(name):
    masked, count = MASKED[name]
    f = lambda x, a, b: masked(jnp, x, jnp.arange(N), a, b)
    for a, b in np.array(EDGES):
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(ft.jit(f)(X, a, b), masked(np, X, np.arange(N), a, b))
    assert count_limits(program(f, array(N), *[array(dtype=np.int64)] * 2).block) == count


@pytest.mark.parametrize("size", [37, 400])
def test_an_update_in_place_of_a_shrinking_corner(size):
    def eliminate(xp, loop, a):
        at = xp.arange(size)
        step = lambda k, a: xp.where((at[:, None] > k) & (at > k), a + k, a)
        return loop(0, size, step, a)

    def in_python(low, high, step, a):
        for k in range(low, high):
            a = step(k, a)
        return a

    f, a = lambda a: eliminate(jnp, lax.fori_loop, a), np.ones((size, size))
    np.testing.assert_array_equal(ft.jit(f)(a), eliminate(np, in_python, a))
    assert count_limits(program(f, array(size, size)).block) == 2


def test_rows_that_are_masked_out_of_a_sum_are_still_cleared():
    rows = lambda xp, x, a: xp.where(xp.arange(N)[:, None] < a, x[:, None] + x, 0).sum(axis=1)
    got = ft.jit(lambda x, a: rows(jnp, x, a))(X, np.int64(20))
    np.testing.assert_array_equal(got, rows(np, X, 20))


def test_a_masked_update_that_reads_another_element_is_in_place_and_cut_short():
    def step(xp, i, x):
        k = xp.arange(len(x))
        return xp.where((k > i) & (k < i + 4), x - 0.5 * x[i], x)

    f = lambda x: lax.fori_loop(0, 50, lambda i, x: step(jnp, i, x), x)
    expected = x = np.random.default_rng(0).normal(size=1001)
    for i in range(50):
        expected = step(np, i, expected)
    np.testing.assert_array_equal(ft.jit(f)(x), expected)
    (loop,) = steps(program(f, x).block, Loop)
    (nest,) = nests(loop.body, 100)
    assert not loop.twins and len(limits_of(nest, nest.counters[0], lambda _: True)) >= 2
