"""Compiled functions and their results, handed to other libraries as they are."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize

import functrans as ft
import functrans.numpy as jnp

T = np.linspace(0, 1, 9)
residuals = lambda p: p[0] * jnp.exp(-p[1] * T) - 3 * np.exp(-2 * T)
loss = lambda p: jnp.sum(residuals(p) ** 2)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP", "TNC", "Newton-CG", "trust-exact"])
def test_minimize(method):
    hess = ft.jit(ft.hessian(loss)) if method in ("Newton-CG", "trust-exact") else None
    slope, start = ft.jit(ft.grad(loss)), jnp.array([2.5, 1.5])
    found = optimize.minimize(ft.jit(loss), start, method=method, jac=slope, hess=hess)
    assert_allclose(found.x, [3, 2], atol=2e-3)


@pytest.mark.parametrize(
    "settings", [{}, {"method": "lm"}, {"method": "dogbox"}, {"loss": "huber"}]
)
def test_least_squares(settings):
    jacobian = ft.jit(ft.jacfwd(residuals))
    found = optimize.least_squares(ft.jit(residuals), jnp.ones(2), jacobian, **settings)
    assert_allclose(found.x, [3, 2], atol=1e-6)


@pytest.mark.parametrize("method", ["hybr", "lm", "krylov"])
def test_root(method):
    f = lambda x: jnp.stack([x @ x - 2, x[0] - x[1]])
    jac = None if method == "krylov" else ft.jit(ft.jacrev(f))
    found = optimize.root(ft.jit(f), jnp.array([2, 0.5]), jac=jac, method=method)
    assert_allclose(found.x, 1, atol=1e-5)


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_solve_ivp(method):
    f = lambda t, y: jnp.stack([y[1], -y[0]])
    settings = {} if method in ("RK45", "DOP853") else {"jac": ft.jit(ft.jacfwd(f, 1))}
    settings |= {"events": ft.jit(lambda t, y: y[0]), "rtol": 1e-8, "atol": 1e-8}
    found = integrate.solve_ivp(ft.jit(f), (0, 2), jnp.array([1.0, 0]), method, **settings)
    assert_allclose(found.y[0], np.cos(found.t), atol=1e-5)
    assert_allclose(found.t_events[0], np.pi / 2, atol=1e-5)


def test_matplotlib_draws_results_as_it_draws_arrays():
    def picture(y, image):
        figure = Figure(figsize=(3, 2))
        left, right = figure.subplots(1, 2)
        left.plot(T, y), left.scatter(y, y, c=y), left.hist(y), left.axhline(y[2])
        right.imshow(image), right.contour(image)
        FigureCanvasAgg(figure).draw()
        return np.array(figure.canvas.buffer_rgba())

    results = ft.jit(lambda t: (t * t, jnp.outer(t, t)))(T)
    assert_array_equal(picture(*results), picture(T * T, np.outer(T, T)))


def test_pandas():
    square = ft.jit(lambda x: x * x)
    frame = pd.DataFrame({"t": T, "y": square(T), "late": ft.jit(lambda t: t > 0.5)(T)})
    expected = pd.DataFrame({"t": T, "y": T * T, "late": T > 0.5})
    pd.testing.assert_frame_equal(frame, expected)
    pd.testing.assert_frame_equal(frame.groupby("late").mean(), expected.groupby("late").mean())
    assert_array_equal(square(frame["t"]), T * T)
    assert_array_equal(square(frame[["t", "y"]]), np.stack([T**2, T**4], 1))
    series = pd.Series(square(T))
    series[0] = 7
    assert series.sum() == 7 + T @ T


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "complex128"])
def test_dlpack_both_ways(dtype):
    source = np.arange(12).reshape(3, 4).astype(dtype)[::-1, ::2]
    expected, taken = source.copy(), jnp.from_dlpack(source)
    source[...] = 0
    result = ft.jit(jnp.transpose)(taken)
    given = np.from_dlpack(result)
    assert_array_equal(given, expected.T, strict=True)
    assert np.shares_memory(given, result) and not given.flags.writeable
