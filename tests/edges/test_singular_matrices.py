"""Derivatives at singular matrices and repeated eigenvalues."""

import itertools
import math

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import close


def det_partials(a, order):
    """Exact partial derivatives of det, from its sum over permutations."""
    n = len(a)
    out = np.zeros((n, n) * order)
    for p in itertools.permutations(range(n)):
        sign = (-1) ** sum(p[i] > p[j] for i, j in itertools.combinations(range(n), 2))
        for rows in itertools.permutations(range(n), order):
            where = tuple(k for r in rows for k in (r, p[r]))
            out[where] += sign * math.prod(a[r][p[r]] for r in range(n) if r not in rows)
    return out


RANK3 = [[2, 1, 0, -1], [1, 3, 2, 0], [0, -2, 1, 4], [3, 4, 2, -1]]


RANK2 = [[2, 1, 0, -1], [1, 3, 2, 0], [4, 2, 0, -2], [3, 4, 2, -1]]


@pytest.mark.parametrize(
    "a", [[[0]], [[3, -6], [-1, 2]], RANK3, RANK2], ids=["1x1", "2x2", "rank3", "rank2"]
)
def test_det_gradient_of_a_singular_matrix(run, a):
    close(run(ft.grad(jnp.linalg.det))(np.array(a, float)), det_partials(a, 1), atol=1e-11)


def test_det_hessian_of_a_singular_matrix(run):
    h = run(ft.hessian(jnp.linalg.det))(np.array(RANK3, float))
    close(h, det_partials(RANK3, 2), atol=1e-9)


def test_eigenvalue_gradient_with_repeated_eigenvalues(run):
    g = run(ft.grad(lambda a: jnp.sum(jnp.linalg.eigh(a)[0] ** 3)))
    for a in (2 * np.eye(3), 2 * np.eye(3) + 1):
        close(g(a), 3 * a @ a, atol=1e-11)


def test_matrix_function_at_repeated_eigenvalues_is_never_silently_wrong(run):
    def entry_of_square(t):
        w, v = jnp.linalg.eigh(3 * np.eye(2) + t * (1 - np.eye(2)))
        return ((v * w**2) @ v.T)[0, 1]  # equals 6 t

    g = float(run(ft.grad(entry_of_square))(0.0))
    assert not math.isfinite(g) or g == pytest.approx(6.0)


@pytest.mark.parametrize("derivative", [ft.jacfwd, ft.jacrev])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_defective_eigenvalues_are_never_silently_wrong(derivative, dtype, run):
    trace_of_square = run(derivative(lambda a: jnp.sum(jnp.linalg.eigvals(a) ** 2).real))
    jordan, nilpotent, critically_damped = [[1, 1], [0, 1]], [[0, 1], [0, 0]], [[0, 1], [-1, -2]]
    for a in np.array([jordan, nilpotent, critically_damped], dtype):
        g = trace_of_square(a)
        assert not np.isfinite(g).all() or np.allclose(g, 2 * a.T)
    # Equal values with vectors of their own, and nearly parallel vectors of distinct values.
    for a in np.array([[[3, 0], [0, 3]], [[1, 1000], [0, 2]]], dtype):
        close(trace_of_square(a), 2 * a.T, rtol=1e-3, atol=1e-3)
