"""What each mistake says. A message names the user's function and value, and a way out."""

import re

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import errors

V = np.ones(3)


def branch(x, limit):
    return x if limit > 0 else -x


def total(params):
    return jnp.sum(params["w"])


def assert_says(error, call, *phrases):
    with pytest.raises(error) as caught:
        call()
    for phrase in phrases:
        assert phrase in str(caught.value)


MISTAKES = {
    "if_under_jit": (
        lambda: ft.jit(branch)(1.0, 2.0),
        errors.TracerBoolConversionError,
        "the argument limit of jit of branch (test_errors.py:",
        "static_argnums",
        "lax.cond",
    ),
    "if_under_grad_under_jit": (
        lambda: ft.jit(lambda y: ft.grad(branch)(1.0, y))(2.0),
        errors.TracerBoolConversionError,
        "the argument y of jit",
    ),
    "if_under_vmap": (
        lambda: ft.vmap(branch)(V, V),
        errors.TracerBoolConversionError,
        "limit, which vmap of branch",
    ),
    "traced_shape": (
        lambda: ft.jit(lambda n: jnp.zeros(n))(3),
        errors.TracerIntegerConversionError,
        "the argument n of",
        "Shapes must be known",
    ),
    "numpy_array_indexed_by_a_tracer": (
        lambda: ft.jit(lambda i: V[i])(0),
        errors.ConcretizationTypeError,
        "jnp.asarray(array)[index]",
    ),
    "float_would_lose_a_derivative": (
        lambda: ft.grad(lambda x: float(x) * x)(1.0),
        errors.ConcretizationTypeError,
        "is differentiating it",
        "lax.stop_gradient",
    ),
    "traced_mask": (
        lambda: ft.jit(lambda x: x[x > 0])(V),
        errors.NonConcreteBooleanIndexError,
        "where",
    ),
    "assignment": (lambda: ft.jit(lambda x: x.__setitem__(0, 1))(V), TypeError, ".at[index].set"),
    "grad_of_a_vector": (
        lambda: ft.grad(lambda x: x)(V),
        errors.DifferentiationError,
        "needs a scalar result",
        "f64[3]",
        "jacobian",
    ),
    "grad_of_a_pair": (lambda: ft.grad(lambda x: (x, x))(1.0), TypeError, "(*, *)", "has_aux"),
    "grad_of_none": (lambda: ft.grad(lambda x: None)(1.0), TypeError, "returns None"),
    "grad_in_an_integer": (
        lambda: ft.grad(total)({"w": V, "steps": [3]}),
        errors.DifferentiationError,
        "params['steps'][0] is int64",
    ),
    "grad_of_a_complex_result": (lambda: ft.grad(jnp.sin)(1j), TypeError, "holomorphic=True"),
    "grad_of_a_value": (lambda: ft.grad(3.0), TypeError, "grad takes a function, not 3.0"),
    "argnums_out_of_range": (lambda: ft.grad(branch, 2)(1.0, 1.0), TypeError, "argnums=2"),
    "no_aux": (lambda: ft.grad(jnp.sin, has_aux=True)(1.0), TypeError, "must return a pair"),
    "text_argument": (
        lambda: ft.jit(total)({"w": V, "mode": "fast"}),
        TypeError,
        "params['mode']",
        "static_argnums",
    ),
    "text_result": (lambda: ft.jit(lambda: {"mode": "fast"})(), TypeError, "result['mode']"),
    "half_precision": (lambda: ft.jit(jnp.sin)(V.astype("f2")), TypeError, "float16", "float32"),
    "masked_array": (lambda: ft.jit(jnp.sin)(np.ma.array(V)), TypeError, "lose its mask"),
    "unknown_static_name": (lambda: ft.jit(branch, static_argnames="limt"), ValueError, "'limt'"),
    "shapes": (lambda: ft.jit(jnp.add)(V, np.ones(2)), ValueError, "(3,) and (2,)"),
    "matmul_shapes": (lambda: ft.jit(jnp.matmul)(V, np.ones((2, 2))), ValueError, "(3,)", "(2, 2)"),
    "index": (lambda: ft.jit(lambda x, i: x[i])(V, 7), IndexError, "7", "size 3"),
    "mapped_sizes": (
        lambda: ft.vmap(branch)(V, np.ones(2)),
        errors.StructureError,
        "x has 3, limit has 2",
    ),
    "mapped_scalar": (lambda: ft.vmap(branch)(V, 1.0), ValueError, "limit has 0 axes"),
    "in_axes": (lambda: ft.vmap(branch, (0,))(V, V), ValueError, "in_axes=(0,)", "(*, *)"),
    "out_axes": (lambda: ft.vmap(jnp.sin, 0, None)(V), ValueError, "differs between examples"),
    "nothing_mapped": (lambda: ft.vmap(jnp.sin, None)(V), ValueError, "axis_size"),
    "bare_primal": (lambda: ft.jvp(jnp.sin, V, V), TypeError, "jvp(f, (x,), (t,))"),
    "tangent_tree": (
        lambda: ft.jvp(total, ({"w": V},), ({"v": V},)),
        errors.StructureError,
        "({'w': *},), not ({'v': *},)",
    ),
    "tangent_dtype": (
        lambda: ft.jvp(total, ({"w": V},), ({"w": V.astype("f4")},)),
        errors.StructureError,
        "tangents[0]['w'] must be f64[3], not f32[3]",
    ),
    "not_linear": (
        lambda: ft.linear_transpose(jnp.sin, V)(V),
        errors.DifferentiationError,
        "sin is not linear",
    ),
    "no_rule": (lambda: ft.grad(ft.custom_vjp(jnp.sin))(1.0), AttributeError, ".defvjp"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_explained(name):
    call, error, *phrases = MISTAKES[name]
    assert_says(error, call, *phrases)


@pytest.mark.parametrize("transform", [ft.jit, ft.vmap, ft.jacfwd, ft.make_jaxpr])
@pytest.mark.parametrize("use", [jnp.sin, np.sin, np.asarray, ft.jit(jnp.sin), ft.grad(jnp.sum)])
def test_a_leak_names_the_function_that_it_came_from(transform, use):
    kept = []

    def leaky(x):
        kept.append(2 * x)
        return x

    transform(leaky)(V)
    phrases = "leaked out of", "of leaky (test_errors.py:", "must return its results"
    assert_says(errors.UnexpectedTracerError, lambda: use(kept[0]), *phrases)


def test_a_layer_is_named_with_the_argument_whose_gradient_is_wrong():
    class Scale(ft.PyLayer):
        @staticmethod
        def forward(ctx, x, factor, *, answer):
            ctx.answer = answer
            return jnp.sum(x * factor)

        @staticmethod
        def backward(ctx, cotangent):
            return ctx.answer

    slope = lambda answer: ft.grad(lambda x: Scale.apply(x, x[0], answer=answer))(V)
    assert_says(TypeError, lambda: slope(V), "Scale.backward returned 1", "each of x, factor")
    assert_says(TypeError, lambda: slope((V, V)), "Scale.backward", "factor must be f64[], not")


def test_a_custom_rule_is_named_with_the_argument_whose_cotangent_is_wrong():
    f = ft.custom_vjp(total)
    f.defvjp(lambda params: (total(params), None), lambda _, w: ({"w": w},))
    with pytest.raises(TypeError, match=re.escape("params['w'] must be f64[3], not f64[]")):
        ft.grad(f)({"w": V})
