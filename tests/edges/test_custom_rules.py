"""User-defined derivatives: `PyLayer`, `custom_jvp` and `custom_vjp`."""

import math
import types

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import check, close, derivatives, nth
from tests.edges.points import W, X, Y


class Cube(ft.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(ctx, ct):
        (x,) = ctx.saved_tensor()
        return 3 * x * x * ct


def test_layer_is_differentiable_to_any_order(run):
    check(run(derivatives(Cube.apply, 4))(np.array(2.5)), [15.625, 18.75, 15.0, 6.0, 0.0])


def test_every_apply_has_its_own_context(run):
    def ninth_power(x):
        return Cube.apply(Cube.apply(x))

    f = run(derivatives(ninth_power, 2))
    for x in (2.0, -0.5):
        check(f(np.array(x)), [x**9, 9 * x**8, 72 * x**7])


@pytest.mark.parametrize("style", ["PyLayer", "custom_vjp", "custom_jvp"])
def test_the_users_rule_replaces_the_true_derivative(run, style):
    """The identity, declared to have slope x**2."""
    if style == "PyLayer":

        class Declared(ft.PyLayer):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x

            @staticmethod
            def backward(ctx, ct):
                return ct * ctx.saved_tensor()[0] ** 2

        op = Declared.apply
    elif style == "custom_vjp":
        op = ft.custom_vjp(lambda x: x)
        op.defvjp(lambda x: (x, x), lambda x, ct: (ct * x**2,))
    else:
        op = ft.custom_jvp(lambda x: x)
        op.defjvp(lambda xs, ts: (xs[0], ts[0] * xs[0] ** 2))

    check(run(derivatives(op, 3))(np.array(5.0)), [5.0, 25.0, 10.0, 2.0])
    # The rule also survives a jit or a vmap between it and grad.
    for wrapped in (ft.jit(op), ft.vmap(op)):
        check(run(ft.grad(lambda x, op=wrapped: jnp.sum(op(x))))(X), X**2)


@pytest.mark.parametrize("kept", ["output", "intermediate", "attribute"])
def test_higher_orders_see_through_whatever_forward_kept(run, kept):
    class ExpTwice(ft.PyLayer):
        @staticmethod
        def forward(ctx, x):
            y = jnp.exp(2 * x)
            if kept == "attribute":
                ctx.slope = 2 * y
            else:
                ctx.save_for_backward(y if kept == "output" else 2 * y)
            return y

        @staticmethod
        def backward(ctx, ct):
            if kept == "attribute":
                return ct * ctx.slope
            (saved,) = ctx.saved_tensor()
            return ct * (2 * saved if kept == "output" else saved)

    check(run(derivatives(ExpTwice.apply, 3))(np.array(0.5)), math.e * 2.0 ** np.arange(4))


def test_only_arrays_take_part_in_backward(run):
    class Mix(ft.PyLayer):
        @staticmethod
        def forward(ctx, a, label, b, *, scale, square):
            ctx.scale, ctx.label = scale, label
            ctx.save_for_backward(a, b)
            return scale * a * b, label.upper(), square(b), None

        @staticmethod
        def backward(ctx, ct_product, ct_square):
            assert ctx.label == "mix"
            a, b = ctx.saved_tensor()
            return ctx.scale * b * ct_product, ctx.scale * a * ct_product + 2 * b * ct_square

    def f(a, b):
        product, label, squared, nothing = Mix.apply(a, "mix", b, scale=4, square=lambda v: v * v)
        assert label == "MIX" and nothing is None
        return jnp.sum(W * product + squared)

    da, db = run(ft.grad(f, argnums=(0, 1)))(X, Y)
    check(da, 4 * W * Y)
    check(db, 4 * W * X + 2 * Y)


def test_a_none_gradient_means_zero(run):
    class LeftOnly(ft.PyLayer):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(b)
            return a * b

        @staticmethod
        def backward(ctx, ct):
            return ct * ctx.saved_tensor()[0], None

    def f(a, b):
        return jnp.sum(LeftOnly.apply(a, b))

    da, db = run(ft.grad(f, argnums=(0, 1)))(X, Y)
    check(da, Y)
    check(db, np.zeros(3))
    check(run(ft.grad(lambda x: f(x, x)))(X), X)


@pytest.mark.parametrize("materialize", [True, False])
@pytest.mark.parametrize("second", ["used", "unused", "marked"])
def test_what_backward_receives_for_an_output_without_gradient(run, second, materialize):
    arrived_as_none = []

    class Fork(ft.PyLayer):
        @staticmethod
        def forward(ctx, x):
            doubled, tripled = 2 * x, 3 * x
            if not materialize:
                ctx.set_materialize_grads(False)
            if second == "marked":
                ctx.mark_non_differentiable(tripled)
            return doubled, tripled

        @staticmethod
        def backward(ctx, ct_doubled, ct_tripled):
            arrived_as_none.append(ct_tripled is None)
            if ct_tripled is None:
                return 2 * ct_doubled
            assert ct_tripled.shape == (3,)
            return 2 * ct_doubled + 3 * ct_tripled

    def f(x):
        doubled, tripled = Fork.apply(x)
        return jnp.sum(W * doubled) + (0.0 if second == "unused" else jnp.sum(Y * tripled))

    check(run(ft.grad(f))(X), 2 * W + (3 * Y if second == "used" else 0.0))
    assert set(arrived_as_none) == {second != "used" and not materialize}


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(lambda ct: ct, id="too-few"),
        pytest.param(lambda ct: (ct, ct, ct), id="too-many"),
        pytest.param(lambda ct: (ct, jnp.ones(5)), id="wrong-shape"),
        pytest.param(lambda ct: (ct, jnp.sum(ct)), id="merely-broadcastable"),
        pytest.param(lambda ct: (ct, "ct"), id="not-an-array"),
    ],
)
def test_malformed_gradients_are_refused(run, rule):
    class Add(ft.PyLayer):
        @staticmethod
        def forward(ctx, a, b):
            return a + b

        @staticmethod
        def backward(ctx, ct):
            return rule(ct)

    def f(a, b):
        return jnp.sum(Add.apply(a, b))

    check(run(f)(X, Y), 0.25)
    with pytest.raises((TypeError, ValueError)):
        run(ft.grad(f, argnums=(0, 1)))(X, Y)


def test_layer_composes_with_vmap_and_hessian(run):
    class Dot(ft.PyLayer):
        @staticmethod
        def forward(ctx, a, b):
            assert a.shape == b.shape == (3,)  # one example, never the batch
            ctx.save_for_backward(a, b)
            return jnp.sum(a * b)

        @staticmethod
        def backward(ctx, ct):
            a, b = ctx.saved_tensor()
            return ct * b, ct * a

    def total(rows, w):
        return jnp.sum(ft.vmap(Dot.apply, in_axes=(0, None))(rows, w))

    rows = np.stack([X, Y])
    drows, dw = run(ft.grad(total, argnums=(0, 1)))(rows, W)
    check(drows, [W, W])
    check(dw, X + Y)
    check(run(ft.vmap(ft.grad(Dot.apply, argnums=1), in_axes=(0, None)))(rows, W), rows)
    check(run(ft.hessian(lambda x: Dot.apply(x, Cube.apply(x))))(X), np.diag(12 * X**2))


def test_backward_may_itself_differentiate(run):
    class Recompute(ft.PyLayer):
        @staticmethod
        def forward(ctx, body, x):
            ctx.body = body
            ctx.save_for_backward(x)
            return body(x)

        @staticmethod
        def backward(ctx, ct):
            return ft.vjp(ctx.body, *ctx.saved_tensor())[1](ct)[0]

    f = derivatives(lambda x: Recompute.apply(lambda v: v * Cube.apply(v), x), 3)
    check(run(f)(np.array(2.0)), [16.0, 32.0, 48.0, 48.0])


def make_fourth_power():
    @ft.custom_vjp
    def f(x):
        return x**4

    f.defvjp(lambda x: (f(x), 4 * x**3), lambda slope, ct: (slope * ct,))
    return f


def test_custom_vjp_residuals_are_differentiated_at_higher_order(run):
    f = make_fourth_power()
    close(run(lambda x: [nth(f, n)(x) for n in (1, 2, 3)])(2.0), [32.0, 48.0, 48.0])


def test_hessian_through_a_custom_vjp(run):
    f = make_fourth_power()
    h = run(ft.hessian(lambda x: jnp.sum(f(x))))(np.array([1.0, -2.0]))
    close(h, [[12.0, 0.0], [0.0, 48.0]])


def test_custom_vjp_closing_over_a_batched_value(run):
    def slope(k, x):
        @ft.custom_vjp
        def f(x):
            return k * x

        f.defvjp(lambda x: (k * x, None), lambda _, ct: (10 * k * ct,))
        return ft.grad(f)(x)

    close(run(ft.vmap(slope, in_axes=(0, None)))(np.array([1.0, 2.0]), 7.0), [10.0, 20.0])


def test_custom_vjp_closing_over_an_argument_of_an_inner_jit():
    @ft.jit
    def g(x, k):
        @ft.custom_vjp
        def f(x):
            return k * x

        f.defvjp(lambda x: (k * x, None), lambda _, ct: (10 * k * ct,))
        return f(x)

    close(ft.grad(g)(1.0, 2.0), 20.0)
    close(ft.grad(g)(1.0, 3.0), 30.0)


def test_derivative_for_a_value_a_custom_vjp_closes_over_is_right_or_refused(run):
    def g(k):
        @ft.custom_vjp
        def f(x):
            return k * x

        f.defvjp(lambda x: (k * x, None), lambda _, ct: (k * ct,))
        return f(k)

    close(run(g)(3.0), 9.0)
    try:
        got = run(ft.grad(g))(3.0)
    except Exception as e:
        assert any(word in str(e).lower() for word in ("clos", "leak", "escap"))
    else:
        close(got, 6.0)


GAIN = 0.0


@pytest.mark.parametrize("style", ["custom_jvp", "custom_vjp"])
@pytest.mark.parametrize("place", ["attribute", "entry", "global"])
def test_a_rule_sees_its_surroundings_as_they_were_at_the_call(run, style, place):
    layer = types.SimpleNamespace()
    store = {"attribute": vars(layer), "entry": {}, "global": globals()}[place]
    gain = {"attribute": lambda: layer.GAIN, "entry": lambda: store["GAIN"], "global": lambda: GAIN}
    gain = gain[place]
    scaled = getattr(ft, style)(lambda x: gain() * x * x)
    if style == "custom_jvp":
        scaled.defjvp(lambda xs, ts: (scaled(*xs), 2 * gain() * xs[0] * ts[0]))
    else:
        scaled.defvjp(lambda x: (scaled(x), 2 * gain() * x), lambda slope, ct: (slope * ct,))

    def f(x):
        total = 0.0
        for store["GAIN"] in (1.0, 2.0, 3.0):
            total += scaled(x)
        return total

    close(run(ft.value_and_grad(f))(1.0), (6.0, 12.0))
    close(run(ft.value_and_grad(ft.grad(f)))(1.0), (12.0, 12.0))
    close(run(ft.grad(lambda x: ft.vmap(f)(x).sum()))(np.ones(2)), [12.0, 12.0])


def test_a_late_rule_runs_on_copies_of_the_variables_that_were_rebound():
    seen = []

    @ft.jit
    def f(x):
        total = 0.0
        for k in (1.0, 2.0, 3.0):
            scaled = ft.custom_vjp(lambda x: k * x)  # noqa: B023
            scaled.defvjp(
                lambda x: (scaled(x), None),  # noqa: B023
                lambda _, ct: (seen.append(BYSTANDERS[-1]()) or k * ct,),  # noqa: B023
            )
            total += scaled(x)
        BYSTANDERS.append(lambda: k)
        return total

    assert f(1.0) == 6
    close(ft.value_and_grad(f)(1.0), (6.0, 6.0))
    assert seen == [3.0] * 3


BYSTANDERS = []


def test_backward_gets_plain_cotangents_when_nothing_is_compiled():
    log = []
    watch = ft.custom_vjp(lambda x: x)
    watch.defvjp(lambda x: (x, None), lambda _, ct: (log.append(ct) or ct,))
    ft.grad(lambda x: jnp.sum(3 * watch(x)))(np.ones(2))
    assert [ct.tolist() for ct in log] == [[3, 3]]
