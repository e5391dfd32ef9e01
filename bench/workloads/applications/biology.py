"""Models and alignments from biology and medicine."""

import numpy as np


def core_scan_registration_grad(ft, rng):
    """Medical imaging: the correlation of two volumes, one resampled through an affine map."""
    jnp = ft.numpy
    shape = (48, 48, 32)

    def loss(affine, moving, fixed):
        grid = jnp.stack(jnp.meshgrid(*(jnp.arange(n) for n in shape), indexing="ij"))
        source = affine[:, :3] @ grid.reshape(3, -1) + affine[:, 3:]
        warped = ft.scipy.ndimage.map_coordinates(moving, list(source), order=1, mode="nearest")
        a, b = warped - warped.mean(), fixed.ravel() - fixed.mean()
        return -jnp.sum(a * b) / jnp.sqrt(jnp.sum(a**2) * jnp.sum(b**2))

    x, y, z = np.indices(shape)
    organ = np.exp(-(((x - 22) / 12) ** 2) - ((y - 26) / 9) ** 2 - ((z - 15) / 7) ** 2)
    moving, fixed = organ + 0.05 * rng.normal(size=(2, *shape))
    affine = np.eye(3, 4) + 0.03 * rng.normal(size=(3, 4))
    return ft.value_and_grad(loss), (affine, moving, fixed)


def loop_hidden_markov_grad(ft, rng):
    """Genomics: the likelihood of DNA sequences under a hidden Markov model."""
    jnp = ft.numpy
    logsumexp = ft.scipy.special.logsumexp

    def loss(logits, sequences):
        start, transition, emission = (ft.nn.log_softmax(part) for part in logits)

        def step(alpha, base):
            return logsumexp(alpha[:, None] + transition, axis=0) + emission[:, base], None

        def log_likelihood(bases):
            return logsumexp(ft.lax.scan(step, start + emission[:, bases[0]], bases[1:])[0])

        return -jnp.mean(ft.vmap(log_likelihood)(sequences))

    logits = tuple(rng.normal(size=shape) for shape in [12, (12, 12), (12, 4)])
    return ft.value_and_grad(loss), (logits, rng.integers(4, size=(16, 300)))


def loop_hodgkin_huxley(ft, rng):
    """Neuroscience: 50 ms of the membrane voltages of neurons with different input currents."""
    jnp = ft.numpy
    dt = 0.025

    def relax(gate, opening, closing):
        steady = opening / (opening + closing)
        return steady + (gate - steady) * jnp.exp(-dt * (opening + closing))

    def simulate(current):
        def step(state, _):
            v, m, h, n = state
            m = relax(m, -0.1 * (v + 40) / jnp.expm1(-(v + 40) / 10), 4 * jnp.exp(-(v + 65) / 18))
            h = relax(h, 0.07 * jnp.exp(-(v + 65) / 20), ft.nn.sigmoid((v + 35) / 10))
            n = relax(n, -0.01 * (v + 55) / jnp.expm1(-(v + 55) / 10), jnp.exp(-(v + 65) / 80) / 8)
            sodium, potassium, leak = 120 * m**3 * h, 36 * n**4, 0.3
            drive = current + 50 * sodium - 77 * potassium - 54.4 * leak
            v = (v + dt * drive) / (1 + dt * (sodium + potassium + leak))
            return (v, m, h, n), v

        return ft.lax.scan(step, (-65.0, 0.05, 0.6, 0.32), length=2000)[1]

    return ft.vmap(simulate), (rng.uniform(0, 20, 100),)


def loop_gait_time_warping_grad(ft, rng):
    """Biomechanics: fit a template stride to recorded ones, by soft dynamic time warping."""
    jnp = ft.numpy
    softness, unreachable = 0.1, 1e9

    def distance(template, stride):
        def fill_cell(left, inputs):
            cost, above, diagonal = inputs
            routes = jnp.stack([left, above, diagonal])
            total = cost - softness * ft.scipy.special.logsumexp(-routes / softness)
            return total, total

        def fill_row(previous, costs):
            _, row = ft.lax.scan(fill_cell, unreachable, (costs, previous[1:], previous[:-1]))
            return jnp.concatenate([jnp.array([unreachable]), row]), None

        costs = jnp.sum((template[:, None] - stride) ** 2, axis=-1)
        border = jnp.full(len(stride) + 1, unreachable).at[0].set(0.0)
        return ft.lax.scan(fill_row, border, costs)[0][-1]

    def loss(template, strides):
        return ft.vmap(distance, (None, 0))(template, strides).mean()

    phases = np.linspace(0, 1, 80)[:, None] ** rng.uniform(0.7, 1.4, (12, 1, 1))
    strides = np.sin(2 * np.pi * phases * [1, 2, 3]) + 0.1 * rng.normal(size=(12, 80, 3))
    return ft.value_and_grad(loss), (strides.mean(axis=0), strides)


def loop_cell_transport_grad(ft, rng):
    """Cell biology: align two batches of cells' expression profiles, by Sinkhorn's iterations."""
    jnp = ft.numpy
    logsumexp = ft.scipy.special.logsumexp
    components, blur = 20, 0.1

    def transport_cost(correction, source, target):
        moved = source @ correction["matrix"] + correction["shift"]
        cost = jnp.sum(moved**2, 1)[:, None] + jnp.sum(target**2, 1) - 2 * moved @ target.T
        cost = cost / components

        def balance(potentials, _):
            f = -blur * (logsumexp((potentials[1] - cost) / blur, axis=1) + np.log(len(source)))
            g = -blur * (logsumexp((f[:, None] - cost) / blur, axis=0) + np.log(len(target)))
            return (f, g), None

        start = jnp.zeros(len(source)), jnp.zeros(len(target))
        (f, g), _ = ft.lax.scan(balance, start, length=20)
        return jnp.sum(jnp.exp((f[:, None] + g - cost) / blur) * cost)

    cell_types = rng.normal(size=(6, components))
    source, target = (
        cell_types[rng.integers(6, size=n)] + rng.normal(batch_effect, 0.5, (n, components))
        for n, batch_effect in [(160, 0.0), (200, 0.3)]
    )
    correction = {"matrix": np.eye(components), "shift": np.zeros(components)}
    return ft.value_and_grad(transport_cost), (correction, source, target)


def linalg_protein_alignment_grad(ft, rng):
    """Structural biology: a backbone's deviation from an ensemble, after the best rotations."""
    jnp = ft.numpy

    def deviation(model, frame):
        model, frame = model - model.mean(axis=0), frame - frame.mean(axis=0)
        u, _, vt = jnp.linalg.svd(model.T @ frame, full_matrices=False)
        # A reflection may fit better, but it would change the molecule's handedness.
        rotation = u.at[:, -1].multiply(jnp.sign(jnp.linalg.det(u @ vt))) @ vt
        return jnp.sqrt(jnp.mean(jnp.sum((model @ rotation - frame) ** 2, axis=1)))

    def loss(model, frames):
        return ft.vmap(deviation, (None, 0))(model, frames).mean()

    backbone = np.cumsum(2.2 * rng.normal(size=(250, 3)), axis=0)
    turns = np.linalg.qr(rng.normal(size=(500, 3, 3)))[0]
    turns *= np.linalg.det(turns)[:, None, None]
    frames = (backbone + rng.normal(size=(500, 250, 3))) @ turns
    return ft.value_and_grad(loss), (backbone + rng.normal(size=backbone.shape), frames)
