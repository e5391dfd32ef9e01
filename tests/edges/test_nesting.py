"""Derivatives of derivatives, and programs that are deep or that share much."""

import math

import mpmath
import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import check, close, derivatives, mp_diff, nth
from tests.edges.points import W, X, Y


def fwd(f):
    return lambda x: ft.jvp(f, (x,), (1.0,))[1]


def rev(f):
    return ft.grad(f)


def test_pullback_sums_over_outputs_and_can_be_called_again(run):
    def f(x):
        square = x * x
        return x, square, square * x, square

    def pull_twice(x, u, v):
        _, pull = ft.vjp(f, x)
        return pull((u, u, v, v))[0], pull((v, v, u, v))[0]

    first, second = run(pull_twice)(X, Y, W)
    check(first, Y + 2 * X * (Y + W) + 3 * X**2 * W)
    check(second, W + 4 * X * W + 3 * X**2 * Y)


def test_an_argument_that_is_not_used_gets_zeros(run):
    def f(x, spare):
        jnp.exp(spare)
        return jnp.sum(x * x)

    spare = np.ones((2, 4), np.float32)
    value, (dx, dspare) = run(ft.value_and_grad(f, argnums=(0, 1)))(X, spare)
    check(value, 6.5)
    check(dx, 2 * X)
    check(dspare, np.zeros((2, 4), np.float32))


def test_one_array_in_two_positions_gets_two_partials(run):
    partials = ft.grad(lambda a, b: jnp.sum(a * b * b), argnums=(0, 1))
    da, db = run(lambda x: partials(x, x))(X)
    check(da, X**2)
    check(db, 2 * X**2)


def test_stacked_diamonds_accumulate_without_walking_every_path(run):
    def f(x):
        y = x * x * x
        for _ in range(40):  # 2**40 paths from the result back to x
            y = 0.25 * y + 0.75 * y
        return y

    check(run(derivatives(f, 2))(np.array(2.0)), [8.0, 12.0, 12.0])


def test_stop_gradient_freezes_one_branch_at_every_order(run):
    def f(x):
        return (x + lax.stop_gradient(x)) ** 3  # (x + c)**3 at c = x

    check(run(derivatives(f, 4))(np.array(1.5)), [27.0, 27.0, 18.0, 6.0, 0.0])


@pytest.mark.parametrize("frozen", [False, True])
def test_a_loss_may_contain_a_gradient(run, frozen):
    def loss(x):
        slope = ft.grad(lambda v: jnp.sum(jnp.maximum(v, 0.0) ** 3))(x)
        if frozen:
            slope = lax.stop_gradient(slope)
        return jnp.sum(slope * slope + W * x)

    through_slope = 0.0 if frozen else 36 * np.maximum(X, 0) ** 3
    check(run(ft.grad(loss))(X), W + through_slope)


def test_an_inner_grad_treats_outer_variables_as_constants(run):
    def f(x):
        return x * ft.grad(lambda y: x * y * y)(x)  # 2 x**3

    check(run(derivatives(f, 2))(np.array(3.0)), [54.0, 54.0, 36.0])


@pytest.mark.parametrize(
    "a_shape, b_shape, spec",
    [
        ((2, 3), (3, 4), "ij,jk,ik"),
        ((3,), (3,), "j,j,"),
        ((2, 3), (3,), "ij,j,i"),
        ((5, 2, 3), (3, 4), "nij,jk,nik"),
    ],
)
def test_matmul_pullback_is_differentiable_in_operands_and_cotangent(run, a_shape, b_shape, spec):
    rng = np.random.default_rng(0)
    a, b, probe = (rng.integers(-4, 5, s).astype(float) for s in (a_shape, b_shape, b_shape))
    ct = np.asarray(rng.integers(1, 5, np.shape(a @ b)), float)

    def f(a, b, ct):  # equals sum(ct * (a @ probe)), whatever b is
        return jnp.sum(ft.vjp(jnp.matmul, a, b)[1](ct)[1] * probe)

    da, db, dct = run(ft.grad(f, argnums=(0, 1, 2)))(a, b, ct)
    left, right, result = spec.split(",")
    check(da, np.einsum(f"{result},{right}->{left}", ct, probe))
    check(db, np.zeros(b_shape))
    check(dct, a @ probe)


@pytest.mark.parametrize(
    "f, x",
    [
        pytest.param(ft.grad(lambda x: x * x), X, id="vector-output"),
        pytest.param(ft.grad(lambda x: jnp.sum(x * 2.0)), np.arange(3), id="integer-input"),
        pytest.param(lambda x: ft.vjp(jnp.sin, x)[1](np.ones(4)), X, id="cotangent-shape"),
        pytest.param(lambda x: ft.vjp(lambda v: (v, -v), x)[1]((x,)), X, id="cotangent-count"),
    ],
)
def test_meaningless_derivatives_are_refused(run, f, x):
    with pytest.raises((TypeError, ValueError)):
        run(f)(x)


@pytest.mark.parametrize("outer", [fwd, rev])
@pytest.mark.parametrize("inner", [fwd, rev])
def test_nested_derivatives_keep_their_variables_apart(run, outer, inner):
    # The inner derivative is x**2 + 6 y; at y = x, times x, it is x**3 + 6 x**2.
    f = lambda x: x * inner(lambda y: x * x * y + 3 * y * y)(x)
    close(run(outer(f))(2.0), 36.0)


def test_inner_function_that_returns_only_the_outer_variable(run):
    f = lambda x: x * (5.0 + ft.grad(lambda y: x)(x))
    close(run(ft.grad(f))(3.0), 5.0)


def test_sixth_derivative_of_a_composition(run):
    want = mp_diff(lambda x: mpmath.exp(mpmath.sin(x)), [0.7], 6)[0]
    close(run(nth(lambda x: jnp.exp(jnp.sin(x)), 6))(0.7), want, rtol=1e-10)


def test_seventh_derivative_of_a_reciprocal_stays_in_range(run):
    close(run(nth(lambda x: 1 / x, 7))(1e6), -math.factorial(7) * 1e-48, rtol=1e-11)


def test_chain_longer_than_the_recursion_limit(run):
    def f(x):
        for _ in range(1100):
            x = x * 1.001
        return x

    close(run(ft.grad(f))(1.0), 1.001**1100, rtol=1e-11)


def test_reused_intermediates_are_not_expanded(run):
    # Written out as a tree this has 2**45 leaves.
    def f(x):
        for _ in range(45):
            x = 0.25 * x + 0.5 * x
        return x

    close(run(ft.value_and_grad(f))(2.0), [2 * 0.75**45, 0.75**45])
