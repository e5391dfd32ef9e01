"""Functions that another process can import, each with its value at `x` in NumPy."""

from functools import partial

import numpy as np

import functrans as ft
import functrans.numpy as jnp


def cube(x):
    return x**3


@ft.jit
@ft.grad
def stacked(x):
    return jnp.sin(x)


@partial(ft.jit, static_argnames="n")
def power(x, n=2):
    return x ** len(range(n))


@ft.custom_jvp
def steep(x):
    return jnp.exp(x)


@steep.defjvp
def _steep_jvp(primals, tangents):
    return steep(*primals), 5 * steep(*primals) * tangents[0]


def forward(x):
    return x, None


def backward(_, cotangent):
    return (-cotangent,)


@ft.custom_vjp
def flipped(x):
    return x


flipped.defvjp(forward, backward)
flipped_cube = ft.custom_vjp(cube)
flipped_cube.defvjp(forward, backward)

CASES = {
    "jit": (ft.jit(cube), lambda x: x**3),
    "hessian": (ft.jit(ft.hessian(cube)), lambda x: 6 * x),
    "checkpoint": (ft.jacfwd(ft.checkpoint(cube)), lambda x: 3 * x**2),
    "decorated": (stacked, np.cos),
    "grad of decorated": (ft.grad(stacked), lambda x: -np.sin(x)),
    "static": (partial(power, n=4), lambda x: x**4),
    "custom_jvp": (ft.grad(steep), lambda x: 5 * np.exp(x)),
    "custom_vjp": (ft.jit(ft.grad(flipped)), lambda x: -1),
    "undecorated custom_vjp": (ft.grad(flipped_cube), lambda x: -1),
}
