"""Unchanged programs for JAX's libraries, compiled by functrans and by XLA."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator, Sequence

from bench import jax_programs
from bench.harness.tables import Table
from bench.harness.timing import require_agreement
from bench.harness.workers import Worker, first_call_as_written, take_turns
from bench.measurements.compare import FIRST_RATIO, RUN_RATIO, cells
from bench.workloads import is_chosen

TURNS = 3
#: How far the summaries of two long chains may differ, and those of any other program in float64.
CHAOTIC_TOLERANCE, TOLERANCE = 0.3, 1e-6
METHOD = (
    "The programs in `bench/jax_programs/`, under `accelerate_jax(strict=True)` and on XLA. Ratios "
    f"are XLA's time over functrans's. Run is the best median of {TURNS} turns, and includes the "
    "libraries' own Python. First is one sample, with JAX's tracing and an empty program cache. "
    "The first run after installing also builds kernels. "
    f"The results of long Markov chains need only agree to {CHAOTIC_TOLERANCE:.0%}."
)


def _cases(module: str) -> dict[str, bool]:
    """Whether each is chaotic. Only a worker calls this, since it imports the libraries."""
    program = pkgutil.resolve_name(module)
    return {case.__name__: case in getattr(program, "CHAOTIC", ()) for case in program.CASES}


def _compare(workers: Sequence[Worker], case: str, is_chaotic: bool) -> list[float]:
    ours, theirs = (worker.ask(first_call_as_written, case) for worker in workers)
    tolerance = CHAOTIC_TOLERANCE if is_chaotic else TOLERANCE
    require_agreement(ours.leaves, theirs.leaves, "functrans", tolerance)
    return [*cells(*take_turns(workers, TURNS), 1e3), *cells(ours.seconds, theirs.seconds, 1)]


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    columns = ["run ms", "XLA ms", RUN_RATIO, "first s", "XLA s", FIRST_RATIO]
    ratios = [RUN_RATIO, FIRST_RATIO]
    table = Table("Programs written for JAX", METHOD, columns, averaged=ratios, ratios=ratios)
    for _, name, _ in pkgutil.iter_modules(jax_programs.__path__):
        if not is_chosen(name, prefixes):
            continue
        module = f"{jax_programs.__name__}.{name}"
        with Worker("accelerated") as ours, Worker("jax") as theirs:
            loading = ours.start(_cases, module)
            cases = theirs.ask(_cases, module)
            loading.result()
            for case, is_chaotic in cases.items():
                with table.attempt(row := f"{name}.{case}"):
                    table.rows[row] = _compare([ours, theirs], f"{module}:{case}", is_chaotic)
    if table.rows:
        yield table
