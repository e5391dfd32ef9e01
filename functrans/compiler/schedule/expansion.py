"""The first pass: replace each primitive that has an `expand` rule by what it expands to."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from functrans.core.interpret import inline
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr
from functrans.core.primitive import Primitive
from functrans.core.pruning import prune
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
        flat, consts = trace.finish(inline(jaxpr, [trace.input(var) for var in jaxpr.invars]))
    return ClosedJaxpr(_with_totals_kept_wide(flat), consts)


def _with_totals_kept_wide(jaxpr: Jaxpr) -> Jaxpr:
    """Totals that nothing reads before they are added to again need not be rounded in between."""
    casts = {e.outvars[0]: e.invars[0] for e in jaxpr.eqns if e.primitive.casts_totals}
    if casts.keys().isdisjoint(casts.values()):
        return jaxpr
    uses = collections.Counter([*jaxpr.outvars, *(var for e in jaxpr.eqns for var in e.invars)])
    # Only a widening can follow a rounding, since a scatter follows each widening.
    kept = {wide: casts[x] for wide, x in casts.items() if x in casts and uses[x] == 1}
    eqns = [e._replace(invars=tuple(kept.get(var, var) for var in e.invars)) for e in jaxpr.eqns]
    return prune(Jaxpr(jaxpr.invars, eqns, jaxpr.outvars))[0]
