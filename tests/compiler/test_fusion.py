import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.compiler.program import Program
from functrans.compiler.runtime import native
from functrans.compiler.schedule import passes
from functrans.compiler.schedule.interior import interior_of
from functrans.compiler.schedule.steps import MAX_CODE, Call
from functrans.compiler.schedule.strategy import Strategy, choose
from tests.compiler.shape_of import AVX2, array, nests, program, steps


def test_a_chain_of_elementwise_operations_is_one_vector_loop_with_no_temporary():
    compiled = program(lambda x, y: jnp.tanh(x * y + 1) - jnp.exp(x[::-1]), array(99), array(99))
    assert len(compiled.block.steps) == 1 and compiled.block.arena_bytes == 0
    assert "x double>" in compiled.text


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_each_low_derivative_of_tanh_is_one_pass(order):
    f = jnp.tanh
    for _ in range(order):
        f = ft.grad(f)
    assert len(program(ft.vmap(f), array(1000)).block.steps) == 1


@pytest.mark.parametrize("shape", [(8,), (2, 3), (4, 4)])
def test_costly_maths_on_a_tiny_array_is_one_vector_loop(shape):
    f, x = lambda x: jnp.exp(jnp.sin(x.T)).sum(0) + 1, np.random.default_rng(0).normal(size=shape)
    maths = [n for nest in nests(program(f, x).block) for n in nest.nodes if n.op == "maths"]
    assert len(maths) == 2
    np.testing.assert_allclose(ft.jit(f)(x), np.exp(np.sin(x.T)).sum(0) + 1)


def test_pairwise_terms_never_reach_memory():
    def energy(x):
        r2 = jnp.sum((x[:, None] - x[None]) ** 2, -1) + jnp.eye(len(x))
        return jnp.sum(r2**-6 - r2**-3)

    block = program(ft.grad(energy), array(600, 3)).block
    assert len(nests(block, 300_000)) == 1
    assert block.arena_bytes < 600 * 600 * 8 / 4


def test_gathers_and_both_scatters_of_their_gradient_share_one_loop():
    def energy(x, i, j):
        return jnp.sum(jnp.sqrt(jnp.sum((x[i] - x[j]) ** 2, 1)))

    edges = array(50_000, dtype=int)
    block = program(ft.grad(energy), array(100, 3), edges, edges).block
    assert sum(any(node.op == "sqrt" for node in nest.nodes) for nest in nests(block)) == 1
    assert block.arena_bytes < 50_000 * 8


def test_a_costly_value_is_stored_rather_than_computed_for_each_reader():
    block = program(lambda x, y: jnp.exp(x)[None] * y, array(300), array(300, 300)).block
    (with_exp,) = [nest for nest in nests(block) if any(n.op == "maths" for n in nest.nodes)]
    assert with_exp.extents == (300,)


def test_sibling_reductions_read_their_operand_once():
    block = program(lambda x: (x.sum(1), x.max(1), (x * x).sum(0)), array(40, 50)).block
    assert len(nests(block, 1000)) == 1


def test_a_periodic_stencil_is_one_loop_with_a_plain_interior():
    def laplacian(u):
        return sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * u

    compiled = program(laplacian, array(200, 200))
    assert len(compiled.block.steps) == 1 and compiled.block.arena_bytes == 0
    interior = compiled.text.partition("\n  then")[2].partition("\n  else")[0]
    assert "load" in interior and "masked" not in interior and "select" not in interior


def test_vmap_of_a_small_function_runs_one_example_per_lane():
    block = program(ft.vmap(jnp.cross), array(500, 3), array(500, 3)).block
    assert {(nest.extents, nest.strategy.lanes > 3) for nest in nests(block)} == {((500,), True)}


def test_tiny_linear_algebra_is_straight_line_code():
    block = program(lambda a, b: jnp.linalg.solve(a @ a.T, b), array(3, 3), array(3)).block
    assert not nests(block) and not steps(block, Call) and block.arena_bytes == 0


def test_a_product_keeps_a_tile_of_sums_in_registers():
    (nest,) = nests(program(jnp.matmul, array(60, 40), array(40, 32)).block)
    strategy = nest.strategy
    assert nest.extents[strategy.order[-1]] == 40 and strategy.lanes * strategy.copies >= 32


def test_a_large_product_calls_blas_and_copies_no_transpose():
    compiled = program(lambda a, b: a.T @ b.T, array(700, 800), array(900, 700))
    assert "blas:dgemm" in compiled.text and not nests(compiled.block)


def test_the_arena_is_reused_along_a_chain():
    def chain(x):
        for _ in range(20):
            x = jnp.cumsum(x) * 0.5
        return x

    assert program(chain, array(10_000)).block.arena_bytes < 3 * 80_000


def test_captured_arrays_are_operands_and_equal_nests_are_one_function():
    weights = np.random.default_rng(0).normal(size=(6, 24, 24))

    def network(x):
        for w in weights:
            x = jnp.tanh(x @ w)
        return x

    compiled = program(network, array(24, 24))
    assert len(nests(compiled.block)) == 12
    assert compiled.text.count("define internal void @nest") <= 3
    assert len(compiled.text) < 40_000


def test_a_long_program_is_cut_into_nests_of_bounded_size():
    def chain(x):
        for _ in range(400):
            x = jnp.sin(x) * 0.5 + x
        return x

    sizes = [nest.code for nest in nests(program(chain, array(64)).block)]
    assert len(sizes) > 1 and max(sizes) < 1.1 * MAX_CODE


def test_only_large_loops_are_shared_among_threads():
    pieces = [nests(program(jnp.exp, array(n)).block)[0].pieces for n in (1000, 1_000_000)]
    assert pieces[0] == 1 and pieces[1] > 8


@pytest.mark.parametrize("shape", [(2, 300_001), (7, 61, 1_001)])
def test_short_outer_loops_are_cut_together_with_inner_ones(shape):
    x = np.random.default_rng(0).normal(size=shape)
    scales = np.arange(shape[0], dtype=float).reshape(-1, *[1] * (len(shape) - 1))
    f = lambda x: jnp.sin(x[..., 1:]) * scales
    (nest,) = nests(program(f, array(*shape)).block, 1000)
    assert len(nest.cuts) > 1 and nest.pieces > 64
    np.testing.assert_allclose(ft.jit(f)(x), np.sin(x[..., 1:]) * scales, rtol=1e-14)


@pytest.mark.parametrize("combine", ["add", "set"])
def test_updates_of_rows_that_may_collide_are_shared_out_by_columns(combine, monkeypatch):
    def columns_outermost(nest, vector_bytes):
        is_scatter = len(nest.extents) == 2
        return Strategy((1, 0), 1, 4, None, 1, 1e6) if is_scatter else choose(nest, vector_bytes)

    monkeypatch.setattr(passes, "choose", columns_outermost)
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(20_000, 43)), rng.integers(100, size=5000)
    updates = rng.uniform(size=(5000, 43))
    f = lambda x, rows, updates: getattr(x.at[rows], combine)(jnp.sqrt(updates))
    scatter = nests(program(f, x, rows, updates).block, 1000)[-1]
    assert scatter.pieces > 1 and not scatter.partials
    found = ft.jit(f)(x, rows, updates)
    for row, update in zip(rows, np.sqrt(updates)):
        x[row] = update + x[row] * (combine == "add")
    np.testing.assert_array_equal(found, x)


def test_a_vector_times_a_matrix_far_out_of_cache_reads_it_row_by_row():
    wide = native.Target(AVX2.triple, "x86-64-v4", "+avx,+avx2,+fma,+avx512f")
    for target in AVX2, wide:
        block = Program(*ft.make_jaxpr(jnp.matmul)(array(4000), array(4000, 5000)), target).block
        (nest,) = nests(block, 10**6)
        assert nest.extents[nest.strategy.order[-1]] == 5000


@pytest.mark.parametrize("shift", [1, -3])
def test_the_gradient_of_a_roll_reads_the_far_end_only_at_the_edge(shift):
    slope = ft.grad(lambda x, w: jnp.sum(w * jnp.roll(x, shift)) + jnp.sum(x**2))
    x, w = np.random.default_rng(0).normal(size=(2, 100_003))
    np.testing.assert_allclose(ft.jit(slope)(x, w), np.roll(w, -shift) + 2 * x, atol=1e-14)
    (nest,) = nests(program(slope, x, w).block, 1000)
    interior = interior_of(nest)
    for node in set(nest.nodes) - interior.unused:
        if node.op == "load":
            low, high = interior.bounds(node.info.offset)
            assert low >= 0 and high < len(x)


@pytest.mark.parametrize("step", [1, -1])
def test_reads_that_are_mostly_far_outside_their_array(step):
    x = np.arange(1.0, 30_002)
    f = lambda xp, x: xp.pad(x[::step], (20_003, 25_001)) + xp.pad(x, (45_004, 0))
    np.testing.assert_array_equal(ft.jit(lambda x: f(jnp, x))(x), f(np, x))


def test_a_source_in_one_corner_leaves_a_stencil_its_interior():
    def f(u, source):
        neighbours = sum(jnp.roll(u, k, axis) for k in (1, -1) for axis in range(3))
        return neighbours + jnp.pad(source, (0, 104))

    (nest,) = nests(program(f, array(128, 128, 128), array(24, 24, 24)).block, 10**6)
    assert [*interior_of(nest).ranges.values()] == [range(1, 127)] * 3
