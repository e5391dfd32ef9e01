"""Takes work out of a linear scan. Transposed, it is then done once, after the loop."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple, TypeAlias

from functrans.core.in_place import is_large, viewed
from functrans.core.interpret import dependents, inline, partition
from functrans.core.jaxpr import Equation, Jaxpr, Var
from functrans.core.primitive import Mapped
from functrans.core.pruning import prune
from functrans.core.trace import PartialTrace
from functrans.core.types import Value
from functrans.primitives.products.contraction import Contract
from functrans.transforms.batching import batch
from functrans.transforms.primitives.reshaping import Broadcast, batched


class Role(IntEnum):
    CONST, CARRY, ROW = range(3)


class Input(NamedTuple):
    """Where a variable of a scan's body comes from."""

    role: Role
    operand: Value


Inputs: TypeAlias = dict[Var, Input]


def with_invariants_outside(
    trace: PartialTrace, inputs: Inputs, body: Jaxpr
) -> tuple[Inputs, Jaxpr]:
    """Make a large array that is the same at every step before the loop, for the steps to read.

    Readers that would hand it a mask keep their own, since a sum over the steps has no mask.
    """
    varying = dependents(body, [role != Role.CONST for role, _ in inputs.values()])
    linear = dependents(body, [trace.owns(x) for _, x in inputs.values()])
    made = {v for e in body.eqns if not isinstance(e.primitive, Broadcast) for v in e.outvars}
    # A view of an input stays, so that its cotangent can be added to that input's in place.
    made -= {view for view, root in viewed(body).items() if root in inputs}
    fixed = set(filter(is_large, made & linear - varying))
    is_reader = lambda eqn: not eqn.primitive.takes_masks and not varying.isdisjoint(eqn.invars)
    moved = {
        v: Var(v.type) for eqn in filter(is_reader, body.eqns) for v in eqn.invars if v in fixed
    }
    if not moved:
        return inputs, body
    before = prune(Jaxpr(body.invars, body.eqns, [*moved]), effects=False)[0]
    values = inline(before, [x for _, x in inputs.values()])
    inputs = inputs | {var: Input(Role.CONST, x) for var, x in zip(moved.values(), values)}
    eqns = [
        eqn._replace(invars=tuple(moved.get(v, v) for v in eqn.invars)) if is_reader(eqn) else eqn
        for eqn in body.eqns
    ]
    return inputs, prune(Jaxpr([*inputs], eqns, body.outvars))[0]


def with_products_outside(
    trace: PartialTrace, inputs: Inputs, body: Jaxpr, length: int
) -> tuple[Inputs, Jaxpr]:
    """Multiply a matrix's tangent by all the rows at once, not in a pass over it in each step."""
    matrices = {v for v, (role, x) in inputs.items() if role == Role.CONST and trace.owns(x)}
    late = dependents(body, [role == Role.CARRY or trace.owns(x) for role, x in inputs.values()])

    def is_wide(eqn: Equation) -> bool:
        linear = [var for var in eqn.invars if var in late]
        fits = isinstance(eqn.primitive, Contract) and len(linear) == 1 and linear[0] in matrices
        return fits and linear[0].type.size >= max(4 * eqn.outvars[0].type.size, 256)

    inside, outside = partition(map(is_wide, body.eqns), body.eqns)
    if not outside:
        return inputs, body
    products = [eqn.outvars[0] for eqn in outside]
    early = prune(Jaxpr(body.invars, body.eqns, products), effects=False)[0]
    whole = [Mapped(x) if role == Role.ROW else x for role, x in inputs.values()]
    stacks = (Input(Role.ROW, batched(x, length)) for x in batch(early, length, whole))
    return inputs | dict(zip(products, stacks)), Jaxpr((), inside, body.outvars)
