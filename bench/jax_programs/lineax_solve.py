"""Lineax: LU, QR and CG solves, and their gradients."""

import jax
import jax.numpy as jnp
import lineax as lx
import numpy as np

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
A, B = jnp.asarray(rng.normal(size=(30, 20))), jnp.asarray(rng.normal(size=30))


def direct():
    def f(a):
        least = lx.linear_solve(lx.MatrixLinearOperator(a), B, lx.QR()).value
        return jnp.sum(lx.linear_solve(lx.MatrixLinearOperator(a[:20]), least).value ** 2)

    return jax.jit(lambda a: (f(a), jax.grad(f)(a)[0, :3])), (A,)


def cg():
    def f(a):
        shape = jax.ShapeDtypeStruct((20,), a.dtype)
        op = lx.FunctionLinearOperator(
            lambda v: a.T @ (a @ v) + v, shape, lx.positive_semidefinite_tag
        )
        return jnp.sum(lx.linear_solve(op, B[:20], lx.CG(1e-10, 1e-10)).value ** 2)

    return jax.jit(lambda a: (f(a), jax.grad(f)(a)[0, :3])), (A,)


CASES = [direct, cg]
