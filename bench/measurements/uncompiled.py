"""Run time beside PyTorch, autograd and NumPy, on the workloads that each can run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from importlib.util import find_spec

from bench.harness.libraries import APPLIES, TITLES
from bench.harness.tables import Cell, Table
from bench.harness.workers import Worker, take_turns, warm_up
from bench.workloads import choose

TURNS = 2
METHOD = (
    "Each rival's time for a warm call over functrans's, so above 1 is a win. The rivals run the "
    "same source, uncompiled, with `scan` as a Python loop; PyTorch differentiates with "
    "`torch.func`. A blank is a workload that the rival cannot run as it is written, or one with "
    'no derivative for autograd to take. "missing" is a rival that is not installed: `make bench` '
    "leaves PyTorch to you, since its usual build takes several gigabytes."
)


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    chosen = choose("main", prefixes) + choose("functions", prefixes)
    workloads = [w for w in chosen if any(w.__name__ in names for names in APPLIES.values())]
    if not workloads:
        return
    rivals = [TITLES[library] for library in APPLIES]
    table = Table(
        "Beside PyTorch, autograd and NumPy", METHOD, ["run µs", *rivals], {}, rivals, rivals
    )
    with ExitStack() as stack:
        ours = stack.enter_context(Worker("functrans"))
        installed = [stack.enter_context(Worker(name)) for name in APPLIES if find_spec(name)]
        for workload in workloads:
            name = workload.__name__
            able = [worker for worker in installed if name in APPLIES[worker.library]]
            with table.attempt(name):
                warm_up([ours, *able], workload)
                run, *runs = take_turns([ours, *able], TURNS)
                cells: dict[str, Cell] = {
                    library: "missing" if name in names else None
                    for library, names in APPLIES.items()
                }
                cells |= {worker.library: theirs / run for worker, theirs in zip(able, runs)}
                table.rows[name] = [run * 1e6, *cells.values()]
    yield table
