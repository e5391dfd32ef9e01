"""Threads, forks and spawned processes get the answers that one thread gets."""

import gc
import hashlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.runtime import native
from functrans.compiler.runtime import shared as runtime
from tests.checks import close, same
from tests.trust.isolation import isolated, run_apart

LARGE = np.random.default_rng(0).normal(size=300_000)


@ft.jit
def centred(x):
    """Large enough for the pool, and it needs the arena."""
    y = jnp.sin(x)
    return y - y.mean()


def exercise(number):
    """Trace, compile, call and launch a kernel."""
    close(ft.jit(ft.grad(lambda x: (number + 0.5) * x**2))(3.0), 6 * (number + 0.5))
    x = LARGE + number
    close(centred(x), np.sin(x) - np.sin(x).mean(), atol=1e-14)
    close(jnp.tanh(x), np.tanh(x))
    same(shared(np.ones(number % 3 + 1)), np.full(number % 3 + 1, 2.0))


shared = ft.jit(lambda x: x + 1)


@isolated
def test_many_threads_from_the_first_call_on():
    sys.setswitchinterval(1e-4)
    together, pools = threading.Barrier(8), set()

    def work(number):
        together.wait()
        pools.add(runtime._library()["pool"])
        for step in range(4):
            exercise(4 * number + step)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert len(pools) == 1
    assert gc.isenabled()


def test_a_trace_and_a_setting_stay_in_their_thread():
    def f(x):
        with ThreadPoolExecutor(1) as other, ft.debug_nans():
            return x + np.isnan(other.submit(jnp.log, -1.0).result())

    assert ft.jit(f)(1.0) == 2.0


def in_a_fork(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0


def exercise_a_child(number):
    signal.alarm(60)
    assert gc.isenabled()
    exercise(number)


@isolated
def test_fork_while_another_thread_compiles_or_runs():
    exercise(0)
    for busy in (
        lambda: ft.jit(lambda x: x * time.time())(LARGE[:9]),
        lambda: ft.jit(ft.grad(lambda x: jnp.sin(x).sum())).lower(LARGE),
        lambda: centred(LARGE),
        # As Numba does, or a function that is being freed.
        lambda: native._llvm().get_host_cpu_features(),
    ):
        stop = threading.Event()

        def repeat(busy=busy, stop=stop):
            while not stop.is_set():
                busy()
                # Python's locks are not fair, so without a pause the fork may wait for seconds.
                time.sleep(1e-4)

        with ThreadPoolExecutor(1) as other:
            running = other.submit(repeat)
            try:
                for number in range(2):
                    time.sleep(0.01)
                    in_a_fork(exercise_a_child, number)
            finally:
                stop.set()
            running.result()


@isolated
def test_fork_while_another_thread_builds_a_kernel():
    from functrans.compiler.runtime import cache

    inside, fetch = threading.Event(), cache.fetch

    def slow_fetch(*arguments):
        cache.fetch = fetch
        inside.set()
        time.sleep(0.2)
        return fetch(*arguments)

    shared(1.0)
    cache.fetch = slow_fetch
    with ThreadPoolExecutor(1) as other:
        other.submit(jnp.tanh, LARGE)
        inside.wait()
        in_a_fork(exercise_a_child, 0)


@isolated
def test_spawn():
    compiled = ft.jit(ft.grad(jnp.sin))
    compiled(0.0)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        (result,) = pool.map(compiled, [1.0])
    close(result, np.cos(1.0))
    assert type(result) is ft.Array


@isolated
def test_python_exits_while_a_daemon_thread_runs_on_the_pool():
    f = ft.jit(ft.vmap(lambda x: lax.while_loop(lambda x: x > 0, lambda x: x + 1, x)))
    same(f(np.zeros(64)), np.zeros(64))
    threading.Thread(target=f, args=(np.ones(64),), daemon=True).start()
    time.sleep(0.05)


def print_a_digest_of_results():
    def f(x, index):
        matrix = x.reshape(600, 500)
        halve = lambda x: lax.while_loop(lambda x: abs(x) > 1e-3, lambda x: x / 1.7, x)
        sums = x.sum(), x.astype(np.float32).sum(), matrix.sum(0), matrix.var(1), jnp.cumsum(x)
        gathered = ft.grad(lambda x: jnp.sin(x[index]).sum())(x[:1000])
        return *sums, x @ x, x.argmax(), gathered, ft.vmap(halve)(x[:999]), jnp.tanh(x)

    results = [*ft.jit(f)(LARGE, np.arange(LARGE.size) ** 2 % 1000), jnp.sort(LARGE)]
    print([hashlib.sha256(result.tobytes()).hexdigest() for result in results])


def test_no_bit_depends_on_the_number_of_threads():
    digests = {run_apart(print_a_digest_of_results, FUNCTRANS_NUM_THREADS=n) for n in (1, 2, 7)}
    assert len(digests) == 1


@pytest.mark.parametrize("setting", ["0", "-1", "257", "two", "1.5"])
def test_a_bad_thread_count_is_refused(setting, monkeypatch):
    monkeypatch.setenv("FUNCTRANS_NUM_THREADS", setting)
    with pytest.raises(ValueError, match="FUNCTRANS_NUM_THREADS"):
        runtime.thread_count()


@isolated
def test_a_cpu_level_that_cannot_run_here_is_refused():
    llvm = native._llvm()
    llvm.get_host_cpu_features = lambda: llvm.FeatureMap(sse2=True, avx512f=False)
    for level in ("x86-64-v4", "pentium"):
        os.environ["FUNCTRANS_CPU"] = level
        with pytest.raises(ValueError, match=f"FUNCTRANS_CPU is '{level}'"):
            shared(1.0)
