"""A Python number promotes under every transform as it does in the plain call on NumPy."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import check


def with_rule(f):
    g = ft.custom_jvp(f)
    g.defjvp(lambda xs, ts: ft.jvp(f, xs, ts))
    return g


TRANSFORMS = {
    "jit": ft.jit,
    "jit_of_jit": lambda f: ft.jit(ft.jit(f)),
    "vjp": lambda f: lambda *xs: ft.vjp(f, *xs)[0],
    "vjp_of_jit": lambda f: lambda *xs: ft.vjp(ft.jit(f), *xs)[0],
    "jvp": lambda f: lambda *xs: ft.jvp(f, xs, xs)[0],
    "vmap": lambda f: lambda x, k: ft.vmap(f, (0, None))(x[None], k)[0],
    "checkpoint": lambda f: ft.jit(ft.checkpoint(f)),
    "custom_jvp": lambda f: ft.jit(with_rule(f)),
    "cond": lambda f: lambda *xs: lax.cond(True, f, f, *xs),
}
PAIRS = [
    (np.float32, 0.1),
    (np.float32, np.float64(0.1)),
    (np.float32, np.array(0.1)),
    (np.float32, 1j),
    (np.float32, 3),
    (np.int8, 3),
    (np.uint8, 0.5),
    (np.int8, True),
]


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_number_promotes_as_in_numpy(transform):
    f = lambda x, k: x * k + x * (2 * k + 1)
    transformed = transform(f)
    for dtype, k in PAIRS:
        x = np.array([1, 3], dtype)
        check(transformed(x, k), f(x, k), rtol=1e-6)


def test_the_result_of_a_function_is_strong(run):
    x = np.ones(2, np.float32)
    check(run(lambda x, k: x * jnp.negative(k))(x, 0.1), x * np.negative(0.1))
    check(run(lambda x, k: x * ft.jit(lambda k: k)(k))(x, 0.1), x * np.float64(0.1))


def test_a_gradient_has_the_dtype_of_its_argument(run):
    x = np.float32(3)
    for argnums, expected in ((0, np.float32(2)), (1, np.float64(3))):
        for k in (2.0, np.float64(2)):
            check(run(ft.grad(lambda x, k: x * k, argnums))(x, k), expected)


def test_a_number_serves_as_any_tangent_or_cotangent(run):
    x = np.float32(3)
    check(run(lambda x: ft.jvp(jnp.square, (x,), (1.0,))[1])(x), np.float32(6))
    check(run(lambda x: ft.vjp(jnp.square, x)[1](1)[0])(x), np.float32(6))


def test_a_weak_carry_takes_the_dtype_of_the_body(run):
    def totals(xs):
        return [
            lax.scan(lambda c, x: (c + x, None), 0, xs)[0],
            lax.fori_loop(0, 2, lambda i, c: c + jnp.asarray(xs)[i], 0.0),
            lax.while_loop(lambda c: c < 3, lambda c: c + xs[0], 0),
        ]

    for total in run(totals)(np.array([1, 2], np.float32)):
        check(total, np.float32(3))


def test_a_weak_branch_takes_the_dtype_of_the_other(run):
    f = run(lambda flag, x: lax.cond(flag, lambda: x, lambda: 0))
    check(f(True, np.float32(2)), np.float32(2))
    check(f(False, np.float32(2)), np.float32(0))


def test_a_loop_counter_is_as_weak_as_that_of_range(run):
    f = run(lambda n, x: lax.fori_loop(0, n, lambda i, c: c + i * x, x))
    check(f(3, np.float32(1)), np.float32(4))


def test_a_number_that_does_not_fit_is_refused_as_by_numpy(run):
    with pytest.raises(OverflowError):
        run(lambda x, k: x + k)(np.ones(2, np.int8), 300)


def test_the_test_of_a_while_loop_sees_a_weak_carry_as_weak(run):
    def trips(limit):
        return lax.while_loop(lambda c: c[0] < limit, lambda c: (c[0] + 0.1, c[1] + 1), (0.0, 0))[1]

    assert run(trips)(np.float32(0.1)) == 1
