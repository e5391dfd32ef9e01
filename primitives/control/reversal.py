"""Visits the states of a loop of unknown length from last to first, in bounded memory.

The trips are counted first. A stack of checkpoints is then placed as in Griewank's binomial
scheme: with s slots, and each step recomputed r times, C(s + r, r) steps can be reversed.
It is all written in traced loops, so it can be differentiated and batched in its turn.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from functrans.core.primitive import Mapped, Primitive
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import INDEX
from functrans.primitives.movement.indexing import Gather, Scatter
from functrans.primitives.pointwise.arithmetic import maximum, minimum
from functrans.primitives.reductions.totals import Max
from functrans.transforms.primitives.reshaping import broadcast_to, reshape

SLOTS = 32
#: Enough for 10¹² steps. Longer loops are still reversed correctly, with more recomputation.
MAX_REPEATS = 16


def row(stack: Value, position: Value) -> Value:
    return reshape(Gather((0,), (1,))(stack, position), stack.shape[1:])


def with_row(stack: Value, position: Value, x: Value) -> Value:
    return Scatter((0,), (1,), "set")(stack, reshape(x, (1, *x.shape)), position)


@dataclass(frozen=True)
class Longest(Primitive):
    """A count of trips. Under `vmap` it is the greatest of all the examples', and has no batch."""

    multiple = True

    def result_type(self, trips: ArrayType) -> list[ArrayType]:
        return [trips]

    def evaluate(self, trips: np.ndarray) -> list[np.ndarray]:
        return [trips]

    def expand(self, trips: Value) -> list[Value]:
        return [trips]

    def batch(self, size: int, trips: Mapped) -> list[Value]:
        return self(Max((0,))(trips.value)) if size else [INDEX.type(0)]


def backwards(
    repeat: Callable[..., Tree],
    test: Callable[[Sequence[Value]], Value],
    advance: Callable[[Sequence[Value]], Sequence[Value]],
    visit: Callable[..., Tree],
    first: Sequence[Value],
    *carried: Tree,
) -> Tree:
    """`carried = visit(state, *carried)` for each state that passed `test`, the last one first."""
    zero = INDEX.type(0)
    trips, _ = repeat(
        lambda _, state: test(state), lambda n, state: (n + 1, advance(state)), zero, first
    )
    # All examples follow one schedule, so that their stacks are rows. Short ones idle at first.
    (longest,) = Longest()(trips)
    thresholds = [math.comb(SLOTS + r, r) for r in range(1, MAX_REPEATS)]
    repeats = sum((longest > threshold).astype(INDEX) for threshold in thresholds) + 1

    def reverse_one(remaining: Value, top: Value, stacks: Sequence[Value], carried: Tree) -> Tree:
        """Each entry of the stack is a step's number, then its state."""

        def push(top: Value, stacks: Sequence[Value]) -> Tree:
            number, *state = (row(stack, top) for stack in stacks)
            share = (remaining - number) * repeats // (SLOTS - 1 - top + repeats)
            stop = minimum(number + maximum(share, INDEX.type(1)), remaining - 1)
            step = lambda number, state: (number + 1, advance(state))
            _, state = repeat(lambda number, _: number < minimum(stop, trips), step, number, state)
            return top + 1, [with_row(s, top + 1, x) for s, x in zip(stacks, [stop, *state])]

        top, stacks = repeat(
            lambda top, stacks: row(stacks[0], top) < remaining - 1, push, top, stacks
        )
        state = [row(stack, top) for stack in stacks[1:]]
        once = lambda _, carried: (np.False_, visit(state, *carried))
        _, carried = repeat(lambda is_due, _: is_due, once, remaining <= trips, carried)
        return remaining - 1, top - 1, stacks, carried

    stacks = [broadcast_to(x, (SLOTS + 1, *x.shape)) for x in (zero, *first)]
    is_unfinished = lambda remaining, *_: remaining > 0
    return repeat(is_unfinished, reverse_one, longest, zero, stacks, carried)[-1]
