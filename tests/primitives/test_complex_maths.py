"""Each part of a compiled complex function, against NumPy's in a wider type."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.compiler.test_maths import landmarks, spread


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sqrt", "log"])
@np.errstate(all="ignore")
def test_each_part_is_accurate_and_has_numpys_sign(name, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    x, angle = spread(rng, dtype, 500), rng.uniform(-4, 4, 500)
    scattered, circle = [x, rng.permutation(x)], [np.cos(angle), np.sin(angle)]
    grid = np.reshape(np.meshgrid(*[landmarks(dtype)] * 2), (2, -1))
    parts = np.hstack([scattered, circle, grid]).astype(dtype).T.copy()
    z = parts.view(np.promote_types(dtype, np.complex64))
    got = ft.jit(getattr(jnp, name))(z).view(dtype)
    want = getattr(np, name)(z.astype(np.clongdouble)).astype(z.dtype).view(dtype)
    # On the unit circle, a logarithm is as small as the rounding of twice the digits.
    floor = info.eps**2 if name == "log" else 2 * info.smallest_subnormal
    np.testing.assert_allclose(got, want, rtol=5 * info.eps, atol=floor)
    is_signed = ~np.isnan(parts).any(axis=1)
    assert (np.signbit(got) == np.signbit(want))[is_signed, 1].all()
