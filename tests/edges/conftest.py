import numpy as np
import pytest

from tests.edges.points import W, X, Y


@pytest.fixture(autouse=True)
def shared_inputs_are_never_written():
    before = np.stack([X, Y, W])
    yield
    after = np.stack([X, Y, W])
    X[:], Y[:], W[:] = before
    np.testing.assert_array_equal(after, before)
