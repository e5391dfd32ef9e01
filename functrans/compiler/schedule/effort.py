"""Finds the code that does too little of the work for its quality to matter.

LLVM generates such minor code in a third of the time, but keeps next to nothing in registers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from functrans.compiler.schedule.steps import Block, Call, Nest, Parts, Step, inner_blocks

#: The share that minor code may add to its block's time, as far as the estimates go.
MINOR_LOSS = 0.02
#: The nanoseconds that it adds to starting a step.
STEP_LOSS = 20


def _loss(nest: Nest) -> float:
    """A sum that is kept in memory waits for its own stores."""
    return nest.work * (8 if any(sink.combine for sink in nest.sinks) else 0.5)


def _steps_of(blocks: Sequence[Block]) -> list[Step]:
    return [step for block in blocks for step in block.steps]


def _least_work(step: Step) -> float:
    """If each loop takes one step, each switch its shortest branch, and masks leave nothing."""
    if groups := inner_blocks(step):
        once = min(sum(map(_least_work, _steps_of(blocks))) for blocks in groups)
        return step.count * once if isinstance(step, Parts) else once
    if isinstance(step, Call):
        # A routine's estimate is rough, and LAPACK often takes a fraction of it.
        return step.work / 4
    return 0 if isinstance(step, Nest) and step.strategy and step.strategy.is_limited else step.work


def minor_code(*blocks: Block) -> Iterator[Block | Nest]:
    """The minor nests, and the blocks for which starting their steps is minor.

    A loop's body is judged by itself, since it may run often enough to be all that matters.
    """
    steps = _steps_of(blocks)
    spare = MINOR_LOSS * sum(map(_least_work, steps)) - STEP_LOSS * len(steps)
    if spare >= 0:
        yield from blocks
    for nest in sorted((step for step in steps if isinstance(step, Nest)), key=_loss):
        if (spare := spare - _loss(nest)) >= 0:
            yield nest
    for step in steps:
        for group in inner_blocks(step):
            yield from minor_code(*group)
