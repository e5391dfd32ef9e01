"""Printing and calling back, under every transform."""

import numpy as np
import pytest
from scipy import special

import functrans as ft
import functrans.numpy as jnp
from functrans import debug, lax


@pytest.fixture
def seen():
    return []


@pytest.fixture
def square(seen):
    def square(x):
        debug.callback(lambda x: seen.append(x.tolist()), x)
        return x * x

    return square


def test_prints_keep_program_order(run, capsys):
    def f(x):
        debug.print("a {:.2f} {name}", x.sum(), name="text")
        lax.fori_loop(0, 2, lambda i, _: debug.print(ordered=True)("b {}", i), None)
        lax.cond(x[0] > 0, lambda: debug.print("c {p[k]}", p={"k": x}), lambda: debug.print("no"))
        debug.print("d {{}}")
        debug.print("d {{}}")

    f = run(f)
    for _ in range(2):
        f(np.array([1.0, 2.0]))
        assert capsys.readouterr().out == "a 3.00 text\nb 0\nb 1\nc [1. 2.]\nd {}\nd {}\n"


def test_a_wrong_format_is_refused_while_tracing():
    with pytest.raises(ValueError, match="no field for the argument 0"):
        ft.make_jaxpr(lambda x: debug.print("x", x))(1.0)
    with pytest.raises(TypeError, match="format first"):
        debug.print(np.ones(2))


WRAPPERS = {
    "plain": lambda f: lambda x: f(f(x)),
    "scan": lambda f: lambda x: lax.fori_loop(0, 2, lambda _, x: f(x), x),
    "while": lambda f: lambda x: lax.while_loop(lambda x: x < 20, f, x),
    "cond": lambda f: lambda x: f(lax.cond(x > 2.5, f, lambda x: x, x)),
    "checkpoint": lambda f: ft.checkpoint(lambda x: f(f(x))),
    "jit": lambda f: ft.jit(lambda x: f(f(x))),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("derivative", [ft.grad, ft.hessian])
def test_a_derivative_calls_back_as_the_function_does(wrap, derivative, run, square, seen):
    assert run(derivative(lambda x: wrap(square)(x[0])))(np.array([3.0])).item() == 108
    assert seen == [3, 9]


def test_vmap_calls_once_for_each_example(run, square, seen):
    run(ft.vmap(ft.vmap(lambda x: square(x) + square(jnp.asarray(7)))))(np.arange(4).reshape(2, 2))
    assert sorted(seen) == [0, 1, 2, 3, 7]


@pytest.mark.parametrize("kind", ["cond", "while"])
def test_inactive_examples_do_not_call_back(kind, square, seen):
    ft.vmap(WRAPPERS[kind](square))(np.array([2.0, 5.0]))
    assert sorted(seen) == {"cond": [2, 5, 25], "while": [2, 4, 5, 16]}[kind]


def test_equal_calls_both_call_back(square, seen):
    f = ft.jit(square)
    ft.grad(lambda x: f(x) + f(x))(2.0)
    assert seen == [2, 2]


def test_branching_on_a_result_does_not_repeat_its_calls(square, seen):
    ft.grad(lambda x: y if (y := WRAPPERS["scan"](square)(x)) > 0 else -y)(3.0)
    assert seen == [3, 9]


def test_a_callback_may_keep_its_arguments(seen):
    step = lambda _, x: (debug.callback(seen.append, x), x + 1)[1]
    ft.jit(lambda x: lax.fori_loop(0, 3, step, x))(np.zeros(100))
    assert [x[0] for x in seen] == [0, 1, 2]


def test_an_exception_ends_the_program(run, square, seen):
    def f(x):
        debug.callback(lambda x: {}[int(x)], x)
        return square(x)

    with pytest.raises(KeyError, match="4"):
        run(f)(4)
    assert not seen


def test_pure_callback_on_trees(run):
    def f(x):
        host = lambda x, *, order: {"j": special.jv(order, x), "n": len(x), "none": x[:0]}
        types = {"j": x, "n": ft.ShapeDtypeStruct((), int), "none": x[:0]}
        return ft.pure_callback(host, types, 2 * x, order=1)

    found = run(f)(x := np.linspace(0, 3, 5))
    np.testing.assert_array_equal(found["j"], special.jv(1, 2 * x))
    assert (found["n"], found["none"].shape) == (5, (0,))


@pytest.mark.parametrize(
    ("method", "shapes"),
    [
        ("sequential", [((2,), (2,))] * 3),
        ("sequential_unrolled", [((2,), (2,))] * 3),
        ("expand_dims", [((3, 2), (1, 2))]),
        ("broadcast_all", [((3, 2), (3, 2))]),
    ],
)
def test_vmap_methods(method, shapes, run, seen):
    def host(x, y):
        seen.append((x.shape, y.shape))
        return np.hypot(x, y)

    f = lambda x, y: ft.pure_callback(host, x, x, y, vmap_method=method)
    xs, y = np.arange(6.0).reshape(3, 2), np.array([1.0, 2.0])
    np.testing.assert_array_equal(run(ft.vmap(f, (0, None)))(xs, y), np.hypot(xs, y))
    assert seen == shapes


def test_an_unused_pure_callback_is_dropped(seen):
    ft.jit(lambda x: (ft.pure_callback(seen.append, x, x), x)[1])(1.0)
    assert not seen


def test_pure_callback_refusals(run):
    x = np.ones(2)
    calling = lambda host: lambda x: ft.pure_callback(host, x, x).sum()
    with pytest.raises(ValueError, match=r"must be f64\[2\], not f64\[1\]"):
        run(calling(lambda x: x[:1]))(x)
    with pytest.raises(TypeError, match=r"must be f64\[2\], not f32\[2\]"):
        run(calling(lambda x: x.astype("f")))(x)
    with pytest.raises(TypeError, match="must return"):
        run(calling(lambda x: (x, x)))(x)
    with pytest.raises(NotImplementedError, match="vmap_method"):
        run(ft.vmap(calling(np.sin)))(x)
    with pytest.raises(ft.errors.DifferentiationError, match="custom_jvp"):
        run(ft.grad(calling(np.sin)))(x)
