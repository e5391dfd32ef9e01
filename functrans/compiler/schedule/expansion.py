"""The first pass: replace each primitive that has an `expand` rule by what it expands to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from functrans.core.interpret import inline
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr
from functrans.core.primitive import Primitive
from functrans.core.trace import Trace
from functrans.core.types import Value


class Expanding(Trace):
    def bind(self, primitive: Primitive, operands: Sequence[Value]) -> Any:
        results = primitive.expand(*map(self.adopt, operands))
        return super().bind(primitive, operands) if results is None else results


def expanded(jaxpr: Jaxpr) -> ClosedJaxpr:
    with Expanding(compiling=True) as trace:
        return trace.finish(inline(jaxpr, [trace.input(var) for var in jaxpr.invars]))
