"""Which values of a loop or a branch a transform reaches."""

from __future__ import annotations

from collections.abc import Callable
from itertools import compress
from typing import TypeAlias

from functrans.core.interpret import merge, split
from functrans.core.jaxpr import Jaxpr
from functrans.core.primitive import Linear, Mapped
from functrans.core.trace import Trace
from functrans.core.types import Flags, Value, Values
from functrans.primitives.calls.collective import innermost_axis
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import batched


class Reached(tuple[bool, ...]):
    """Of a list of values, those that have a tangent, or a batch axis, or are unknown.

    A jaxpr takes and gives plain arrays. These methods go to that form, and back.
    """

    def tangents(self, given: Values, primals: Values) -> list[Value]:
        """Theirs alone, with zeros for None."""
        return [masks.instantiated(t, x) for t, x in compress(zip(given, primals), self)]

    def in_place(self, tangents: Values) -> list[Value]:
        """One for every value, with None for the others."""
        return merge(self, [None] * len(self), tangents)

    def with_batch(self, values: Values, size: int) -> list[Value]:
        return [batched(x, size) if flag else x for x, flag in zip(values, self)]

    def marked(self, arrays: Values) -> list[Value]:
        return [Mapped(x) if flag else x for x, flag in zip(arrays, self)]


def given(tangents: Values) -> Reached:
    return Reached(t is not None for t in tangents)


def is_mapped(operands: Values) -> Reached:
    return Reached(type(x) is Mapped for x in operands)


def is_linear(operands: Values) -> Reached:
    return Reached(type(x) is Linear for x in operands)


#: From the inputs of a jaxpr that a transform reaches, to the outputs that it does.
Probe: TypeAlias = Callable[[Jaxpr, Flags], Flags]


def tangent_flags(jaxpr: Jaxpr, varied: Flags) -> Flags:
    """Which outputs have a tangent, if the `varied` inputs do."""

    def probe() -> Flags:
        with Trace() as trace:
            primals = [trace.input(var) for var in jaxpr.invars]
            tangents = [trace.input(x) if flag else None for x, flag in zip(primals, varied)]
            return [t is not None for t in jvp(jaxpr, primals, tangents)[1]]

    return jaxpr.derived(("tangent_flags", *varied), probe)


def mapped_flags(jaxpr: Jaxpr, mapped: Flags) -> Flags:
    """Which outputs differ between examples, if the `mapped` inputs do."""

    def probe() -> Flags:
        # Only a collective cares how many examples there are.
        size = axis.size if (axis := innermost_axis(jaxpr)) else 2
        with Trace() as trace:
            inputs = [trace.input(var) for var in jaxpr.invars]
            lanes = Reached(mapped)
            return is_mapped(batch(jaxpr, size, lanes.marked(lanes.with_batch(inputs, size))))

    return jaxpr.derived(("mapped_flags", *mapped), probe)


def unknown_flags(jaxpr: Jaxpr, unknown: Flags) -> Flags:
    return split(jaxpr, unknown).unknown_outputs


def added_from(first: int, totals: Values, cotangents: Values) -> list[Value]:
    """A loop sums onto the totals of its constants. This adds those of its other operands."""
    return [*cotangents[:first], *map(masks.added, totals[first:], cotangents[first:])]
