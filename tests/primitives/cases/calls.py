"""The primitives that hold jaxprs: loops, branches, calls and custom rules."""

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.primitives.cases import Case, boolean, integer, real


def scan(weight, start, xs):
    return lax.scan(lambda c, x: (jnp.sin(weight * c + x), c * x), start, xs, reverse=True)


def while_loop(weight, start, trips):
    step = lambda state: (state[0] + 1, jnp.sin(weight * state[1]))
    return lax.while_loop(lambda state: state[0] < trips, step, (0, start))


def cond(flag, x, y):
    return lax.cond(flag, lambda x: x * y, jnp.sin, x)


def switch(index, x):
    return lax.switch(index, [jnp.sin, jnp.square, jnp.zeros_like], x)


def product(x, y):
    return jnp.sin(x) * y


by_jvp = ft.custom_jvp(product)
by_jvp.defjvp(lambda xs, ts: (by_jvp(*xs), jnp.cos(xs[0]) * xs[1] * ts[0] + product(xs[0], ts[1])))

by_vjp = ft.custom_vjp(product)
by_vjp.defvjp(
    lambda x, y: (by_vjp(x, y), (x, y)),
    lambda saved, w: (w * jnp.cos(saved[0]) * saved[1], w * jnp.sin(saved[0])),
)

CASES = [
    Case("scan", scan, real(), real(2), real(3, 2)),
    Case("scan_in_chunks", ft.vmap(scan, (None, 0, None)), real(), real(19, 2), real(3, 2)),
    Case("while_loop", while_loop, real(), real(2), integer(high=4)),
    Case("cond", cond, boolean(), real(3), real()),
    Case("switch", switch, integer(low=-1, high=4), real(3)),
    Case("jit", ft.jit(product), real(3), real()),
    Case("checkpoint", ft.checkpoint(product), real(3), real()),
    Case("custom_jvp", by_jvp, real(3), real(3)),
    Case("custom_vjp", by_vjp, real(3), real(3)),
]
