"""Small programs that each stress one part of the compiler, which is tuned on them.

`scale` multiplies the size: the elements, the examples, the pairs or the steps.
"""

from itertools import pairwise

import numpy as np

TITLE = "Main workloads"


def _layers(rng, sizes, dtype=np.float64):
    return [
        ((rng.normal(size=(m, n)) / np.sqrt(m)).astype(dtype), np.zeros(n, dtype))
        for m, n in pairwise(sizes)
    ]


def _mlp(jnp, layers, x):
    for w, b in layers[:-1]:
        x = jnp.tanh(x @ w + b)
    w, b = layers[-1]
    return x @ w + b


def _logsumexp(jnp, x, axis):
    top = jnp.max(x, axis=axis, keepdims=True)
    return jnp.log(jnp.sum(jnp.exp(x - top), axis=axis)) + jnp.squeeze(top, axis)


def core_tiny_call(ft, rng, scale=1):
    return (lambda x: x * 2 + 1), (rng.normal(size=8 * scale),)


def core_tanh_float32(ft, rng, scale=1):
    return ft.numpy.tanh, (rng.normal(size=1_000_000 * scale).astype(np.float32),)


def core_tanh_third_derivative(ft, rng, scale=1):
    third = ft.grad(ft.grad(ft.grad(ft.numpy.tanh)))
    return ft.vmap(third), (rng.normal(size=1_000_000 * scale),)


def core_sort(ft, rng, scale=1):
    return ft.numpy.sort, (rng.normal(size=1_000_000 * scale),)


def core_sliced_wasserstein_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def distance(x, y, directions):
        return jnp.mean((jnp.sort(directions @ x.T) - jnp.sort(directions @ y.T)) ** 2)

    points = rng.normal(size=(2, 1024 * scale, 8))
    return ft.grad(distance), (points[0], points[1], rng.normal(size=(64, 8)))


def core_cumprod_render_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(alpha, colour):
        return jnp.sum(jnp.sum(jnp.cumprod(1 - alpha, axis=1) * alpha * colour, axis=1) ** 2)

    alpha = rng.uniform(0, 0.05, size=(4096 * scale, 128))
    alpha[::7, 100] = 1.0
    return ft.grad(loss), (alpha, rng.uniform(size=alpha.shape))


def core_prod_hvp(ft, rng, scale=1):
    x = 1 + 1e-3 * rng.normal(size=100_000 * scale)
    x[17] = 0.0
    return (lambda x, v: ft.jvp(ft.grad(ft.numpy.prod), (x,), (v,))[1]), (
        x,
        rng.normal(size=x.size),
    )


def core_rosenbrock_hessian(ft, rng, scale=1):
    def rosenbrock(x):
        return ft.numpy.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return ft.hessian(rosenbrock), (rng.normal(size=round(50 * scale**0.5)),)


def core_logistic_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(w, x, y):
        return jnp.mean(jnp.logaddexp(0.0, -y * (x @ w)))

    examples = 10_000 * scale
    data = rng.normal(size=(examples, 50)), rng.choice([-1.0, 1.0], size=examples)
    return ft.value_and_grad(loss), (0.1 * rng.normal(size=50), *data)


def core_mlp_step_float32(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(layers, x, onehot):
        logits = _mlp(jnp, layers, x)
        return jnp.mean(_logsumexp(jnp, logits, 1) - jnp.sum(logits * onehot, axis=1))

    def step(layers, x, onehot):
        grads = ft.grad(loss)(layers, x, onehot)
        return ft.tree_util.tree_map(lambda p, g: p - 0.01 * g, layers, grads)

    x = rng.normal(size=(128 * scale, 784)).astype(np.float32)
    onehot = np.eye(10, dtype=np.float32)[rng.integers(10, size=len(x))]
    return step, (_layers(rng, [784, 512, 512, 10], np.float32), x, onehot)


def core_pinn_fourth_order_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(layers, xs):
        def u(x):
            return _mlp(jnp, layers, x[None])[0]

        fourth = ft.grad(ft.grad(ft.grad(ft.grad(u))))
        return jnp.mean((ft.vmap(fourth)(xs) - jnp.sin(xs)) ** 2)

    # With zero biases the network is odd, and the biases' gradients are only rounding noise.
    layers = [(w, 0.1 * rng.normal(size=b.shape)) for w, b in _layers(rng, [1, 32, 32, 1])]
    return ft.grad(loss), (layers, np.linspace(-1, 1, 256 * scale))


def core_mixture_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def log_likelihood(params, x):
        weights, means, log_scales, shear = params
        factors = jnp.tril(shear, -1) + jnp.exp(log_scales)[:, :, None] * jnp.eye(x.shape[1])
        z = jnp.einsum("kij,nkj->nki", factors, x[:, None, :] - means)
        terms = weights + jnp.sum(log_scales, axis=1) - 0.5 * jnp.sum(z**2, axis=2)
        return jnp.sum(_logsumexp(jnp, terms, 1)) - len(x) * _logsumexp(jnp, weights, 0)

    params = tuple(0.3 * rng.normal(size=s) for s in [25, (25, 10), (25, 10), (25, 10, 10)])
    return ft.grad(log_likelihood), (params, rng.normal(size=(1000 * scale, 10)))


def core_pair_forces(ft, rng, scale=1):
    jnp = ft.numpy

    def energy(x):
        r2 = jnp.sum((x[:, None, :] - x[None, :, :]) ** 2, axis=-1) + jnp.eye(len(x))
        return jnp.sum(r2**-6 - r2**-3)

    lattice = np.indices((8, 8, round(8 * scale**0.5))).reshape(3, -1).T * 1.2
    return ft.grad(energy), (lattice + 0.05 * rng.normal(size=lattice.shape),)


def core_mesh_energy_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def energy(x, i, j):
        return jnp.sum((jnp.sqrt(jnp.sum((x[i] - x[j]) ** 2, axis=1)) - 1) ** 2)

    nodes = 20_000 * scale
    i = rng.integers(nodes, size=5 * nodes)
    return ft.grad(energy), (
        rng.normal(size=(nodes, 3)),
        i,
        (i + rng.integers(1, 99, i.size)) % nodes,
    )


def loop_rk4_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(p, y0):
        def rate(y):
            return jnp.stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

        def step(y, _, h=0.002):
            k1 = rate(y)
            k2 = rate(y + h / 2 * k1)
            k3 = rate(y + h / 2 * k2)
            k4 = rate(y + h * k3)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            return y, y

        return jnp.mean(ft.lax.scan(step, y0, None, length=5000 * scale)[1] ** 2)

    return ft.grad(loss), (np.array([1.5, 1.0, 1.0, 3.0]), np.ones(2))


def loop_kalman_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(a, h, ys):
        def step(state, y):
            mean, cov = a @ state[0], a @ state[1] @ a.T + 0.1 * jnp.eye(4)
            s, residual = h @ cov @ h.T + jnp.eye(2), y - h @ mean
            gain = jnp.linalg.solve(s, h @ cov).T
            cost = residual @ jnp.linalg.solve(s, residual) + jnp.linalg.slogdet(s)[1]
            return (mean + gain @ residual, cov - gain @ s @ gain.T), cost

        return jnp.sum(ft.lax.scan(step, (jnp.zeros(4), jnp.eye(4)), ys)[1])

    a = 0.8 * np.eye(4) + 0.05 * rng.normal(size=(4, 4))
    return ft.grad(loss), (a, rng.normal(size=(2, 4)), rng.normal(size=(1000 * scale, 2)))


def loop_stencil_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(u):
        def step(u, _):
            inner = u[1:-1, 1:-1]
            laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner
            return u.at[1:-1, 1:-1].add(0.2 * laplacian - 0.01 * inner**3), None

        return jnp.sum(ft.lax.scan(step, u, None, length=50)[0] ** 2)

    return ft.grad(loss), (rng.normal(size=(256 * scale, 256)),)


def loop_rnn_grad_float32(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(params, xs):
        def step(h, x):
            h = jnp.tanh(h @ params[0] + x @ params[1])
            return h, jnp.mean(h**2)

        return jnp.sum(ft.lax.scan(step, jnp.zeros((16, 64), np.float32), xs)[1])

    params = [(rng.normal(size=(n, 64)) / 12).astype(np.float32) for n in (64, 8)]
    return ft.grad(loss), (params, rng.normal(size=(200 * scale, 16, 8)).astype(np.float32))


def loop_batched_newton(ft, rng, scale=1):
    jnp = ft.numpy

    def solve(mean_anomaly, e):
        def residual(x):
            return x - e * jnp.sin(x) - mean_anomaly

        return ft.lax.while_loop(
            lambda x: jnp.abs(residual(x)) > 1e-12,
            lambda x: x - residual(x) / ft.grad(residual)(x),
            mean_anomaly,
        )

    orbits = 100_000 * scale
    return ft.vmap(solve), (rng.uniform(0, 6, orbits), rng.uniform(0, 0.8, orbits))


def linalg_gaussian_process_grad(ft, rng, scale=1):
    jnp = ft.numpy

    def loss(log_scales, x, y):
        z = x * jnp.exp(log_scales)
        k = jnp.exp(-0.5 * jnp.sum((z[:, None] - z[None]) ** 2, axis=-1)) + 0.1 * jnp.eye(len(x))
        factor = jnp.linalg.cholesky(k)
        white = ft.scipy.linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * white @ white + jnp.sum(jnp.log(jnp.diag(factor)))

    n = round(400 * scale**0.5)
    return ft.value_and_grad(loss), (np.zeros(3), rng.normal(size=(n, 3)), rng.normal(size=n))
