"""A long loop in Python is compiled as a loop, and gives what it gives step by step."""

from dataclasses import dataclass

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import extend

X = np.random.default_rng(0).uniform(0.1, 0.9, size=(200, 3))


def forced(xp, x):
    y = x[0]
    for k in range(len(x)):
        y = y + xp.sin(y * (1 + k / 97)) / (k + 2.5)
    return y.sum()


def leapfrog(xp, x):
    old, now = x[0], x[1]
    for _ in range(len(x)):
        old, now = now, 2 * now - old - 0.01 * xp.sin(now)
    return (now * old).sum()


def driven(xp, x):
    y = x[0]
    for k in range(len(x)):
        y = xp.tanh(0.5 * y + x[k, ::2].sum())
    return y.sum()


def recorded(xp, x):
    y, path = x[0], []
    for _ in range(len(x)):
        path.append(y := xp.cos(y) * 0.9 + x[1])
    return (xp.stack(path[::3]) * path[50]).sum()


def loops(f, *args):
    return ft.jit(f).lower(*args).as_text("loops").count("loop on")


@pytest.mark.parametrize("steps", [forced, leapfrog, driven, recorded])
def test_values_and_gradients(steps):
    f = lambda x: steps(jnp, x)
    value, slope = ft.jit(ft.value_and_grad(f))(X)
    np.testing.assert_allclose(value, steps(np, X), rtol=1e-11)
    np.testing.assert_allclose(np.sum(slope * X), steps(np, X + 1e-30j * X).imag * 1e30, rtol=1e-9)
    assert (loops(f, X), loops(ft.grad(f), X)) == (1, 2)


def test_updates_of_a_large_array_stay_in_place():
    def fill(x):
        for k in range(1, 200):
            x = x.at[k].set(x[k - 1] * 0.5 + 1)
        return x

    expected = 2 - 0.5 ** np.minimum(np.arange(5000), 199)
    np.testing.assert_allclose(ft.jit(fill)(np.ones(5000))[:200], expected[:200], rtol=1e-15)
    assert loops(fill, np.ones(5000)) == 1


def test_an_index_is_still_checked_at_every_step():
    def hop(table, at):
        for _ in range(200):
            at = table[at] + 1
        return at

    assert loops(hop, np.arange(300), 0) == 1 and ft.jit(hop)(np.arange(300), 0) == 200
    with pytest.raises(IndexError, match="150"):
        ft.jit(hop)(np.arange(150), 0)


def test_large_arrays_and_separate_ones_stay_unrolled():
    assert not loops(lambda x: forced(jnp, x), np.ones((200, 5000)))
    assert not loops(lambda xs: [jnp.sin(x) * 2 + 1 for x in xs], list(X))


def test_a_users_primitive_keeps_its_constants():
    @dataclass(frozen=True)
    class Turn(extend.Primitive):
        def result_type(self, x, by):
            return x

        def expand(self, x, by):
            return jnp.roll(x, int(by))

    def turned(x):
        for k in range(250):
            x = Turn()(x, np.int64(k)) + 1
        return x

    np.testing.assert_array_equal(ft.jit(turned)(np.arange(7)), np.roll(np.arange(7), 31125) + 250)
