"""The interior of a nest: the box of points at which no padded or shifted read is out of range.

A stencil spends nearly all its time there, where it needs no tests and no masks.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from functrans.compiler.schedule.steps import Nest
from functrans.lowering.index import Affine, Counter, Index, bounds, lookups, terms_of
from functrans.lowering.scalar import Expr

#: A nest with less work than this, in nanoseconds, does not repay writing its body twice.
#: One that runs many times needs less.
WORTHWHILE = 2000


class Interior(NamedTuple):
    ranges: dict[Counter, range]
    #: The conditions that hold throughout it.
    truths: set[Expr]
    #: The nodes that only its outside needs.
    unused: set[Expr]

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
    truths: set[Expr] = set()
    if not nest.strategy or nest.work * nest.runs**0.5 < WORTHWHILE:
        return None
    for node in nest.nodes:
        if node.op == "and" and truths.issuperset(node.args):
            truths.add(node)
        elif node.op == "within" and len(terms_of(node.info[0])) == 1:
            index, extent = node.info
            ((counter, factor),) = index.terms.items()
            if isinstance(counter, Counter) and abs(factor) == 1:
                first = -index.start if factor == 1 else index.start - extent + 1
                known = ranges.get(counter, range(counter.extent))
                narrowed = range(max(known.start, first), min(known.stop, first + extent))
                if 4 * len(narrowed) >= 3 * counter.extent:
                    ranges[counter] = narrowed
                    truths.add(node)
    steps = {c: nest.strategy.step(k) for k, c in enumerate(nest.counters)}
    share = math.prod((len(span) - steps[c]) / c.extent for c, span in ranges.items())
    fits = all(len(span) >= 2 * steps[counter] for counter, span in ranges.items())
    return (
        Interior(ranges, truths, _unused(nest, truths)) if ranges and fits and share > 0.5 else None
    )


def _unused(nest: Nest, truths: set[Expr]) -> set[Expr]:
    needed = {root for sink in nest.sinks for root in (sink.value, *lookups(sink.offset))}
    for node in reversed(nest.nodes):
        if node in needed and node not in truths:
            is_decided = node.op == "select" and node.args[0] in truths
            needed.update(node.args[1:2] if is_decided else node.args)
    return set(nest.nodes) - needed
