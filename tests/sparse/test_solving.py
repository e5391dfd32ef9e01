import weakref

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, sparse
from functrans.compiler.runtime import handles

rng = np.random.default_rng(0)
K, FORCE = rng.uniform(1, 2, 6), np.eye(6)[-1]


def stiffness(k):
    """Springs in a row, the first tied to a wall. A unit force stretches them by sum(1 / k)."""
    i = np.arange(len(k) - 1)
    rows, columns = np.r_[0, i, i + 1, i, i + 1], np.r_[0, i, i + 1, i + 1, i]
    values = jnp.concatenate([k[:1], k[1:], k[1:], -k[1:], -k[1:]])
    return sparse.from_triplets(values, rows, columns, (len(k), len(k)))


def stretch(k):
    return sparse.solve(stiffness(k), FORCE)[-1]


class Census:
    """Stands in for `splu`, and counts the factors that are made and those that are alive."""

    class Factors:
        def __init__(self, lu):
            self.nnz, self.solve = lu.nnz, lu.solve

    def __init__(self, splu):
        self.splu, self.made, self.most, self.alive = splu, 0, 0, weakref.WeakSet()

    def __call__(self, *args, **kwargs):
        self.alive.add(factors := self.Factors(self.splu(*args, **kwargs)))
        self.made, self.most = self.made + 1, max(self.most, len(self.alive))
        return factors


@pytest.fixture
def census(monkeypatch):
    monkeypatch.setattr(scipy.sparse.linalg, "splu", Census(scipy.sparse.linalg.splu))
    return scipy.sparse.linalg.splu


def test_a_solve_has_derivatives_of_any_order(run):
    assert_allclose(run(ft.hessian(stretch))(K), np.diag(2 * K**-3), atol=1e-12)
    third = ft.grad(ft.grad(ft.grad(lambda s: stretch(s * K))))
    assert_allclose(run(third)(1.0), -6 * np.sum(1 / K))


@pytest.mark.parametrize("inner", [lambda f: f, ft.jit], ids=["plain", "compiled"])
def test_a_value_and_its_gradient_take_one_factorisation(run, inner, census):
    value, slope = run(ft.value_and_grad(inner(stretch)))(K)
    assert_allclose(value, np.sum(1 / K))
    assert_allclose(slope, -(K**-2))
    assert (census.made, len(census.alive)) == (1, 0)


def test_each_example_takes_one_factorisation(run, census):
    ks = rng.uniform(1, 2, (3, 6))
    assert_allclose(run(ft.vmap(ft.grad(stretch)))(ks), -(ks**-2))
    assert (census.made, len(census.alive)) == (3, 0)


def test_one_factorisation_serves_a_loop(run, census):
    def total(solver, k):
        solve = solver(stiffness(k))
        return lax.fori_loop(0, 4, lambda _, u: solve(u), FORCE).sum()

    dense = lambda a: lambda b: jnp.linalg.solve(a.todense(), b)
    found = run(ft.grad(lambda k: total(sparse.factorize, k)))(K)
    assert_allclose(found, ft.grad(total, 1)(dense, K))
    assert (census.made, len(census.alive)) == (1, 0)


def test_factors_live_as_long_as_their_function(run, census):
    solve = run(lambda k: sparse.factorize(stiffness(k)))(K)
    assert_allclose(solve(FORCE), np.cumsum(1 / K))
    assert_allclose(ft.jit(lambda f, b: f(b))(solve, FORCE), np.cumsum(1 / K))
    assert census.made == 1
    del solve
    assert not census.alive


def many_stretches(k):
    return lax.map(lambda s: stretch(s * k), np.arange(1.0, 6)).sum()


def test_a_loop_keeps_only_its_last_factors(run, census):
    assert_allclose(run(many_stretches)(K), np.sum(1 / K) * 137 / 60)
    assert (census.made, census.most) == (5, 1)


@pytest.mark.parametrize(("room", "made"), [(2**30, 5), (0, 9)])
def test_a_backward_pass_factorises_again_only_if_room_ran_out(room, made, census, monkeypatch):
    monkeypatch.setattr(handles, "SPARE_BYTES", room)
    assert_allclose(ft.jit(ft.grad(many_stretches))(K), -(K**-2) * 137 / 60)
    assert (census.made, len(census.alive)) == (made, 0)


def test_factors_are_freed_after_an_error(census):
    def failing(k, i):
        solve = sparse.factorize(stiffness(k))
        return solve(solve(FORCE) * k[i + (solve(FORCE)[0] > 0)])

    with pytest.raises(IndexError) as caught:
        ft.jit(failing)(K, 5)
    assert caught.value.__traceback__
    assert (census.made, len(census.alive)) == (1, 0)


@pytest.mark.parametrize("k", [[0.0, 1, 1], [np.nan, 1, 1], [0.0, 0, 0]])
def test_a_singular_solve_gives_nan(run, k):
    assert np.isnan(run(lambda k: sparse.solve(stiffness(k), np.ones(3)))(np.array(k))).all()


@pytest.mark.parametrize("of_a", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("of_b", [np.float32, np.int64, np.complex64])
def test_dtypes_promote(of_a, of_b):
    a = np.array([[0, 2, 0], [1, 0, 3], [0, 1, 1]], of_a) * (1j if of_a is np.complex128 else 1)
    b = np.array([[1, 2], [3, 4], [5, 6]], of_b) * (1 + 1j if of_b is np.complex64 else 1)
    found = sparse.solve(scipy.sparse.csc_array(a), b)
    assert found.dtype == np.result_type(a, b)
    assert_allclose(a @ found, b, 100 * np.finfo(found.dtype).eps)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"b must be .* of length 6"):
        sparse.solve(stiffness(K), np.ones(5))
    with pytest.raises(ValueError, match="a must be square"):
        sparse.factorize(scipy.sparse.eye_array(2, 3))
    with pytest.raises(TypeError, match="a must be a sparse Matrix"):
        sparse.solve(np.eye(2), np.ones(2))
