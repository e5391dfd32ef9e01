"""BlackJAX: NUTS with window adaptation on a logistic regression."""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
X = jnp.asarray(rng.normal(size=(200, 5)))
Y = jnp.asarray(rng.random(200) < 1 / (1 + np.exp(-np.asarray(X) @ np.arange(-2.0, 3))), float)


def logdensity(p):
    logits = X @ p["w"] + p["b"]
    prior = jax.scipy.stats.norm.logpdf(p["w"], 0, 3).sum() + jax.scipy.stats.norm.logpdf(p["b"])
    return prior + jnp.sum(Y * logits - jnp.logaddexp(0, logits))


def chain(key, start, warmup, draws):
    first, second = jax.random.split(key)
    (state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, logdensity).run(
        first, start, warmup
    )
    kernel = blackjax.nuts(logdensity, **tuned)

    def step(state, key):
        state, info = kernel.step(key, state)
        return state, (state.position["w"], info.num_integration_steps)

    ws, steps = jax.lax.scan(step, state, jax.random.split(second, draws))[1]
    return ws.mean(0), steps.sum()


START = {"w": jnp.zeros(5), "b": jnp.zeros(())}


def nuts_short():
    """Short enough that rounding differences do not change the chain."""
    return jax.jit(lambda key: chain(key, START, 20, 10)), (jax.random.key(0),)


def nuts():
    return jax.jit(lambda key: chain(key, START, 500, 1000)), (jax.random.key(0),)


CASES = [nuts_short, nuts]
CHAOTIC = [nuts]
