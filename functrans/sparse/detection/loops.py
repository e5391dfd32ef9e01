"""Follow dependencies through a loop, with one walk of its body.

If the number of steps is known, each step is a lane, and what a step reads of a carry is linked to
the last earlier step that wrote there. Counters, and whatever else depends only on constants, are
computed first, so `y.at[i].set(x[i] * x[i + 1])` has two entries in a row.

Otherwise one lane stands for all the steps, and its results are linked back to its own carries.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from functrans.core.interpret import cut, fixpoint, merge
from functrans.core.jaxpr import Jaxpr
from functrans.core.pruning import keep_inputs, prune
from functrans.core.types import Flags
from functrans.lowering.plans import Repeat
from functrans.sparse.detection.contents import (
    UNKNOWN,
    Content,
    Known,
    Table,
    changes,
    patched,
    stored,
)
from functrans.sparse.detection.graph import MAX_ENTRIES, Graph, Nodes, Read, TooLarge
from functrans.sparse.detection.steps import Steps

Walk: TypeAlias = Callable[[Graph, int, Jaxpr, Sequence[Content]], list[Content]]
#: A long loop that reads all of a large carry spreads each input as far as any number of steps
#: would, or too far to be of use. So beyond both of these, its steps are not told apart.
_FEW_STEPS, _FEW_READS = 32, 2**23


def through_loop(
    graph: Graph, lanes: int, walk: Walk, loop: Repeat, operands: Sequence[Content]
) -> list[Content]:
    count = len(loop.body.outvars)
    consts = len(operands) - count
    parts = [prune(loop.body, [k == j for j in range(count)]) for k in range(count)]

    def reached(flags: Flags) -> list[bool]:
        spread = lambda flags: [False] * consts + [any(compress(flags, x)) for _, x in parts]
        return fixpoint(flags, spread)

    impure = [False] * consts + [not _is_pure(part) for part, _ in parts]
    unknown = reached([flag or not isinstance(x, Known) for x, flag in zip(operands, impure)])
    known, varied = [not flag for flag in unknown], reached([x.varies for x in operands])[consts:]
    (test, tested), body = prune(loop.test), prune(loop.body, varied)[0]

    steps = None
    ends: list[Content] = [UNKNOWN] * count
    results: list[Content] | None = None if any(varied) else []
    if all(compress(known, tested)) and _is_pure(test):
        counting = keep_inputs(prune(loop.body, known[consts:])[0], known)
        constants = [x for x in compress(operands, known) if isinstance(x, Known)]
        with graph.attempt():
            steps = Steps(keep_inputs(test, known), counting, lanes, constants)
            ends = merge(known[consts:], compress(ends, unknown[consts:]), steps.finals)
    if steps and results is None:
        with graph.attempt():
            results = _by_steps(graph, walk, body, operands, known[consts:], varied, steps)
    if results is None:
        results = _in_a_cycle(graph, lanes, walk, body, operands, varied)
    return merge(varied, (x for x, flag in zip(ends, varied) if not flag), results)


def _is_pure(jaxpr: Jaxpr) -> bool:
    return all(eqn.primitive.is_pure for eqn in jaxpr.eqns)


def _in_a_cycle(
    graph: Graph, lanes: int, walk: Walk, body: Jaxpr, operands: Sequence[Content], varied: Flags
) -> list[Content]:
    consts, start = cut(operands, len(operands) - len(varied))
    carries = [Table(graph.fresh(lanes, x.size), True) for x in body.out_types]
    results = walk(graph, lanes, body, consts + merge(varied, [UNKNOWN] * len(varied), carries))
    for carry, *sources in zip(carries, compress(start, varied), results):
        for source in sources:
            graph.link(carry.nodes, source.whole(*carry.nodes.shape))
    graph.has_cycles = True
    return [*carries]


@dataclass(eq=False)
class _Carried(Content):
    """A carry as each step finds it. A read gets new nodes, which are linked after the body."""

    graph: Graph
    #: How many more elements may be read.
    room: int
    varies = True

    def read(self, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        self.room -= (both := np.broadcast(lanes, places)).size
        if self.room < 0:
            raise TooLarge
        self.graph.reads.append(Read(self, lanes, places, nodes := self.graph.fresh(*both.shape)))
        return nodes


def _by_steps(
    graph: Graph,
    walk: Walk,
    body: Jaxpr,
    operands: Sequence[Content],
    known: Flags,
    varied: Flags,
    steps: Steps,
) -> list[Content]:
    consts, start = cut(operands, len(operands) - len(varied))
    start, sizes = [*compress(start, varied)], [x.size for x in body.out_types]
    if not len(steps.parents):
        return start
    is_long, lanes = steps.trips.max() > _FEW_STEPS, len(steps.trips)
    rooms = (max(_FEW_READS, 16 * lanes * size) if is_long else MAX_ENTRIES for size in sizes)
    carries = [_Carried(graph, room) for room in rooms]
    is_read = prune(body)[1][len(consts) :]
    others = merge(known, [UNKNOWN] * len(known), steps.histories([*compress(is_read, known)]))
    inputs = merge(varied, (x for x, flag in zip(others, varied) if not flag), carries)

    earlier = len(graph.reads)
    results = walk(
        graph, len(steps.parents), body, [x.inside(steps.parents) for x in consts] + inputs
    )
    # This reads carries too, where one is passed on as another.
    histories = [_History(steps, *each) for each in zip(start, carries, results, sizes)]
    by_carry: dict[Any, _History] = dict(zip(carries, histories))
    reads, graph.reads[earlier:] = graph.reads[earlier:], []
    for read in reads:
        if history := by_carry.get(read.carry):
            graph.link(read.nodes, history.before(read.lanes, read.places))
        else:
            graph.reads.append(read)
    return [history.last() for history in histories]


class _History:
    """What each step leaves in one carry: all of it, or a few changes."""

    def __init__(
        self, steps: Steps, start: Content, carry: Content, result: Content, size: int
    ) -> None:
        self.steps, self.start, self.size, self.count = steps, start, size, len(steps.parents)
        base, keys = changes(result)
        self.table = None
        if base is not carry:
            self.table = np.broadcast_to(result.whole(self.count, size), (self.count, size))
            return
        lanes, places = np.divmod(keys, max(size, 1))
        order = np.argsort(places, kind="stable")
        #: The changes, by place and then by step, after one that no search finds.
        self.lanes, self.places = (np.append(-1, x[order]) for x in (lanes, places))
        self.nodes = np.append(np.int32(0), result.read(lanes[order], places[order]))
        self.keys = self.places * self.count + self.lanes

    def before(self, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        parents = self.steps.parents[lanes]
        return self._after(parents, lanes - 1, places)

    def _after(self, parents: np.ndarray, lanes: np.ndarray, places: np.ndarray) -> Nodes:
        """A lane that is before the first of its parent stands for the start."""
        firsts = self.steps.firsts[parents]
        if self.table is not None:
            is_written, nodes = lanes >= firsts, self.table[lanes, places]
        else:
            at = np.searchsorted(self.keys, places * self.count + lanes, "right") - 1
            is_written = (self.places[at] == places) & (self.lanes[at] >= firsts)
            nodes = self.nodes[at]
        return np.where(is_written, nodes, self.start.read(parents, places))

    def last(self) -> Content:
        steps, size = self.steps, self.size
        lasts = steps.firsts + steps.trips - 1
        if self.table is not None or len(lasts) == 1:
            parents = np.arange(len(lasts))[:, None]
            return stored(self._after(parents, lasts[parents], np.arange(size)[None]), (size,))
        keys = np.unique(steps.parents[self.lanes[1:]] * size + self.places[1:])
        parents, places = np.divmod(keys, max(size, 1))
        return patched(self.start, size, keys, self._after(parents, lasts[parents], places))
