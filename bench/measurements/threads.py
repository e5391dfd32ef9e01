"""One thread against two, for the main workloads."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from bench.harness.tables import Table
from bench.harness.workers import Worker, take_turns, warm_up
from bench.workloads import choose

TURNS = 2
METHOD = (
    "Each library runs in a process confined to one core and in another confined to two, which "
    "limits BLAS as well. Gain is the time on one core over the time on two. The last column is "
    "JAX's time over functrans's when each has one core."
)


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    if not (workloads := choose("main", prefixes)):
        return
    ratios = ["gain", "JAX gain", "ratio on one core"]
    table = Table(
        "One thread against two",
        METHOD,
        ["one µs", "two µs", *ratios],
        {},
        ratios,
        ["gain", "ratio on one core"],
    )
    if len(os.sched_getaffinity(0)) < 2:
        table.failures.append("this process may use only one core")
        yield table
        return
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(library, cores))
            for library in ("functrans", "jax")
            for cores in (1, 2)
        ]
        for workload in workloads:
            with table.attempt(workload.__name__):
                warm_up(workers, workload)
                one, two, jax_one, jax_two = take_turns(workers, TURNS)
                gains = [one / two, jax_one / jax_two, jax_one / one]
                table.rows[workload.__name__] = [one * 1e6, two * 1e6, *gains]
    yield table
