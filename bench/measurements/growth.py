"""How run time grows at ten times the size, for the main workloads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from bench.harness.tables import Table
from bench.harness.workers import Worker, take_turns, warm_up
from bench.workloads import choose

TURNS = 2
METHOD = (
    "Each workload with ten times the elements, examples, pairs or steps. Growth is the time of a "
    "warm call at that size over the time at the usual size, so 10 is linear. The Gaussian "
    "process's factorisation is cubic, and alone would grow 32-fold. The ratio is JAX's time over "
    "functrans's at the larger size."
)


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    if not (workloads := choose("main", prefixes)):
        return
    ratios = ["growth", "JAX growth", "ratio"]
    table = Table(
        "Ten times the size", METHOD, ["run µs", "JAX µs", *ratios], {}, ratios, ["ratio"]
    )
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(name)) for name in ("functrans", "jax") * 2]
        for workload in workloads:
            with table.attempt(workload.__name__):
                warm_up(workers[:2], workload)
                warm_up(workers[2:], partial(workload, scale=10))
                usual, jax_usual, large, jax_large = take_turns(workers, TURNS)
                growths = [large / usual, jax_large / jax_usual, jax_large / large]
                table.rows[workload.__name__] = [large * 1e6, jax_large * 1e6, *growths]
    yield table
