"""Functions whose complex form NumPy lacks, or rounds badly, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax

POINTS = [1e-18, 1e-12 + 1e-9j, 1e-10j, 0.3 + 0.4j, -0.9 - 0.1j, -3 + 2.5j, 50 - 7j, -60 + 1j]
FUNCTIONS = {
    "log1p": (jnp.log1p, mp.log1p),
    "logistic": (lax.logistic, mp.sigmoid),
    "logaddexp": (lambda z: jnp.logaddexp(z, 2 * z), lambda z: mp.log(mp.exp(z) + mp.exp(2 * z))),
    "logaddexp2": (lambda z: jnp.logaddexp2(z, 1), lambda z: mp.log(2**z + 2, 2)),
}


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(("f", "exact"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_values_and_slopes(run, f, exact, dtype):
    z = np.array(POINTS, dtype)
    value, slope = run(lambda z: ft.jvp(f, (z,), (jnp.ones_like(z),)))(z)
    assert value.dtype == slope.dtype == dtype
    with mp.workdps(60):
        want = [[complex(mp.diff(exact, mp.mpc(complex(x)), n)) for x in z] for n in (0, 1)]
    np.testing.assert_allclose([value, slope], want, 200 * np.finfo(dtype).eps)


def test_log1p_keeps_a_small_real_part_and_the_side_of_its_cut(run):
    got = run(jnp.log1p)(np.array([1e-10j, complex(-3, -0.0), -1, complex(np.inf, 1)]))
    np.testing.assert_allclose(got.real, [5e-21, np.log(2), -np.inf, np.inf], 1e-15)
    np.testing.assert_allclose(got.imag, [1e-10, -np.pi, 0, 0], 1e-15)
