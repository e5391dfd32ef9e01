"""The optimisers against their published formulas, written out in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import functrans as ft
from functrans import lax
from functrans import optimizers as opt

START, *GRADIENTS = np.random.default_rng(0).normal(size=(7, 3))


def momentum(rate, decay=0.0, nesterov=False):
    """Sutskever, Martens, Dahl and Hinton (2013), in the variables of Bengio et al. (2013)."""
    x, v = START, 0
    for g in GRADIENTS:
        v = decay * v - rate * g
        x = x + (decay * v - rate * g if nesterov else v)
    return x


def adam(rate, b1=0.9, b2=0.999, eps=1e-8, decay=0.0, nesterov=False):
    """Kingma and Ba (2015), with Loshchilov and Hutter's decay and Dozat's look ahead."""
    x, m, v = START, 0, 0
    for t, g in enumerate(GRADIENTS, 1):
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
        ahead = b1 * m / (1 - b1 ** (t + 1)) + (1 - b1) * g / (1 - b1**t)
        mean = ahead if nesterov else m / (1 - b1**t)
        x = x - rate(t) * (mean / (np.sqrt(v / (1 - b2**t)) + eps) + decay * x)
    return x


OPTIMIZERS = {
    "sgd": (opt.sgd(0.1), momentum(0.1)),
    "momentum": (opt.sgd(0.1, 0.8), momentum(0.1, 0.8)),
    "nesterov": (opt.sgd(0.1, 0.8, True), momentum(0.1, 0.8, True)),
    "adam": (opt.adam(0.1, 0.7, 0.9, 0.01), adam(lambda t: 0.1, 0.7, 0.9, 0.01)),
    "nadam": (opt.adam(0.1, nesterov=True), adam(lambda t: 0.1, nesterov=True)),
    "adamw": (
        opt.adamw(lambda k: 0.1 / (k + 1), weight_decay=0.3, mask={"a": True, "b": False}),
        adam(lambda t: 0.1 / t, decay=np.array([0.3, 0.3, 0])),
    ),
    "clip": (opt.clip(0.5), START + np.clip(GRADIENTS, -0.5, 0.5).sum(0)),
    "norm": (
        opt.chain(opt.clip_by_global_norm(1.2), opt.scale(2)),
        START + sum(2 * g * min(1, 1.2 / np.linalg.norm(g)) for g in GRADIENTS),
    ),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-12), ("f4", 1e-5)])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_updates_follow_the_formulas(name, dtype, tolerance):
    optimizer, expected = OPTIMIZERS[name]
    split = lambda x: {"a": np.array(x, dtype)[..., :2], "b": np.array(x, dtype)[..., 2]}

    def step(carry, gradient):
        updates, state = optimizer.update(gradient, carry[1], carry[0])
        assert {x.dtype for x in updates.values()} == {np.dtype(dtype)}
        return (opt.apply_updates(carry[0], updates), state), None

    eager = start = split(START), optimizer.init(split(START))
    for gradient in GRADIENTS:
        eager, _ = step(eager, split(gradient))
    compiled, _ = ft.jit(lambda start: lax.scan(step, start, split(GRADIENTS)))(start)
    for params, _ in (eager, compiled):
        assert_allclose([*params["a"], params["b"]], expected, atol=tolerance, rtol=0)


K = np.arange(12)
wave = lambda k, n: (1 + np.cos(np.pi * np.clip(k, 0, n) / n)) / 2
SCHEDULES = [
    (opt.constant_schedule(0.3), 0.3 + 0 * K),
    (opt.linear_schedule(1, 3, 4, 2), np.interp(K, [2, 6], [1, 3])),
    (opt.linear_schedule(1, 3, 0), K**0),
    (opt.polynomial_schedule(3, 1, 2, 8), 1 + 2 * np.interp(K, [0, 8], [1, 0]) ** 2),
    (opt.exponential_decay(2, 4, 0.5, 1), 2 * 0.5 ** (np.maximum(K - 1, 0) / 4)),
    (opt.exponential_decay(2, 3, 0.5, 0, True, 0.4), np.maximum(2 * 0.5 ** (K // 3), 0.4)),
    (opt.cosine_decay_schedule(2, 8, 0.1, 2), 2 * (0.9 * wave(K, 8) ** 2 + 0.1)),
    (
        opt.warmup_cosine_decay_schedule(0, 3, 3, 9, 1),
        np.where(K < 3, K, 1 + 2 * wave(K - 3, 6)),
    ),
    (opt.piecewise_constant_schedule(1, {8: 3, 4: 0.5}), np.repeat([1, 0.5, 1.5], 4)),
    (opt.join_schedules([lambda k: k, lambda k: -k], [5]), np.where(K < 5, K, 5 - K)),
]


@pytest.mark.parametrize(("schedule", "expected"), SCHEDULES)
def test_schedules(schedule, expected):
    assert_allclose([schedule(k) for k in range(12)], expected)
    assert_allclose(ft.jit(ft.vmap(schedule))(K), expected)


@pytest.mark.parametrize("size", [0, 1e-200, 1, 1e200])
def test_the_global_norm_at_any_size(size, run):
    updates = [3.0 * size, np.array([4j * size]), np.zeros(0)]
    assert_allclose(run(opt.global_norm)(updates), 5 * size)
    clipped, _ = run(opt.clip_by_global_norm(1.0).update)(updates, opt.EmptyState())
    assert_allclose(clipped[0], min(3 * size, 0.6))


def test_the_learning_rate_has_a_derivative():
    def after(rate):
        optimizer = opt.sgd(rate, 0.5)
        return opt.apply_updates(1.0, optimizer.update(3.0, optimizer.init(1.0))[0])

    assert ft.grad(after)(0.1) == -3


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="needs the parameters"):
        opt.adamw(0.1).update(START, opt.adamw(0.1).init(START))
    with pytest.raises(ValueError, match="not from the init"):
        opt.adamw(0.1).update(START, opt.adam(0.1).init(START), START)
    with pytest.raises(ValueError, match="decay_steps"):
        opt.warmup_cosine_decay_schedule(0, 1, 10, 10)
    with pytest.raises(ValueError, match="boundaries"):
        opt.join_schedules([abs, abs], [])
