"""A gather from a gather is traced as one from the array, and reads the same elements."""

import random
from unittest import mock

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.core.interpret import run
from functrans.core.trace import Trace
from functrans.primitives.movement.indexing import Gather


def random_gather(rng, shape):
    """With starts that may be out of range, and may broadcast."""
    axes = rng.sample(range(len(shape)), rng.randint(1, min(len(shape), 3)))
    steps = [rng.randint(1, 2) for _ in axes]
    sizes = [rng.randint(1, -(-shape[axis] // step)) for axis, step in zip(axes, steps)]
    shapes = [rng.choice([(), (), (3,), (2, 1)]) for _ in axes]
    starts = [np.reshape(rng.choices(range(-1, 9), k=int(np.prod(s))), s) for s in shapes]
    return Gather(tuple(axes), tuple(sizes), steps=tuple(steps)), starts


def by_numpy(gather, x, starts):
    def window(corner):
        index = [slice(None)] * x.ndim
        for axis, size, step, start in zip(gather.axes, gather.sizes, gather.steps, corner):
            first = np.clip(start, 0, x.shape[axis] - (size - 1) * step - 1)
            index[axis] = slice(first, first + size * step, step)
        return x[tuple(index)]

    corners = np.broadcast(*starts)
    windows = [window(corner) for corner in corners]
    return np.reshape(windows, corners.shape + windows[0].shape)


def test_against_numpy():
    rng, x, merged = random.Random(0), np.arange(9.0 * 8 * 7).reshape(9, 8, 7), 0
    for _ in range(300):
        first, own = random_gather(rng, x.shape)
        middle = by_numpy(first, x, own)
        second, starts = random_gather(rng, middle.shape)

        with Trace(compiling=True) as trace:
            trace.conditional = True
            jaxpr, consts = trace.finish([second(first(trace.input(x), *own), *starts)])
        (found,) = run(jaxpr, [*consts, x])
        np.testing.assert_array_equal(found, by_numpy(second, middle, starts), strict=True)
        merged += jaxpr.eqns[-1].invars[0] is jaxpr.invars[-1]
    assert merged > 100


@pytest.mark.parametrize("wrap", [lambda f: f, ft.jit])
def test_rows_of_one_lookup_share_its_transpose(wrap):
    def f(table, tokens):
        rows = table[tokens]
        return sum(jnp.sin(rows[t]).sum() for t in range(20))

    with mock.patch.object(Gather, "gathered", side_effect=AssertionError):
        slope = wrap(ft.grad(f))(jnp.zeros((1000, 8)), np.arange(20))
    np.testing.assert_array_equal(slope.sum(1), 8 * (np.arange(1000) < 20))
