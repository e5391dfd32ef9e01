"""Eight more, whose fields and patterns are not in the first set."""

import numpy as np


def core_keyword_convnet_grad_float32(ft, rng):
    """Speech: a small convolutional network that picks a keyword from each spectrogram."""
    jnp = ft.numpy

    def loss(params, x, labels):
        convolutions, readout = params
        for kernel, bias in convolutions:
            x = ft.lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            batch, frames, bands, channels = x.shape
            patches = ft.nn.relu(x + bias).reshape(batch, frames // 2, 2, bands // 2, 2, channels)
            x = patches.max(axis=(2, 4))
        log_p = ft.nn.log_softmax(x.reshape(len(x), -1) @ readout)
        return -log_p[jnp.arange(len(labels)), labels].mean()

    def weights(*shape):
        return 0.1 * rng.standard_normal(shape, np.float32)

    convolutions = [(weights(3, 3, m, n), weights(n)) for m, n in [(1, 16), (16, 32)]]
    return ft.value_and_grad(loss), (
        (convolutions, weights(12 * 8 * 32, 12)),
        rng.standard_normal((16, 48, 32, 1), np.float32),
        rng.integers(12, size=16),
    )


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


def core_galaxy_survey_fisher(ft, rng):
    """Cosmology: a Fisher forecast for galaxy clustering, by integrating a tabulated spectrum."""
    jnp = ft.numpy
    z, multipoles = np.linspace(0.01, 3, 512), np.geomspace(20, 2000, 100)
    hubble_distance, sky_fraction, galaxies_per_steradian = 2998.0, 0.35, 3e7

    def spectra(parameters, redshift_bins, log_k, log_power):
        matter, w0, wa, amplitude, tilt = parameters
        dark_energy = (1 - matter) * (1 + z) ** (3 * (1 + w0 + wa)) * jnp.exp(-3 * wa * z / (1 + z))
        expansion = jnp.sqrt(matter * (1 + z) ** 3 + dark_energy)
        dz = z[1] - z[0]
        distance = hubble_distance * jnp.cumsum(dz / expansion)
        growth_rate = (matter * (1 + z) ** 3 / expansion**2) ** 0.55
        growth = jnp.exp(-jnp.cumsum(growth_rate * dz / (1 + z)))
        k = (multipoles[:, None] + 0.5) / distance
        power = amplitude * (k / 0.05) ** tilt * jnp.exp(jnp.interp(jnp.log(k), log_k, log_power))
        weight = redshift_bins**2 * growth**2 * expansion / (hubble_distance * distance**2)
        return jnp.trapezoid(weight[:, None, :] * power, z, axis=-1)

    def fisher(parameters, *survey):
        modes = sky_fraction * (2 * multipoles + 1) * np.gradient(multipoles)
        variance = 2 * (spectra(parameters, *survey) + 1 / galaxies_per_steradian) ** 2 / modes
        slopes = ft.jacfwd(spectra)(parameters, *survey)
        return jnp.einsum("bli,bl,blj->ij", slopes, 1 / variance, slopes)

    centres, widths = np.linspace(0.4, 1.9, 6)[:, None], rng.uniform(0.08, 0.15, (6, 1))
    redshift_bins = np.exp(-0.5 * ((z - centres) / widths) ** 2) / (np.sqrt(2 * np.pi) * widths)
    k = np.geomspace(1e-4, 200, 400)
    power = 3e6 * k / (1 + (k / 0.025) ** 2) ** 1.5
    return fisher, (np.array([0.3, -1.0, 0.0, 1.0, 0.0]), redshift_bins, np.log(k), np.log(power))


def loop_particle_in_cell(ft, rng):
    """Plasma physics: the field energy and final particles of a two-stream instability."""
    jnp = ft.numpy
    particles, cells, length, dt = 20_000, 256, 10.0, 0.1
    dx = length / cells

    def step(state, _):
        x, v = state
        cell = jnp.floor(x / dx)
        share, left = x / dx - cell, cell.astype(int) % cells
        right = (left + 1) % cells
        density = jnp.zeros(cells).at[left].add(1 - share).at[right].add(share) * cells / particles
        enclosed = jnp.cumsum(1 - density) * dx
        field = (enclosed + jnp.roll(enclosed, 1)) / 2 - enclosed.mean()
        v = v - dt * ((1 - share) * field[left] + share * field[right])
        return ((x + dt * v) % length, v), 0.5 * dx * jnp.sum(field**2)

    def simulate(x, v):
        return ft.lax.scan(step, (x, v), length=40)

    v = rng.choice([-1.0, 1.0], particles) + 0.1 * rng.normal(size=particles)
    return simulate, (rng.uniform(0, length, particles), v)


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


def linalg_band_structure_grad(ft, rng):
    """Solid-state physics: fit a tight-binding model's energy bands across the Brillouin zone."""
    jnp = ft.numpy
    orbitals = 10
    neighbours = np.array([[1, 0], [0, 1], [1, 1], [1, -1]])

    def bands(model, k):
        hopping = jnp.tensordot(jnp.exp(1j * (neighbours @ k)), model["hopping"], 1)
        return jnp.linalg.eigvalsh(jnp.diag(model["onsite"]) + hopping + hopping.conj().T)

    def loss(model, wavevectors, measured):
        return jnp.mean((ft.vmap(bands, (None, 0))(model, wavevectors) - measured) ** 2)

    model = {
        "onsite": np.linspace(-3, 3, orbitals),
        "hopping": 0.2 * rng.normal(size=(len(neighbours), orbitals, orbitals)),
    }
    wavevectors = 2 * np.pi * (np.indices((16, 16)).reshape(2, -1).T + 0.5) / 16 - np.pi
    measured = np.sort(2 * rng.normal(size=(len(wavevectors), orbitals)))
    return ft.value_and_grad(loss), (model, wavevectors, measured)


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
