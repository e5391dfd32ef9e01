"""A program whose functions are compiled on several threads is still the same program."""

import re
import threading

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.compiler.emit.modules import is_minor, split
from functrans.compiler.runtime.locks import side_by_side
from tests.checks import close
from tests.compiler.shape_of import array, program
from tests.trust.isolation import run_apart

X = np.linspace(0.1, 1, 40 * 24).reshape(40, 24)


def layers(xp, x):
    for depth in range(12):
        x = xp.exp(-xp.cumsum(x, axis=depth % 2) / (depth + 30)).T
        x = xp.log1p(x / x.sum(axis=0))
    return x


def test_each_function_is_in_one_module_and_the_modules_are_alike_in_length():
    text = program(lambda x: layers(jnp, x), array(40, 24)).text
    modules = split(text, 3)
    defined = lambda text: sorted(re.findall(r"^define .*?(@[\w.]+)\(", text, re.MULTILINE))
    assert defined("\n".join(modules)) == defined(text)
    lengths = [module.count("\n") for module in modules if not is_minor(module)]
    assert len(lengths) == 3 and max(lengths) < 1.5 * min(lengths)


def test_a_short_program_stays_whole():
    assert len(split(program(jnp.square, array(100)).text, 8)) == 1


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_modules_link_to_the_same_result(threads, monkeypatch):
    ft.jit(abs)(1.0)  # The pool keeps the count that it started with.
    monkeypatch.setenv("FUNCTRANS_NUM_THREADS", str(threads))
    close(ft.jit(lambda x: layers(jnp, x))(X), layers(np, X))


def test_a_job_that_fails_on_another_thread_raises_here():
    assert side_by_side([lambda: 1, lambda: 2], 2) == [1, 2]
    with pytest.raises(ZeroDivisionError):
        side_by_side([lambda: 1 / 0, lambda: 1], 2)


def compile_after_the_main_thread_has_ended():
    def late():
        threading.main_thread().join()
        close(ft.jit(lambda x: layers(jnp, x))(X), layers(np, X))
        print("compiled")

    threading.Thread(target=late).start()


def test_a_thread_that_outlives_the_main_one_can_compile(tmp_path):
    output = run_apart(compile_after_the_main_thread_has_ended, FUNCTRANS_CACHE_DIR=tmp_path)
    assert output == "compiled\n"


def test_jobs_run_in_turn_if_no_thread_can_be_started(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert side_by_side([threading.get_ident] * 3, 3) == [threading.get_ident()] * 3
