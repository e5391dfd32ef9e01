"""Likelihoods, samplers and models from economics."""

import numpy as np


def core_asian_option_greeks(ft, rng):
    """Finance: a Monte Carlo price, and its sensitivity to the market and to each week's risk."""
    jnp = ft.numpy

    def price(market, shocks):
        dt = market["maturity"] / shocks.shape[1]
        sigma = market["volatility"]
        returns = (market["rate"] - 0.5 * sigma**2) * dt + sigma * jnp.sqrt(dt) * shocks
        paths = market["spot"] * jnp.exp(jnp.cumsum(returns, axis=1))
        payoff = jnp.maximum(paths.mean(axis=1) - 100.0, 0.0)
        return jnp.exp(-market["rate"] * market["maturity"]) * payoff.mean()

    market = {"spot": 102.0, "rate": 0.03, "maturity": 1.0, "volatility": np.linspace(0.3, 0.2, 52)}
    return ft.value_and_grad(price), (market, rng.normal(size=(10_000, 52)))


def core_cox_regression_information(ft, rng):
    """Epidemiology: the score and observed information of a proportional-hazards model."""
    jnp = ft.numpy
    patients, covariates = 10_000, 12

    def loss(beta, x, years, died):
        # Longest follow-up first, so that each risk set is a prefix.
        order = jnp.argsort(-years)
        risk = x[order] @ beta
        at_risk = jnp.cumsum(jnp.exp(risk))
        return -jnp.sum(jnp.where(died[order], risk - jnp.log(at_risk), 0.0))

    def score_and_information(beta, *cohort):
        return ft.grad(loss)(beta, *cohort), ft.hessian(loss)(beta, *cohort)

    x, beta = rng.normal(size=(patients, covariates)), 0.2 * rng.normal(size=covariates)
    death, dropout = rng.exponential(8 * np.exp(-x @ beta)), rng.uniform(1, 10, patients)
    return score_and_information, (0.5 * beta, x, np.minimum(death, dropout), death < dropout)


def core_questionnaire_likelihood_grad(ft, rng):
    """Psychometrics: a graded-response model of five-point answers, integrated over the trait."""
    jnp = ft.numpy
    people, questions, grades = 2000, 30, 5
    traits, weights = np.polynomial.hermite_e.hermegauss(21)

    def loss(items, answers):
        cuts = items["lowest"][:, None] + jnp.cumsum(ft.nn.softplus(items["gaps"]), axis=1)
        cuts = jnp.concatenate([items["lowest"][:, None], cuts], axis=1)
        below = ft.nn.sigmoid(items["slope"][:, None, None] * (cuts[:, :, None] - traits))
        below = jnp.pad(below, ((0, 0), (1, 1), (0, 0)), constant_values=((0, 0), (0, 1), (0, 0)))
        log_p = jnp.log(jnp.clip(jnp.diff(below, axis=1), 1e-12, 1.0))
        # A skipped question is coded as -1.
        given = jnp.where(answers[:, :, None] >= 0, log_p[jnp.arange(questions), answers], 0.0)
        joint = given.sum(axis=1) + np.log(weights / weights.sum())
        return -ft.scipy.special.logsumexp(joint, axis=1).mean()

    items = {
        "slope": rng.uniform(0.7, 1.8, questions),
        "lowest": rng.normal(-1.5, 0.3, questions),
        "gaps": rng.normal(0.5, 0.2, (questions, grades - 2)),
    }
    opinions = rng.normal(size=(people, 1)) + rng.logistic(size=(people, questions))
    answers = np.digitize(opinions, [-1.5, -0.5, 0.5, 1.5])
    answers[rng.uniform(size=answers.shape) < 0.05] = -1
    return ft.value_and_grad(loss), (items, answers)


def loop_hamiltonian_monte_carlo(ft, rng):
    """Ecology: sample a hierarchical negative-binomial model of the bird counts at many sites."""
    jnp = ft.numpy
    gammaln = ft.scipy.special.gammaln
    surveys, sites, covariates, draws, step_size = 600, 40, 5, 20, 0.01

    def sample(start, momenta, uniforms, habitat, site, counts):
        def potential(q):
            spread, size = jnp.exp(q[0]), jnp.exp(q[1])
            slopes, effects = q[2 : 2 + covariates], q[2 + covariates :]
            log_mean = habitat @ slopes + spread * effects[site]
            log_total = jnp.log(size + jnp.exp(log_mean))
            log_p = gammaln(counts + size) - gammaln(size)
            log_p += size * (q[1] - log_total) + counts * (log_mean - log_total)
            return 0.5 * q @ q - log_p.sum()

        def leapfrog(_, state):
            q, p = state
            q = q + step_size / 2 * p
            p = p - step_size * ft.grad(potential)(q)
            return q + step_size / 2 * p, p

        def transition(q, noise):
            p, uniform = noise
            new_q, new_p = ft.lax.fori_loop(0, 8, leapfrog, (q, p))
            gain = potential(q) - potential(new_q) + 0.5 * (p @ p - new_p @ new_p)
            q = jnp.where(jnp.log(uniform) < gain, new_q, q)
            return q, q

        return ft.lax.scan(transition, start, (momenta, uniforms))[1]

    habitat, site = rng.normal(size=(surveys, covariates)), rng.integers(sites, size=surveys)
    habitat[:, 0] = 1.0
    slopes, effects = np.array([1.5, 0.4, -0.3, 0.2, 0.1]), rng.normal(size=sites)
    mean = np.exp(habitat @ slopes + 0.5 * effects[site])
    counts = rng.negative_binomial(4, 4 / (4 + mean)).astype(float)
    start = np.concatenate([np.log([0.5, 4]), slopes, effects])
    # The noise is an argument so that both libraries follow the same chain.
    noise = rng.normal(size=(draws, start.size)), rng.uniform(size=draws)
    return sample, (start, *noise, habitat, site, counts)


def loop_savings_value_iteration(ft, rng):
    """Economics: iterate a household's Bellman equation to convergence, and give its policy."""
    jnp = ft.numpy

    def solve(wealth, income, transition):
        consumption = 1.02 * wealth[:, None, None] + income[None, :, None] - wealth
        utility = jnp.where(consumption > 0, -1 / consumption, -jnp.inf)

        def choices(value):
            return utility + 0.92 * (transition @ value.T)

        def improve(state):
            value = jnp.max(choices(state[0]), axis=-1)
            return value, jnp.max(jnp.abs(value - state[0]))

        start = jnp.zeros((len(wealth), len(income))), jnp.inf
        value, _ = ft.lax.while_loop(lambda state: state[1] > 1e-5, improve, start)
        return value, jnp.argmax(choices(value), axis=-1)

    transition = 0.7 * np.eye(7) + 0.3 * rng.dirichlet(np.ones(7), 7)
    return solve, (np.linspace(0, 10, 150), np.exp(np.linspace(-0.6, 0.6, 7)), transition)
