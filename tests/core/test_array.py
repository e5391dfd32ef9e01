"""`Array`: immutable as a result, and an ordinary NumPy array to every other library."""

import copy
import json
import math
import pickle
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import check, close

MAKERS = {
    "function": jnp.sin,
    "asarray": jnp.asarray,
    "operator": lambda x: 2 * jnp.asarray(x),
    "operator_on_plain": lambda x: x + jnp.asarray(x),
    "slice": lambda x: jnp.asarray(x)[::-1],
    "gather": lambda x: jnp.asarray(x)[[1, 0]],
    "update": lambda x: jnp.asarray(x).at[0].set(5.0),
    "jit": ft.jit(lambda x: x),
    "grad": ft.grad(lambda x: x @ x),
    "jvp": lambda x: ft.jvp(lambda x: x, (x,), (x,))[1],
    "vjp": lambda x: ft.vjp(lambda x: x, x)[1](x)[0],
    "vmap": ft.vmap(lambda x: x),
    "scan": lambda x: lax.scan(lambda c, _: (c, None), x, length=0)[0],
    "cond": lambda x: lax.cond(True, lambda: x, lambda: x),
    "while_loop": lambda x: lax.while_loop(lambda _: False, lambda x: x, x),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_result_is_frozen_and_apart_from_its_input(make):
    x = np.array([1.0, 2.0])
    y = make(x)
    assert type(y) is ft.Array and not np.shares_memory(x, y) and x.flags.writeable
    with pytest.raises(ValueError, match=r"read-only\. Write x = x\.at\[index\]\.set"):
        y[0] = 0.0


def test_augmented_assignment_rebinds(run):
    def f(x):
        y = x = jnp.asarray(x)
        y += 1
        y *= y
        return x, y

    check(run(f)(np.array([1.0, 2.0])), [[1.0, 2.0], [4.0, 9.0]])


def test_a_plain_array_still_accumulates_in_place():
    total = alias = np.zeros(2)
    total += jnp.ones(2)
    assert total is alias and type(total) is np.ndarray
    check(alias, [1.0, 1.0])


@pytest.mark.parametrize("make", [np.array, np.copy, np.zeros_like, np.exp, copy.deepcopy])
def test_what_numpy_makes_of_a_result_is_writable(make):
    x = jnp.ones(2)
    y = make(x)
    y[0] = 7.0
    y += 1
    assert y[0] == 8.0 and x[0] == 1.0


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_pickling_keeps_a_result_frozen(shape):
    x = pickle.loads(pickle.dumps(ft.jit(lambda: jnp.ones(shape, np.float32))()))
    assert type(x) is ft.Array and not x.flags.writeable
    check(x, np.ones(shape, np.float32))


def test_a_scalar_result_acts_as_a_number():
    x, n = ft.jit(lambda x: (x / 3, jnp.asarray(2)))(8.0)
    assert (f"{x:.2f}", f"{x}", str(x), f"{n:03d}") == ("2.67", str(8 / 3), str(8 / 3), "002")
    assert (round(x), type(round(x)), round(x, 1)) == (3, int, 2.7)
    assert (int(x), math.floor(x), math.sqrt(x)) == (2, 2, math.sqrt(8 / 3))
    assert ("abc"[n], list(range(n)), json.dumps(x.item())) == ("c", [0, 1], str(8 / 3))
    assert (max(x, 1.0), sorted([x, n])) == (x, [2, 8 / 3])
    assert repr(n) == "Array(2, dtype=int64)"


def test_elements_and_reductions_of_a_result_still_have_at():
    x = jnp.ones((2, 2))
    for part in (x[0, 0], x.sum(), next(iter(x))[0], x.T[0, 1], x.reshape(4)[0]):
        assert part.at[...].set(5) == 5


def test_a_tracer_counts_as_an_array():
    assert ft.jit(lambda x: isinstance(x, ft.Array))(1.0)
    assert not isinstance(np.ones(1), ft.Array)


def rosenbrock(x):
    return jnp.stack([10 * (x[1] - x[0] ** 2), 1 - x[0]])


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "CG", "SLSQP", "TNC"])
def test_results_go_into_minimize(method):
    f = ft.jit(ft.value_and_grad(lambda x: jnp.sum(rosenbrock(x) ** 2)))
    found = scipy.optimize.minimize(f, jnp.zeros(2), jac=True, method=method, tol=1e-12)
    close(found.x, [1.0, 1.0], rtol=1e-3)


def test_results_go_into_other_solvers():
    f, jacobian, start = ft.jit(rosenbrock), ft.jit(ft.jacfwd(rosenbrock)), jnp.zeros(2)
    close(scipy.optimize.least_squares(f, start, jacobian).x, [1.0, 1.0], rtol=1e-6)
    close(scipy.optimize.root(f, start, jac=jacobian).x, [1.0, 1.0], rtol=1e-6)
    close(scipy.optimize.newton(jnp.cos, 1.0, ft.grad(jnp.cos)), np.pi / 2)
    close(scipy.integrate.quad(ft.jit(jnp.sin), 0, np.pi)[0], 2.0)
    decay = scipy.integrate.solve_ivp(ft.jit(lambda t, y: -y), (0, 1), start + 1, rtol=1e-9)
    close(decay.y[:, -1], np.exp([-1.0, -1.0]), rtol=1e-5)
    close(scipy.linalg.solve(jacobian(start), f(start)), [-1.0, 0.0])


def test_plain_numpy_code_is_differentiable(run):
    f = lambda x: np.sum(np.where(x > 0, np.sin(x), 0) * np.array([2.0, 3.0]))
    check(run(ft.grad(f))(np.array([1.0, -1.0])), [2 * np.cos(1), 0.0])


@pytest.mark.parametrize(
    "method",
    [lambda x: x.mean(0), lambda x: x.astype(int), lambda x: x.dot(x), lambda x: x.T.flatten()],
)
def test_methods_of_a_result_give_results_so_that_augmented_assignment_rebinds(method):
    first = second = method(jnp.ones((2, 2)))
    second += 0.5
    np.testing.assert_array_equal(first, method(np.ones((2, 2))))
    np.testing.assert_array_equal(second, method(np.ones((2, 2))) + 0.5)


def test_a_numpy_scalar_on_the_left_gives_a_result(run):
    doubled = run(lambda x: (np.float64(2) * x).at[0].set(5))(jnp.ones(2))
    np.testing.assert_array_equal(doubled, [5, 2])


def test_an_operator_defers_to_a_class_of_the_users(run):
    class Half:
        def __rmul__(self, x):
            return x / 2

    np.testing.assert_array_equal(run(lambda x: x * Half())(jnp.ones(2)), [0.5, 0.5])


def test_methods_of_a_result_take_jaxs_forms():
    assert jnp.ones((2, 1)).squeeze().at[0].set(5).tolist() == [5, 1]
    assert np.isnan(jnp.ones(2).take(5, mode="fill"))


@pytest.mark.parametrize("base", [namedtuple("Length", "metres"), list])
def test_an_operator_defers_to_a_sequence_only_if_it_has_its_own(run, base):
    class Scalable(base):
        def __rmul__(self, x):
            return x + self[0]

    make = lambda kind: kind([2.0]) if base is list else kind(2.0)
    check(run(lambda x: x * make(Scalable))(jnp.ones(2)), [3.0, 3.0])
    check(run(lambda x: x * make(base))(jnp.ones(2)), [2.0, 2.0])


def test_where_none_selects_everything():
    x = jnp.arange(2.0, 5.0)
    assert [f(where=None) for f in (x.sum, x.prod, x.mean, x.max, x.any)] == [9, 24, 3, 4, True]


def test_an_object_may_give_its_array_as_jax_asks(run):
    class Box:
        def __init__(self, x):
            self.x = x

        def __jax_array__(self):
            return self.x

    check(run(lambda x: jnp.array([Box(x), Box(x)]) + jnp.sin(Box(0 * x)))(np.ones(1)), [[1.0]] * 2)


def test_dlpack_shares_a_result_only_with_those_who_know_that_it_is_read_only():
    class Old:
        def __dlpack__(self, stream=None):
            return x.__dlpack__()

    x = jnp.arange(3.0)
    assert np.shares_memory(np.from_dlpack(x), x)
    copied = np.from_dlpack(Old())
    assert not np.shares_memory(copied, x)
    check(copied, [0.0, 1.0, 2.0])


def test_eval_shape_takes_anything_with_a_shape_and_a_dtype():
    spec = SimpleNamespace(shape=(2, 5), dtype=np.dtype("f4"))
    assert ft.eval_shape(jnp.transpose, spec) == ft.ShapeDtypeStruct((5, 2), "f4")
