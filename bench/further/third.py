"""Ten more, whose fields and programs are in neither of the earlier sets."""

import numpy as np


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


def core_recommender_step_float32(ft, rng):
    """Retail: one Adagrad step that ranks each shopper's purchase above a random product."""
    jnp = ft.numpy
    tree_map = ft.tree_util.tree_map
    shoppers, products, factors, batch = 6000, 4000, 32, 4096

    def loss(p, shopper, bought, skipped):
        taste, liked, other = p["shopper"][shopper], p["product"][bought], p["product"][skipped]
        margin = jnp.sum(taste * (liked - other), axis=1) + p["bias"][bought] - p["bias"][skipped]
        penalty = jnp.sum(taste**2 + liked**2 + other**2, axis=1)
        return jnp.sum(0.01 * penalty - ft.nn.log_sigmoid(margin))

    def step(p, squares, *triples):
        value, grads = ft.value_and_grad(loss)(p, *triples)
        squares = tree_map(lambda s, g: s + g**2, squares, grads)
        p = tree_map(lambda w, g, s: w - 0.05 * g / jnp.sqrt(s), p, grads, squares)
        return p, squares, value

    shapes = {"shopper": (shoppers, factors), "product": (products, factors), "bias": products}
    p = {name: 0.1 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    squares = {name: np.full(shape, 0.1, np.float32) for name, shape in shapes.items()}
    popularity = 1 / (10 + np.arange(products))
    return step, (
        p,
        squares,
        rng.integers(shoppers, size=batch),
        rng.choice(products, batch, p=popularity / popularity.sum()),
        rng.integers(products, size=batch),
    )


def core_solubility_graph_network_grad_float32(ft, rng):
    """Drug discovery: predict each molecule's solubility by passing messages along its bonds."""
    jnp = ft.numpy
    molecules, elements, bond_kinds, width = 64, 12, 4, 64

    def loss(p, graph, solubility):
        h = p["atom"][graph["element"]]
        for layer in p["layers"]:
            inputs = jnp.concatenate([h[graph["sender"]], p["bond"][graph["kind"]]], axis=1)
            messages = ft.nn.silu(inputs @ layer["message"])
            received = ft.ops.segment_sum(messages, graph["receiver"], len(h))
            h = h + ft.nn.silu(received @ layer["update"] + layer["bias"])
        predicted = ft.ops.segment_sum(h, graph["molecule"], molecules) @ p["readout"]
        return jnp.mean((predicted - solubility) ** 2)

    def weights(*shape):
        return 0.1 * rng.standard_normal(shape, np.float32)

    def layer():
        message, update = weights(width + 16, width), weights(width, width)
        return {"message": message, "update": update, "bias": weights(width)}

    molecule = np.repeat(np.arange(molecules), rng.integers(12, 36, molecules))
    # Bonds to the next atom make chains, and a few to the fifth along close six-membered rings.
    chain = np.flatnonzero(molecule[:-1] == molecule[1:])
    ring = np.flatnonzero(molecule[:-5] == molecule[5:])[::8]
    first, second = np.concatenate([chain, ring]), np.concatenate([chain + 1, ring + 5])
    graph = {
        "element": rng.integers(elements, size=len(molecule)),
        "molecule": molecule,
        "sender": np.concatenate([first, second]),
        "receiver": np.concatenate([second, first]),
        "kind": np.tile(rng.integers(bond_kinds, size=len(first)), 2),
    }
    p = {
        "atom": weights(elements, width),
        "bond": weights(bond_kinds, 16),
        "layers": [layer() for _ in range(3)],
        "readout": weights(width),
    }
    return ft.value_and_grad(loss), (p, graph, rng.standard_normal(molecules, np.float32) - 3)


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
