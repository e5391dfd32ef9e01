"""Compiled programs, called from Numba."""

import collections
import gc
import warnings

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from scipy.optimize import rosen, rosen_der

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.interop import to_numba


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.fixture(scope="module")
def gradient():
    return to_numba(ft.value_and_grad(rosenbrock), ft.ShapeDtypeStruct((4,), float))


@pytest.fixture(scope="module")
def pick():
    return to_numba(lambda i: jnp.asarray(np.arange(5.0) ** 2)[i], 0)


def test_a_gradient_in_njit_code_on_strided_columns(gradient):
    @numba.njit
    def column(points, k):
        return gradient(points[:, k])

    points = np.random.default_rng(0).normal(size=(4, 3))
    value, slope = column(points, 1)
    assert value == pytest.approx(rosen(points[:, 1]))
    np.testing.assert_allclose(slope, rosen_der(points[:, 1]))


def test_other_shapes_and_types_raise(gradient):
    with pytest.raises(ValueError, match=r"x must have the shape \(4,\).* has the length 5"):
        gradient(np.ones(5))
    for wrong in [(np.ones(4, np.float32),), (np.ones((4, 1)),), (1.0,), (np.ones(4),) * 2]:
        with pytest.raises(TypingError, match=r"takes \(array\(float64, 1d"):
            gradient(*wrong)


def test_tuples_scalars_and_layouts():
    Pair = collections.namedtuple("Pair", "product flag")

    def f(pair, z, flag):
        matrix, count = pair
        return Pair(matrix * count, ~flag), (z * z, None, jnp.zeros((0, 2))), matrix > 2

    matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
    call = to_numba(f, (matrix, 1), 1j, np.True_)
    pair, (square, nothing, empty), mask = call(
        (np.asfortranarray(matrix), 3), 1 + 2j, np.array(True)
    )
    np.testing.assert_array_equal(pair.product, matrix * 3, strict=True)
    np.testing.assert_array_equal(mask, matrix > 2, strict=True)
    assert (pair.flag, square, nothing, empty.shape) == (False, -3 + 4j, None, (0, 2))


def test_what_numba_cannot_hold_is_refused():
    with pytest.raises(TypeError, match=r"the arguments must be .* not a dict"):
        to_numba(lambda p: p["a"], {"a": 1.0})
    with pytest.raises(TypeError, match=r"the results must be .* not a list"):
        to_numba(lambda x: [x], 1.0)


def test_an_index_error_reaches_python_and_can_be_caught_in_numba(pick):
    @numba.njit
    def guarded(i):
        try:
            return pick(i)
        except Exception:
            return -1.0

    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        pick(7)
    assert (guarded(3), guarded(7)) == (9, -1)


def test_threads_have_arenas_of_their_own():
    def diffuse(x):
        return lax.fori_loop(0, 50, lambda _, u: 0.5 * (u + jnp.pad(u[1:], (0, 1))), x).sum()

    rows = np.random.default_rng(0).normal(size=(400, 500))
    call = to_numba(diffuse, rows[0])

    @numba.njit(parallel=True)
    def each(rows, out):
        for i in numba.prange(len(rows)):
            out[i] = call(rows[i])

    each(rows, found := np.empty(len(rows)))
    expected = rows
    for _ in range(50):
        expected = 0.5 * (expected + np.pad(expected[:, 1:], ((0, 0), (0, 1))))
    np.testing.assert_allclose(found, expected.sum(1), atol=1e-10)


def test_an_error_in_prange_is_never_silent(pick):
    @numba.njit(parallel=True)
    def each(indices, out):
        for i in numba.prange(len(indices)):
            out[i] = pick(indices[i])

    each(np.arange(4), out := np.empty(4))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            each(np.array([0, 1, 2, 9]), out)
            report = str(caught[0].message)
        except (IndexError, SystemError) as error:  # The calling thread had that iteration.
            report = str(error.__cause__ or error)
    assert "index 9 is out of bounds" in report


def test_a_caller_outlives_the_export_and_sees_a_callbacks_error():
    def check(x):
        if x < 0:
            raise KeyError("negative")

    def f(x):
        ft.debug.callback(check, x)
        return jnp.sum(x * np.arange(100.0))

    scope = {"call": to_numba(f, 1.0)}
    caller = numba.njit("f8(f8)")(eval("lambda x: call(x)", scope))
    del scope["call"]
    gc.collect()
    assert caller(2.0) == 9900
    with pytest.raises(KeyError, match="negative"):
        caller(-1.0)
