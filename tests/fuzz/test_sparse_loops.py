"""A step that touches a few elements costs a few elements, however it is spelled."""

import random

import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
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


@pytest.mark.parametrize("also_whole", [False, True])
def test_an_inner_loop_adds_the_cotangent_of_a_view_in_place(also_whole):
    def f(x, c, k):
        read = lambda i, s: jnp.sin(s + c.reshape(-1)[i] + (c[i, 1] if also_whole else 0))
        step = lambda i, s: lax.fori_loop(0, 2, lambda j, s: read(i + j, s), s)
        return lax.fori_loop(0, 4, ft.checkpoint(step), jnp.zeros(()))

    sparse_loops.check_cost(sparse_loops.reverse(f))


def test_a_read_adds_onto_the_cotangent_of_a_view_that_is_carried_on():
    def f(x, c, k):
        def step(i, state):
            flat = state[0].reshape(-1).at[i].multiply(state[1])
            return flat.reshape(x.shape), jnp.sin(flat[i + k])

        return jnp.sum(jnp.sin(lax.fori_loop(0, 4, step, (x, jnp.ones(())))[0]))

    sparse_loops.check_cost(sparse_loops.reverse(f))


def test_loops_in_python_give_the_same_when_rolled_up():
    for seed in range(8):
        sparse_loops.check_unrolled(random.Random(seed), print)
