"""Three claims about loops, each checked: compile_time, linear_gradient and checkpoint_memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.harness.tables import Table
from bench.harness.timing import require_agreement
from bench.harness.workers import (
    Worker,
    build_kernels,
    compile_only,
    first_call,
    memory_in_new_process,
    take_turns,
)
from bench.workloads import is_chosen

TURNS = 3
LOOPS = ("scan", "while_loop")
#: How far from flat, or from linear, a time may be. A term in the trip count would give 10 or more.
SLACK = 1.5
ROLLOUT_BLOCK = 100


def _pendulum_grad(loop: str, steps: int, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    """The parameters are a vector, since `grad` of one scalar would sweep forward."""
    jnp, dt = ft.numpy, 10 / steps

    def loss(p: Any, start: Any) -> Any:
        def advance(y: Any) -> Any:
            return y + dt * jnp.stack([y[1], -p[0] * jnp.sin(y[0]) - p[1] * y[1]])

        if loop == "scan":
            end, _ = ft.lax.scan(lambda y, _: (advance(y), None), start, length=steps)
        else:
            unfinished = lambda state: state[0] < steps
            _, end = ft.lax.while_loop(unfinished, lambda s: (s[0] + 1, advance(s[1])), (0, start))
        return jnp.sum(end**2)

    return ft.grad(loss), (np.array([1.0, 0.1]), np.array([1.0, 0.0]))


def _rollout_grad(nested: bool, ft: Any, rng: Any) -> tuple[Callable, tuple]:
    jnp, scan = ft.numpy, ft.lax.scan

    def step(x: Any, _: None) -> tuple[Any, None]:
        return x + 1e-4 * jnp.sin(x), None

    def loss(x: Any) -> Any:
        if nested:
            block = ft.checkpoint(lambda x, _: scan(step, x, length=ROLLOUT_BLOCK))
            return jnp.sum(scan(block, x, length=ROLLOUT_BLOCK)[0] ** 2)
        return jnp.sum(scan(step, x, length=ROLLOUT_BLOCK**2)[0] ** 2)

    return ft.grad(loss), (rng.normal(size=16_384),)


def compile_time() -> Table:
    counts = (100, 10_000, 1_000_000)
    method = (
        "Milliseconds to trace and compile the gradient of a pendulum's simulation, with an empty "
        f"program cache: the best of {TURNS} new processes. The time at the most steps may be at "
        f"most {SLACK} times that at the fewest."
    )
    columns = [*(f"{count:,} steps" for count in counts), "ratio"]
    table = Table("Compile time does not depend on the trip count", method, columns)

    def compile_seconds(loop: str, steps: int) -> float:
        with Worker("functrans") as worker:
            return worker.ask(compile_only, partial(_pendulum_grad, loop, steps))

    for loop in LOOPS:
        with table.attempt(loop):
            build_kernels([partial(_pendulum_grad, loop, counts[0])])
            turns = [[compile_seconds(loop, count) for count in counts] for _ in range(TURNS)]
            times = [min(column) * 1e3 for column in zip(*turns)]
            ratio = times[-1] / times[0]
            table.rows[loop] = [*times, ratio]
            table.claim(ratio <= SLACK, f"{loop}: compile time grew {ratio:.1f}-fold")
    return table


def linear_gradient() -> Table:
    method = (
        "Milliseconds for a warm call of that gradient, in reverse mode. Ten times the steps may "
        f"take at most {10 * SLACK:g} times as long. The two kinds of loop must give one gradient."
    )
    columns = ["100,000 steps", "1,000,000 steps", "ratio"]
    table = Table("A gradient's run time is linear in the steps", method, columns)
    gradients = []
    with Worker("functrans") as short, Worker("functrans") as long:
        for loop in LOOPS:
            with table.attempt(loop):
                short.ask(first_call, partial(_pendulum_grad, loop, 100_000))
                call = long.ask(first_call, partial(_pendulum_grad, loop, 1_000_000))
                gradients.append(call.leaves)
                require_agreement(call.leaves, gradients[0], loop)
                few, many = take_turns([short, long], TURNS)
                table.rows[loop] = [few * 1e3, many * 1e3, many / few]
                table.claim(many / few <= 10 * SLACK, f"{loop}: time grew {many / few:.1f}-fold")
    return table


def checkpoint_memory() -> Table:
    method = (
        f"The gradient of {ROLLOUT_BLOCK**2:,} steps on 16,384 numbers, as one `scan` and as "
        f"{ROLLOUT_BLOCK} checkpointed scans inside another. Peak is the resident set's high-water "
        "mark in a new process, and growth is its rise from just before the first call. The "
        "gradients must agree, and growth must fall at least tenfold. The rest of the peak is "
        "the interpreter and its libraries, which no checkpoint can change."
    )
    table = Table("Nested checkpoint cuts peak memory", method, ["plain", "nested", "ratio"])
    workloads = [partial(_rollout_grad, nested) for nested in (False, True)]
    with table.attempt("peak MB"):
        with Worker("functrans") as worker:
            want, got = (worker.ask(first_call, workload).leaves for workload in workloads)
        require_agreement(got, want, "the nested scan")
        plain, nested = (memory_in_new_process("functrans", workload) for workload in workloads)
        for name, before, after in zip(["peak MB", "growth MB"], plain, nested):
            table.rows[name] = [before, after, before / after]
        table.claim(plain.growth >= 10 * nested.growth, "growth fell less than tenfold")
    return table


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    for claim in (compile_time, linear_gradient, checkpoint_memory):
        if is_chosen(claim.__name__, prefixes):
            yield claim()
