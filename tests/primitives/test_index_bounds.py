"""An index that cannot be out of range is not checked, and any other still is."""

import random

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.primitives.calls.checks import Check
from functrans.primitives.movement.index_bounds import known_bounds

TABLE, EVERY_BYTE = np.arange(10.0), np.arange(-128, 128).astype(np.int8)
SAFE = {
    "clip": lambda xp, i: xp.clip(i, 0, 9),
    "remainder": lambda xp, i: (i + 1) % 10,
    "neighbour": lambda xp, i: (xp.clip(i, 1, 9) - 1).astype(np.uint64)[::2, None],
}
UNSAFE = {
    "one too many": lambda i: i % 11,
    "one side": lambda i: jnp.minimum(i, 9),
    "overflow": lambda i: jnp.minimum(jnp.maximum(i, 0) + 100, 9),
    "narrowed": lambda i: jnp.minimum((i.astype(int) % 256).astype(np.int8), 9),
}


@pytest.mark.parametrize("index", SAFE.values(), ids=SAFE)
def test_an_index_that_is_safe_has_no_check(index):
    read = lambda x, i: x[index(jnp, i)]
    eqns = ft.make_jaxpr(read)(TABLE, EVERY_BYTE).jaxpr.eqns
    assert not any(isinstance(eqn.primitive, Check) for eqn in eqns)
    np.testing.assert_array_equal(ft.jit(read)(TABLE, EVERY_BYTE), TABLE[index(np, EVERY_BYTE)])


@pytest.mark.parametrize("index", UNSAFE.values(), ids=UNSAFE)
def test_an_index_that_only_looks_safe_raises(index):
    with pytest.raises(IndexError, match="out of bounds"):
        ft.jit(lambda x, i: x[index(i)])(TABLE, EVERY_BYTE)


def test_the_bounds_hold_what_numpy_computes():
    rng, found = random.Random(0), []
    for _ in range(300):
        names = rng.choices(["add", "subtract", "multiply", "maximum", "minimum", "remainder"], k=5)
        dtypes = rng.choices([np.int8, np.uint8, np.int64], k=5)
        steps = [
            (name, t, np.array(rng.randint(-5, 120)).astype(t)[()])
            for name, t in zip(names, dtypes)
        ]

        def chain(xp, i, steps=steps):
            for name, dtype, number in steps:
                i = getattr(xp, name)(i.astype(dtype), number)
            return i

        ft.make_jaxpr(lambda i, chain=chain: found.append(known_bounds(chain(jnp, i))))(EVERY_BYTE)
        with np.errstate(divide="ignore"):
            values = chain(np, EVERY_BYTE)
        assert found[-1][0] <= values.min() and values.max() <= found[-1][1]
    assert sum(high - low < 128 for low, high in found) > 100


def triangle(x, stop, last=0):
    def row(i, total):
        return lax.fori_loop(i + 1, stop, lambda j, s: s + x[j + last] * x[2 * i % 3] + x[i], total)

    return lax.fori_loop(0, stop, row, 0.0)


def test_a_counter_that_stays_in_range_is_not_checked():
    assert "check" not in str(ft.make_jaxpr(lambda x: triangle(x, 10))(TABLE))
    expected = sum(j * (2 * i % 3) + i for i in range(10) for j in range(i + 1, 10))
    assert ft.jit(lambda x: triangle(x, 10))(TABLE) == expected


@pytest.mark.parametrize(("stop", "last"), [(11, 0), (10, 1), (10, -12)])
def test_a_counter_that_leaves_the_range_raises(stop, last):
    for f in (lambda x, _: triangle(x, stop, last), lambda x, stop: triangle(x, stop, last)):
        with pytest.raises(IndexError, match="out of bounds"):
            ft.jit(f)(TABLE, stop)


def test_a_negative_counter_still_counts_from_the_end():
    total = ft.jit(lambda x: lax.fori_loop(-3, 2, lambda i, s: s + x[i], 0.0))
    assert total(TABLE) == 7 + 8 + 9 + 0 + 1
