"""The derivative transforms and `vmap`, with each of their options."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import check

X = np.array([1.0, 2.0, 3.0])
A = np.arange(6.0).reshape(2, 3)


def test_python_branches_and_loops_on_values_without_jit():
    def f(x):
        y = x
        while y < 10:
            y = y * x
        return y if x > 2.5 else -y

    check(ft.grad(f)(3.0), 27.0)
    check(ft.grad(ft.grad(f))(2.0), -48.0)
    check(ft.grad(lambda x: jnp.sum(x[x > 1.5] ** 2))(X), [0.0, 4.0, 6.0])


def test_argnums_aux_and_keywords(run):
    def f(a, b, c, *, scale):
        return scale * a * b["x"] * c, {"double": 2 * a, "none": None}

    value_and_grad = run(ft.value_and_grad(f, argnums=(-1, 1), has_aux=True))
    assert value_and_grad(2.0, {"x": 3.0}, 5.0, scale=10) == (
        (300.0, {"double": 4.0, "none": None}),
        (60.0, {"x": 100.0}),
    )


def test_aux_may_hold_text_and_is_differentiable_from_outside():
    inner = ft.grad(lambda x: (x * x, ("label", x**3)), has_aux=True)
    assert inner(2.0) == (4.0, ("label", 8.0))
    check(ft.grad(lambda x: inner(x)[1][1])(2.0), 12.0)


def test_complex_gradients(run):
    z = 3 + 4j
    check(run(ft.grad(lambda z: z**3, holomorphic=True))(z), 3 * z**2)
    check(run(ft.grad(jnp.abs))(z), np.conj(z) / 5)


def test_linearize_runs_the_function_once(run):
    calls = []

    def pushes(x):
        y, push = ft.linearize(lambda x, k: calls.append(1) or k * jnp.sin(x), x, 2.0)
        return y, push(x, 0.0), push(0 * x, 1.0), ft.vmap(push, (0, None))(np.eye(3), 0.0)

    y, by_x, by_k, matrix = run(pushes)(X)
    check([y, by_x, by_k], [2 * np.sin(X), 2 * X * np.cos(X), np.sin(X)])
    check(matrix, np.diag(2 * np.cos(X)))
    assert len(calls) == 1


LINEAR = {
    "matmul": lambda x: A @ x,
    "gather": lambda x: x[np.array([2, 2, 0])] / 4,
    "cumsum": lambda x: jnp.cumsum(x[::-1]),
    "where": lambda x: jnp.where(X > 1, x, 0),
    "update": lambda x: jnp.zeros(5).at[1:4].add(x),
    "jit": ft.jit(lambda x: 2 * x - x[0]),
    "checkpoint": ft.checkpoint(lambda x: 2 * x - x[0]),
    "scan": lambda x: lax.scan(lambda c, x: (2 * c + x, c - x), 0.0, x)[1],
    "cond": lambda x: lax.cond(True, lambda x: x[::-1], lambda x: 3 * x, x),
    "fori_loop": lambda x: lax.fori_loop(0, 3, lambda i, x: x + i * x[::-1], x),
}


@pytest.mark.parametrize("f", LINEAR.values(), ids=LINEAR)
def test_linear_transpose_applies_the_transposed_matrix(run, f):
    transposed = np.array([f(column) for column in np.eye(3)])
    w = np.arange(1.0, 1 + transposed.shape[1])
    pull = ft.linear_transpose(f, ft.ShapeDtypeStruct((3,), float))
    check(run(pull)(w), [transposed @ w])
    check(run(ft.linear_transpose(lambda w: pull(w)[0], w))(X), [X @ transposed])


OF_INTEGERS = {name: LINEAR[name] for name in ("cumsum", "where", "jit", "checkpoint", "cond")} | {
    "fori_loop": LINEAR["fori_loop"],
    "matmul": lambda x: A.astype(int) @ x[np.array([2, 2, 0])],
    "update": lambda x: jnp.zeros(5, int).at[1:4].add(x).at[0].set(-x.sum()),
    "scan": lambda x: lax.scan(lambda c, x: (2 * c + x, c - x), 0, x)[1],
}


@pytest.mark.parametrize("f", OF_INTEGERS.values(), ids=OF_INTEGERS)
def test_the_transpose_of_an_integer_map_is_exact(run, f):
    transposed = np.array([f(column) for column in np.eye(3, dtype=int)])
    w = 2**54 + np.arange(transposed.shape[1])
    (got,) = run(ft.linear_transpose(f, np.zeros(3, int)))(w)
    assert got.tolist() == (transposed @ w).tolist()


def test_a_map_from_integers_to_floats_has_no_transpose():
    with pytest.raises(TypeError, match="must give integers"):
        ft.linear_transpose(lambda x: x / 2, np.zeros(3, int))


def test_a_checkpoint_policy_changes_no_result(run):
    policies, name = ft.checkpoint_policies, ft.ad_checkpoint.checkpoint_name
    policy = policies.save_from_both_policies(
        policies.dots_saveable, policies.save_only_these_names("inner")
    )
    f = ft.checkpoint(lambda x: jnp.sin(name(A @ x, "inner")).sum(), policy=policy)
    check(run(ft.grad(f))(X), np.cos(A @ X) @ A)


@pytest.mark.parametrize("jacobian", [ft.jacfwd, ft.jacrev])
def test_the_jacobian_of_trees_is_a_tree_of_trees(run, jacobian):
    def f(p, k):
        return {"y": k * (p["a"] @ p["x"]), "one": 1.0}, k

    found, aux = run(jacobian(f, argnums=(0, 1), has_aux=True))({"a": A, "x": X}, 2.0)
    expected = {
        "y": ({"a": 2 * np.einsum("ij,k->ijk", np.eye(2), X), "x": 2 * A}, A @ X),
        "one": ({"a": 0 * A, "x": 0 * X}, 0.0),
    }
    assert ft.tree.structure(found) == ft.tree.structure(expected) and aux == 2.0
    ft.tree.map(check, found, expected)


@pytest.mark.parametrize("jacobian", [ft.jacfwd, ft.jacrev])
def test_jacobians_of_empty_arrays(run, jacobian):
    check(run(jacobian(lambda x: jnp.sum(x) + X))(np.ones(0)), np.ones((3, 0)))
    check(run(jacobian(lambda x: x[:0]))(X), np.ones((0, 3)))


def test_the_hessian_of_a_tree_has_every_block(run):
    found = run(ft.hessian(lambda p: p["k"] ** 2 * jnp.sum(p["x"] ** 3)))({"k": 2.0, "x": X})
    expected = {"k": {"k": 72.0, "x": 12 * X**2}, "x": {"k": 12 * X**2, "x": np.diag(24 * X)}}
    ft.tree.map(check, found, expected)


def test_a_pullback_passes_in_and_out_of_jit():
    pull = ft.jit(lambda x: ft.vjp(jnp.sin, x)[1])(X)
    check(pull(X)[0], X * np.cos(X))
    check(ft.jit(lambda pull: pull(X)[0])(pull), X * np.cos(X))


def test_vmap_axes_may_be_trees(run):
    f = lambda p, k: {"scaled": p["x"] * p["by"], "same": 2 * k, "spread": k}
    mapped = ft.vmap(f, ({"x": -1, "by": 0}, None), {"scaled": 1, "same": None, "spread": 0})
    found = run(mapped)({"x": A, "by": X}, 5.0)
    ft.tree.map(check, found, {"scaled": A * X, "same": 10.0, "spread": np.full(3, 5.0)})


def test_vmap_of_keywords_of_nothing_and_of_no_examples(run):
    check(run(ft.vmap(lambda x, *, b, a: x + b - 2 * a))(X, b=X, a=X**2), 2 * X - 2 * X**2)
    check(run(ft.vmap(lambda: X, axis_size=2))(), [X, X])
    check(run(ft.vmap(ft.grad(jnp.prod)))(np.ones((0, 3))), np.ones((0, 3)))
    check(run(ft.vmap(ft.vmap(jnp.subtract, (None, 0)), (0, None)))(X, X), X[:, None] - X)


def test_checkpoint_changes_no_derivative(run):
    def f(x):
        cube = ft.checkpoint(lambda y, n: x * y**n, static_argnums=1)
        return ft.remat(lambda y: cube(cube(y, 2), 1))(x)  # x**4

    check(run(ft.vmap(ft.grad(f)))(X), 4 * X**3)
    check(run(ft.hessian(lambda x: jnp.sum(f(x))))(X), np.diag(12 * X**2))
    check(run(ft.jacrev(ft.jacrev(lambda x: jnp.sum(ft.vmap(f)(x)))))(X), np.diag(12 * X**2))


def test_checkpoint_keeps_only_its_arguments():
    chain = lambda x: jnp.sin(jnp.sin(jnp.sin(x)))
    kept = lambda f: sum(x.size for x in ft.tree.leaves(ft.vjp(f, X)[1]))
    assert (kept(chain), kept(ft.checkpoint(chain))) == (3 * X.size, X.size)


def test_the_compiler_does_not_merge_a_recomputation_away():
    chain = lambda x: jnp.sum(jnp.exp(jnp.exp(x)))
    count = lambda f: ft.jit(ft.value_and_grad(f)).lower(X).as_text("jaxpr").count("exp")
    assert (count(chain), count(ft.checkpoint(chain))) == (2, 4)


def test_the_point_is_where_the_argument_was_when_the_call_began():
    point = np.ones(2)

    def f(x):
        point[:] = 7
        return jnp.sum(x * x)

    np.testing.assert_array_equal(ft.grad(f)(point), [2, 2])
