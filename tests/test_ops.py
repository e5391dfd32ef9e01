import numpy as np
import pytest

import functrans as ft
from functrans import ops
from tests.checks import close
from tests.lax.table import Row, check_row, names, normal

DATA, IDS = normal(7, 2), np.array([0, 2, -1, 2, 9, 0, 2])


def row(name, ufunc, start, data=DATA, ids=IDS, mode=None, smooth=True):
    def expected(data, ids):
        ids = np.clip(ids, 0, 3) if mode else ids
        return np.stack(
            [ufunc.reduce(data[ids == k], 0, data.dtype, initial=start) for k in range(4)]
        )

    return Row(name, expected, (data, ids), lambda f, *xs: f(*xs, 4, mode=mode), smooth)


FULL = np.array([0, 1, 2, 3, 3, 0, 7])
ROWS = [
    row("segment_sum", np.add, 0),
    row("segment_sum", np.add, 0, mode="clip"),
    row("segment_sum", np.add, 0, DATA[:0], IDS[:0]),
    row("segment_sum", np.add, 0, DATA[:6].reshape(2, 3, 2), FULL[:6].reshape(2, 3).astype("u1")),
    row("segment_prod", np.multiply, 1, smooth=False),
    row("segment_max", np.maximum, -np.inf, smooth=False),
    row("segment_max", np.maximum, -np.inf, ids=FULL),
    row("segment_min", np.minimum, 127, (30 * DATA).astype("i1")),
]


@pytest.mark.parametrize("row", ROWS, ids=names(ROWS))
def test_row(row):
    check_row(ops, row)


def test_every_name_has_a_row():
    assert set(ops.__all__) == set(names(ROWS))


def test_the_count_comes_from_ids_that_are_known():
    close(ft.jit(lambda x: ops.segment_sum(x, [2, 0, 2]))(np.ones(3)), [1, 0, 2])
    with pytest.raises(ft.errors.ConcretizationTypeError, match="num_segments"):
        ft.jit(ops.segment_sum)(DATA, IDS)


def test_a_dropped_row_cannot_poison_the_gradient(run):
    total = lambda x: ops.segment_max(x, [0, 0, 5], 1)[0]
    close(run(ft.grad(total))(np.array([1.0, 1.0, np.nan])), [0.5, 0.5, 0])
