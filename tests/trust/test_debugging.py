"""`debug_nans`, tracebacks and `explain_cache_misses` lead to the user's own mistake."""

import traceback

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import close

X = np.array([1.0, 2.0])


def bad_value(x):
    y = x - 5
    z = jnp.log(y)  # the culprit
    return z * 2


def bad_operator(x):
    y = jnp.subtract(x, x)
    z = y / y  # the culprit
    return jnp.sin(z)


def bad_slope(x):
    y = jnp.where(x > 0, x - 1, x)
    z = jnp.sqrt(y * y)  # the culprit
    return z + 1


def bad_branch(x):
    return x if x.sum() > 0 else -x  # the culprit


@ft.custom_vjp
def spoiled(x):
    return x


spoiled.defvjp(lambda x: (x, None), lambda _, g: (jnp.log(-g * g),))


def bad_rule(x):
    return spoiled(x)  # the culprit


PLACES = {
    "plain": lambda f: f,
    "jit": ft.jit,
    "vmap": ft.vmap,
    "checkpoint": ft.checkpoint,
    "scan": lambda f: lambda x: lax.scan(lambda c, _: (f(c), None), x, length=2)[0],
    "while": lambda f: (
        lambda x: lax.while_loop(lambda c: c[0] < 1, lambda c: (c[0] + 1, f(c[1])), (0, x))[1]
    ),
    "cond": lambda f: lambda x: lax.cond(x[0] > 0, f, lambda x: x, x),
    "vmap of a loop": lambda f: ft.vmap(lambda x: lax.fori_loop(0, 2, lambda _, c: f(c), x)),
}


def gradient(f):
    return ft.grad(lambda x: f(x).sum())


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "f, transform, operation",
    [
        (bad_value, lambda f: f, "log"),
        (bad_operator, lambda f: f, "div"),
        (bad_slope, gradient, "mul|div"),
        (bad_rule, gradient, "log"),
    ],
    ids=["value", "operator", "slope", "rule"],
)
def test_debug_nans_names_the_operation_and_the_line(f, transform, operation, place, run):
    function = run(transform(PLACES[place](f)))
    with np.errstate(all="ignore"):
        assert np.isnan(function(X)).any()
        with ft.debug_nans(), pytest.raises(FloatingPointError, match=operation) as caught:
            function(X)
    assert __file__ in str(caught.value)
    assert "the culprit" in str(caught.value)


def test_debug_nans_passes_over_a_nan_that_was_given(run):
    with ft.debug_nans():
        result = run(jnp.exp)(np.array([np.nan, 0.0]))
    np.testing.assert_array_equal(result, [np.nan, 1.0])


def test_debug_nans_leaves_a_healthy_gradient_alone(run):
    with ft.debug_nans():
        close(run(gradient(PLACES["scan"](jnp.square)))(X), 4 * X**3)


def report_of(function, *arguments, error):
    with pytest.raises(error) as caught:
        function(*arguments)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("place", PLACES)
def test_a_traceback_leads_to_a_mistake_in_tracing(place):
    f = ft.jit(gradient(PLACES[place](lambda x: bad_branch(x) + 1)))
    assert "the culprit" in report_of(f, X, error=ft.errors.TracerBoolConversionError)


def test_a_traceback_leads_to_a_mistake_that_a_rule_finds(run):
    def f(x):
        return ft.pure_callback(np.sin, x, x)  # the culprit

    assert "the culprit" in report_of(run(gradient(f)), X, error=Exception)


@pytest.mark.parametrize("transform", [lambda f: f, ft.grad], ids=["value", "grad"])
def test_a_traceback_leads_to_an_index_out_of_range(transform, run):
    def f(x, i):
        y = jnp.sin(x)
        z = y[i]  # the culprit
        return z * 2

    assert "the culprit" in report_of(run(transform(f)), X, np.array(5), error=IndexError)


def test_a_new_trace_is_explained(caplog):
    @ft.jit(static_argnames="mode")
    def model(params, x, mode="a"):
        return x

    def reason(*args, **kwargs):
        caplog.clear()
        with ft.explain_cache_misses():
            model(*args, **kwargs)
        return caplog.text

    assert "model (test_debugging.py" in reason({"w": X}, 1.0, "a")
    assert not reason({"w": X + 1}, 2.0, "a")
    assert "params['w'] is f64[3], and was f64[2]" in reason({"w": np.ones(3)}, 1.0, "a")
    assert "x is f32[], and was a Python float" in reason({"w": np.ones(3)}, np.float32(1), "a")
    assert "static mode changed" in reason({"w": X}, 1.0, "b")
    assert "{'v': *}" in reason({"v": X}, 1.0, "b")
    assert "keywords" in reason({"v": X}, x=1.0, mode="b")
    caplog.clear()
    model({}, 1.0)
    assert not caplog.text
