"""NumPyro: the eight schools by NUTS and by SVI."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide

jax.config.update("jax_enable_x64", True)

Y = jnp.array([28.0, 8, -3, 7, -1, 1, 18, 12])
SIGMA = jnp.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def model():
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("J", 8):
        z = numpyro.sample("z", dist.Normal(0, 1))
        numpyro.sample("y", dist.Normal(mu + tau * z, SIGMA), obs=Y)


def sample(key, warmup, draws):
    mcmc = MCMC(NUTS(model), num_warmup=warmup, num_samples=draws, progress_bar=False)
    mcmc.run(key, extra_fields=("num_steps",))
    samples = mcmc.get_samples()
    return samples["mu"].mean(), samples["tau"].mean(), mcmc.get_extra_fields()["num_steps"].sum()


def nuts_short():
    """As a user writes it, with no jit of their own. Short, so that rounding does not change it."""
    return lambda key: sample(key, 20, 10), (jax.random.PRNGKey(0),)


def nuts_plain():
    return lambda key: sample(key, 500, 2000), (jax.random.PRNGKey(0),)


def nuts():
    return jax.jit(lambda key: sample(key, 500, 2000)), (jax.random.PRNGKey(0),)


def svi():
    def fit(key):
        svi = SVI(model, autoguide.AutoNormal(model), numpyro.optim.Adam(0.02), Trace_ELBO())
        result = svi.run(key, 2000, progress_bar=False)
        return result.params["mu_auto_loc"], result.losses[-1]

    return jax.jit(fit), (jax.random.PRNGKey(0),)


CASES = [nuts_short, nuts_plain, nuts, svi]
CHAOTIC = [nuts_plain, nuts]
