"""Ten workloads from other fields, in the form of `workloads.py`."""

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


def core_transformer_block_grad_float32(ft, rng):
    """Language modelling: one causal attention block, from tokens to the next-token loss."""
    jnp = ft.numpy
    batch, length, width, heads, vocabulary = 8, 64, 128, 4, 256

    def normalise(x):
        return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def loss(p, tokens):
        x = p["embed"][tokens[:, :-1]] + p["position"]
        qkv = jnp.split(normalise(x) @ p["qkv"], 3, axis=-1)
        q, k, v = (part.reshape(batch, length, heads, -1) for part in qkv)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width // heads) ** 0.5
        causal = jnp.tril(jnp.ones((length, length), bool))
        weights = ft.nn.softmax(jnp.where(causal, scores, -jnp.inf))
        x = x + jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ p["out"]
        x = x + ft.nn.gelu(normalise(x) @ p["up"]) @ p["down"]
        log_p = ft.nn.log_softmax(normalise(x) @ p["embed"].T)
        return -jnp.take_along_axis(log_p, tokens[:, 1:, None], axis=-1).mean()

    shapes = {
        "embed": (vocabulary, width),
        "position": (length, width),
        "qkv": (width, 3 * width),
        "out": (width, width),
        "up": (width, 4 * width),
        "down": (4 * width, width),
    }
    p = {name: 0.05 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return ft.value_and_grad(loss), (p, rng.integers(vocabulary, size=(batch, length + 1)))


def core_bundle_adjustment_jacobians(ft, rng):
    """Computer vision: each reprojection error's Jacobian, for its camera and its point."""
    jnp = ft.numpy

    def residual(camera, point, seen):
        angle = jnp.linalg.norm(camera[:3])
        axis = camera[:3] / angle
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        turned = cos * point + sin * jnp.cross(axis, point) + (1 - cos) * (axis @ point) * axis
        moved = turned + camera[3:6]
        image = -moved[:2] / moved[2]
        r2 = image @ image
        return camera[6] * (1 + camera[7] * r2 + camera[8] * r2**2) * image - seen

    def jacobians(cameras, points, camera_of, point_of, seen):
        return ft.vmap(ft.jacfwd(residual, (0, 1)))(cameras[camera_of], points[point_of], seen)

    typical = np.array([0, 0, 0, 0, 0, -10, 500, 0, 0])
    return jacobians, (
        typical + 0.2 * rng.normal(size=(49, 9)),
        rng.normal(size=(7000, 3)),
        rng.integers(49, size=30_000),
        rng.integers(7000, size=30_000),
        50 * rng.normal(size=(30_000, 2)),
    )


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


def linalg_truss_compliance_grad(ft, rng):
    """Structural design: how a loaded cantilever's stiffness depends on the area of each bar."""
    jnp = ft.numpy
    nodes = np.indices((30, 8)).reshape(2, -1).T.astype(float)
    apart = np.linalg.norm(nodes[:, None] - nodes, axis=-1)
    bars = np.argwhere(np.triu(apart < 1.5, 1))
    freedoms = (2 * bars[:, :, None] + np.arange(2)).reshape(-1, 4)
    clamped = 2 * 8

    def bar_stiffness(area, ends):
        span = ends[1] - ends[0]
        length = jnp.linalg.norm(span)
        direction = jnp.concatenate([-span, span]) / length
        return area / length * jnp.outer(direction, direction)

    def compliance(areas, nodes, load):
        blocks = ft.vmap(bar_stiffness)(areas, nodes[bars])
        stiffness = jnp.zeros((nodes.size, nodes.size))
        stiffness = stiffness.at[freedoms[:, :, None], freedoms[:, None, :]].add(blocks)
        return load @ jnp.linalg.solve(stiffness[clamped:, clamped:], load)

    load = np.zeros(nodes.size - clamped)
    load[-1] = -1.0
    return ft.value_and_grad(compliance), (rng.uniform(0.5, 1.5, len(bars)), nodes, load)


def linalg_inverse_kinematics(ft, rng):
    """Robotics: damped least-squares steps that take a six-joint arm towards many targets."""
    jnp = ft.numpy
    # Denavit-Hartenberg offset, length and twist of each link.
    links = [
        (0.089, 0.0, np.pi / 2),
        (0.0, -0.425, 0.0),
        (0.0, -0.392, 0.0),
        (0.109, 0.0, np.pi / 2),
        (0.095, 0.0, -np.pi / 2),
        (0.082, 0.0, 0.0),
    ]

    def tool_position(angles):
        pose = jnp.eye(4)
        for angle, (offset, length, twist) in zip(angles, links):
            c, s, ct, st = jnp.cos(angle), jnp.sin(angle), np.cos(twist), np.sin(twist)
            pose = pose @ jnp.array(
                [
                    [c, -s * ct, s * st, length * c],
                    [s, c * ct, -c * st, length * s],
                    [0.0, st, ct, offset],
                    [0.0, 0.0, 0.0, 1.0],
                ]
            )
        return (pose @ jnp.array([0.03, 0.0, 0.1, 1.0]))[:3]

    def reach(angles, target):
        def step(_, angles):
            jacobian = ft.jacfwd(tool_position)(angles)
            damped = jacobian @ jacobian.T + 0.05 * jnp.eye(3)
            return angles + jacobian.T @ jnp.linalg.solve(damped, target - tool_position(angles))

        return ft.lax.fori_loop(0, 10, step, angles)

    home = np.array([0.0, -1.0, 1.5, -0.5, 1.0, 0.0])
    targets = np.array([-0.5, -0.2, 0.3]) + 0.08 * rng.normal(size=(256, 3))
    return ft.vmap(reach, (None, 0)), (home, targets)
