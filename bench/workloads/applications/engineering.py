"""Design, calibration and control problems from engineering."""

import numpy as np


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


def core_wind_farm_layout_grad(ft, rng):
    """Wind energy: how a farm's yearly output, less Gaussian wakes, depends on its layout."""
    jnp = ft.numpy
    diameter, thrust, wake_growth, cut_in, rated_speed, megawatts = 130, 0.8, 0.035, 4, 10, 3.4
    directions, speeds = np.radians(np.arange(0, 360, 5)), np.arange(4.5, 25)

    def power(layout, direction):
        cos, sin = jnp.cos(direction), jnp.sin(direction)
        turned = layout @ jnp.array([[cos, -sin], [sin, cos]]) / diameter
        downwind, across = (turned[:, None, i] - turned[None, :, i] for i in range(2))
        width = wake_growth * jnp.maximum(downwind, 0.0) + 8**-0.5
        deficit = (1 - jnp.sqrt(1 - thrust / (8 * width**2))) * jnp.exp(
            -0.5 * (across / width) ** 2
        )
        combined = jnp.sqrt(jnp.sum(jnp.where(downwind > 0, deficit, 0.0) ** 2, axis=1) + 1e-12)
        wind = speeds[:, None] * (1 - combined)
        return megawatts * jnp.sum(jnp.clip((wind - cut_in) / (rated_speed - cut_in), 0, 1) ** 3, 1)

    def yearly_energy(layout, wind_rose):
        return 8760 * jnp.sum(wind_rose * ft.vmap(power, (None, 0))(layout, directions))

    layout = 5 * diameter * np.indices((8, 8)).reshape(2, -1).T + rng.normal(0, 60, (64, 2))
    rayleigh = 2 * speeds / 9**2 * np.exp(-((speeds / 9) ** 2))
    wind_rose = np.outer(rng.dirichlet(np.full(len(directions), 5.0)), rayleigh)
    return ft.value_and_grad(yearly_energy), (layout, wind_rose)


def loop_rainfall_runoff_grad(ft, rng):
    """Hydrology: calibrate snow, soil and groundwater stores to five years of river flows."""
    jnp = ft.numpy
    catchments, days, warm_up = 32, 5 * 365, 365

    def inefficiency(p, weather, gauged):
        def day(stores, forcing):
            snow, soil, upper, lower = stores
            precipitation, temperature, demand = forcing
            snowfall = jnp.where(temperature < 0, precipitation, 0.0)
            melt = jnp.minimum(p["melt"] * jnp.maximum(temperature, 0.0), snow)
            water = precipitation - snowfall + melt
            wetness = jnp.clip(soil / p["capacity"], 1e-6, 1.0)
            recharge = water * wetness ** p["shape"]
            soil += water - recharge - demand * jnp.minimum(wetness / 0.7, 1.0)
            percolation = jnp.minimum(p["percolation"], upper + recharge)
            upper, lower = upper + recharge - percolation, lower + percolation
            quick, slow = p["quick"] * upper, p["slow"] * lower
            return (snow + snowfall - melt, soil, upper - quick, lower - slow), quick + slow

        runoff = ft.lax.scan(day, (0.0, 0.5 * p["capacity"], 0.0, 20.0), weather)[1]
        flow = jnp.convolve(runoff, jnp.array([0.2, 0.4, 0.3, 0.1]))[:days]
        return jnp.mean((flow - gauged)[warm_up:] ** 2) / jnp.var(gauged[warm_up:])

    def loss(p, weather, gauged):
        return ft.vmap(inefficiency)(p, weather, gauged).mean()

    typical = {"melt": 3, "capacity": 250, "shape": 2, "percolation": 1, "quick": 0.2, "slow": 0.03}
    p = {name: value * rng.uniform(0.7, 1.3, catchments) for name, value in typical.items()}
    shape = (catchments, days)
    precipitation = rng.exponential(7, shape) * (rng.uniform(size=shape) < 0.4)
    temperature = 7 - 11 * np.cos(2 * np.pi * np.arange(days) / 365) + rng.normal(0, 3, shape)
    weather = precipitation, temperature, 0.15 * np.maximum(temperature, 0)
    return ft.value_and_grad(loss), (p, weather, rng.lognormal(0.3, 0.6, shape))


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


def linalg_power_flow(ft, rng):
    """Power systems: a grid's voltages under its loads, by Newton steps on the AC equations."""
    jnp = ft.numpy
    buses = 118

    def voltages(state):
        angle, magnitude = jnp.split(state, 2)
        # Bus 0 is the reference, and supplies whatever the others lack.
        return jnp.concatenate([jnp.ones(1), magnitude * jnp.exp(1j * angle)])

    def solve(admittance, injected):
        def mismatch(state):
            v = voltages(state)
            excess = (v * jnp.conj(admittance @ v))[1:] - injected
            return jnp.concatenate([excess.real, excess.imag])

        def unbalanced(state):
            return jnp.max(jnp.abs(mismatch(state))) > 1e-8

        def newton(state):
            return state - jnp.linalg.solve(ft.jacfwd(mismatch)(state), mismatch(state))

        flat = jnp.concatenate([jnp.zeros(buses - 1), jnp.ones(buses - 1)])
        return voltages(ft.lax.while_loop(unbalanced, newton, flat))

    sending = np.concatenate([np.arange(buses), rng.integers(buses, size=68)])
    reach = np.concatenate([np.ones(buses, int), rng.integers(2, 30, 68)])
    incidence = np.eye(buses)[sending] - np.eye(buses)[(sending + reach) % buses]
    impedance = (0.25 + 1j) * rng.uniform(0.03, 0.12, len(sending))
    active = rng.normal(0, 0.3, buses - 1)
    injected = active - active.mean() + 1j * rng.normal(0, 0.08, buses - 1)
    return solve, (incidence.T @ (incidence / impedance[:, None]), injected)
