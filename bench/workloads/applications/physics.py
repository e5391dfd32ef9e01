"""Simulations and fits from physics."""

import numpy as np


def core_hologram_grad(ft, rng):
    """Optics: fit a phase mask to an image, through angular-spectrum propagation."""
    jnp = ft.numpy
    pixels, pitch, wavelength, distance = 256, 8e-6, 532e-9, 0.02

    def loss(phase, target):
        f = jnp.fft.fftfreq(pixels, pitch)
        kz = 2 * jnp.pi * jnp.sqrt(wavelength**-2 - f[:, None] ** 2 - f[None, :] ** 2)
        field = jnp.fft.ifft2(jnp.fft.fft2(jnp.exp(1j * phase)) * jnp.exp(1j * kz * distance))
        return jnp.mean((jnp.abs(field) ** 2 - target) ** 2)

    shape = (pixels, pixels)
    return ft.value_and_grad(loss), (rng.uniform(-np.pi, np.pi, shape), rng.uniform(0, 2, shape))


def core_quantum_circuit_grad(ft, rng):
    """Quantum computing: a variational circuit's energy in a transverse-field Ising chain."""
    jnp = ft.numpy
    qubits, layers = 10, 3
    pauli_x, pauli_z = np.array([[0, 1], [1, 0]], complex), np.diag([1, -1]).astype(complex)
    cnot = np.eye(4, dtype=complex)[[0, 1, 3, 2]].reshape(2, 2, 2, 2)

    def apply(gate, state, *wires):
        n = len(wires)
        moved = jnp.tensordot(gate, state, (list(range(n, 2 * n)), list(wires)))
        return jnp.moveaxis(moved, list(range(n)), list(wires))

    def rotation(theta, phi):
        cos, sin, phase = jnp.cos(theta / 2), jnp.sin(theta / 2), jnp.exp(0.5j * phi)
        return jnp.array([[cos / phase, -sin / phase], [sin * phase, cos * phase]])

    def energy(angles):
        state = jnp.zeros(2**qubits, complex).at[0].set(1).reshape((2,) * qubits)
        for layer in angles:
            for i in range(qubits):
                state = apply(rotation(*layer[i]), state, i)
            for i in range(qubits - 1):
                state = apply(cnot, state, i, i + 1)
        field = sum(apply(pauli_x, state, i) for i in range(qubits))
        bonds = sum(apply(pauli_z, apply(pauli_z, state, i), i + 1) for i in range(qubits - 1))
        return -jnp.vdot(state, bonds + 0.7 * field).real

    return ft.value_and_grad(energy), (rng.uniform(0, np.pi, (layers, qubits, 2)),)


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


def core_basin_gravity_grad(ft, rng):
    """Geophysics: fit the depth of a basin, made of prisms, to gravity measured above it."""
    jnp = ft.numpy
    cells, side, density_contrast, milligals = 20, 500.0, -400.0, 6.674e-6

    def corner(x, y, z):
        r = jnp.sqrt(x**2 + y**2 + z**2)
        return z * jnp.arctan2(x * y, z * r) - x * jnp.log(r + y) - y * jnp.log(r + x)

    def anomaly(depth, station):
        edges = side * jnp.arange(cells + 1)
        east, north = edges[:, None] - station[0], edges[None, :] - station[1]
        total = 0.0
        for x, x_sign in [(east[:-1], -1), (east[1:], 1)]:
            for y, y_sign in [(north[:, :-1], -1), (north[:, 1:], 1)]:
                column = corner(x, y, station[2] + depth) - corner(x, y, station[2])
                total += x_sign * y_sign * column
        return milligals * density_contrast * total.sum()

    def loss(depth, stations, measured):
        misfit = ft.vmap(anomaly, (None, 0))(depth, stations) - measured
        roughness = sum(jnp.mean(jnp.diff(depth, axis=axis) ** 2) for axis in (0, 1))
        return jnp.mean(misfit**2) + 1e-5 * roughness

    stations = rng.uniform([0, 0, 50], [cells * side, cells * side, 120], (150, 3))
    depth = rng.uniform(800, 1200, (cells, cells))
    return ft.value_and_grad(loss), (depth, stations, rng.normal(-12, 2, len(stations)))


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


def loop_lattice_boltzmann(ft, rng):
    """Fluid dynamics: the density and velocity of a forced flow past a row of cylinders."""
    jnp = ft.numpy
    nx, ny, relaxation, push = 128, 64, 0.6, np.array([1e-6, 0.0])
    links = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
    weights = np.outer([1, 4, 1], [1, 4, 1]).reshape(9, 1, 1) / 36

    def moments(f):
        density = f.sum(axis=0)
        return density, jnp.einsum("qd,qxy->dxy", links, f) / density

    def equilibrium(density, velocity):
        along = 3 * jnp.einsum("qd,dxy->qxy", links, velocity)
        return weights * density * (1 + along + along**2 / 2 - 1.5 * jnp.sum(velocity**2, axis=0))

    def simulate(velocity, solid):
        def step(_, f):
            density, velocity = moments(f)
            settled = equilibrium(density, velocity + relaxation * push[:, None, None])
            # The links are ordered so that reversing them bounces each population back.
            f = jnp.where(solid, f[::-1], f + (settled - f) / relaxation)
            return jnp.stack([jnp.roll(f[q], tuple(link), (0, 1)) for q, link in enumerate(links)])

        return moments(ft.lax.fori_loop(0, 40, step, equilibrium(1.0, velocity)))

    x, y = np.indices((nx, ny))
    solid = np.hypot(x - 32, y - 30) < 8
    velocity = np.array([0.05, 0.0])[:, None, None] + 1e-3 * rng.normal(size=(2, nx, ny))
    return simulate, (velocity * ~solid, solid)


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
