"""Custom rules inside other transforms. Most are wrong on purpose, so that skipping one shows."""

import functools
from functools import partial

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import check

KS = np.array([2.0, 3.0])


# Each makes `x -> k x`, declared to have the slope 10 k. All close over `k`.


def by_jvp(k):
    f = ft.custom_jvp(lambda x: k * x)
    f.defjvp(lambda xs, ts: (f(*xs), 10 * k * ts[0]))
    return f


def by_vjp(k):
    f = ft.custom_vjp(lambda x: k * x)
    f.defvjp(lambda x: (f(x), None), lambda _, w: (10 * k * w,))
    return f


def by_pullback(k):
    f = ft.custom_vjp(lambda x: k * x)
    f.defvjp(lambda x: ft.vjp(lambda x: k * x, x), lambda pull, w: pull(10 * w))
    return f


def by_setting(k):
    f = ft.custom_vjp(lambda scale, x: scale(x), nondiff_argnums=(0,))
    f.defvjp(lambda scale, x: (scale(x), None), lambda scale, _, w: (10 * scale(w),))
    return functools.partial(f, lambda x: k * x)


def by_layer(k):
    class Scale(ft.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return k * x

        @staticmethod
        def backward(ctx, w):
            return 10 * k * w

    return Scale.apply


styles = pytest.mark.parametrize("make", [by_jvp, by_vjp, by_pullback, by_setting, by_layer])

# Each applies the function for both of `ks` in turn.
PLACES = {
    "scan": lambda make, ks, x: lax.scan(lambda x, k: (make(k)(x), None), x, ks)[0],
    "while_loop": lambda make, ks, x: lax.while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, make(ks[s[0]])(s[1])), (0, x)
    )[1],
    "cond": lambda make, ks, x: lax.cond(
        ks[0] > 0, lambda k: make(k)(make(ks[0])(x)), lambda k: x, ks[1]
    ),
    "vmap": lambda make, ks, x: ft.vmap(lambda k, j: make(k)(make(j)(x)))(ks, ks[::-1])[0],
    "jit": lambda make, ks, x: ft.jit(lambda ks, x: make(ks[0])(make(ks[1])(x)))(ks, x),
    "checkpoint": lambda make, ks, x: ft.remat(lambda k: make(k)(make(ks[0])(x)))(ks[1]),
}


@styles
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_rule_that_closes_over_a_tracer_is_used(run, make, place):
    def results(ks, xs):
        f = functools.partial(place, make, jnp.asarray(ks))
        return [
            ft.vmap(f)(xs),
            ft.vmap(ft.grad(f))(xs),
            ft.grad(lambda xs: jnp.sum(ft.vmap(f)(xs)))(xs),
            ft.jvp(ft.vmap(f), (xs,), (xs,))[1],
        ]

    xs = np.array([1.0, 5.0])
    check(run(results)(KS, xs), [6 * xs, [600.0, 600.0], [600.0, 600.0], 600 * xs])


@styles
def test_a_gradient_is_differentiable_in_what_its_rule_closes_over(run, make):
    slope = lambda k: ft.grad(lambda x: make(k * k)(x))(1.0)  # 10 k**2
    check(run(ft.vmap(ft.grad(slope)))(KS), 20 * KS)


def test_keywords_defaults_and_trees(run):
    @ft.custom_vjp
    def f(p, n=2):
        return {"y": p["x"] * n, "n": n + 1}

    f.defvjp(lambda p, n: (f(p, n), n), lambda n, w: ({"x": 10 * n * w["y"], "z": None}, None))
    loss = lambda p: f(p)["y"] + f(n=3, p=p)["y"]
    assert run(ft.grad(loss))({"x": 1.0, "z": 1.0}) == {"x": 50.0, "z": 0.0}


def test_one_rule_for_each_argument(run):
    f = ft.custom_jvp(lambda x, y: x * y)
    f.defjvps(lambda t, out, x, y: 10 * out * t, None)
    check(run(ft.grad(f, (0, 1)))(2.0, 3.0), [60.0, 0.0])


def test_a_rule_may_branch_on_values_without_jit():
    f = ft.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, w: (w if w < 1 else 1.0,))
    check([ft.grad(lambda x, k: k * f(x))(1.0, k) for k in (0.5, 7.0)], [0.5, 1.0])


def test_a_rule_that_is_not_linear_works_in_reverse_mode_only(run):
    f = ft.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, w: (jnp.clip(w, -1, 1),))
    check(run(ft.vmap(ft.grad(lambda x, k: k * f(x)), (None, 0)))(1.0, KS / 2.5), [0.8, 1.0])
    with pytest.raises(ft.errors.DifferentiationError, match="not linear in the cotangents"):
        run(ft.jacfwd(f))(1.0)


def test_an_implicit_derivative_of_a_fixed_point_to_second_order(run):
    @functools.partial(ft.custom_vjp, nondiff_argnums=(0,))
    def fixed_point(step, a, start):
        return lax.fori_loop(0, 60, lambda _, x: step(a, x), start)

    def forward(step, a, start):
        x = fixed_point(step, a, start)
        return x, (a, x)

    def backward(step, saved, w):
        adjoint = lambda known, u: known[1] + ft.vjp(step, *known[0])[1](u)[1]
        return ft.vjp(step, *saved)[1](fixed_point(adjoint, (saved, w), w))[0], None

    fixed_point.defvjp(forward, backward)
    root = lambda a: fixed_point(lambda a, x: (x + a / x) / 2, a, a)
    check(run(ft.value_and_grad(ft.grad(root)))(4.0), [1 / 4, -1 / 32])


@pytest.mark.parametrize("style", ["custom_jvp", "custom_vjp"])
def test_a_rule_sees_its_variables_as_they_were_at_the_call(run, style):
    def f(x):
        for k in (2.0, 3.0):
            scale = getattr(ft, style)(lambda y: k * y)  # noqa: B023
            if style == "custom_jvp":
                scale.defjvp(lambda ys, ts: (k * ys[0], k * ts[0]))  # noqa: B023
            else:
                scale.defvjp(lambda y: (k * y, None), lambda _, ct: (k * ct,))  # noqa: B023
            x = scale(x)
        return x

    assert run(ft.value_and_grad(f))(1.0) == (6, 6)


def test_a_rule_may_count_its_own_calls():
    calls, double = 0, ft.custom_jvp(lambda x: 2 * x)

    @double.defjvp
    def rule(xs, ts):
        nonlocal calls
        calls += 1
        return 2 * xs[0], 2 * ts[0]

    assert ft.grad(lambda x: double(double(double(x))))(1.0) == 8 and calls == 3


def test_a_masked_derivative_of_what_a_mapped_function_closes_over(run):
    def f(w, flags):
        gate = lambda t: jnp.where(t > 0, w, 0.0)
        custom = ft.custom_jvp(gate)
        custom.defjvp(lambda ts, _: (gate(ts[0]), jnp.zeros(3)))
        return jnp.sum(ft.vmap(custom)(flags))

    np.testing.assert_array_equal(run(ft.grad(f))(np.ones(3), np.array([1.0, -1, -1])), [1, 1, 1])


def test_custom_gradient_closes_over_what_the_forward_pass_made(run):
    @ft.custom_gradient
    def product(x, y):
        doubled = 2 * y
        return x * y, lambda g: (g * doubled, g * x)

    assert run(ft.grad(product, (0, 1)))(3.0, 5.0) == (10, 3)


def test_closure_convert_lets_a_rule_cover_what_was_closed_over(run):
    @partial(ft.custom_vjp, nondiff_argnums=(0,))
    def apply(f, x, *more):
        return f(x, *more)

    apply.defvjp(lambda f, x, k: (f(x, k), None), lambda f, _, g: (g, 7 * g))

    def outer(k):
        f, hoisted = ft.closure_convert(lambda x: k * x, 2.0)
        return apply(f, 2.0, *hoisted)

    assert run(ft.value_and_grad(outer))(3.0) == (6, 7)


def test_the_pullback_of_a_checkpoint_can_be_transposed():
    x = np.array([0.5, 1.0])
    y, pull = ft.vjp(ft.checkpoint(lambda x: jnp.sin(x) * x), x)
    (pushed,) = ft.linear_transpose(pull, y)((np.ones(2),))
    np.testing.assert_allclose(pushed, np.cos(x) * x + np.sin(x))
