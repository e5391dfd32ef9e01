"""After an exception or Ctrl-C at any moment, the library works as before."""

import gc
import itertools
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.core.trace import EAGER, current_trace
from functrans.primitives.pointwise.elementary import Function
from tests.checks import close, same
from tests.trust.isolation import isolated

TRANSFORMS = {
    "jit": ft.jit,
    "grad": ft.grad,
    "vmap": lambda f: lambda x: ft.vmap(f)(jnp.stack([x]))[0],
    "scan": lambda f: lambda x: lax.scan(lambda x, _: (f(x), None), x, length=1)[0],
    "cond": lambda f: lambda x: lax.cond(x > 0, f, f, x),
}


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("inner", TRANSFORMS)
def test_an_exception_while_tracing(inner, error, run):
    failures = [error]

    def f(x):
        y = jnp.exp(x)
        if failures:
            raise failures.pop()
        return y

    transformed = run(TRANSFORMS[inner](f))
    with pytest.raises(error):
        transformed(1.0)
    assert current_trace() is EAGER
    close(transformed(1.0), np.e)


def interrupt_at_call(number, package, function):
    """Whether `function` made that many calls in `package`. Ctrl-C arrives as the last starts."""
    calls = itertools.count()

    def watch(frame, event, argument):
        is_counted = event == "call" and frame.f_globals["__name__"].startswith(package)
        if is_counted and next(calls) == number:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(watch)
    try:
        function()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(calls) > number


@isolated
def test_ctrl_c_at_points_all_through_tracing_and_compiling():
    # Python ignores, but prints, an exception in a finaliser.
    sys.unraisablehook = lambda details: None
    ft.jit(ft.grad(lambda x: x * x))(1.0)
    factors = itertools.count(2.0)
    with ThreadPoolExecutor(1) as other:
        for package, stride in (("functrans", 23), ("llvmlite", 3)):
            for number in itertools.count(0, stride):
                factor = next(factors)
                f = ft.jit(ft.grad(lambda x, factor=factor: factor * x * x))
                reached = interrupt_at_call(number, package, lambda f=f: f(3.0))
                assert current_trace() is EAGER, number
                assert gc.isenabled(), number
                # A lock that this thread still held would stop only another one.
                assert other.submit(f, 3.0).result() == f(3.0) == 6 * factor
                if not reached:
                    break
            assert number > 10 * stride


def count_up(x):
    return lax.while_loop(lambda x: x > 0, lambda x: x + 1, x)


@isolated
def test_ctrl_c_ends_an_endless_loop():
    nested = lambda x: lax.fori_loop(0, 3, lambda _, x: count_up(x), x)
    cases = [(count_up, np.float64(1)), (ft.jit(nested), np.float64(1))]
    # Endless everywhere, only in the caller's first chunk, and only in a worker's.
    for size in (64, 4096):
        f = ft.jit(ft.vmap(count_up))
        cases += [(f, np.ones(size)), (f, np.eye(1, size)[0]), (f, np.eye(1, size, size - 1)[0])]
    for f, x in cases:
        same(f(0 * x), 0 * x)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            f(x)
        same(f(0 * x), 0 * x)


@isolated
def test_ctrl_c_ends_a_loop_whose_steps_hold_short_loops():
    short = lambda h: lax.scan(lambda h, _: (jnp.tanh(h + 1), None), h, length=20)[0]
    mostly_outside = lambda x: lax.fori_loop(0, x.argmax() % 2, lambda _, x: -x, jnp.sin(x @ x))
    steps = [
        ft.vmap(short),
        lambda x: lax.cond(x[0, 0] < 9, mostly_outside, jnp.cos, x),
        lambda x: lax.while_loop(lambda x: jnp.sin(x @ x).sum() > 1e9, jnp.cos, x),
    ]
    for step in steps:
        f = ft.jit(lambda n, x, step=step: lax.fori_loop(0, n, lambda _, x: step(x), x))
        f(1, x := np.ones((256, 256)))
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            f(10**12, x)


@isolated
def test_an_index_error_in_one_chunk_reaches_the_caller():
    table = jnp.ones(4)

    @ft.jit
    @ft.vmap
    def walk(index, stop):
        return lax.while_loop(lambda x: x < stop, lambda x: x + table[index], 0.0)

    for size in (64, 4096):
        zeros, stops = np.zeros(size, int), np.full(size, 50.0)
        for position in (0, size // 2, size - 1):
            with pytest.raises(IndexError, match="77"):
                walk(np.where(np.arange(size) == position, 77, 0), stops)
            same(walk(zeros, stops), stops)
        # The two ends belong to different threads. The other would never finish.
        for position in (0, size - 1):
            is_bad = np.arange(size) == position
            with pytest.raises(IndexError, match="77"):
                walk(np.where(is_bad, 77, 0), np.where(is_bad[::-1], np.inf, stops))


def test_an_exception_from_a_native_loop_reaches_the_caller():
    import scipy.special

    from functrans.scipy import special

    f = ft.jit(special.digamma)
    with scipy.special.errstate(all="raise"), pytest.raises(scipy.special.SpecialFunctionError):
        f(0.0)
    close(f(1.0), -np.euler_gamma)


@pytest.mark.parametrize("position", [0, 100_000, -1])
def test_scipys_errstate_holds_wherever_the_element_is_computed(position):
    import scipy.special

    erfinv = Function("scipy.special.erfinv")
    f, a = ft.jit(lambda a: erfinv(a)), np.full(200_000, 0.5)
    a[position] = 3
    for _ in range(3):
        assert np.isnan(f(a)[position])
        with (
            scipy.special.errstate(domain="raise"),
            pytest.raises(scipy.special.SpecialFunctionError),
        ):
            f(a)
