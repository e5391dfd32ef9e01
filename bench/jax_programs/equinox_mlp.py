"""Equinox: an MLP trained with filter_jit, filter_grad and Optax."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

jax.config.update("jax_enable_x64", False)

X = jnp.asarray(np.random.default_rng(0).normal(size=(64, 4)))
Y = jnp.sin(X.sum(1, keepdims=True))


def mlp():
    opt = optax.adam(1e-2)

    @eqx.filter_jit
    def step(model, state):
        loss, grads = eqx.filter_value_and_grad(lambda m: jnp.mean((jax.vmap(m)(X) - Y) ** 2))(
            model
        )
        updates, state = opt.update(grads, state)
        return eqx.apply_updates(model, updates), state, loss

    def fit(model):
        state = opt.init(eqx.filter(model, eqx.is_array))
        for _ in range(100):
            model, state, loss = step(model, state)
        return loss

    return fit, (eqx.nn.MLP(4, 1, 32, 2, jax.nn.tanh, key=jax.random.key(0)),)


CASES = [mlp]
