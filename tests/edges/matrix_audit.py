"""A function of a matrix and two derivatives along a line, from functrans and from mpmath.

No algorithm can do better than the rounding of its input allows. So an error is measured against
how far the exact result moves when the matrix and the direction move by one rounding in norm.
"""

import mpmath as mp
import numpy as np

import functrans as ft
import functrans.numpy as jnp

DIGITS = 120


def noise(seed, shape, dtype=float):
    x, y = np.random.default_rng(seed).standard_normal((2, *shape))
    return x + 1j * y if np.dtype(dtype).kind == "c" else x


def with_spectrum(values, shape, dtype, seed, kind="general"):
    """These are the singular values, or for the other kinds the eigenvalues."""
    u, v = (np.linalg.qr(noise(seed + k, (n, len(values)), dtype))[0] for k, n in enumerate(shape))
    if kind == "similar":
        u = u + v / 3
        return u * values @ np.linalg.inv(u)
    return u * values @ (u if kind == "hermitian" else v).conj().T


def exact(a):
    return mp.matrix(np.asarray(a).astype(np.promote_types(a.dtype, float)).tolist())


def rounded(x):
    return np.array(x.tolist() if isinstance(x, mp.matrix) else x, complex).ravel()


def along_lines(reference, a, directions):
    """For each direction, the value and its two derivatives, by central differences."""
    h, middle = mp.mpf(10) ** (-DIGITS // 3), reference(a)
    for e in directions:
        after, before = reference(a + e * h), reference(a - e * h)
        slope, bend = (after - before) / (2 * h), (after + before - 2 * middle) / h**2
        yield [*map(rounded, (middle, slope, bend))]


def derivatives(f, a, e, weights):
    """The value, then each derivative along `e` forwards, then its weighted sum in reverse."""
    (value, slope), (_, bend) = ft.jvp(lambda a: ft.jvp(f, (a,), (e,)), (a,), (e,))
    summed = lambda a: jnp.sum(jnp.ravel(f(a)) * weights).real
    back = lambda g: lambda a: jnp.sum(ft.grad(g)(a) * e).real
    return (value, slope, bend), (back(summed)(a), back(back(summed))(a))


@mp.workdps(DIGITS)
def errors(compute, reference, a, seed):
    """By name, each error as a multiple of what rounding explains. It is NaN if not finite."""
    eps, size = float(np.finfo(a.dtype).eps), float(abs(a).max())
    # Along the matrix itself the terms that grow fastest with the condition must cancel.
    directions = {"anywhere": (size * noise(seed, a.shape, a.dtype)).astype(a.dtype), "itself": a}
    nudge, turn = (exact(x) * (eps * size) for x in noise(seed + 1, (2, *a.shape), a.dtype))
    lines = [*map(exact, directions.values())]
    truths = [*along_lines(reference, exact(a), lines)]
    nearby = along_lines(reference, exact(a) + nudge, [e + turn for e in lines])
    weights, found = noise(seed + 2, truths[0][0].shape).astype(a.dtype), {}
    for (name, e), truth, near in zip(directions.items(), truths, nearby):
        forward, reverse = compute(a, e, weights)
        sizes = np.maximum.accumulate([abs(x).max() for x in truth])
        slack = [abs(x - y).max() + eps * most for x, y, most in zip(truth, near, sizes)]
        for order, got in enumerate(forward):
            assert np.finfo(got.dtype).eps == eps
            error = abs(np.ravel(got) - truth[order]).max()
            found[name, "forward", order] = error / slack[order]
        # A gradient is accurate in norm, so only a direction with no cancellation can judge it.
        for order, got in enumerate(reverse if name == "anywhere" else (), 1):
            error = abs(float(got) - (truth[order] @ weights).real)
            found[name, "reverse", order] = error / (slack[order] * abs(weights).sum())
    return found
