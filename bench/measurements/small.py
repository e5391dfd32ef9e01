"""Calls on small arrays, where the way in costs more than the arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from bench.harness.tables import Table
from bench.harness.timing import median_seconds
from bench.workloads import is_chosen

Call = Callable[[], Any]

TURNS = 3
METHOD = (
    "Microseconds for a call that has been made many times, on 50 numbers or a 5×5 matrix. A "
    "function without `jit` stands beside NumPy's. A call of a function under `jit` that adds 1 "
    "stands beside the same with one bare array of one shape."
)
FUNCTIONS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "sin": lambda xp, x, a: xp.sin(x),
    "sum": lambda xp, x, a: xp.sum(x),
    "mean along an axis": lambda xp, x, a: xp.mean(a, axis=0),
    "median": lambda xp, x, a: xp.median(x),
    "interp": lambda xp, x, a: xp.interp(x, x, x),
    "where": lambda xp, x, a: xp.where(x > 0, x, 0.0),
    "inv": lambda xp, x, a: xp.linalg.inv(a),
    "eigvalsh": lambda xp, x, a: xp.linalg.eigvalsh(a),
}


def pairs() -> Iterator[tuple[str, Call, Call]]:
    rng = np.random.default_rng(0)
    x, a = np.sort(rng.normal(size=50)), np.cov(rng.normal(size=(5, 9)))
    for name, f in FUNCTIONS.items():
        yield name, partial(f, jnp, x, a), partial(f, np, x, a)
    bare, varied = ft.jit(lambda x: x + 1), ft.jit(lambda x: x + 1)
    for name, count in (("two", 2), ("fifty", 50)):
        shapes = cycle([x[: 50 - k] for k in range(count)])
        yield f"jit, {name} shapes in turn", lambda s=shapes: varied(next(s)), lambda: bare(x)
    of_dict = ft.jit(lambda p: {"x": p["x"] + 1})
    yield "jit, a dict in and out", lambda: of_dict({"x": x}), lambda: bare(x)
    with_static = ft.jit(lambda x, n: x + n, static_argnames="n")
    yield "jit, a static keyword", lambda: with_static(x, n=1), lambda: bare(x)


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    table = Table("Small calls", METHOD, ["µs", "reference µs"])
    for name, ours, reference in pairs():
        if not is_chosen(name, prefixes):
            continue
        with table.attempt(name):
            for _ in range(200):
                got = ours()
            if name in FUNCTIONS:
                np.testing.assert_allclose(got, reference(), rtol=1e-9)
            turns = [[median_seconds(call) for call in (ours, reference)] for _ in range(TURNS)]
            table.rows[name] = (1e6 * np.min(turns, axis=0)).tolist()
    if table.rows:
        yield table
