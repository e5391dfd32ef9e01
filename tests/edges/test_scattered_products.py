"""Products of factors that land on one element, against the polynomial written out."""

import math

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, ops

IDS = np.array([2, 0, 2, 1, 2, 0, 2, 2])
NUMBERS = lax.ScatterDimensionNumbers((), (0,), (0,))
PRODUCTS = {
    "at": lambda u, ids: jnp.ones(4, u.dtype).at[ids].multiply(u),
    "dropping": lambda u, ids: jnp.ones(4, u.dtype).at[ids].multiply(u, mode="drop"),
    "segment_prod": lambda u, ids: ops.segment_prod(u, ids, 4),
    "scatter_mul": lambda u, ids: lax.scatter_mul(jnp.ones(4, u.dtype), ids[:, None], u, NUMBERS),
}
every_form = pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)


def derivative(u, order):
    """Of the sum of the products: what is left of one when distinct factors are struck out."""
    result = np.zeros((len(u),) * order)
    for struck in np.ndindex(result.shape):
        if len(set(struck)) == order and len(set(IDS[list(struck)])) == 1:
            left = set(np.flatnonzero(IDS[struck[0]] == IDS)) - set(struck)
            result[struck] = math.prod(u[k] for k in left)
    return result


@every_form
@pytest.mark.parametrize("zeros", [[], [0], [0, 4, 5], [0, 2, 6, 3]], ids=str)
def test_derivatives_are_exact_at_zeros(product, zeros):
    u = np.arange(2.0, 10.0)
    u[zeros] = 0
    function = ft.grad(lambda u: product(u, IDS).sum())
    for order in (1, 2, 3):
        np.testing.assert_array_equal(function(u), derivative(u, order))
        function = ft.jacfwd(function)


def test_an_infinite_factor_stays_in_its_own_segment():
    u = np.array([2, np.inf, 3, 4, 5, 6, 7, 8])
    slopes = ft.jit(ft.grad(lambda u, ids: ops.segment_prod(u, ids, 4).sum()))(u, IDS)
    np.testing.assert_array_equal(slopes, derivative(u, 1))


@every_form
def test_complex_products_compile(product):
    u, expected = np.arange(8) + 1j, np.ones(4, complex)
    np.multiply.at(expected, IDS, u)
    np.testing.assert_array_equal(ft.jit(product)(u, IDS), expected)
