import numpy as np
import pytest
from numpy.testing import assert_allclose

import functrans as ft
import functrans.numpy as jnp
from functrans import lax

A = np.array([[4.0, 1.0, -0.5], [0.3, 5.0, 1.0], [-1.0, 0.2, 6.0]])
E = np.array([[0.2, -0.4, 0.1], [0.5, 0.3, 0.0], [-0.2, 0.1, 0.4]])
B = np.array([1.0, -2.0, 0.5])


def richardson(matvec, b):
    """Its own derivative is zero, so only the implicit one can be right."""
    step = lambda _, x: x + (b - matvec(x)) / 5
    return lax.stop_gradient(lax.fori_loop(0, 60, step, jnp.zeros_like(b)))


def solved(a, b, **options):
    options = options or {"transpose_solve": richardson}
    return lax.custom_linear_solve(lambda x: a @ x, b, richardson, **options)


@pytest.mark.parametrize("outer", [ft.jacfwd, ft.jacrev])
@pytest.mark.parametrize("inner", [ft.jacfwd, ft.jacrev])
def test_linear_solve_to_second_order(run, outer, inner):
    f = lambda t: solved(A + t[0] * E, B * (1 + t[0]))
    x, first, second = run(lambda t: (f(t), inner(f)(t), outer(inner(f))(t)))(np.zeros(1))
    want = np.linalg.solve(A, B)
    slope = np.linalg.solve(A, B - E @ want)
    assert_allclose(x, want)
    assert_allclose(first.ravel(), slope)
    assert_allclose(second.ravel(), np.linalg.solve(A, -2 * E @ slope))


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
def test_batched_linear_solve_and_its_gradient(axes):
    matrices, vectors = np.stack([A, A + E]), np.stack([B, B**2])
    a, b = (x if axis == 0 else x[0] for x, axis in zip((matrices, vectors), axes))
    total = lambda a, b: jnp.sum(ft.vmap(solved, axes)(a, b))
    da, db = ft.jit(ft.grad(total, (0, 1)))(a, b)
    inverses = np.broadcast_to(np.linalg.inv(a), (2, 3, 3))
    x, y = np.matvec(inverses, b), inverses.sum(1)
    wanted = -y[:, :, None] * x[:, None, :], y
    for got, want, axis in zip((da, db), wanted, axes):
        assert_allclose(got, want if axis == 0 else want.sum(0))


def test_symmetric_solve_of_a_tree_with_aux(run):
    def f(d):
        matvec = lambda x: {"u": d * x["u"], "v": 2 * x["v"]}
        solve = lambda _, b: ({"u": b["u"] / d, "v": b["v"] / 2}, {"steps": 7})
        b = {"u": B, "v": d[0]}
        x, aux = lax.custom_linear_solve(matvec, b, solve, symmetric=True, has_aux=True)
        return jnp.sum(x["u"]) + x["v"], aux

    d = np.array([2.0, 3.0, 4.0])
    slope, aux = run(ft.grad(f, has_aux=True))(d)
    assert_allclose(slope, -B / d**2 + [0.5, 0, 0])
    assert aux == {"steps": 7}


def test_reverse_mode_asks_for_a_transposed_solver():
    f = lambda b: solved(A, b, symmetric=False)
    assert_allclose(ft.jacfwd(f)(B), np.linalg.inv(A))
    with pytest.raises(ft.errors.DifferentiationError, match="transpose_solve"):
        ft.jacrev(f)(B)


def test_a_solver_must_keep_the_type():
    with pytest.raises(ft.errors.StructureError, match=r"result of solve must be f64\[3\]"):
        lax.custom_linear_solve(lambda x: x, B, lambda _, b: b[:2])


def cube_root(a):
    def bisect(f, guess):
        def halve(_, ends):
            middle = (ends[0] + ends[1]) / 2
            return jnp.where(f(middle) > 0, jnp.array([ends[0], middle]), ends.at[0].set(middle))

        return lax.fori_loop(0, 60, halve, jnp.array([0.0, guess]))[0], 60

    return lax.custom_root(lambda x: x**3 - a, 10.0, bisect, lambda g, y: y / g(1.0), True)[0]


@pytest.mark.parametrize("derivative", [ft.jacfwd, ft.jacrev])
def test_root_to_third_order_in_a_batch(run, derivative):
    a, f, factor = np.array([0.5, 8.0]), cube_root, 1.0
    for order in range(4):
        assert_allclose(run(ft.vmap(f))(a), factor * a ** (1 / 3 - order))
        f, factor = derivative(f), factor * (1 / 3 - order)


def test_gradient_of_a_batched_root(run):
    a = np.array([0.5, 8.0])
    assert_allclose(run(ft.grad(lambda a: ft.vmap(cube_root)(a).sum()))(a), a ** (-2 / 3) / 3)


def test_root_whose_tangents_come_from_a_linear_solve(run):
    def root(b):
        f = lambda x: A @ x + jnp.tanh(x) / 2 - b
        solve = lambda f, x: lax.fori_loop(0, 80, lambda _, x: x - f(x) / 5, x)
        linear = lambda g, y: lax.custom_linear_solve(g, y, richardson, richardson)
        return lax.custom_root(f, np.zeros(3), solve, linear)

    x = np.array([0.3, -0.2, 0.7])
    got = run(ft.jacrev(root))(A @ x + np.tanh(x) / 2)
    assert_allclose(got, np.linalg.inv(A + np.diag(0.5 / np.cosh(x) ** 2)))
