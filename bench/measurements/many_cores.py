"""A model of how much of each workload could keep a large machine busy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from unittest.mock import MagicMock

import numpy as np

from bench.harness.tables import Table
from bench.harness.workers import Worker
from bench.workloads import SUITES, choose

GROWTH, THREADS = 10, (32, 64)
METHOD = (
    "This is a model, and nothing here was timed on more than one thread. Each step of a compiled "
    f"program is taken to have {GROWTH} times its work, along its outermost loop, and is cut into "
    "pieces by the compiler's own rules. A figure is the share of the one-thread time that is in "
    "steps with at least that many pieces. Sums across pieces have at most 32. BLAS's and LAPACK's "
    "own threads are not counted, and neither is the limit that memory bandwidth would set."
)


def _tasks(step: object) -> Iterator[tuple[float, float]]:
    """The most pieces and the work of each thing that the step would hand to threads, grown."""
    from functrans.compiler.schedule import steps
    from functrans.compiler.schedule.strategy import dependencies, most_pieces
    from functrans.compiler.schedule.threads import finest_cuts

    if isinstance(step, steps.Nest) and (strategy := step.strategy):
        outer = strategy.order[0]
        if cuts := finest_cuts(step, dependencies(step)):
            yield min(GROWTH * math.prod(cuts), steps.MAX_PIECES), step.work
        elif step.partials or all(sink.fresh for sink in step.sinks):
            most = most_pieces(GROWTH * step.extents[outer], strategy.step(outer))
            yield min(most, steps.MAX_PARTIALS), step.work
    elif isinstance(step, steps.Parts):
        # With fewer pieces than runs, it is already held back by the memory of its arenas.
        yield step.pieces * (GROWTH if step.pieces == step.count else 1), step.work
    elif isinstance(step, steps.Call):
        emitter = MagicMock()
        inner = MagicMock(), ["null"] * len(step.buffers), "0"
        emitter.on_threads.return_value.__enter__.return_value = inner
        emitter.each.side_effect = lambda pointers, _: MagicMock(__enter__=lambda _: pointers)
        step.routine.emit(emitter, ["null"] * len(step.inputs), ["null"] * len(step.outputs))
        for call in emitter.launch.call_args_list:
            yield from ((GROWTH * task.units, task.work) for task in call.args[0].tasks)
        for _, rows, items, group, work in (c.args for c in emitter.on_threads.call_args_list):
            yield GROWTH * rows.length * -(-items.length // group), work


def _wide_share(step: object, threads: int) -> float:
    from functrans.compiler.schedule.strategy import THREADED_WORK

    tasks = [(most, min(work, 1e18)) for most, work in _tasks(step)]
    wide = [w for most, w in tasks if min(most, 2 * GROWTH * w / THREADED_WORK) >= threads]
    return sum(wide) / sum(work for _, work in tasks) if wide else 0


def shares(workload: Callable) -> list[float]:
    """Runs in a worker."""
    import functrans as ft
    from functrans.compiler.program import Program

    function, args = workload(ft, np.random.default_rng(0))
    jaxpr, consts = ft.make_jaxpr(function)(*args)
    program = Program(jaxpr, consts)
    leaves = [*map(np.asarray, ft.tree.leaves(args))]
    seconds = {step: time for step, time, _ in program.profile(leaves, 3)}
    total = sum(seconds.get(step, 0) for step in program.block.steps) or 1
    return [sum(t * _wide_share(step, n) for step, t in seconds.items()) / total for n in THREADS]


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    if not (workloads := [w for suite in SUITES for w in choose(suite, prefixes)]):
        return
    table = Table("Many cores, by a model", METHOD, [f"for {n} threads" for n in THREADS])
    with Worker("functrans", 1) as worker:
        for workload in workloads:
            with table.attempt(workload.__name__):
                table.rows[workload.__name__] = [f"{x:.0%}" for x in worker.ask(shares, workload)]
    yield table
