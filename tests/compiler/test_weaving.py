"""Elements that are 2 to 4 apart are moved in whole vectors, and shuffled."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.compiler.shape_of import array, program


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("stride", [2, 3, 4])
def test_columns_are_taken_apart_and_put_together(dtype, stride):
    x = np.random.default_rng(0).integers(2 if dtype is bool else 99, size=(101, stride))
    x = x.astype(dtype)

    def f(xp, x):
        columns = [x[:, k] * x[:, k - 1] for k in range(1, stride)]
        return xp.stack([xp.ones(101, dtype), *columns], 1), x[1:, -1]

    for found, expected in zip(ft.jit(lambda x: f(jnp, x))(x), f(np, x)):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("size", [5, 37, 1001])
def test_an_update_in_place_is_made_once_where_the_last_vector_overlaps(size):
    z = np.arange(size) * (1 + 2j)
    turned = ft.jit(lambda z: lax.fori_loop(0, 3, lambda _, z: z * 1j + 1, z))(z)
    np.testing.assert_array_equal(turned, z * -1j + 1j)


def test_complex_arithmetic_handles_no_single_lanes():
    z = array(1000, dtype=np.complex128)
    text = program(lambda a, b: a * b, z, z).text
    assert "shufflevector" in text and "extractelement" not in text and "insertelement" not in text
