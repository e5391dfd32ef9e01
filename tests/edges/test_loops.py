"""Reverse mode through loops and branches, in the lanes and lengths where nothing runs."""

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import close


def test_reverse_mode_through_a_while_loop(run):
    f = lambda x: lax.while_loop(lambda y: y < 100.0, lambda y: y * x, x)
    g = run(ft.grad(f))
    close(g(3.0), 5 * 3.0**4)
    close(g(1.5), 12 * 1.5**11)
    close(g(200.0), 1.0)  # no iterations


def test_reverse_mode_through_a_batched_while_loop(run):
    # Lanes that have finished would overflow if they kept being squared.
    f = lambda x: lax.while_loop(lambda y: y < 10.0, lambda y: y * y, x)
    g = run(ft.grad(lambda xs: jnp.sum(ft.vmap(f)(xs))))
    close(g(np.array([1.5, 4.0, 1e308])), [8 * 1.5**7, 8.0, 1.0])


def test_batched_cond_keeps_the_untaken_branch_out_of_the_gradient(run):
    f = lambda x: lax.cond(x > 0, jnp.sqrt, lambda x: 5 * x, x)
    xs, want = np.array([-1.0, 0.0, 16.0]), [5.0, 5.0, 0.125]
    close(run(ft.vmap(ft.grad(f)))(xs), want)
    close(run(ft.grad(lambda xs: jnp.sum(ft.vmap(f)(xs))))(xs), want)


def test_scan_of_length_zero(run):
    def f(c, xs):
        c, ys = lax.scan(lambda c, x: (c * jnp.sum(x), c), c, xs)
        return 3 * c + jnp.sum(ys)

    gc_, gxs = run(ft.grad(f, argnums=(0, 1)))(2.0, np.zeros((0, 2)))
    close(gc_, 3.0)
    close(gxs, np.zeros((0, 2)))
