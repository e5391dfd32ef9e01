"""The first pass: replace each primitive that has an `expand` rule by what it expands to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from functrans.core.interpret import inline
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr
from functrans.core.primitive import Primitive
from functrans.core.trace import Trace, current_trace
from functrans.core.types import Value


class Expanding(Trace):
    def __init__(self, repeated: bool) -> None:
        self.repeated = repeated or is_repeated()
        super().__init__(compiling=True)

    def bind(self, primitive: Primitive, operands: Sequence[Value]) -> Any:
        results = primitive.expand(*map(self.adopt, operands))
        return super().bind(primitive, operands) if results is None else results


def is_repeated() -> bool:
    """Whether what is being expanded is inside a loop."""
    trace = current_trace()
    return isinstance(trace, Expanding) and trace.repeated


def expanded(jaxpr: Jaxpr, *, repeated: bool = False) -> ClosedJaxpr:
    with Expanding(repeated) as trace:
        return trace.finish(inline(jaxpr, [trace.input(var) for var in jaxpr.invars]))
