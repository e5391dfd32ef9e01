"""Steps that pass large arrays along row by row run in tiles, and give the same results."""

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
    assert [buffer.type.size for buffer, _ in parts.arrays] == [X.size, len(X)]
    assert parts.body.arena_bytes < X.nbytes / 8
