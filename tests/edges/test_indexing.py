"""Indices that are out of bounds or repeated."""

import gc
import weakref

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import close


@pytest.mark.parametrize("i", [4, -5, 2**32 + 1])
def test_reading_out_of_bounds_raises(run, i):
    f = run(lambda x, i: x[i])
    x = jnp.arange(4.0)
    close(f(x, -4), 0.0)
    with pytest.raises(IndexError):
        f(x, i)
    close(f(x, 3), 3.0)


def test_writing_out_of_bounds_raises(run):
    with pytest.raises(IndexError):
        run(lambda x, i: x.at[i].add(1.0))(jnp.zeros(3), np.array([0, 3]))


def test_out_of_bounds_raises_when_only_the_gradient_is_wanted(run):
    with pytest.raises(IndexError):
        run(ft.grad(lambda x, i: x[i]))(jnp.ones(3), 3)


def test_guarded_index_in_a_batched_cond_does_not_raise(run):
    table = jnp.asarray([10.0, 20.0, 30.0])
    f = lambda i: lax.cond(i < 3, lambda: table[i], lambda: -1.0)
    close(run(ft.vmap(f))(np.array([2, 3, 0, 50])), [30.0, -1.0, 10.0, -1.0])


def test_gradient_agrees_with_the_out_of_bounds_mode(run):
    i, w = np.array([1, 7, 2]), np.array([1.0, 10.0, 100.0])

    def grads(x):
        clip = lambda x: jnp.sum(w * x.at[i].get(mode="clip"))
        fill = lambda x: jnp.sum(w * x.at[i].get(mode="fill", fill_value=0.0))
        drop = lambda v: jnp.sum(w * jnp.zeros(3).at[i].add(v, mode="drop"))
        return [ft.grad(f)(x) for f in (clip, fill, drop)]

    close(run(grads)(jnp.ones(3)), [[0, 1, 110], [0, 1, 100], [10, 0, 100]])


def test_repeated_reads_accumulate_in_the_gradient(run):
    f = lambda x: jnp.sum(x[np.array([2, 0, 2, -1])] ** 2)
    close(run(ft.grad(f))(jnp.asarray([1.0, 2.0, 3.0])), [2.0, 0.0, 18.0])


def test_only_the_last_repeated_write_gets_a_gradient(run):
    i, w = np.array([1, 0, 1, 1]), np.array([2.0, 3.0, 5.0])
    f = lambda x, v: jnp.sum(w * x.at[i].set(v))
    y, (gx, gv) = run(ft.value_and_grad(f, argnums=(0, 1)))(jnp.ones(3), np.arange(4.0))
    close(y, 2 * 1 + 3 * 3 + 5 * 1)
    close(gx, [0.0, 0.0, 5.0])
    close(gv, [0.0, 2.0, 0.0, 3.0])


def test_failed_calls_do_not_keep_their_arguments_alive():
    f = ft.jit(lambda x, i: (2 * x)[i])
    close(f(np.ones(100), 0), 2.0)
    refs = []
    for _ in range(20):
        x = np.ones(100)
        refs.append(weakref.ref(x))
        with pytest.raises(IndexError):
            f(x, 100)
    del x
    gc.collect()
    assert sum(r() is not None for r in refs) <= 1
