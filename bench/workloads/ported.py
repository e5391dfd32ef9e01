"""Loop code as people port it from Fortran, C or NumPy: index by index, and in place."""

import numpy as np

TITLE = "Ported loops"


def ported_elimination_with_pivots(ft, rng):
    """LU in place. Rows are swapped, and masks stand for the slices `k + 1:`."""
    jnp = ft.numpy

    def factorise(a):
        at = jnp.arange(len(a))

        def column(k, a):
            pivot = jnp.argmax(jnp.where(at >= k, jnp.abs(a[:, k]), -1))
            a = a.at[k].set(a[pivot]).at[pivot].set(a[k])
            factors = jnp.where(at > k, a[:, k] / a[k, k], 0)
            a = a - jnp.outer(factors, jnp.where(at > k, a[k], 0))
            return a.at[:, k].set(jnp.where(at > k, factors, a[:, k]))

        return ft.lax.fori_loop(0, len(a) - 1, column, a)

    return factorise, (rng.normal(size=(200, 200)),)


def ported_band_cholesky(ft, rng):
    """A band matrix, factorised entry by entry in three loops."""
    jnp, loop = ft.numpy, ft.lax.fori_loop

    def factorise(band):
        width = band.shape[1] - 1

        def row(i, band):
            def entry(j, band):
                term = lambda k, s: s - band[i, k - i + width] * band[j, k - j + width]
                s = loop(jnp.maximum(i - width, 0), j, term, band[i, j - i + width])
                value = jnp.where(i == j, jnp.sqrt(jnp.abs(s)), s / band[j, width])
                return band.at[i, j - i + width].set(value)

            return loop(jnp.maximum(i - width, 0), i + 1, entry, band)

        return loop(0, len(band), row, band)

    band = rng.uniform(-1, 1, size=(2000, 17))
    band[:, -1] = 40
    return factorise, (band,)


def ported_gram_schmidt_grad(ft, rng):
    """Modified Gram-Schmidt, column by column, and the slope of the volume that it finds."""
    jnp = ft.numpy

    def log_volume(a):
        at = jnp.arange(a.shape[1])

        def column(k, state):
            a, total = state
            length = jnp.sqrt(a[:, k] @ a[:, k])
            q = a[:, k] / length
            a = a - jnp.outer(q, jnp.where(at > k, q @ a, 0))
            return a.at[:, k].set(q), total + jnp.log(length)

        return ft.lax.fori_loop(0, a.shape[1], column, (a, 0.0))[1]

    return ft.grad(log_volume), (rng.normal(size=(120, 60)),)


def ported_thomas_sweeps_grad(ft, rng):
    """A tridiagonal solve: one sweep down, and one back up."""
    loop = ft.lax.fori_loop

    def misfit(lower, diagonal, upper, b):
        n = len(b)

        def down(i, state):
            diagonal, b = state
            w = lower[i] / diagonal[i - 1]
            return diagonal.at[i].add(-w * upper[i - 1]), b.at[i].add(-w * b[i - 1])

        diagonal, b = loop(1, n, down, (diagonal, b))

        def up(step, x):
            i = n - 2 - step
            return x.at[i].set((b[i] - upper[i] * x[i + 1]) / diagonal[i])

        return ft.numpy.sum(loop(0, n - 1, up, b / diagonal) ** 2)

    lower, upper, b = rng.uniform(-1, 1, size=(3, 5000))
    return ft.grad(misfit, (0, 1, 2, 3)), (lower, 3 + rng.uniform(size=5000), upper, b)


def ported_fast_sweeping(ft, rng):
    """Travel times through a medium: Gauss-Seidel sweeps of the eikonal equation, four ways."""
    jnp, loop = ft.numpy, ft.lax.fori_loop

    def travel_times(slowness):
        n = len(slowness)

        def relax(t, i, j):
            a, b = jnp.minimum(t[i - 1, j], t[i + 1, j]), jnp.minimum(t[i, j - 1], t[i, j + 1])
            s = slowness[i, j]
            both = (a + b + jnp.sqrt(jnp.maximum(2 * s * s - (a - b) ** 2, 0))) / 2
            new = jnp.where(jnp.abs(a - b) >= s, jnp.minimum(a, b) + s, both)
            return t.at[i, j].min(new)

        def sweep(way, t):
            index = lambda k, backwards: jnp.where(backwards, n - 1 - k, k)
            cell = lambda i, j, t: relax(t, index(i, way % 2), index(j, way // 2 % 2))
            row = lambda i, t: loop(1, n - 1, lambda j, t: cell(i, j, t), t)
            return loop(1, n - 1, row, t)

        return loop(0, 8, sweep, jnp.full((n, n), 1e6).at[n // 3, n // 2].set(0))

    return travel_times, (rng.uniform(1, 2, size=(120, 120)),)


def ported_edit_distance(ft, rng):
    """The whole table of Levenshtein's distance, cell by cell."""
    jnp, loop = ft.numpy, ft.lax.fori_loop

    def distances(a, b):
        table = jnp.zeros((len(a) + 1, len(b) + 1), np.int32)
        table = table.at[:, 0].set(jnp.arange(len(a) + 1, dtype=np.int32))
        table = table.at[0].set(jnp.arange(len(b) + 1, dtype=np.int32))

        def cell(i, j, d):
            changed = d[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            return d.at[i, j].set(jnp.minimum(changed, jnp.minimum(d[i - 1, j], d[i, j - 1]) + 1))

        row = lambda i, d: loop(1, len(b) + 1, lambda j, d: cell(i, j, d), d)
        return loop(1, len(a) + 1, row, table)

    return distances, (rng.integers(4, size=500), rng.integers(4, size=600))


def ported_knapsack(ft, rng):
    """A table filled a row at a time, then walked back to find what was packed."""
    jnp, loop, capacity = ft.numpy, ft.lax.fori_loop, 2000

    def pack(weights, values):
        n, room = len(weights), jnp.arange(capacity + 1)

        def item(i, best):
            taken = jnp.where(room >= weights[i], jnp.roll(best[i], weights[i]) + values[i], 0)
            return best.at[i + 1].set(jnp.maximum(best[i], taken))

        best = loop(0, n, item, jnp.zeros((n + 1, capacity + 1)))

        def back(step, state):
            left, chosen = state
            i = n - 1 - step
            is_in = best[i + 1, left] > best[i, left]
            return left - is_in * weights[i], chosen.at[i].set(is_in)

        return best[n, capacity], loop(0, n, back, (capacity, jnp.zeros(n, bool)))[1]

    return pack, (rng.integers(1, 60, size=200), rng.uniform(size=200))


def ported_soft_alignment_grad(ft, rng):
    """Soft dynamic time warping of two series, cell by cell."""
    jnp, loop = ft.numpy, ft.lax.fori_loop

    def cost(x, y):
        def cell(i, j, r):
            ways = jnp.array([r[i - 1, j - 1], r[i - 1, j], r[i, j - 1]])
            least = ways.min()
            soft = least - jnp.log(jnp.exp(least - ways).sum())
            return r.at[i, j].set((x[i - 1] - y[j - 1]) ** 2 + soft)

        row = lambda i, r: loop(1, len(y) + 1, lambda j, r: cell(i, j, r), r)
        start = jnp.full((len(x) + 1, len(y) + 1), 1e3).at[0, 0].set(0)
        return loop(1, len(x) + 1, row, start)[-1, -1]

    return ft.grad(cost, (0, 1)), (rng.normal(size=80), rng.normal(size=90))


def ported_american_put_grad(ft, rng):
    """Backward induction on a binomial tree in one array, and the price's sensitivities."""
    jnp, steps = ft.numpy, 600

    def price(spot, volatility, rate):
        dt, node = 1 / steps, jnp.arange(steps + 1)
        up = jnp.exp(volatility * dt**0.5)
        p = (jnp.exp(rate * dt) - 1 / up) / (up - 1 / up)

        def earlier(step, state):
            prices, value = state
            prices = prices * up
            held = jnp.exp(-rate * dt) * (p * value[1:] + (1 - p) * value[:-1])
            return prices, value.at[:-1].set(jnp.maximum(held, 100 - prices[:-1]))

        prices = spot * up ** (2.0 * node - steps)
        return ft.lax.fori_loop(0, steps, earlier, (prices, jnp.maximum(100 - prices, 0)))[1][0]

    return ft.grad(price, (0, 1, 2)), tuple(np.array([97.0, 0.3, 0.05]))


def ported_shallow_water_grad(ft, rng):
    """Three fields on a staggered grid, and how a gauge's reading depends on the sea bed."""
    jnp = ft.numpy

    def reading(depth, h):
        def step(_, fields):
            h, u, v = fields
            u = u.at[1:-1].add(-0.2 * (h[1:] - h[:-1]))
            v = v.at[:, 1:-1].add(-0.2 * (h[:, 1:] - h[:, :-1]))
            water = depth + h
            east = jnp.zeros_like(u).at[1:-1].set(u[1:-1] * (water[1:] + water[:-1]) / 2)
            north = jnp.zeros_like(v)
            north = north.at[:, 1:-1].set(v[:, 1:-1] * (water[:, 1:] + water[:, :-1]) / 2)
            return h - 0.2 * (east[1:] - east[:-1] + north[:, 1:] - north[:, :-1]), u, v

        m, n = h.shape
        start = h, jnp.zeros((m + 1, n)), jnp.zeros((m, n + 1))
        return jnp.sum(ft.lax.fori_loop(0, 60, step, start)[0][-10:] ** 2)

    return ft.grad(reading), (rng.uniform(1, 2, (100, 120)), 0.01 * rng.normal(size=(100, 120)))


def ported_lattice_boltzmann(ft, rng):
    """Flow past an obstacle, with a Python loop over the nine directions."""
    jnp = ft.numpy
    ways = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    weights = [4 / 9 / 4 ** (abs(x) + abs(y)) for x, y in ways]

    def flow(f, obstacle):
        def step(_, f):
            density = f.sum(0)
            u = sum(x * f[k] for k, (x, _) in enumerate(ways)) / density
            v = sum(y * f[k] for k, (_, y) in enumerate(ways)) / density
            after = jnp.zeros_like(f)
            for k, (x, y) in enumerate(ways):
                along = 3 * (x * u + y * v)
                settled = weights[k] * density * (1 + along + along**2 / 2 - 1.5 * (u**2 + v**2))
                collided = jnp.where(obstacle, f[8 - k], f[k] + 1.2 * (settled - f[k]))
                after = after.at[k].set(jnp.roll(collided, (x, y), (0, 1)))
            return after

        return ft.lax.fori_loop(0, 50, step, f)

    f = np.reshape(weights, (9, 1, 1)) * rng.uniform(0.95, 1.05, size=(9, 160, 80))
    return flow, (f, np.hypot(*np.ogrid[-40:120, -40:40]) < 10)


def ported_elastic_waves(ft, rng):
    """Five fields, each updated inside its border, with a source and a line of receivers."""
    jnp, inside = ft.numpy, (slice(1, -1), slice(1, -1))

    def shot(stiffness, pulse):
        ahead = lambda a: (a[2:, 1:-1] - a[inside], a[1:-1, 2:] - a[inside])
        behind = lambda a: (a[inside] - a[:-2, 1:-1], a[inside] - a[1:-1, :-2])

        def step(t, state):
            vx, vz, xx, zz, xz, traces = state
            vx = vx.at[inside].add(0.3 * (ahead(xx)[0] + behind(xz)[1]))
            vz = vz.at[inside].add(0.3 * (behind(xz)[0] + ahead(zz)[1]))
            stretch, squeeze, mu = behind(vx)[0], behind(vz)[1], 0.3 * stiffness[inside]
            xx = xx.at[inside].add(mu * (3 * stretch + squeeze)).at[70, 20].add(pulse[t])
            zz = zz.at[inside].add(mu * (stretch + 3 * squeeze)).at[70, 20].add(pulse[t])
            xz = xz.at[inside].add(mu * (ahead(vx)[1] + ahead(vz)[0]))
            return vx, vz, xx, zz, xz, traces.at[t].set(vz[::5, 2])

        still = [jnp.zeros_like(stiffness)] * 5
        return ft.lax.fori_loop(0, len(pulse), step, (*still, jnp.zeros((len(pulse), 30))))[-1]

    return shot, (rng.uniform(0.5, 1, size=(150, 150)), np.sin(np.arange(200) / 5))
