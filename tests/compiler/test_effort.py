"""Only what does little of the work gets LLVM's quick code, and that code gives the same bits."""

import re

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.emit.modules import is_minor, split
from functrans.compiler.schedule import effort
from functrans.compiler.schedule.effort import minor_code
from functrans.compiler.schedule.steps import Loop, Nest
from tests.checks import close
from tests.compiler.shape_of import array, nests, program, steps


def minor_functions(text):
    return [re.search(r"@([\w.]+)", part)[1] for part in text.split("\n\n") if is_minor(part)]


def minor_nests(block):
    return {code for code in minor_code(block) if isinstance(code, Nest)}


def minor_extents(f, *args):
    return sorted(nest.extents for nest in minor_nests(program(f, *args).block))


def test_a_small_nest_beside_a_large_one_is_minor():
    assert minor_extents(lambda x, y: (x + 1, y + 1), array(10**5), array(100)) == [(100,)]


def test_a_sum_has_to_be_smaller_to_be_minor():
    args = array(10**5), array(2000)
    assert minor_extents(lambda x, y: (x + 1, y * y), *args) == [(2000,)]
    assert (2000,) not in minor_extents(lambda x, y: (x + 1, jnp.sum(y * y)), *args)


def test_many_small_nests_are_not_all_minor():
    block = program(lambda xs: [x + 1 for x in xs], [array(10**4 + n) for n in range(200)]).block
    assert len(nests(block)) == 200 and 1 <= len(minor_nests(block)) <= 10


def test_the_body_of_a_loop_is_not_minor_beside_a_large_nest_outside_it():
    def f(x, y, count):
        return x + 1, lax.fori_loop(0, count, lambda _, y: jnp.sin(y), y)

    block = program(f, array(10**6), array(100), array(dtype=np.int64)).block
    (loop,) = steps(block, Loop)
    assert nests(loop.body) and not {*nests(loop.body)} & minor_nests(block)


def test_nothing_is_minor_beside_a_sum_that_masks_may_cut_short():
    def f(x, y, i):
        k = jnp.arange(x.size)
        return jnp.sin(y), jnp.sum(jnp.where((k >= i) & (k < i + 4), x, 0))

    assert (2000,) not in minor_extents(f, array(10**7), array(2000), array(dtype=np.int64))


def test_minor_functions_have_a_module_to_themselves():
    text = program(lambda *xs: [x + 1 for x in xs], array(10**6), *map(array, range(90, 95))).text
    minor, ordinary = split(text, 1)
    assert is_minor(minor) and len(minor_functions(minor)) == 6 and not minor_functions(ordinary)


def test_the_function_that_runs_the_steps_is_minor_unless_the_work_is_in_it():
    assert minor_functions(program(jnp.sin, array(10**5)).text) == ["run"]
    assert minor_functions(program(jnp.square, array(100)).text) == []
    scalar_loop = lambda x: lax.while_loop(lambda x: x < 9, lambda x: x * 1.01, x)
    assert minor_functions(program(scalar_loop, array()).text) == []


def test_a_shared_function_is_minor_only_if_each_use_is():
    for uses in ([True, True], [True, False], [False, True]):
        module = Module()
        for use in uses:
            module.define("nest", Function(module, is_minor=use), "void", "")
        assert len(module.definitions) == 1
        assert minor_functions(module.text()) == ["nest.0"] * all(uses)


def test_quick_code_gives_the_same_bits(monkeypatch):
    def f(xp, x):
        y = xp.tanh(x @ x.T / 9) + xp.where(x[:, :1] > 0, xp.exp(x[:, 1:2]), 0)
        return (y[1:] * y[:-1]).sum(axis=0)

    x, results = np.random.default_rng(0).normal(size=(37, 21)), []
    for share in (0, 1e9):
        monkeypatch.setattr(effort, "MINOR_LOSS", share)
        results.append(ft.jit(lambda x: f(jnp, x))(x))
        close(results[-1], f(np, x))
    np.testing.assert_array_equal(*results)


def test_quick_code_blends_short_integers(monkeypatch):
    """Widening seven of them to eight is a `vpblendw`, which has aborted LLVM."""
    monkeypatch.setattr(effort, "MINOR_LOSS", 1e9)
    table, rows = np.arange(21, dtype=np.int16).reshape(3, 7), np.arange(19) % 3

    def f(table, rows):
        return table[rows], table[rows].max(axis=1)

    np.testing.assert_array_equal(ft.jit(f)(table, rows)[1], f(table, rows)[1])
