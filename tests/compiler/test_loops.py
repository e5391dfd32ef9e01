import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.schedule.steps import Loop, Parts
from tests.compiler.shape_of import array, bodies, copied_bytes, nests, program, steps


def rollout(step, length):
    return lambda x: jnp.sum(lax.scan(lambda c, _: (step(c), None), x, None, length)[0])


def test_the_code_does_not_grow_with_the_trip_count():
    texts = [program(ft.grad(rollout(jnp.sin, n)), array(3)).text for n in (1000, 1_000_000)]
    assert texts[0].count("\n") == texts[1].count("\n")


def test_small_carries_stay_out_of_the_arena():
    block = program(rollout(lambda c: jnp.sin(c) * c[::-1], 100), array(4)).block
    assert block.arena_bytes == 0 and not nests(block)


def test_an_update_of_a_carry_is_in_place_even_if_it_reads_the_carry():
    def fill(x):
        return lax.fori_loop(1, len(x), lambda i, y: y.at[i].set(y[i - 1] + y[i]), x)

    block = program(fill, array(10_000)).block
    (body,), (loop,) = bodies(block), steps(block, Loop)
    assert copied_bytes(body) < 100 and not nests(body) and not loop.twins


def test_the_gradient_of_a_lookup_in_a_loop_adds_in_place():
    def total(table, rows):
        return lax.scan(lambda c, i: (c * table[i], None), 1.0, rows)[0]

    block = program(ft.grad(total), array(10_000), array(50, dtype=int)).block
    assert all(copied_bytes(body) < 100 and not nests(body) for body in bodies(block))


def test_a_large_carry_swaps_buffers_instead_of_being_copied():
    (body,) = bodies(program(rollout(lambda c: c + c[::-1], 9), array(5000)).block)
    assert copied_bytes(body) < 100 and len(nests(body)) == 1


def test_invariants_are_hoisted():
    def decay(x, rate):
        return lax.fori_loop(0, 50, lambda _, c: c * jnp.exp(rate), x)

    (body,) = bodies(program(decay, array(100), array(100)).block)
    assert not any(node.op == "maths" for nest in nests(body) for node in nest.nodes)


def test_a_thin_matrix_is_turned_once_before_the_loop():
    def descend(a, w):
        return lax.fori_loop(0, 2, lambda _, w: w - jnp.tanh(a @ w) @ a, w)

    a, w = np.random.default_rng(0).normal(size=(200, 5)), np.ones(5)
    (body,) = bodies(program(descend, a, w).block)
    assert [b.type.shape for b in body.inputs if b.type.ndim == 2] == [(5, 200)]
    step = lambda w: w - np.tanh(a @ w) @ a
    np.testing.assert_allclose(ft.jit(descend)(a, w), step(step(w)))


def test_invariant_residuals_are_not_stacked():
    def loss(w, x):
        return rollout(lambda c: jnp.tanh(jnp.sin(w) @ c), 200)(x)

    assert program(ft.grad(loss), array(40, 40), array(40)).block.arena_bytes < 200 * 40 * 8 * 6


def test_cheap_residuals_are_recomputed_from_the_carry():
    step = lambda c: (c + 1) * (c + 2) * (c + 3) * (c + 4)
    block = program(ft.grad(rollout(step, 100)), array(1000)).block
    assert block.arena_bytes < 1.5 * 100 * 1000 * 8


def test_the_gradient_of_a_recurrent_matrix_is_one_product_after_the_loop():
    def loss(w, x):
        return rollout(lambda c: jnp.tanh(w @ c), 30)(x)

    block = program(ft.grad(loss), array(50, 50), array(50)).block
    written = [
        sink.buffer.type.size for body in bodies(block) for n in nests(body) for sink in n.sinks
    ]
    assert 50 * 50 not in written


def test_checkpoints_are_not_merged_away():
    def arena(wrap):
        inner = wrap(lambda c: lax.scan(lambda c, _: (jnp.sin(c), None), c, None, 50)[0])
        return program(ft.grad(rollout(inner, 50)), array(500)).block.arena_bytes

    assert arena(ft.checkpoint) < arena(lambda f: f) / 10


def test_reverse_mode_through_while_has_bounded_memory():
    def loss(x, n):
        return jnp.sum(lax.fori_loop(0, n, lambda _, c: jnp.sin(c), x))

    assert program(ft.grad(loss), array(1000), 5).block.arena_bytes < 45 * 1000 * 8


@pytest.mark.parametrize("bound", [5, np.array(5)], ids=["scan", "while"])
def test_nested_derivatives_of_a_loop_grow_polynomially(bound):
    f = lambda x: lax.fori_loop(0, jnp.asarray(bound), lambda _, c: jnp.sin(c) * x, x)
    for _ in range(10):
        f = ft.grad(f)
    (loop,) = [eqn for eqn in ft.make_jaxpr(f)(0.3).eqns if eqn.primitive.jaxprs]
    assert len(loop.outvars) <= 12


def test_a_batched_loop_runs_in_chunks_with_each_component_adjacent():
    step = lambda y: jnp.stack([y[1], -y[0], y[0] * y[2]])
    block = program(
        ft.vmap(lambda y: lax.fori_loop(0, 9, lambda _, y: step(y), y)), array(4096, 3)
    ).block
    (parts,) = steps(block, Parts)
    (body,) = bodies(parts.body)
    assert parts.count == 32 and body.inputs[-1].type.shape == (3, 128)


@pytest.mark.parametrize(
    "step",
    [
        lambda i, s: lax.cond(s[i] > 0, lambda: s.at[i].set(1.0), lambda: s),
        lambda i, s: jnp.where(s[i] > 0, s.at[i].set(1.0), s),
        lambda i, s: jnp.where(s[i] <= 0, s, s.at[i].set(0.0).at[i].add(1.0)),
    ],
    ids=["cond", "where", "twice"],
)
def test_a_conditional_update_of_a_carry_is_in_place(step):
    sweep = lambda s: lax.fori_loop(0, len(s), step, s)
    (body,) = bodies(program(sweep, array(1000)).block)
    assert copied_bytes(body) < 100 and not nests(body)
    s = np.sin(np.arange(1000.0))
    np.testing.assert_array_equal(ft.jit(sweep)(s), np.where(s > 0, 1, s))
