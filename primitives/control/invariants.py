"""What is the same at every step is made before a loop, except patterns, which are made inside.

A pattern, such as `arange(n) + 1`, costs nothing where it is used. Outside it has to be stored.
"""

from __future__ import annotations

from collections.abc import Callable

from functrans.core.interpret import inline
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr, Var
from functrans.core.primitive import Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import Value, Values
from functrans.primitives.movement.counting import Iota
from functrans.primitives.products.contraction import Contract
from functrans.transforms.primitives.broadcasting import Broadcasting
from functrans.transforms.primitives.reshaping import Broadcast, Reshape, transpose

#: The longest chain of equations that counts as a pattern.
_DEPTH = 6


def _is_cheap(primitive: Primitive) -> bool:
    is_light = isinstance(primitive, Broadcasting) and primitive.cost <= 1
    return is_light or isinstance(primitive, Reshape | Broadcast | Iota)


def _pattern(x: Value, depth: int = _DEPTH) -> dict[Var, Equation] | None:
    """The equations that make `x` from nothing, if it is a pattern."""
    if type(x) is not Tracer or not depth or not (eqn := x.producer):
        return None
    if not x.shape or not _is_cheap(eqn.primitive):
        return None
    found: dict[Var, Equation] = {}
    for var in (var for var in eqn.invars if var.literal is None):
        if (more := _pattern(Tracer(x.recorder, var), depth - 1)) is None:
            return None
        found |= more
    return found | {x.variable: eqn}


def with_patterns_inside(jaxpr: Jaxpr, operands: Values) -> Jaxpr:
    """`jaxpr`, making for itself those of its first `operands` that are patterns."""
    invars, eqns = list(jaxpr.invars), []
    for position, x in enumerate(operands):
        if pattern := _pattern(x):
            names = {var: Var(var.type) for var in pattern} | {x.variable: invars[position]}
            for var, eqn in pattern.items():
                reads = tuple(names.get(operand, operand) for operand in eqn.invars)
                eqns.append(eqn._replace(invars=reads, outvars=(names[var],)))
            invars[position] = Var(invars[position].type)
    return Jaxpr(invars, [*eqns, *jaxpr.eqns], jaxpr.outvars) if eqns else jaxpr


def _laid_out(eqn: Equation, fixed: dict[Var, Value]) -> Equation:
    """`eqn`, reading a thin matrix by columns if that is among the `fixed`, which gain the copy."""
    if type(eqn.primitive) is Contract:
        position, turned = eqn.primitive.by_columns(*(v.type for v in eqn.invars)) or (0, None)
        if turned and (old := eqn.invars[position]) in fixed:
            new = Var(old.type.with_shape(old.shape[::-1]))
            fixed[new] = transpose(fixed[old], (1, 0))
            return eqn._replace(
                primitive=turned, invars=tuple(new if v is old else v for v in eqn.invars)
            )
    return eqn


def hoisted(closed: ClosedJaxpr, consts: Values) -> Callable[..., list[Value]]:
    """Compute now what depends only on `consts`, and return the rest as a function."""
    jaxpr, fixed = closed.jaxpr, [*closed.consts, *consts]
    outside = dict(zip(jaxpr.invars, fixed))
    inside = []
    patterns: set[Var] = set()
    for eqn in jaxpr.eqns:
        primitive, variables = eqn.primitive, {v for v in eqn.invars if v.literal is None}
        # The loop may run no step at all, so nothing that can fail or hang is moved out of it.
        pinned = primitive.effectful or primitive.jaxprs or not primitive.mergeable
        if pinned or not variables <= outside.keys():
            inside.append(eqn)
            continue
        results = primitive(*(outside.get(v, v.literal) for v in eqn.invars))
        outside.update(zip(eqn.outvars, primitive.as_list(results)))
        is_pattern = not eqn.invars or (_is_cheap(primitive) and variables <= patterns)
        if is_pattern or isinstance(primitive, Broadcast):
            inside.append(eqn)
            patterns.update(eqn.outvars if variables <= patterns else ())
    repeated = {var for eqn in inside for var in eqn.outvars}
    moved = {var: x for var, x in outside.items() if var not in repeated}
    inside = [_laid_out(eqn, moved) for eqn in inside]
    rest = Jaxpr([*moved, *jaxpr.invars[len(fixed) :]], inside, jaxpr.outvars)
    return lambda *carries: inline(rest, [*moved.values(), *carries])
