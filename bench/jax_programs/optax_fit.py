"""Optax and chex: a small network fitted by AdamW, and Rosenbrock by L-BFGS."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
X = jnp.asarray(rng.normal(size=(128, 8)))
Y = jnp.sin(X.sum(1))


@chex.dataclass
class Params:
    w1: chex.Array
    w2: chex.Array


def loss(p):
    out = jnp.tanh(X @ p.w1) @ p.w2
    chex.assert_shape(out, (128,))
    return optax.l2_loss(out, Y).mean()


def adam():
    schedule = optax.warmup_cosine_decay_schedule(0.0, 1e-2, 20, 500)
    opt = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))

    @jax.jit
    def fit(p):
        def step(carry, _):
            p, state = carry
            updates, state = opt.update(jax.grad(loss)(p), state, p)
            return (optax.apply_updates(p, updates), state), None

        return loss(jax.lax.scan(step, (p, opt.init(p)), length=500)[0][0])

    return fit, (Params(w1=jnp.asarray(rng.normal(size=(8, 32)) / 3), w2=jnp.zeros(32)),)


def adam_python_loop():
    opt = optax.adam(1e-2)

    @jax.jit
    def step(p, state):
        updates, state = opt.update(jax.grad(loss)(p), state, p)
        return optax.apply_updates(p, updates), state

    def fit(p):
        state = opt.init(p)
        for _ in range(200):
            p, state = step(p, state)
        return loss(p)

    return fit, (
        Params(w1=jnp.asarray(np.random.default_rng(1).normal(size=(8, 32)) / 3), w2=jnp.zeros(32)),
    )


def lbfgs():
    f = lambda x: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    opt, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(f)

    @jax.jit
    def fit(x):
        def step(_, carry):
            x, state = carry
            value, grad = value_and_grad(x, state=state)
            updates, state = opt.update(grad, state, x, value=value, grad=grad, value_fn=f)
            return optax.apply_updates(x, updates), state

        return jax.lax.fori_loop(0, 100, step, (x, opt.init(x)))[0]

    return fit, (jnp.zeros(8),)


CASES = [adam, adam_python_loop, lbfgs]
