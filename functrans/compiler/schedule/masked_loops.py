"""Finds the loop bounds that a mask stands for, which is how a slice of traced length is written.

    for i in 0..n: total += select(a <= i and i < b, x[i], 0)
needs only the iterations that overlap a..b. They keep their masks, so the result is the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from functrans.compiler.schedule.steps import Nest, Sink
from functrans.lowering.index import Counter, bounds, terms_of
from functrans.lowering.plans import identity
from functrans.lowering.scalar import Expr


class Limit(NamedTuple):
    """Nothing happens before `value + shift` if it `is_start`, or else from there on."""

    value: Expr
    shift: int
    is_start: bool


def limits_of(nest: Nest, counter: Counter, is_known: Callable[[Expr], bool]) -> list[Limit]:
    """The limits that hold for every sink. Their values are those that `is_known` accepts."""
    return _common([*map(_Finder(counter, is_known).of_sink, nest.sinks)])


def _common(lists: list[list[Limit]]) -> list[Limit]:
    return [limit for first in lists[:1] for limit in first if all(limit in x for x in lists)]


class _Finder(NamedTuple):
    counter: Counter
    is_known: Callable[[Expr], bool]

    def of_sink(self, sink: Sink) -> list[Limit]:
        if not sink.combine:
            return self.of_value(sink.value, lambda x: _is_what_is_there(x, sink))
        if sink.fresh and self.counter in terms_of(sink.offset):
            # These iterations have to write their elements, if only to clear them.
            return []
        nothing = identity(sink.combine, sink.value.dtype)
        if nothing == 0:
            return self.of_zero(sink.value)
        return self.of_value(sink.value, lambda x: x.op == "const" and x.info == nothing)

    def of_zero(self, value: Expr, depth: int = 4) -> list[Limit]:
        """The limits outside which `value` is zero."""
        if depth and value.op in ("cast", "neg", "abs", "mul"):
            # One zero is not enough, since another factor may be infinite.
            factors = [x for x in value.args if x.op != "const" or not np.isfinite(x.info)]
            return _common([self.of_zero(x, depth - 1) for x in factors])
        found = self.of_condition(value, True) if value.dtype == bool else []
        return found + self.of_value(value, lambda x: x.op == "const" and x.info == 0)

    def of_value(self, value: Expr, is_idle: Callable[[Expr], bool]) -> list[Limit]:
        found = []
        while value.op == "select" and any(map(is_idle, value.args[1:])):
            condition, yes, no = value.args
            found += self.of_condition(condition, is_idle(no))
            value = yes if is_idle(no) else no
        return found

    def of_condition(self, node: Expr, holds: bool, depth: int = 8) -> list[Limit]:
        """What follows if the condition `holds`, or if it does not."""
        if depth and node.op in ("not", "and" if holds else "or"):
            holds ^= node.op == "not"
            return [limit for x in node.args for limit in self.of_condition(x, holds, depth - 1)]
        if node.op not in ("lt", "le", "eq" if holds else "ne"):
            return []
        for is_left, (x, other) in ((True, node.args), (False, node.args[::-1])):
            if self.is_known(other) and (lead := self.lead_of(x)) is not None:
                if node.op in ("eq", "ne"):
                    return [Limit(other, -lead, True), Limit(other, 1 - lead, False)]
                is_after = (node.op == "le") == is_left
                return [Limit(other, is_after - lead, is_left != holds)]
        return []

    def lead_of(self, x: Expr) -> int | None:
        """The constant by which `x` is ahead of the counter, if that is what it is."""
        if x.dtype.kind != "i":
            return None
        lead = None
        if x.op == "index" and terms_of(x.info) == {self.counter: 1}:
            lead = bounds(x.info)[0]
        elif x.op == "cast":
            lead = self.lead_of(x.args[0])
        elif x.op in ("add", "sub"):
            a, b = x.args[:: -1 if x.op == "add" and x.args[0].op == "const" else 1]
            if b.op == "const" and (lead := self.lead_of(a)) is not None:
                lead += int(b.info) * (1 if x.op == "add" else -1)
        fits = lead is not None and abs(lead) + self.counter.extent < np.iinfo(x.dtype).max // 2
        return lead if fits else None


def _is_what_is_there(x: Expr, sink: Sink) -> bool:
    return x.op == "load" and (x.info.buffer.root, x.info.offset) == (sink.buffer.root, sink.offset)
