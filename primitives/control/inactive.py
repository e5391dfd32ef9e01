"""Under `vmap`, the lanes whose loop has ended or whose branch is another.

They compute on the data of an active lane, on which they cannot fail, make a NaN or loop for
ever. A large array is not copied for that: they borrow only what is read from it, and skip the
updates of it.
"""

from __future__ import annotations

from typing import Any

from functrans.core.in_place import is_large, successions
from functrans.core.interpret import dependents, interpret
from functrans.core.jaxpr import Equation, Jaxpr, Var
from functrans.core.primitive import Mapped, Primitive
from functrans.core.types import Flags, Value, Values
from functrans.primitives.calls.collective import innermost_axis
from functrans.primitives.calls.composite import Composite
from functrans.primitives.movement.indexing import Gather, Scatter
from functrans.primitives.movement.layout import Slice
from functrans.primitives.pointwise.arithmetic import stop_gradient
from functrans.primitives.reductions.totals import ArgExtreme
from functrans.transforms.batching import batch, batch_equation, batch_function
from functrans.transforms.primitives.broadcasting import Broadcasting
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import (
    Broadcast,
    Reshape,
    Transpose,
    batched,
    reshape,
)

#: These may touch only a little of their first operand.
_SPARING = (Gather, Scatter, Slice, Reshape, Transpose)


class Control(Primitive):
    """A loop or a branch."""

    multiple = True

    def batch_active(self, size: int, active: Value, *operands: Value) -> list[Value]:
        """Every result, batched. Inactive lanes of the large arrays that it `reuses` are kept."""
        raise NotImplementedError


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


def on_active_lanes(
    jaxpr: Jaxpr, size: int, active: Value, operands: Values, kept: Values = ()
) -> list[Value]:
    """The outputs, with a batch axis. In inactive lanes, the first ones are what is `kept`."""
    #: The values whose inactive lanes hold their own data, and the operand that it is, if any.
    own: dict[Var, Value] = {}

    def borrowed(x: Mapped) -> Mapped:
        lender = Gather((0,), (1,))(x.value, ArgExtreme(0, greatest=True)(active))
        return Mapped(by_lane(active, x.value, stop_gradient(lender)))

    def admitted(var: Var, x: Value, origin: Value) -> Value:
        if type(x) is Mapped and is_large(var):
            own[var] = origin
        return borrowed(x) if type(x) is Mapped and var not in own else x

    def step(eqn: Equation, operands: list[Value]) -> Any:
        primitive, is_own = eqn.primitive, [var in own for var in eqn.invars]
        if isinstance(primitive, Control) and any(is_own):
            results = [*map(Mapped, primitive.batch_active(size, active, *operands))]
        elif isinstance(primitive, Composite) and any(is_own):
            inside = primitive.transformed(on_active_lanes, size, operands=(active, operands))
            results = [*map(Mapped, inside)]
        else:
            spares = any(is_own[:1]) and isinstance(primitive, _SPARING)
            operands[spares:] = [
                borrowed(x) if flag else x for x, flag in zip(operands[spares:], is_own[spares:])
            ]
            if not spares:
                return batch_equation(size, eqn, operands)
            if isinstance(primitive, Scatter):
                results = [
                    Mapped(batch_function(primitive.update_if, size, Mapped(active), *operands))
                ]
            else:
                results = [batch_equation(size, eqn, operands)]
        origins = dict(successions(eqn))
        results = [admitted(v, x, own.get(origins.get(v, v))) for v, x in zip(eqn.outvars, results)]
        return results if primitive.multiple else results[0]

    if is_harmless(jaxpr, [type(x) is Mapped for x in operands]):
        outputs = batch(jaxpr, size, operands)
    else:
        inputs = [admitted(v, x, getattr(x, "value", None)) for v, x in zip(jaxpr.invars, operands)]
        outputs = interpret(jaxpr, inputs, step)
    outputs = [batched(x, size) for x in outputs]
    for position, (var, old) in enumerate(zip(jaxpr.outvars, kept)):
        if own.get(var) is not old:
            outputs[position] = by_lane(active, outputs[position], old)
    return outputs
