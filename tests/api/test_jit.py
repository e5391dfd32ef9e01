import dataclasses
import functools
import pickle

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import check

X = np.array([1.0, 2.0])


def counted(function):
    """`function`, with a count of how often Python has run it."""

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        wrapper.runs += 1
        return function(*args, **kwargs)

    wrapper.runs = 0
    return wrapper


def test_it_traces_once_for_each_type_and_structure():
    double = counted(lambda x: 2 * ft.tree.leaves(x)[0])
    f = ft.jit(double)
    inputs = [X, X.astype("f4"), np.ones(3), 1.0, np.float64(1), 1, [X], {"a": X}]
    for x in [*inputs, *inputs, X[::-1], jnp.asarray(X), np.array(5.0)]:
        check(f(x), 2 * ft.tree.leaves(x)[0])
    assert double.runs == len(inputs)
    f.clear_cache()
    f(X)
    assert double.runs == len(inputs) + 1


@pytest.mark.parametrize("static", [{"static_argnums": 1}, {"static_argnames": "n"}])
def test_a_static_argument_is_static_by_position_and_by_name(static):
    repeat = counted(lambda x, n=1: jnp.concatenate([x] * n))
    f = ft.jit(repeat, **static)
    for _ in range(2):
        check(f(X), X)
        check(f(X, 2), np.tile(X, 2))
        check(f(X, n=3), np.tile(X, 3))
        check(f(n=2, x=X), np.tile(X, 2))
    assert repeat.runs <= 4


def test_a_call_without_its_static_argument_does_not_answer_for_one_with_it():
    f = ft.jit(lambda *xs: xs[0] * len(xs), static_argnums=1)
    for args in [(X,), (X, "a"), (X, "a", X), (X,)]:
        check(f(*args), X * len(args))


def test_keywords_may_come_in_any_order():
    f = ft.jit(lambda a, b=10.0, *, c=100.0: a - 2 * b + 3 * c)
    check([f(1.0, b=2.0, c=3.0), f(1.0, c=3.0, b=2.0), f(c=3.0, a=1.0, b=2.0)], [6.0] * 3)
    check([f(1.0, b=0.0), f(1.0, c=0.0), f(1.0, 0.0), f(1.0)], [301.0, -19.0, 301.0, 281.0])


def test_decorating_functions_and_methods():
    @dataclasses.dataclass(frozen=True)
    class Scaler:
        factor: float

        @ft.jit(static_argnums=0, donate_argnums=1)
        def apply(self, x):
            """Scales."""
            return self.factor * x

    check([Scaler(2.0).apply(X), Scaler(3.0).apply(X)], [2 * X, 3 * X])
    assert (Scaler.apply.__name__, Scaler.apply.__doc__) == ("apply", "Scales.")


@ft.jit(static_argnums=1)
def repeated(x, n):
    return jnp.concatenate([x] * n)


@pytest.mark.parametrize("f", [repeated, ft.jit(np.tile, static_argnums=1)])
def test_a_function_that_has_run_can_be_pickled(f):
    f(X, 2)
    check(pickle.loads(pickle.dumps(f))(X, 3), np.tile(X, 3))


def test_results_may_be_any_tree_of_inputs_constants_and_repeats():
    f = ft.jit(lambda x, nothing: {"a": (x, x), "b": nothing, "c": 3, "d": X, "e": []})
    for x in (1.0, 2.0):
        result = f(x, None)
        assert (result["a"], result["b"], result["c"], result["e"]) == ((x, x), None, 3, [])
        check(result["d"], X)
    assert ft.jit(lambda: None)() is None


def test_a_later_call_leaves_an_earlier_result_alone():
    f = ft.jit(lambda x: jnp.cumsum(x) + 1)
    check([f(X), f(2 * X)], [[2.0, 4.0], [3.0, 7.0]])


def test_a_captured_array_is_read_when_the_function_is_traced():
    table = X.copy()
    f = ft.jit(lambda x: x * table)
    f(1.0)
    table[:] = 0
    check(f(1.0), X)


def test_lowering_shows_vector_code_without_running():
    f = ft.jit(lambda x, n: jnp.tanh(x) * n, static_argnums=1)
    lowered = f.lower(ft.ShapeDtypeStruct((1000,), np.float64), 3)
    assert " x double>" in lowered.as_text()
    assert "tanh" in lowered.as_text("jaxpr")
    assert "ret" in lowered.as_text("assembly")
    check(lowered.compile()(np.ones(1000)), np.full(1000, 3 * np.tanh(1)))


def test_a_captured_array_is_not_written_into_the_code():
    text = lambda table: ft.jit(lambda x: x * table).lower(1.0).as_text()
    assert text(np.zeros(1000)) == text(np.arange(1000.0))


def test_an_inner_jit_is_traced_once_under_any_transforms(run):
    cube = counted(lambda x: x**3)
    f = ft.jit(cube)
    check(run(ft.vmap(f))(X), X**3)
    check(run(ft.vmap(ft.grad(f)))(X), 3 * X**2)
    check(run(ft.grad(lambda x: jnp.sum(ft.vmap(f)(x))))(X), 3 * X**2)
    check(run(ft.hessian(lambda x: f(x[0]) * f(x[1])))(X), [[48.0, 36.0], [36.0, 12.0]])
    assert cube.runs == 1


def test_an_inner_jit_that_closes_over_a_tracer_is_never_stale(run):
    factor = []
    scale = ft.jit(lambda x: x * factor[-1])

    def f(k):
        factor.append(k * k)
        return scale(3.0)

    for k in (2.0, 5.0):
        check(run(ft.value_and_grad(f))(k), [3 * k * k, 6 * k])


def test_a_function_may_call_itself_on_a_static_argument():
    @ft.jit(static_argnames="n")
    def power(x, n):
        return x * power(x, n - 1) if n else 1.0

    check(ft.value_and_grad(power)(2.0, 4), [16.0, 32.0])


def test_a_jaxpr_can_be_printed_checked_evaluated_and_transformed():
    closed = ft.make_jaxpr(lambda x: jnp.sum(jnp.sin(x) * X))(X)
    assert "sin" in str(closed) and "f64[2]" in str(closed)
    ft.check_jaxpr(closed.jaxpr)
    f = lambda x: ft.eval_jaxpr(closed.jaxpr, closed.consts, x)[0]
    check(f(3 * X), np.sin(3 * X) @ X)
    check(ft.jit(ft.grad(f))(X), np.cos(X) * X)
    with pytest.raises(TypeError, match=r"must be f64\[2\], not f64\[3\]"):
        f(np.ones(3))


def test_check_jaxpr_finds_a_missing_definition():
    jaxpr = ft.make_jaxpr(lambda x: jnp.sin(jnp.cos(x)))(X).jaxpr
    with pytest.raises(TypeError, match="not defined"):
        ft.check_jaxpr(type(jaxpr)(jaxpr.invars, jaxpr.eqns[1:], jaxpr.outvars))


def test_eval_shape_computes_nothing():
    huge = ft.ShapeDtypeStruct((10**6, 10**6), np.float32)
    found = ft.eval_shape(ft.grad(lambda p: jnp.sum(p["w"] @ p["w"])), {"w": huge})
    assert found == {"w": huge}


def test_static_dataclasses_that_differ_deep_inside_only_in_type():
    settings = dataclasses.make_dataclass("Settings", ["scales"], frozen=True)
    f = ft.jit(lambda x, s: x * s.scales[0], static_argnums=1)
    assert [f(np.arange(2), settings((k,))).dtype for k in (1, 1.0)] == [np.int64, np.float64]
