"""Finds the nests that do too little of the work for the quality of their code to matter.

LLVM generates such code in half the time, and it runs about a tenth slower.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import attrgetter

from functrans.compiler.schedule.steps import Loop, Nest, Parts, Step, Switch

#: The most of their block's work that the minor nests do between them.
MINOR_SHARE = 0.15


def _inner_steps(step: Step) -> list[list[Step]]:
    """In groups whose steps run equally often."""
    match step:
        case Loop():
            return [step.test.steps + step.body.steps]
        case Switch():
            return [case.steps for case in step.cases]
        case Parts():
            return [step.body.steps]
    return []


def _least_work(step: Step) -> float:
    """If each loop takes one step, and each switch its shortest branch."""
    if not (groups := _inner_steps(step)):
        return step.work
    once = min(sum(map(_least_work, steps)) for steps in groups)
    return step.count * once if isinstance(step, Parts) else once


def minor_nests(steps: Sequence[Step]) -> Iterator[Nest]:
    """A loop's body is judged by itself, since it may run often enough to be all that matters."""
    spare = MINOR_SHARE * sum(map(_least_work, steps))
    for nest in sorted((s for s in steps if isinstance(s, Nest)), key=attrgetter("work")):
        if (spare := spare - nest.work) >= 0:
            yield nest
    for step in steps:
        for inner in _inner_steps(step):
            yield from minor_nests(inner)
