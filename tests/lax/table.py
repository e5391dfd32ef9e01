"""The rows that lax, nn, ops and signal are tested from, and the laws that each row obeys."""

from typing import Any, NamedTuple

import numpy as np

import functrans as ft
from functrans.test_util import check_grads

_rng = np.random.default_rng(0)


def normal(*shape):
    return np.asarray(_rng.normal(size=shape))


class Row(NamedTuple):
    """`call(function, *arrays)` should give `expected(*arrays)`."""

    name: str
    expected: Any
    arrays: tuple
    call: Any = lambda f, *arrays: f(*arrays)
    #: Whether its derivatives are compared with finite differences.
    smooth: bool = True


def assert_matches(got, want):
    for x, y in zip(ft.tree.leaves(got), ft.tree.leaves(want), strict=True):
        assert type(x) is ft.Array and not x.flags.writeable
        y = np.asarray(y)
        slack = 500 * np.finfo(y.dtype).eps if y.dtype.kind in "fc" else 0
        np.testing.assert_allclose(np.asarray(x), y, rtol=slack, atol=slack, strict=True)


def check_row(module, row):
    """Its values eagerly, compiled and batched, and its derivatives to second order."""
    f = lambda *arrays: row.call(getattr(module, row.name), *arrays)
    want = row.expected(*row.arrays)
    assert_matches(f(*row.arrays), want)
    assert_matches(ft.jit(f)(*row.arrays), want)
    if not row.arrays:
        return
    others = [x * x.dtype.type(0.75) if x.dtype.kind in "fc" else np.flip(x) for x in row.arrays]
    leaves = zip(ft.tree.leaves(want), ft.tree.leaves(row.expected(*others)))
    stacked = [np.stack(pair) for pair in zip(row.arrays, others)]
    assert_matches(ft.vmap(f)(*stacked), [np.stack(pair) for pair in leaves])

    varied = [k for k, x in enumerate(row.arrays) if x.dtype.char in "dD" and x.size]

    def smooth(*point):
        given = dict(zip(varied, point))
        results = f(*(given.get(k, x) for k, x in enumerate(row.arrays)))
        return [y for y in ft.tree.leaves(results) if y.dtype.kind in "fc"]

    if row.smooth and varied:
        check_grads(smooth, [row.arrays[k] for k in varied], order=2)


def names(rows):
    return [row.name for row in rows]
