"""Run time and first call beside JAX, for every workload."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bench.harness.tables import Table
from bench.harness.workers import Worker, build_kernels, first_calls, take_turns
from bench.workloads import SUITES, choose

TURNS = 4
RUN_RATIO, FIRST_RATIO = "run ratio", "first ratio"
METHOD = (
    "Ratios are JAX's time over functrans's, so above 1 is a win. Run is a warm call on the "
    f"library's own arrays, waited for: the best median of {TURNS} turns. First is one sample of "
    "tracing, compiling and one call, with an empty program cache and the kernels already built."
)


def beside_jax(suite: str, prefixes: Sequence[str]) -> Iterator[Table]:
    if not (workloads := choose(suite, prefixes)):
        return
    columns = ["run µs", "JAX µs", RUN_RATIO, "first ms", "JAX ms", FIRST_RATIO]
    ratios = [RUN_RATIO, FIRST_RATIO]
    table = Table(SUITES[suite].TITLE, METHOD, columns, averaged=ratios, ratios=ratios)
    build_kernels(workloads)
    with Worker("functrans") as ours, Worker("jax") as theirs:
        for workload in workloads:
            with table.attempt(workload.__name__):
                firsts = first_calls([ours, theirs], workload)
                runs = take_turns([ours, theirs], TURNS)
                table.rows[workload.__name__] = [*cells(*runs, 1e6), *cells(*firsts, 1e3)]
    yield table


def cells(ours: float, theirs: float, unit: float) -> list[float]:
    return [ours * unit, theirs * unit, theirs / ours]


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    for suite in SUITES:
        yield from beside_jax(suite, prefixes)
