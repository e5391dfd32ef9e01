"""The compiler's own matrix products beside NumPy's BLAS."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.harness.tables import Table
from bench.harness.workers import Worker, take_turns, warm_up
from bench.workloads import is_chosen

TURNS = 3
SIZES = (16, 64, 128, 256, 512)
ROWS = {f"matmul_{n}_{dtype}": (n, dtype) for dtype in ("float64", "float32") for n in SIZES}
METHOD = (
    "`a @ b` for square matrices under `jit`, beside NumPy, whose wheels call OpenBLAS. Both may "
    "use every core. At these sizes functrans runs code of its own, and from 2²⁸ multiplications "
    "it calls BLAS too. The ratio is NumPy's time over functrans's."
)


def _product(size: int, dtype: str, ft: Any, rng: np.random.Generator) -> tuple[Callable, tuple]:
    return operator.matmul, tuple(rng.normal(size=(size, size)).astype(dtype) for _ in range(2))


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    if not (names := [name for name in ROWS if is_chosen(name, prefixes)]):
        return
    columns = ["run µs", "NumPy µs", "ratio"]
    table = Table("Matrix products beside BLAS", METHOD, columns, {}, ["ratio"], ["ratio"])
    with Worker("functrans") as ours, Worker("numpy") as theirs:
        for name in names:
            with table.attempt(name):
                warm_up([ours, theirs], partial(_product, *ROWS[name]))
                run, blas = take_turns([ours, theirs], TURNS)
                table.rows[name] = [run * 1e6, blas * 1e6, blas / run]
    yield table
