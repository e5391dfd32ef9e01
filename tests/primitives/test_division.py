"""Compiled quotients and remainders have NumPy's bits, and need no call for ordinary numbers."""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.compiler.shape_of import array, nests, program
from tests.compiler.test_maths import landmarks, spread

NAMES = ["fmod", "remainder", "floor_divide"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES)
@np.errstate(all="ignore")
def test_floats(name, dtype):
    rng = np.random.default_rng(0)
    y = spread(rng, dtype, 1000)
    multiples = y * np.rint(np.exp2(rng.uniform(0, np.finfo(dtype).nmant + 2, y.size))).astype(
        dtype
    )
    near = [multiples, -multiples, np.nextafter(multiples, 0), np.nextafter(multiples, np.inf)]
    grid = [axis.ravel() for axis in np.meshgrid(*[landmarks(dtype)] * 2)]
    x, y = np.concatenate([*near, rng.permutation(y), grid[0]]), np.r_[np.tile(y, 5), grid[1]]
    got, want = ft.jit(getattr(jnp, name))(x, y), getattr(np, name)(x, y)
    np.testing.assert_array_equal(got, want)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.uint64])
def test_integers_by_a_constant(dtype):
    info = np.iinfo(dtype)
    x = np.array([info.min, info.min + 1, 0, 1, 63, 64, 65, info.max], dtype)
    divisors = [1, 2, 3, 64, info.max // 2 + 1]
    got = ft.jit(lambda x: [jnp.divmod(x, dtype(y)) for y in divisors])(x)
    np.testing.assert_array_equal(got, [np.divmod(x, dtype(y)) for y in divisors])


@pytest.mark.parametrize(
    "f, dtype",
    [
        *((lambda x, name=name: getattr(jnp, name)(x, 0.3), float) for name in NAMES),
        (lambda x: x % 256 + x // 4, int),
        (ft.scipy.special.gammaln, float),
        (ft.scipy.special.digamma, float),
    ],
)
def test_nothing_is_done_lane_by_lane(f, dtype):
    (nest,) = nests(program(f, array(1000, dtype=dtype)).block)
    assert not {"ufunc", "rem"} & {node.op for node in nest.nodes}
