"""Tracing leaves nothing behind: after leaks and errors, across threads and forks."""

import gc
import multiprocessing
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from tests.checks import close, nth


@pytest.mark.parametrize("name", ["jit", "grad"])
def test_using_a_leaked_tracer_raises(name):
    kept = []

    def f(x):
        kept.append(x * 2)
        return x

    getattr(ft, name)(f)(1.0)
    with pytest.raises(ft.errors.UnexpectedTracerError):
        jnp.sin(kept[0])


def test_an_exception_during_tracing_leaves_no_trace_behind():
    def broken(x):
        jnp.sin(x)
        raise KeyError("stop")

    with pytest.raises(KeyError):
        ft.jit(ft.vmap(ft.grad(broken)))(np.ones(2))
    assert float(jnp.add(1.0, 2.0)) == 3.0
    close(nth(lambda x: x**3, 2)(2.0), 12.0)


def test_traces_in_two_threads_interleave(run):
    meet = threading.Barrier(2, timeout=20)

    def work(k):
        def outer(x):
            meet.wait()

            def inner(y):
                meet.wait()
                return k * x * y * y

            return x * ft.grad(inner)(x)  # 2 k x**3

        return float(run(ft.grad(outer))(2.0))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [1.0, 5.0])) == [24.0, 120.0]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_compiled_function_works_in_a_forked_child():
    f = ft.jit(ft.grad(lambda x: jnp.sum(x * x)))
    x = np.arange(500_000.0)
    close(f(x), 2 * x)
    child = multiprocessing.get_context("fork").Process(target=lambda: close(f(x), 2 * x))
    child.start()
    child.join(5)
    code = child.exitcode
    child.kill()
    child.join()
    assert code == 0


def test_dropping_a_jitted_function_releases_its_closure():
    class Model:
        scale = 3.0

    def use(model):
        close(ft.jit(lambda x: model.scale * x)(2.0), 6.0)
        return weakref.ref(model)

    ref = use(Model())
    gc.collect()
    assert ref() is None
