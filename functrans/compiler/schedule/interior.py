"""The interior of a nest: a box of points in which most tests of padded reads are decided.

A stencil spends nearly all its time there. Its shifted reads are in range throughout the box, and
the end that a roll brings round is nowhere in it.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from functrans.compiler.schedule.steps import Nest
from functrans.lowering.index import Affine, Counter, Index, bounds, lookups, terms_of
from functrans.lowering.scalar import Expr

#: A nest with less work than this, in nanoseconds, does not repay writing its body twice.
#: One that runs many times needs less.
WORTHWHILE = 2000
#: The least share of a loop to keep, for a test to be true or false there. One false test is often
#: enough to spare a read, so those on the other axes must not cost much.
_KEPT = {True: 3 / 4, False: 15 / 16}


class Interior(NamedTuple):
    ranges: dict[Counter, range]
    #: The conditions that are the same throughout it.
    decided: dict[Expr, bool]
    #: The nodes that only its outside needs.
    unused: set[Expr]

    def chosen(self, node: Expr) -> Expr | None:
        """The operand that `node` always selects here, if there is one."""
        truth = self.decided.get(node.args[0]) if node.op == "select" else None
        return None if truth is None else node.args[1 if truth else 2]

    def bounds(self, index: Index) -> tuple[int, int]:
        """The least and the greatest value of `index` in it."""
        if not isinstance(index, Affine):
            return index, index
        terms, start = dict(index.terms), index.start
        for counter, span in self.ranges.items():
            if factor := terms.pop(counter, 0):
                terms[Counter(len(span))] = factor
                start += factor * span.start
        return bounds(Affine(terms, start))


def interior_of(nest: Nest) -> Interior | None:
    ranges: dict[Counter, range] = {}
    decided: dict[Expr, bool] = {}
    if not nest.strategy or nest.work * nest.runs**0.5 < WORTHWHILE:
        return None
    for node in nest.nodes:
        if node.op == "and":
            truths = {decided.get(arg) for arg in node.args}
            if False in truths or None not in truths:
                decided[node] = False not in truths
        elif node.op == "within" and len(terms_of(node.info[0])) == 1:
            index, extent = node.info
            ((counter, factor),) = index.terms.items()
            if isinstance(counter, Counter) and abs(factor) == 1:
                first = -index.start if factor == 1 else index.start - extent + 1
                known = ranges.get(counter, range(counter.extent))
                edges = itertools.pairwise([known.start, first, first + extent, known.stop])
                for (start, stop), truth in zip(edges, (False, True, False)):
                    narrowed = range(max(known.start, start), min(known.stop, stop))
                    if len(narrowed) >= _KEPT[truth] * counter.extent:
                        ranges[counter], decided[node] = narrowed, truth
    steps = {c: nest.strategy.step(k) for k, c in enumerate(nest.counters)}
    share = math.prod((len(span) - steps[c]) / c.extent for c, span in ranges.items())
    fits = all(len(span) >= 2 * steps[counter] for counter, span in ranges.items())
    if not (ranges and fits and share > 0.5):
        return None
    interior = Interior(ranges, decided, set())
    needed = {root for sink in nest.sinks for root in (sink.value, *lookups(sink.offset))}
    for node in reversed(nest.nodes):
        if node not in needed:
            interior.unused.add(node)
        elif node not in decided:
            needed.update([chosen] if (chosen := interior.chosen(node)) is not None else node.args)
    return interior
