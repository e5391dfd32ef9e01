import itertools

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_compiled_complex_exp_is_numpys_at_every_edge(dtype):
    just_over = np.log(np.finfo(dtype).max) + 0.3
    parts = [
        0.0,
        -0.0,
        1e-30,
        0.7,
        -3.0,
        70.0,
        -70.0,
        just_over,
        1e6,
        -1e6,
        np.inf,
        -np.inf,
        np.nan,
    ]
    z = np.array([complex(*pair) for pair in itertools.product(parts, [*parts, 1.5])], dtype)
    with np.errstate(all="ignore"):
        expected = np.exp(z)
    got = np.asarray(ft.jit(jnp.exp)(z))
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(got), part(expected), rtol=6 * np.finfo(dtype).eps, atol=0)
