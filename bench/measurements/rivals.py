"""Where the rival to beat is not compiled JAX. The groups are kernels, eager, order and start."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import mpmath
import numpy as np

from bench.harness import libraries
from bench.harness.tables import Table
from bench.harness.timing import median_seconds, seconds
from bench.harness.workers import Worker, build_kernels, first_call
from bench.workloads import is_chosen

TURNS = 6
METHOD = (
    "The ratio is the rival's time over functrans's, and must reach the target. The kernels are "
    "called without `jit` on a million elements, and NumPy's sort is the faster of its default and "
    "its AVX2 one. The derivatives are of tanh(x sin x) exp(x) / (1 + x²), timed to their first "
    "result with an empty program cache, and checked against mpmath. The new process has warm disk "
    "caches, and prints a compiled second derivative."
)


class Race(NamedTuple):
    name: str
    ours: float
    theirs: float
    target: float


def _best_seconds(ours: Callable, theirs: Callable) -> tuple[float, float]:
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-5, atol=1e-12)
    turns = [(median_seconds(ours), median_seconds(theirs)) for _ in range(TURNS)]
    return tuple(map(min, zip(*turns)))


def _python(code: str, **environment: str) -> str:
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def _avx2_sort_seconds() -> float:
    """NumPy's AVX-512 sort is several times slower than its AVX2 one on AMD Zen 4."""
    code = (
        "import numpy as np, timeit; x = np.random.default_rng(0).normal(size=1_000_000); "
        "print(np.median(timeit.repeat(lambda: np.sort(x), number=1, repeat=21)))"
    )
    return float(_python(code, NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR"))


def kernels() -> Iterator[Race]:
    jnp = libraries.load("functrans").numpy
    x = np.random.default_rng(0).normal(size=1_000_000)
    for name, ours, theirs, data, target in [
        ("tanh float64", jnp.tanh, np.tanh, x, 1.2),
        ("tanh float32", jnp.tanh, np.tanh, x.astype(np.float32), 1.0),
        ("sort", jnp.sort, np.sort, x, 1.0),
        ("stable argsort", jnp.argsort, partial(np.argsort, stable=True), x, 4.0),
        ("cumprod", jnp.cumprod, np.cumprod, 1 + 1e-4 * x, 1.5),
    ]:
        time, record = _best_seconds(partial(ours, jnp.asarray(data)), partial(theirs, data))
        if theirs is np.sort:
            record = min(record, _avx2_sort_seconds())
        yield Race(f"{name}, beside NumPy", time, record, target)


def eager() -> Iterator[Race]:
    def gradient(ft: Any) -> Callable:
        def chain(x: Any) -> Any:
            for _ in range(30):
                x = ft.numpy.sin(x) * 0.9 + 0.1 * x * x
            return ft.numpy.sum(x)

        return partial(ft.grad(chain), np.linspace(0, 1, 16))

    times = _best_seconds(*(gradient(libraries.load(name)) for name in ("functrans", "autograd")))
    yield Race("uncompiled grad of 150 small operations, beside autograd", *times, 0.5)


def _formula(maths: Any, x: Any) -> Any:
    return maths.tanh(x * maths.sin(x)) * maths.exp(x) / (1 + x * x)


def _derivative(n: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    function = lambda x: _formula(ft.numpy, x)
    for _ in range(n):
        function = ft.grad(function)
    return function, (0.3,)


def order() -> Iterator[Race]:
    def first_seconds(library: str, n: int) -> float:
        with Worker(library) as worker:
            call = worker.ask(first_call, partial(_derivative, n))
        with mpmath.workdps(60):
            want = float(mpmath.diff(partial(_formula, mpmath), mpmath.mpf(0.3), n))
        np.testing.assert_allclose(call.leaves, [want], rtol=1e-8)
        return call.seconds

    build_kernels([partial(_derivative, 2)])
    theirs = first_seconds("jax", 7)
    yield Race("7th derivative, beside JAX", first_seconds("functrans", 7), theirs, 10.0)
    yield Race("16th derivative, beside JAX's 7th", first_seconds("functrans", 16), theirs, 1.0)


def start() -> Iterator[Race]:
    def process_seconds(library: str) -> float:
        code = (
            f"import {library} as ft, {library}.numpy as jnp; "
            "print(ft.jit(ft.grad(ft.grad(jnp.tanh)))(0.3))"
        )
        return seconds(partial(_python, code, JAX_PLATFORMS="cpu"))

    turns = [(process_seconds("functrans"), process_seconds("jax")) for _ in range(4)]
    yield Race("new process to first result, beside JAX", *map(min, zip(*turns)), 2.0)


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    table = Table(
        "Other rivals", METHOD, ["functrans ms", "rival ms", "ratio", "target"], ratios=["ratio"]
    )
    for group in (kernels, eager, order, start):
        if is_chosen(group.__name__, prefixes):
            with table.attempt(group.__name__):
                for name, ours, theirs, target in group():
                    table.rows[name] = [ours * 1e3, theirs * 1e3, theirs / ours, target]
                    table.claim(theirs / ours >= target, f"{name}: the ratio is under {target}")
    if table.rows:
        yield table
