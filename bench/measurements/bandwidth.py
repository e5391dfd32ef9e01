"""The memory-bound workloads beside a plain copy of the same bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bench.harness.tables import Table
from bench.harness.workers import Worker, plain_copy, take_turns, warm_up
from bench.workloads import choose

TURNS = 3
#: Those that do a fixed, small amount of arithmetic for each element of large arguments.
MEMORY_BOUND = """core_tanh_float32 core_tanh_third_derivative core_cumprod_render_grad
    core_prod_hvp core_logistic_grad""".split()
METHOD = (
    "A call must read its arguments and write its results. The copy is `np.copyto`, on one thread "
    "and between existing arrays, and reads and writes that many bytes in all. The last columns "
    "are a warm call's time over the copy's, so lower is better. Threads can take it under 1."
)


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    workloads = [w for w in choose("main", prefixes) if w.__name__ in MEMORY_BOUND]
    if not workloads:
        return
    table = Table("Beside a plain copy", METHOD, ["copy µs", "functrans / copy", "JAX / copy"])
    with Worker("functrans") as ours, Worker("jax") as theirs:
        for workload in workloads:
            with table.attempt(workload.__name__):
                warm_up([ours, theirs], workload)
                runs = take_turns([ours, theirs], TURNS)
                copy = min(ours.ask(plain_copy) for _ in range(TURNS))
                table.rows[workload.__name__] = [copy * 1e6, *(run / copy for run in runs)]
    yield table
