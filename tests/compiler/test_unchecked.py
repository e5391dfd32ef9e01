"""An inner loop of scalars sheds its index checks only where they could never fail."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.schedule.steps import Call, Loop
from tests.compiler.shape_of import array, program, steps

X = np.arange(40.0) ** 2
INDICES = {
    "plain": lambda n, k: k,
    "backwards": lambda n, k: n - k,
    "strided": lambda n, k: 3 * k + 1,
    "negated": lambda n, k: -k,
    "fixed": lambda n, k: n,
    "squared": lambda n, k: k * k,
    # Both ends are in range, after an overflow, and the step between them is not.
    "overflowing": lambda n, k: k * np.iinfo(k.dtype).min + k,
}


def sums(index, dtype):
    def f(x, low, high):
        def row(n, x):
            step = lambda k, x: x.at[k].add(x[index(n.astype(dtype), k)])
            return lax.fori_loop(low.astype(dtype), high.astype(dtype), step, x)

        return lax.fori_loop(np.int64(3), np.int64(6), row, jnp.asarray(x))

    return f


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
@pytest.mark.parametrize("name", INDICES)
def test_it_gives_what_numpy_gives_or_raises_as_numpy_does(name, dtype):
    index = INDICES[name]
    compiled = ft.jit(sums(index, dtype))
    for low, high in [
        (0, 3),
        (2, 7),
        (0, 40),
        (-3, 2),
        (5, 5),
        (7, 2),
        (38, 41),
        (-41, 0),
        (0, 14),
    ]:
        expected = X.copy()
        try:
            with np.errstate(over="ignore"):
                for n, k in ((n, k) for n in range(3, 6) for k in range(low, high)):
                    expected[k] += expected[int(index(dtype(n), dtype(k)))]
        except IndexError:
            with pytest.raises(IndexError, match="out of bounds"):
                compiled(X, np.int64(low), np.int64(high))
        else:
            np.testing.assert_array_equal(compiled(X, np.int64(low), np.int64(high)), expected)


def checks_in_hot_loops(f, *args):
    hot = [loop for loop in steps(program(f, *args).block, Loop) if loop.is_hot]
    return [len(steps(loop.body, Call)) for loop in hot]


def test_only_checks_of_indices_that_do_not_move_steadily_are_left():
    types = array(40), array(dtype=np.int64), array(dtype=np.int64)
    assert checks_in_hot_loops(sums(INDICES["backwards"], np.int64), *types) == [0]
    assert checks_in_hot_loops(sums(INDICES["squared"], np.int32), *types) == [1]


def test_a_loop_that_counts_down():
    def f(x):
        def row(n, x):
            step = lambda s: (s[0] - 1, s[1].at[s[0]].add(s[1][s[0] + 1]))
            return lax.while_loop(lambda s: s[0] >= 0, step, (n, x))[1]

        return lax.fori_loop(0, 9, row, jnp.asarray(x))

    expected = X.copy()
    for n in range(9):
        for k in range(n, -1, -1):
            expected[k] += expected[k + 1]
    np.testing.assert_array_equal(ft.jit(f)(X), expected)
    assert checks_in_hot_loops(f, array(40)) == [0]


def test_a_narrow_counter_that_wraps_round_is_still_checked():
    def total(x, n):
        step = lambda c: (c[0] + 1, c[1] + 1, c[2] + x[c[1]])
        inner = lambda _, s: lax.while_loop(lambda c: c[0] < n, step, (np.int8(0), 0, s))[2]
        return lax.fori_loop(0, 2, inner, 0.0)

    assert ft.jit(total)(np.ones(300), np.int64(100)) == 200
    with pytest.raises(IndexError, match="300"):
        ft.jit(total)(np.ones(300), np.int64(200))
