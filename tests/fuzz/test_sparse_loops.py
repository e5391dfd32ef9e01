"""A step that touches a few elements costs a few elements, however it is spelled."""

import random

import pytest

from functrans.compiler.schedule import fusion
from functrans.primitives.control import branches
from functrans.primitives.movement.indexing import Gather
from tests.fuzz import sparse_loops

SEEDS = range(30)


@pytest.mark.parametrize("first", SEEDS[::10])
def test_no_step_grows_with_the_array(first):
    for seed in range(first, first + 10):
        sparse_loops.check_one(random.Random(seed), print)


@pytest.mark.parametrize(
    ("owner", "name", "cliff"),
    [
        (Gather, "simplify", lambda *operands: None),
        (fusion, "replaced_behind", lambda jaxpr: {}),
        (branches.Cond, "reuses", {}),
    ],
    ids=["reads through a slice", "reads before the update", "updates in a branch"],
)
def test_the_count_catches_a_planted_cliff(monkeypatch, owner, name, cliff):
    monkeypatch.setattr(owner, name, cliff)
    with pytest.raises(AssertionError, match="at twice the size"):
        for seed in SEEDS:
            sparse_loops.check_cost(sparse_loops.random_loop(random.Random(seed))[0])


def test_loops_in_python_give_the_same_when_rolled_up():
    for seed in range(8):
        sparse_loops.check_unrolled(random.Random(seed), print)
