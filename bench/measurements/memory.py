"""Peak memory beside JAX, for every workload."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from bench.harness.tables import Table
from bench.harness.workers import build_kernels, memory_in_new_process
from bench.workloads import SUITES, choose

METHOD = (
    "Megabytes of resident set, as Linux counts them, in a new process for each library and "
    "workload. The process imports the library, compiles one trivial program, makes the arguments, "
    "then compiles the workload and calls it three times. Peak is its high-water mark (`VmHWM`) "
    "over all of that. Growth is the high-water mark from just before the first call, less the "
    "resident set then: it holds the compiler's working memory, libraries loaded on first use, "
    "temporaries and the result, but not the arguments. The ratio is JAX's peak over functrans's."
)


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    if not (workloads := [w for suite in SUITES for w in choose(suite, prefixes)]):
        return
    columns = ["peak MB", "JAX peak MB", "peak ratio", "growth MB", "JAX growth MB"]
    table = Table("Memory", METHOD, columns, averaged=["peak ratio"], ratios=["peak ratio"])
    build_kernels(workloads)
    # Nothing is timed, so two processes may run at once.
    with ThreadPoolExecutor(2) as pool:
        pairs = [
            [pool.submit(memory_in_new_process, name, workload) for name in ("functrans", "jax")]
            for workload in workloads
        ]
    for workload, pair in zip(workloads, pairs):
        with table.attempt(workload.__name__):
            ours, theirs = (future.result() for future in pair)
            peaks = [ours.peak, theirs.peak, theirs.peak / ours.peak]
            table.rows[workload.__name__] = [*peaks, ours.growth, theirs.growth]
    yield table
