"""Sorting at ties, NaNs, and 0-d or empty input."""

import math

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import check, close, derivatives
from tests.edges.points import X


@pytest.mark.parametrize("axis, descending", [(-1, False), (0, True)])
def test_sorting_a_scalar_is_the_identity(run, axis, descending):
    def sort(x):
        return jnp.sort(x, axis=axis, descending=descending)

    x = np.array(-2.5)
    check(run(derivatives(lambda v: 3 * sort(v) ** 2, 2))(x), [18.75, -15.0, 6.0])
    check(run(sort)(x), x)
    check(run(lambda v: jnp.argsort(v, axis=axis, descending=descending))(x), np.intp(0))
    check(run(ft.vmap(sort))(X), X)  # a batch of scalars is not a vector to sort


@pytest.mark.parametrize("name", ["sort", "argsort"])
@pytest.mark.parametrize("shape, axis", [((), 1), ((), -2), ((3,), 1)])
def test_sorting_along_a_missing_axis_is_refused(run, name, shape, axis):
    with pytest.raises(ValueError):
        run(lambda x: getattr(jnp, name)(x, axis=axis))(np.zeros(shape))


@pytest.mark.parametrize("descending", [False, True])
def test_sort_is_stable_both_ways_and_nan_is_greatest(run, descending):
    # Long enough that an unstable algorithm cannot hide behind insertion sort.
    x = np.tile([4.0, np.nan, 0.0, -np.inf, -0.0, 4.0, np.inf, -np.nan, -1.0], 12)

    def rank(i):
        return (1, 0.0) if math.isnan(x[i]) else (0, x[i])

    order = np.array(sorted(range(x.size), key=rank, reverse=descending), np.intp)
    check(run(lambda v: jnp.argsort(v, descending=descending))(x), order)
    check(run(lambda v: jnp.sort(v, descending=descending))(x), x[order])


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("ties", [False, True], ids=["distinct", "ties"])
def test_sort_derivatives_follow_argsort(run, ties, descending):
    x = np.array([[3.0, -1.0], [-2.0, 6.0], [5.0, 4.0], [1.0, 2.0]])
    if ties:
        x[2] = x[0]
    weights = np.arange(1.0, 9.0).reshape(4, 2)
    routed = np.empty_like(x)
    order = np.argsort(-x if descending else x, axis=0, kind="stable")
    np.put_along_axis(routed, order, weights, axis=0)

    slope = ft.grad(lambda v: jnp.sum(weights * jnp.sort(v, axis=0, descending=descending) ** 3))
    check(run(slope)(x), 3 * routed * x**2)
    check(run(ft.grad(lambda v: jnp.sum(slope(v))))(x), 6 * routed * x)


def test_sort_gradient_follows_the_stable_order(run):
    w = np.arange(1.0, 9.0)
    g = run(ft.grad(lambda x: jnp.sum(jnp.sort(x) * w)))
    x = np.array([4.0, 0.0, -1.0, 4.0, -0.0, -1.0, 0.0, 4.0])
    close(g(x), [6.0, 3.0, 1.0, 7.0, 4.0, 2.0, 5.0, 8.0])


def test_sort_puts_nan_last_and_routes_cotangents(run):
    def f(x, ct):
        y, back = ft.vjp(jnp.sort, x)
        return y, back(ct)[0]

    y, g = run(f)(np.array([np.nan, 2.0, np.inf, -np.nan, -np.inf]), np.arange(1.0, 6.0))
    np.testing.assert_array_equal(y, [-np.inf, 2.0, np.inf, np.nan, np.nan])
    close(g, [4.0, 2.0, 3.0, 5.0, 1.0])


def test_descending_argsort_keeps_ties_in_order(run):
    f = run(lambda x: jnp.argsort(x, descending=True, stable=True))
    close(f(np.array([1.0, 5.0, 1.0, 5.0, 3.0, 1.0])), [1, 3, 4, 0, 2, 5])


def test_sort_of_a_0d_array(run):
    y, g = run(ft.value_and_grad(lambda x: -2.5 * jnp.sort(x)))(np.array(4.0))
    close(y, -10.0)
    close(g, -2.5)


@pytest.mark.parametrize("name", ["sort", "cumprod", "cumsum", "prod"])
def test_gradient_along_an_empty_axis(run, name):
    f = lambda x: jnp.sum(getattr(jnp, name)(x, axis=1))
    y, g = run(ft.value_and_grad(f))(np.zeros((3, 0)))
    close(y, 3.0 if name == "prod" else 0.0)
    close(g, np.zeros((3, 0)))
