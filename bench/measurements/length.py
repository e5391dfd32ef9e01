"""How the first call grows with the length of a program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.harness.tables import Table
from bench.harness.timing import require_agreement
from bench.harness.workers import Worker, first_call
from bench.workloads import is_chosen

NAME, RATE = "unrolled_grad", 1e-5
LENGTHS = (10_000, 100_000)
MAX_RATIO = 15
METHOD = (
    "Seconds to trace, differentiate, compile and run a Python loop over an array, with an empty "
    "program cache. Its steps follow no pattern that the compiler could roll up. Ten times the "
    f"equations may take at most {MAX_RATIO} times as long."
)
START = np.linspace(0, 1, 99)


def _grows(step: int) -> bool:
    """The Thue-Morse sequence, in which nothing comes three times running."""
    return step.bit_count() % 2 == 1


def _unrolled_grad(steps: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    def total(x: Any) -> Any:
        for step in range(steps):
            x = x + RATE * x * x if _grows(step) else x - RATE * x * x
        return x.sum()

    return ft.grad(total), (START,)


def _first_call_seconds(equations: int) -> float:
    steps, x, slope = equations // 3, START, 1.0
    for step in range(steps):
        rate = RATE if _grows(step) else -RATE
        x, slope = x + rate * x * x, slope * (1 + 2 * rate * x)
    with Worker("functrans") as worker:
        call = worker.ask(first_call, partial(_unrolled_grad, steps))
    require_agreement(call.leaves, [slope], "the chain rule")
    return call.seconds


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    if not is_chosen(NAME, prefixes):
        return
    columns = [*(f"{length:,} equations" for length in LENGTHS), "ratio"]
    table = Table("Compile time is linear in a program's length", METHOD, columns)
    with table.attempt(NAME):
        short, long = map(_first_call_seconds, LENGTHS)
        table.rows[NAME] = [short, long, long / short]
        table.claim(long <= MAX_RATIO * short, f"the time grew {long / short:.1f}-fold")
    yield table
