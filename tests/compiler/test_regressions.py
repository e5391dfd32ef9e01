"""Programs that a careful reading, not the fuzzer, showed the compiler could get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.compiler.shape_of import array, nests, program


def test_a_scatter_whose_index_is_constant_in_the_interior_adds_every_lane():
    def count(v):
        ids = jnp.concatenate([jnp.zeros(len(v) - 10, int), jnp.ones(10, int)])
        return jnp.zeros(2).at[ids].add(v)

    assert_array_equal(ft.jit(count)(np.ones(20_000)), [19_990, 10])


def test_overlapping_windows_get_partial_sums_on_threads():
    def overlap_add(x, windows):
        starts = jnp.arange(len(windows))[:, None]
        return lax.scatter_add(x, starts, windows, lax.ScatterDimensionNumbers((1,), (), (0,)))

    (nest,) = nests(program(overlap_add, array(4500), array(4000, 500)).block, 10**6)
    assert nest.partials or nest.pieces == 1
    expected = np.append(np.convolve(np.ones(4000), np.ones(500)), 0)
    assert_array_equal(ft.jit(overlap_add)(np.zeros(4500), np.ones((4000, 500))), expected)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_a_negative_float_wraps_to_unsigned_on_every_cpu(run, source, bits):
    # NumPy's vector loop and its remainder disagree on Arm, so the length reaches both.
    x, dtype = jnp.asarray(np.resize([-1.5, -100, -0.5, 100], 67), source), f"uint{bits}"
    expected = [int(number) % 2**bits for number in x.tolist()]
    f = lambda x: (x.astype(dtype), jnp.astype(x, dtype), jnp.array(x, dtype))
    for result in run(f)(x):
        assert result.tolist() == expected
    assert run(lambda x: jnp.astype(x, dtype))(source(-2)) == 2**bits - 2
