"""Memory stays flat, work grows in step with a program, and the impossible is refused."""

import cProfile
import gc
import platform
import pstats
import resource
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.schedule import passes
from functrans.primitives.control import rolling
from tests.checks import close, same
from tests.trust.isolation import isolated

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/statm")


def growth(action, times):
    """The resident bytes that `action(number)` adds that many times, once it is warm."""
    sizes = []
    for numbers in (range(times // 10), range(times // 10, times + times // 10)):
        for number in numbers:
            action(number)
        gc.collect()
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096)
    return sizes[1] - sizes[0]


@needs_proc
@isolated
def test_memory_is_flat_over_a_million_calls():
    x, backwards = np.ones(100), np.ones(100)[::-1]
    direct, nested = ft.jit(lambda x, k: jnp.cumsum(x)[k]), ft.jit(lambda d: {"y": (d["x"], 1)})

    def awkward(number):
        nested({"x": x})
        direct(backwards, 0)
        try:  # noqa: SIM105
            direct(x, 1000 + number)
        except IndexError:
            pass

    direct(x, 0)
    references = sys.getrefcount(x), sys.getrefcount(x.dtype)
    assert growth(lambda number: direct(x, 3), 1_000_000) < 2**20
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == references
    assert growth(awkward, 10_000) < 2**18


@needs_proc
@isolated
def test_memory_is_flat_over_thousands_of_dropped_functions():
    survivor = ft.jit(lambda x: x + 1)
    survivor(1.0)
    assert growth(lambda number: ft.jit(lambda x: x * 2.5)(1.0), 2000) < 2 * 2**20
    # llvmlite itself loses 2 KB each time that it generates code.
    assert growth(lambda number: ft.jit(lambda x: x * (number + 0.5))(1.0), 300) < 2 * 2**20
    assert survivor(1.0) == 2.0


@pytest.mark.parametrize("transform", [ft.jit, ft.grad, lambda f: ft.jit(ft.grad(ft.jit(f)))])
def test_a_dropped_function_lets_go_of_what_it_captured(transform):
    def use(table):
        transform(lambda x: lax.scan(lambda x, y: (x * y, None), x, table)[0])(1.0)
        return weakref.ref(table)

    reference = use(jnp.ones(5))
    gc.collect()
    assert reference() is None


def chain(steps):
    def f(x):
        for _ in range(steps):
            x = x - 1e-5 * x * x
        return x.sum()

    return f


def with_reductions(steps):
    def f(x):
        for _ in range(steps // 4):
            x = x * (x * x).sum() + x[::-1]
        return x.sum()

    return f


def wide(steps):
    return lambda x: jnp.stack([(x[k % 7] + k) ** 2 for k in range(steps)]).sum()


@pytest.mark.parametrize(
    "program, x",
    [
        (chain, np.ones(())),
        (chain, np.ones(99)),
        (with_reductions, np.ones(99)),
        (wide, np.ones(7)),
    ],
)
def test_work_and_code_grow_in_step_with_the_program(program, x, monkeypatch):
    # The verifier compares every pair of live buffers.
    monkeypatch.setattr(passes, "observers", [])
    monkeypatch.setattr(rolling, "FEWEST_EQUATIONS", np.inf)

    def cost(steps):
        with cProfile.Profile() as profile:
            text = ft.jit(ft.grad(program(steps))).lower(x).as_text()
        return np.array([pstats.Stats(profile).total_calls, len(text)])

    cost(8)
    # A shorter program would fit in one nest, which stores nothing.
    assert (cost(1280) < 5 * cost(320)).all()


@isolated
def test_a_program_far_longer_than_the_recursion_limit():
    steps = 1000
    x, slope = 1.0, 1.0
    for _ in range(steps):
        x, slope = x - 1e-5 * x * x, slope * (1 - 2e-5 * x)
    close(ft.jit(ft.grad(chain(steps)))(np.ones(1)), [slope], rtol=1e-10)


@isolated
def test_an_allocation_that_cannot_succeed_raises():
    size = 2**33
    for f in (
        lambda x: jnp.arange(size) * x,
        lambda x: jnp.cumsum(jnp.arange(size) * x)[::-1][5],
        lambda x: lax.scan(lambda x, _: (x + 1, x), x, length=size)[1],
        lambda x: ft.grad(lambda x: lax.fori_loop(0, size, lambda _, x: jnp.sin(x), x).sum())(
            x * np.ones(2)
        ),
    ):
        for version in (f, ft.jit(f)):
            with pytest.raises(MemoryError, match=r"allocate [\d.]+ [GT]iB"):
                version(1.0)
    same(ft.jit(jnp.cumsum)(np.ones(99)), np.arange(1.0, 100))


@isolated
def test_a_size_that_overflows_raises():
    for shape in ((2**50,), (2**61,), (2**64,), (2**32, 2**32), (2**22,) * 3, (0, 2**62, 2**62)):
        for f in (
            lambda x, shape=shape: jnp.full(shape, x) + 1,
            lambda x, shape=shape: jnp.sin(jnp.full(shape, x)).sum() + jnp.ones(shape),
            lambda x, shape=shape: lax.cond(
                x > 0, lambda: jnp.full(shape, x) * 2, lambda: jnp.ones(shape)
            ),
        ):
            for version in (f, ft.jit(f)):
                with pytest.raises((MemoryError, ValueError, OverflowError)):
                    version(1.0)
    # Fusion would store none of these, and count for days or wrap around.
    for size in (2**50, 2**63, 2**64):
        with pytest.raises((MemoryError, ValueError, OverflowError)):
            ft.jit(lambda x, size=size: jnp.sin(jnp.full(size, x)).sum())(1.0)
    for length in (2**64, 2**64 + 1):
        with pytest.raises((ValueError, OverflowError)):
            lax.scan(lambda x, _: (x + 1, None), 0.0, length=length)


@isolated
def test_a_tree_that_contains_itself_raises():
    items, table = [1.0], {"x": 1.0}
    items.append(items)
    table["again"] = table

    def refused():
        for loop in (items, table):
            for use in (
                ft.jit(lambda tree: 1.0),
                ft.grad(lambda tree: 1.0),
                ft.vmap(lambda tree: 1.0),
                lambda tree: ft.jit(lambda: tree)(),
                lambda tree: ft.tree.map(abs, tree),
                lambda tree: lax.scan(lambda c, _: (c, None), tree, length=1),
            ):
                with pytest.raises(RecursionError):
                    use(loop)
        for use in (jnp.asarray, jnp.ones(2).__getitem__):
            with pytest.raises((RecursionError, ValueError)):
                use(items)
        finished.append(True)

    finished = []
    refused()
    thread = threading.Thread(target=refused)
    thread.start()
    thread.join()
    assert len(finished) == 2


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's allocator")
@isolated
def test_many_results_are_not_mapped_anew_in_each_call():
    f, x = ft.jit(lambda x: [x * k for k in range(2, 14)]), np.ones(2**16)
    faults = []
    for _ in range(12):
        f(x)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
    assert np.median(np.diff(faults)) < 100
