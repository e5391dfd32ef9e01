import numpy as np
import pytest
import scipy.stats

from functrans import nn, random
from tests.checks import close, same

init = nn.initializers
#: With 4 taps, the fans are 80 in and 320 out.
SHAPE = (4, 20, 80)
TRUNCATED = scipy.stats.truncnorm(-2, 2)


def uniform(variance):
    return scipy.stats.uniform(-((3 * variance) ** 0.5), (12 * variance) ** 0.5)


def truncated(variance):
    return scipy.stats.truncnorm(-2, 2, scale=variance**0.5 / TRUNCATED.std())


LAWS = [
    ("normal", (3,), scipy.stats.norm(0, 3)),
    ("uniform", (3,), scipy.stats.uniform(0, 3)),
    ("truncated_normal", (3, None, -1, 2), scipy.stats.truncnorm(-1, 2, scale=3)),
    ("variance_scaling", (3, "fan_geo_avg", "normal"), scipy.stats.norm(0, (3 / 160) ** 0.5)),
    ("variance_scaling", (1, "fan_out", "uniform", -2, -1, 0), uniform(1 / 80)),
    *(
        (f"{name}_{law}", (), make(variance))
        for name, variance in {
            "glorot": 1 / 200,
            "xavier": 1 / 200,
            "he": 2 / 80,
            "kaiming": 2 / 80,
            "lecun": 1 / 80,
        }.items()
        for law, make in (("normal", truncated), ("uniform", uniform))
    ),
]


@pytest.mark.parametrize(("name", "settings", "law"), LAWS, ids=[name for name, *_ in LAWS])
def test_weights_follow_their_law(name, settings, law):
    weights = getattr(init, name)(*settings)(random.key(0), SHAPE, "f4")
    assert (weights.shape, weights.dtype) == (SHAPE, np.float32)
    assert scipy.stats.kstest(np.ravel(weights), law.cdf).pvalue > 0.01


def test_constants():
    same(init.zeros(None, (2,)), np.zeros(2))
    same(init.ones(None, (2,), "i1"), np.ones(2, "i1"))
    same(init.constant([1, 2], "f4")(None, (1, 2)), np.float32([[1, 2]]))


def test_orthogonal(run):
    tall = run(lambda key: init.orthogonal(2, 0)(key, (3, 2, 4)))(random.key(0)).reshape(3, 8)
    close(tall @ tall.T, 4 * np.eye(3), atol=1e-14)


def test_delta_orthogonal():
    kernel = np.array(init.delta_orthogonal()(random.key(0), (3, 4, 2, 5)))
    close(kernel[1, 1] @ kernel[1, 1].T, np.eye(2), atol=1e-14)
    assert np.count_nonzero(kernel) == 10


def test_every_name_is_tested():
    others = "Initializer constant delta_orthogonal ones orthogonal zeros".split()
    assert set(init.__all__) == {*(name for name, *_ in LAWS), *others}


def test_a_vector_has_no_fans():
    with pytest.raises(ValueError, match="no input and output axes"):
        init.he_normal()(random.key(0), (3,))
