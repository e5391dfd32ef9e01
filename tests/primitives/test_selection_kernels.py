"""Selection against NumPy's stable sort, at the sizes where the kernels change method."""

import numpy as np
import pytest

import functrans.numpy as jnp
from functrans.primitives.ordering.sorting import Ranked, top_k

LENGTHS = [1, 16, 17, 33, 66, 67, 127, 128, 129, 193, 1025, 20011]


def awkward_rows(length, dtype):
    rng = np.random.default_rng(length)
    if dtype == np.uint64:
        return rng.choice(np.array([0, 1, 2**63, 2**64 - 1], dtype), (3, length))
    special = rng.choice([-np.inf, -0.0, 0.0, 5e-324, np.inf, np.nan, -np.nan], length)
    ramp = np.arange(length)
    return np.array([rng.normal(size=length), special, ramp, -ramp, ramp % 3, ramp * 0], dtype)


@pytest.fixture(params=[np.float64, np.uint64])
def tables(request):
    return [awkward_rows(length, request.param) for length in LENGTHS]


def test_top_k_takes_the_first_of_the_greatest(tables):
    for x in tables:
        length = x.shape[1]
        descending = length - 1 - np.argsort(x[:, ::-1], stable=True)[:, ::-1]
        for k in {0, 1, min(5, length), length // 2, length}:
            values, indices = top_k(x, k)
            np.testing.assert_array_equal(indices, descending[:, :k], strict=True)
            assert values.tobytes() == np.take_along_axis(x, indices, 1).tobytes()


def test_ranks_are_those_of_a_stable_sort(tables):
    rng = np.random.default_rng(0)
    for x in tables:
        ranks = rng.integers(0, x.shape[1], (len(x), 6))
        ranks[:, 3:] = np.stack([ranks[:, 0], ranks[:, 0] * 0 - 9, ranks[:, 0] + x.shape[1]], 1)
        want = np.take_along_axis(np.argsort(x, stable=True), ranks.clip(0, x.shape[1] - 1), 1)
        np.testing.assert_array_equal(Ranked(6, False)(x, ranks), want)


def test_argpartition_splits_the_stable_order(tables):
    for x in tables:
        order = np.argsort(x, stable=True)
        for k in {0, x.shape[1] // 3, x.shape[1] - 1}:
            got = np.asarray(jnp.argpartition(x, k))
            for side in (slice(k), slice(k, k + 1), slice(k + 1, None)):
                np.testing.assert_array_equal(np.sort(got[:, side]), np.sort(order[:, side]))


def test_threads_do_not_share_scratch(run):
    x = np.random.default_rng(0).normal(size=(300, 2001))
    best, middle = run(lambda x: (top_k(x, 4)[0], jnp.median(x, 1)))(x)
    np.testing.assert_array_equal(best, np.sort(x)[:, :-5:-1])
    np.testing.assert_array_equal(middle, np.median(x, 1))


@pytest.mark.parametrize(("shape", "k"), [((), 0), ((3,), 4), ((3,), -1)])
def test_top_k_refuses_what_is_not_there(shape, k):
    with pytest.raises(ValueError, match="top_k"):
        top_k(np.zeros(shape), k)
