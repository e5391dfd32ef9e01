"""Steps that pass large arrays along row by row run in tiles, and give the same results."""

from functools import partial

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.compiler.schedule.steps import Parts
from tests.compiler.shape_of import program, steps

X = np.random.default_rng(0).uniform(0.9, 1.1, size=(6000, 50))


def softmax(xp, x):
    weights = xp.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


#: Each is a function of NumPy or ours, with whether its rows are independent.
CHAINS = {
    "discounts": (lambda xp, x: xp.cumprod(1 / x, 1) @ x[0], True),
    "softmax": (softmax, True),
    "shift in a row": (lambda xp, x: xp.diff(xp.cumsum(x * x, 1), axis=1, prepend=0), True),
    "sorted": (lambda xp, x: xp.sort(x * x, 1)[:, ::7] + 1, True),
    "sums over all rows": (lambda xp, x: xp.cumsum(xp.sin(x), 1).sum(0), True),
    "a result on the way": (lambda xp, x: xp.stack([y := x + 1, xp.cumsum(y, 1)], 1), True),
    "down the columns": (lambda xp, x: xp.cumsum(x * x, 0) + 1, False),
    "the row before": (lambda xp, x: xp.diff(xp.cumsum(x, 1), axis=0, prepend=0), False),
    "the first row": (lambda xp, x: (y := xp.cumsum(x, 1)) - y[0], False),
    "a mean over rows": (lambda xp, x: (y := xp.exp(x)).T - y.mean(0)[:, None], False),
    "the row's number": (lambda xp, x: xp.cumsum(x, 1) * xp.arange(len(x))[:, None], False),
}


@pytest.mark.parametrize("name", CHAINS)
def test_chains(name):
    chain, is_by_rows = CHAINS[name]
    f = lambda x: chain(jnp, x)
    np.testing.assert_allclose(ft.jit(f)(X), chain(np, X), rtol=1e-10, atol=1e-10)
    assert steps(program(f, X).block, Parts) or not is_by_rows


def test_what_is_only_passed_on_shrinks_to_a_tile():
    (parts,) = steps(program(lambda x: jnp.cumprod(1 / x, 1).sum(1), X).block, Parts)
    assert [share.buffer.type.size for share in parts.arrays] == [X.size, len(X)]
    assert parts.body.arena_bytes < X.nbytes / 8


def turned(xp, points, table, rows):
    """It passes on small vectors, whose components are stored apart."""
    arm = xp.sin(points * table[rows])
    reach = xp.cumsum(arm[:, :1] * arm[:, 1:2] * np.arange(50.0), 1)
    return reach * arm[:, 2:], arm


AFTERWARDS = {
    "nothing": lambda xp, y, arm: y,
    "a sum of all rows first": lambda xp, y, arm: (arm[:, 0] - arm[:, 2]) * y.sum(),
    "the row before": lambda xp, y, arm: y * xp.pad(arm, ((1, 0), (0, 0)))[:-1, 1:2],
}


@pytest.mark.parametrize("name", AFTERWARDS)
def test_small_vectors_and_lookups_in_a_large_table(name):
    table, rows = X.reshape(-1, 3), np.random.default_rng(0).integers(X.size // 3, size=len(X))
    f = lambda xp, *args: AFTERWARDS[name](xp, *turned(xp, *args))
    args = X[:, :3], table, rows
    np.testing.assert_allclose(ft.jit(partial(f, jnp))(*args), f(np, *args), rtol=1e-10)
    block = program(partial(f, jnp), *args).block
    if name != "the row before":
        (parts,) = steps(block, Parts)
        assert block.inputs[1] in parts.buffers


def test_a_tile_clears_only_its_own_part_of_each_component():
    def f(x):
        totals = x.sum(1)
        return totals[..., 2] / (totals[..., 0] + totals[..., 1]).max()

    x = np.random.default_rng(0).uniform(size=(2048, 8, 64, 3))
    assert steps(program(f, x).block, Parts)
    np.testing.assert_allclose(ft.jit(f)(x), f(x), rtol=1e-13)
