import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.test_util import check_grads

X = np.array([0.3, -1.2])


def sine_with_slope(slope):
    sine = ft.custom_jvp(jnp.sin)
    sine.defjvp(lambda xs, ts: (sine(*xs), slope(*xs) * ts[0]))
    return sine


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_right_derivatives_pass(dtype):
    f = lambda p, n: {"y": jnp.sin(p["x"]) * p["x"][n], "size": jnp.abs(p["x"]), "n": n + 1}
    x = X + 0.5j if dtype is np.complex128 else X.astype(dtype)
    check_grads(f, ({"x": x}, 1), order=3)


@pytest.mark.parametrize("mode", ["fwd", "rev"])
@pytest.mark.parametrize("slope", [lambda x: 1.001 * jnp.cos(x), lambda x: x * np.nan])
def test_a_wrong_first_derivative_fails(mode, slope):
    with pytest.raises(AssertionError, match=rf"derivative 1 \({mode}\)"):
        check_grads(sine_with_slope(slope), (X,), order=1, modes=[mode])


def test_a_wrong_second_derivative_fails_only_at_order_two():
    sine = sine_with_slope(lambda x: ft.lax.stop_gradient(jnp.cos(x)))
    check_grads(sine, (X,), order=1)
    with pytest.raises(AssertionError, match="derivative 2"):
        check_grads(sine, (X,), order=2)


def test_a_check_of_nothing_is_refused():
    with pytest.raises(ValueError, match="order"):
        check_grads(jnp.sin, (X,), order=0)
    with pytest.raises(ValueError, match="modes"):
        check_grads(jnp.sin, (X,), order=1, modes=["reverse"])
    with pytest.raises(TypeError, match="no argument is a float"):
        check_grads(jnp.sin, (1,), order=1)
