"""Assertions and references that tests share."""

import mpmath
import numpy as np

import functrans as ft


def check(got, want, rtol=1e-13):
    """Same shape, same dtype, close values. An expected zero must be exact."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=0)


def close(got, want, rtol=1e-12, atol=0.0):
    """Same shape and close values. With atol=0 a zero must be exactly zero."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, equal_nan=False)


def same(got, want):
    """Same dtype, shape and values, down to NaN positions and signs of zeros."""
    got, want = np.asarray(got), np.asarray(want)
    np.testing.assert_array_equal(got, want, strict=True)
    if want.dtype.kind == "f":
        zero = want == 0
        np.testing.assert_array_equal(np.signbit(got[zero]), np.signbit(want[zero]))


def nth(f, n):
    for _ in range(n):
        f = ft.grad(f)
    return f


def derivatives(f, highest):
    """x -> [f(x), f'(x), ...] up to order `highest`, by nesting grad."""
    tower = [f]
    for _ in range(highest):
        tower.append(ft.grad(tower[-1]))
    return lambda x: [g(x) for g in tower]


def mp_diff(f, xs, n=1):
    """n-th derivative at each point, with enough digits for any float64 scale."""
    with mpmath.workdps(700):
        return np.array([float(mpmath.diff(f, mpmath.mpf(float(x)), n)) for x in xs])
