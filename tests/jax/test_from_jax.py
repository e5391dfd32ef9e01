"""A JAX function under functrans's transforms has JAX's values and JAX's derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import functrans as ft
from functrans.errors import DifferentiationError
from functrans.interop import from_jax, to_numba
from tests.compiler.shape_of import program
from tests.fuzz.sparse_loops import work_of_steps

X = np.array([0.5, -1.0, 2.0])


@pytest.fixture(autouse=True)
def _x64(_nothing_is_left_to_xla):
    with jax.enable_x64(True):
        yield


@jax.custom_vjp
def tripled_slope(x):
    return x


tripled_slope.defvjp(lambda x: (x, None), lambda _, cotangent: (3 * cotangent,))


def energy(x):
    return jnp.sum(tripled_slope(x) * jax.lax.stop_gradient(x) + x**3)


def test_derivatives_follow_custom_rules_and_stop_gradient(run):
    f = from_jax(energy)
    np.testing.assert_allclose(run(f)(X), np.sum(X**2 + X**3))
    np.testing.assert_allclose(run(ft.grad(f))(X), 3 * X + 3 * X**2)
    np.testing.assert_allclose(run(ft.vmap(ft.grad(f)))(X), 3 * X + 3 * X**2)


def test_second_derivatives():
    f = from_jax(lambda x: jnp.sin(x).sum())
    np.testing.assert_allclose(ft.jit(ft.hessian(f))(X), np.diag(-np.sin(X)))


def test_a_derivative_that_jax_lacks_is_an_error():
    f = from_jax(lambda x: jax.lax.while_loop(lambda x: x.sum() < 9, lambda x: 2 * x, x).sum())
    with pytest.raises(DifferentiationError, match="while_loop"):
        ft.grad(f)(X)


def test_trees_keys_and_settings():
    def f(given, key, how):
        return {how: given["x"] + jax.random.uniform(key)}

    key = jax.random.key(1)
    np.testing.assert_allclose(from_jax(f)({"x": X}, key, "a")["a"], f({"x": X}, key, "a")["a"])


def test_dtypes_are_jaxs():
    with jax.enable_x64(False):
        f = from_jax(jnp.sum)
        assert (f(X).dtype, ft.grad(f)(X).dtype) == (np.float32, np.float64)


def test_what_cannot_be_compiled_is_an_error():
    with pytest.raises(NotImplementedError, match="bfloat16"):
        from_jax(lambda x: x.astype(jnp.bfloat16).astype(x.dtype))(X)


def test_numba_can_call_it():
    np.testing.assert_allclose(to_numba(from_jax(jnp.cumsum), X)(X), np.cumsum(X))


def test_an_update_that_may_be_dropped_costs_a_loop_nothing_for_the_rest_of_the_array():
    step = lambda i, a: a.at[i + 1].set(a[i] + 1)
    f = from_jax(lambda a: jax.lax.fori_loop(0, len(a), step, a))
    assert f(np.zeros(1000)).tolist() == [*range(1000)]
    assert work_of_steps(program(f, np.zeros(1000)).block) < 100
