"""Run the part of a loop that depends only on constants, to learn its steps."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from functrans.core.interpret import cut, inline
from functrans.core.jaxpr import Jaxpr
from functrans.core.tree import Tree
from functrans.core.types import Flags, Value, Values
from functrans.lowering.scalar import INDEX
from functrans.primitives.control.loops import repeat
from functrans.primitives.control.reversal import row, with_row
from functrans.sparse.detection.contents import UNKNOWN, Content, Known
from functrans.sparse.detection.graph import TooLarge, require_room

#: The most steps, and the most elements of one carry over all the steps, that are told apart.
MAX_STEPS = MAX_HISTORY = 2**24


class Steps:
    """Every step of a loop in each of `lanes`, in order. Those are the lanes inside the loop."""

    def __init__(self, test: Jaxpr, body: Jaxpr, lanes: int, operands: Sequence[Known]) -> None:
        self._test, self._body = test, body
        self._operands = [x.shaped(var.shape) for x, var in zip(operands, body.invars)]
        #: Lanes that start alike are run as one.
        self._runs = max(map(len, self._operands), default=1)
        self._repeats = lanes // self._runs
        trips, finals, _ = self._run([False] * len(body.outvars), 0)
        self._total = int(trips.sum())
        if self._total * self._repeats >= MAX_STEPS:
            raise TooLarge
        self.finals: list[Content] = [Known(np.asarray(x)) for x in finals]
        #: For each outer lane, the number of its steps and the first of them.
        self.trips = np.tile(np.asarray(trips), self._repeats)
        self.firsts = self.trips.cumsum() - self.trips
        #: For each step, its outer lane.
        self.parents = np.arange(lanes).repeat(self.trips)

    def histories(self, wanted: Flags) -> list[Content]:
        """The carries as each step finds them. Only those that are `wanted` need be known."""
        types, steps = self._body.out_types, len(self.parents)
        kept = [flag and 0 < steps * x.size <= MAX_HISTORY for flag, x in zip(wanted, types)]
        found = iter(self._run(kept, self._total)[2] if any(kept) else ())
        whole = lambda x: Known(np.tile(np.asarray(x).reshape(self._total, -1), (self._repeats, 1)))
        return [whole(next(found)) if flag else UNKNOWN for flag in kept]

    def _run(self, kept: Flags, room: int) -> Tree:
        """Each run's number of steps and last carries, and the `kept` carries of every step."""
        test, body, runs, zero = self._test, self._body, self._runs, INDEX.type(0)

        def run(number: Value, total: Value, trips: Value, ends: Values, history: Values) -> Tree:
            operands = [row(x, number) if len(x) > 1 else x[0, ...] for x in self._operands]
            consts, start = cut(operands, len(operands) - len(body.outvars))

            def goes_on(count: Value, carries: list[Value], _: Values) -> Value:
                return inline(test, consts + carries)[0] & (count < MAX_STEPS)

            def step(count: Value, carries: list[Value], history: Values) -> Tree:
                history = [with_row(h, count, x) for h, x in zip(history, compress(carries, kept))]
                return count + 1, inline(body, consts + carries), history

            count, carries, history = repeat(goes_on, step, total, start, history)
            ends = [with_row(stack, number, x) for stack, x in zip(ends, carries)]
            return number + 1, count, with_row(trips, number, count - total), ends, history

        for x in body.out_types:
            require_room((runs, x.size))
        ends = [np.zeros((runs, *x.shape), x.dtype) for x in body.out_types]
        history = [np.zeros((room, *x.shape), x.dtype) for x in compress(body.out_types, kept)]
        start = zero, zero, np.zeros(runs, INDEX), ends, history
        return repeat(lambda number, *_: number < runs, run, *start)[2:]
