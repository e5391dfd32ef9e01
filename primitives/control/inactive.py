"""Under `vmap`, the lanes whose loop has ended or whose branch is another."""

from __future__ import annotations

from functrans.core.interpret import dependents
from functrans.core.jaxpr import Jaxpr
from functrans.core.primitive import Mapped
from functrans.core.types import Flags, Value, Values
from functrans.primitives.calls.collective import innermost_axis
from functrans.primitives.movement.indexing import Gather
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.reductions.totals import ArgExtreme
from functrans.transforms.primitives.broadcasting import Broadcasting
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import Broadcast, Reshape, reshape


def by_lane(active: Value, yes: Value, no: Value) -> Value:
    return select(reshape(active, active.shape + (1,) * (len(yes.shape) - 1)), yes, no)


def is_harmless(jaxpr: Jaxpr, mapped: Flags) -> bool:
    """Whether inactive lanes may run it on any data, since masks keep them out of derivatives."""
    if innermost_axis(jaxpr):
        # They have to run it on their own, which the active lanes read.
        return True
    varying = dependents(jaxpr, mapped)
    return all(
        isinstance(primitive, Broadcast | Reshape)
        or (isinstance(primitive, Broadcasting) and (outvars[0] in varying or primitive.cost <= 1))
        for primitive, _, outvars, _ in jaxpr.eqns
    )


def borrow_active_lane(active: Value, operands: Values) -> list[Value]:
    """Give inactive lanes the data of an active one, on which they cannot fail or loop for ever."""
    first = ArgExtreme(0, greatest=True)(active)
    return [
        Mapped(by_lane(active, x.value, stop_gradient(Gather((0,), (1,))(x.value, first))))
        if type(x) is Mapped
        else x
        for x in operands
    ]
