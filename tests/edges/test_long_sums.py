"""A long float32 sum has the digits of the float64 sum, whichever operation takes it."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, ops

N = 200_000
TENTH = float(np.float32(0.1))
HALVES = np.arange(N) % 2
COUNTS = np.arange(1, N + 1)


def columns(x, count=2):
    return jnp.stack([x] * count, 1)


def into(shape, index, updates):
    return jnp.ones(shape, updates.dtype).at[index].add(updates)


def slope_of_a_lookup(x):
    return ft.grad(lambda table: jnp.sum(table[HALVES] * x))(jnp.zeros(2, x.dtype))


# Each is a function of N tenths, and its exact value.
SUMS = {
    "sum": (lambda x: jnp.sum(columns(x), 0), N * TENTH),
    "complex_sum": (lambda x: jnp.sum(columns(x) * 1j, 0).imag, N * TENTH),
    "mean": (lambda x: jnp.mean(columns(x), 0), TENTH),
    "var": (lambda x: jnp.var(columns(jnp.where(HALVES, x, -x)), 0), TENTH**2),
    "sum_method": (lambda x: columns(x).sum(0), N * TENTH),
    "mean_method": (lambda x: columns(x).mean(axis=0, out=None), TENTH),
    "std_method": (lambda x: columns(jnp.where(HALVES, x, -x)).std(0), TENTH),
    "cumsum_method": (lambda x: x.cumsum(), COUNTS * TENTH),
    "norm": (lambda x: jnp.linalg.norm(columns(x), axis=0), N**0.5 * TENTH),
    "trapezoid": (lambda x: jnp.trapezoid(columns(x), axis=0), (N - 1) * TENTH),
    "cumsum": (jnp.cumsum, COUNTS * TENTH),
    "cumsum_of_columns": (lambda x: jnp.cumsum(columns(x), 0).T, COUNTS * TENTH),
    "cumsum_of_rows": (lambda x: lax.cumsum(columns(x, 5).T, 1, True), COUNTS[::-1] * TENTH),
    "cumlogsumexp": (
        lambda x: lax.cumlogsumexp(x.at[0].set(0) * -30),
        np.log1p((COUNTS - 1) * np.exp(-3.0)),
    ),
    "reduceat": (lambda x: jnp.add.reduceat(x, np.array([0, N // 2])), N / 2 * TENTH),
    "segment_sum": (lambda x: ops.segment_sum(x, HALVES, 2, bucket_size=64), N / 2 * TENTH),
    "histogram": (lambda x: jnp.histogram(HALVES, 2, weights=x)[0], N / 2 * TENTH),
    "scatter": (lambda x: into(2, HALVES, x), 1 + N / 2 * TENTH),
    "lookup": (slope_of_a_lookup, N / 2 * TENTH),
    "vector_by_matrix": (lambda x: jnp.matmul(x, columns(x)), N * TENTH**2),
}
eager_and_compiled = pytest.mark.parametrize("wrap", [lambda f: f, ft.jit], ids=["eager", "jit"])


@eager_and_compiled
@pytest.mark.parametrize(("function", "exact"), SUMS.values(), ids=SUMS)
def test_a_long_sum_keeps_its_digits(wrap, function, exact):
    found = wrap(function)(jnp.full(N, 0.1, np.float32))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, np.broadcast_to(exact, found.shape), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("columns", [slice(None), slice(1, 3)], ids=["rows", "windows"])
def test_many_updates_of_a_few_places_in_a_larger_array(dtype, columns):
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(50_000, 3)).astype(dtype), rng.choice([0, 7, 49_999], (100, 90))
    updates = np.full((*rows.shape, x[0, columns].size), 0.1, dtype)
    expected = x.astype(complex)
    np.add.at(expected, (rows, columns), updates)
    found = ft.jit(lambda x, rows, updates: x.at[rows, columns].add(updates))(x, rows, updates)
    np.testing.assert_allclose(found, expected, rtol=2e-7)


def test_scatters_that_follow_each_other_share_their_totals():
    def f(x):
        first = into(2, HALVES, x)
        return first, into(2, HALVES, x + 1).at[1 - HALVES].add(-x - 1), first.at[HALVES].add(x)

    first, cancelled, second = ft.jit(f)(jnp.full(N, 0.1, np.float32))
    np.testing.assert_allclose(first, 1 + N / 2 * TENTH, rtol=1e-7)
    np.testing.assert_allclose(second, 1 + N * TENTH, rtol=1e-7)
    np.testing.assert_allclose(cancelled, 1, rtol=1e-7)


@eager_and_compiled
def test_a_cast_between_two_scatters_still_rounds(wrap):
    f = lambda x: into(2, 0, x).astype(np.float32).at[HALVES].add(np.float32(-2 / 2**18))
    expected = 1 - np.float64(N / 2**18)
    np.testing.assert_array_equal(wrap(f)(jnp.asarray(2.0**-25)), [expected, expected])


@eager_and_compiled
def test_totals_that_are_read_between_two_scatters_are_rounded(wrap):
    def f(x, places):
        totals = into(2, HALVES, x)
        return totals.at[places].add(jnp.where(np.arange(N) < 2, -totals[places], 0))

    np.testing.assert_array_equal(wrap(f)(jnp.full(N, 0.1, np.float32), HALVES), 0)
