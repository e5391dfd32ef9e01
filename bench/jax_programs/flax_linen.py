"""Flax Linen: a small CNN and a transformer block, each trained with Optax."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState

jax.config.update("jax_enable_x64", False)


class CNN(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.avg_pool(nn.relu(nn.Conv(8, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.max_pool(nn.relu(nn.Conv(16, (3, 3))(x)), (2, 2), (2, 2))
        return nn.Dense(10)(x.reshape(len(x), -1))


class Block(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(50, 32)(tokens)
        x = x + nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x))
        x = x + nn.Dense(32)(nn.gelu(nn.Dense(64)(nn.LayerNorm()(x))))
        return nn.Dense(10)(x.mean(1))


def training(model, x):
    y = jnp.arange(len(x)) % 10
    params = model.init(jax.random.key(0), x)
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(1e-3))

    @jax.jit
    def step(state):
        f = lambda p: optax.softmax_cross_entropy_with_integer_labels(
            state.apply_fn(p, x), y
        ).mean()
        loss, grads = jax.value_and_grad(f)(state.params)
        return state.apply_gradients(grads=grads), loss

    def fit(state):
        for _ in range(20):
            state, loss = step(state)
        return loss

    return fit, (state,)


def cnn():
    return training(
        CNN(), jnp.asarray(np.random.default_rng(0).normal(size=(32, 16, 16, 1)), jnp.float32)
    )


def transformer():
    return training(Block(), jnp.asarray(np.random.default_rng(0).integers(50, size=(16, 24))))


CASES = [cnn, transformer]
