"""`partials` and `laplacian`, held to formulas and to Hessians."""

import itertools
import math

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax

rng = np.random.default_rng(0)


def assert_partials_of_exp(got, rates, x, order):
    every = itertools.product(range(order + 1), repeat=len(x))
    assert set(got) == {powers for powers in every if sum(powers) <= order}
    want = [np.prod(rates**powers) * np.exp(rates @ x) for powers in got]
    np.testing.assert_allclose(list(got.values()), want, rtol=1e-11)


@pytest.mark.parametrize(("size", "order"), [(3, 0), (3, 2), (3, 8), (1, 20), (0, 2)])
def test_every_distinct_partial(size, order):
    rates, x = rng.normal(size=(2, size))
    got = ft.jit(ft.partials(lambda x: jnp.exp(rates @ x), order))(x)
    assert_partials_of_exp(got, rates, x, order)


def test_many_variables_give_the_hessian():
    f, x = lambda x: jnp.sin(x[1:] * x[:-1]).sum() / (x @ x), rng.normal(size=20)
    got, units = ft.partials(f, 2)(x), np.eye(20, dtype=int)
    found = [[got[tuple(a + b)] for a in units] for b in units]
    np.testing.assert_allclose(found, ft.hessian(f)(x), atol=1e-14)


def test_partials_of_a_tree_at_a_zero():
    got = ft.partials(lambda x, c: {"y": c * x[0] ** 2 * x[1]}, 3)(np.zeros(2), np.array([1, 5]))
    assert {k: v["y"].tolist() for k, v in got.items() if v["y"].any()} == {(2, 1): [2, 10]}


def test_a_rule_that_is_nested():
    exp = ft.custom_jvp(jnp.exp)
    exp.defjvps(lambda t, out, x: jnp.where(t == 0, 0, t * out))
    rates, x = rng.normal(size=(2, 3))
    f = lambda x: exp(rates @ x)
    assert_partials_of_exp(ft.partials(f, 3)(x), rates, x, 3)
    np.testing.assert_allclose(ft.laplacian(f)(x), rates @ rates * np.exp(rates @ x))


def test_too_many_partials_are_refused():
    with pytest.raises(ValueError, match=f"{math.comb(40, 10):,} partials.*limit is 20,000"):
        ft.partials(jnp.sum, 10)(np.ones(30))
    with pytest.raises(TypeError, match="must be one vector"):
        ft.partials(jnp.sum, 2)(np.ones((2, 2)))


def test_a_laplacian_and_its_gradient(run):
    w, x = rng.normal(size=(6, 5)), rng.normal(size=(2, 3))
    u = lambda x, w: jnp.tanh(x.ravel() @ w).prod()
    dense = lambda w: jnp.trace(ft.hessian(u)(x, w).reshape(6, 6))
    got = run(ft.value_and_grad(lambda w: ft.laplacian(u)(x, w)))(w)
    np.testing.assert_allclose(got[0], dense(w), rtol=1e-10)
    np.testing.assert_allclose(got[1], ft.grad(dense)(w), rtol=1e-9, atol=1e-13)


def test_the_laplacian_of_a_determinant_through_a_loop():
    def log_psi(x):
        orbitals = lax.map(lambda r: jnp.cos(r @ waves), x)
        return jnp.linalg.slogdet(orbitals)[1] + jnp.linalg.det(orbitals)

    waves, x = rng.normal(size=(2, 5)), rng.normal(size=(5, 2))
    with ft.disable_jit():
        want = np.trace(ft.hessian(log_psi)(x).reshape(10, 10))
        np.testing.assert_allclose(ft.laplacian(log_psi)(x), want, rtol=1e-9)


def test_a_laplacian_in_a_tree_of_a_complex_wave():
    wave = lambda p: jnp.exp(1j * (3 * p["t"] + np.array([1, 2]) @ p["x"]))
    point = {"t": 0.3, "x": np.array([0.1, 0.2])}
    np.testing.assert_allclose(ft.laplacian(wave)(point), -14 * wave(point))


def test_they_compose_with_each_other():
    fourth, x = lambda x: (x @ x) ** 2, rng.normal(size=3)
    np.testing.assert_allclose(ft.laplacian(ft.laplacian(fourth))(x), 120)
    along = ft.taylor(lambda t: ft.laplacian(fourth)(t * x), 3)(0.0)
    np.testing.assert_allclose(along, [0, 0, 20 * x @ x, 0])
    np.testing.assert_allclose(ft.partials(ft.laplacian(fourth), 2)(x)[0, 2, 0], 40)
