"""Only what does little of the work gets LLVM's quick code, and that code gives the same bits."""

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.emit.modules import minor_functions
from functrans.compiler.schedule import effort
from functrans.compiler.schedule.effort import minor_nests
from tests.checks import close
from tests.compiler.shape_of import array, nests, program


def minor_extents(f, *args):
    return sorted(nest.extents for nest in minor_nests(program(f, *args).block.steps))


def test_a_small_nest_beside_a_large_one_is_minor():
    assert minor_extents(lambda x, y: (x + 1, y + 1), array(10**5), array(100)) == [(100,)]


def test_many_small_nests_are_not_all_minor():
    block = program(lambda xs: [x + 1 for x in xs], [array(100 + n) for n in range(40)]).block
    assert len(nests(block)) == 40 and 2 <= len([*minor_nests(block.steps)]) <= 8


def test_the_body_of_a_loop_is_not_minor_beside_a_large_nest_outside_it():
    def f(x, y, steps):
        return x + 1, lax.fori_loop(0, steps, lambda _, y: jnp.sin(y), y)

    block = program(f, array(10**6), array(100), array(dtype=np.int64)).block
    (loop,) = (step for step in block.steps if hasattr(step, "test"))
    assert nests(loop.body) and not {*nests(loop.body)} & {*minor_nests(block.steps)}


def test_the_function_that_runs_the_steps_is_minor_unless_the_work_is_in_it():
    assert minor_functions(program(jnp.sin, array(1000)).text) == ["run"]
    scalar_loop = lambda x: lax.while_loop(lambda x: x < 9, lambda x: x * 1.01, x)
    assert minor_functions(program(scalar_loop, array()).text) == []


def test_a_shared_function_is_minor_only_if_each_use_is():
    for uses in ([True, True], [True, False], [False, True]):
        module = Module()
        for is_minor in uses:
            module.define("nest", Function(module, is_minor=is_minor), "void", "")
        assert len(module.definitions) == 1
        assert minor_functions(module.text()) == ["nest.0"] * all(uses)


def test_quick_code_gives_the_same_bits(monkeypatch):
    def f(xp, x):
        y = xp.tanh(x @ x.T / 9) + xp.where(x[:, :1] > 0, xp.exp(x[:, 1:2]), 0)
        return (y[1:] * y[:-1]).sum(axis=0)

    x, results = np.random.default_rng(0).normal(size=(37, 21)), []
    for share in (0, 2):
        monkeypatch.setattr(effort, "MINOR_SHARE", share)
        results.append(ft.jit(lambda x: f(jnp, x))(x))
        close(results[-1], f(np, x))
    np.testing.assert_array_equal(*results)
