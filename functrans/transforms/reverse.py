"""Reverse mode: run a linear jaxpr backwards."""

from __future__ import annotations

from collections.abc import Sequence

from functrans.core.in_place import reads_first
from functrans.core.interpret import applying_rules, merge, partially, partition
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr, Var
from functrans.core.primitive import Linear, Masked, Primitive
from functrans.core.source import inherited
from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import reshape_masked
from functrans.transforms.primitives.sums import sum_to


def transpose(
    jaxpr: Jaxpr, operands: Sequence[Value], cotangents: Sequence[Value], onto: Sequence[Value] = ()
) -> list[Value]:
    """A cotangent for each `Linear` operand, and None for the others, which are known values.

    Those of the first linear operands are added `onto` the totals given.
    """
    is_linear = [type(x) is Linear for x in operands]
    known, _ = partition(is_linear, operands)
    _, linear, _ = partially(jaxpr, known, is_linear, [True] * len(cotangents))
    return merge(is_linear, [None] * len(known), pull_back(linear, cotangents, onto))


def _wanting_masks(jaxpr: Jaxpr) -> set[Var]:
    """The variables from whose cotangents a mask would reach a primitive that wants it."""
    found: set[Var] = set()
    for primitive, invars, outvars, _ in jaxpr.eqns:
        passes = primitive.takes_masks or primitive.picks
        if passes and (primitive.wants_masks or not found.isdisjoint(invars)):
            found.update(outvars)
    return found


def _where_picked(primitive: Primitive, cotangent: Value, x: Linear, *others: Value) -> Masked:
    """The cotangent of `x`, masked to the elements that `primitive` picks."""

    def back(y: Value) -> Value:
        onto = primitive.transpose_onto([None] * (1 + len(others)), y, x, *others)
        return (onto or primitive.transpose(y, x, *others))[0]

    counts = back(convert(masks.mask_of(cotangent, cotangent), x.dtype))
    return Masked(back(masks.applied(cotangent)), counts != 0, clean=True)


def pull_back(
    linear: ClosedJaxpr, cotangents: Sequence[Value], onto: Sequence[Value] = ()
) -> list[Value]:
    """The transpose of a jaxpr in which every equation depends on an input."""
    # Backwards, each read then finds the total that its array's update has handed on.
    jaxpr = reads_first(linear.jaxpr)
    views = {eqn.outvars[0]: eqn for eqn in jaxpr.eqns if eqn.primitive.is_view}
    wanting = _wanting_masks(jaxpr)
    known = dict(zip(jaxpr.invars, map(adopt, linear.consts)))
    inputs = jaxpr.invars[len(linear.consts) :]
    totals: dict[Var, Value] = dict(zip(inputs, onto))

    def operand(var: Var) -> Value:
        if var.literal is not None:
            return var.literal
        return known[var] if var in known else Linear(*var.type)

    def accumulate(var: Var, cotangent: Value, in_place: bool = False) -> None:
        """What is updated `in_place` goes from a view to its array, for the next to update."""
        if cotangent is not None:
            while in_place and var in views and var not in totals:
                cotangent = reshape_masked(cotangent, (var := views[var].invars[0]).shape)
            totals[var] = masks.added(totals.get(var), cotangent)

    def take(var: Var) -> Value:
        """A view with no total yet borrows that of its array, and its transpose gives it back."""
        if var in totals or var not in views:
            return totals.pop(var, None)
        total = take(views[var].invars[0])
        return None if total is None else reshape_masked(total, var.shape)

    for var, cotangent in zip(jaxpr.outvars, cotangents, strict=True):
        accumulate(var, cotangent, in_place=True)
    with applying_rules():
        for primitive, invars, outvars, source in reversed(jaxpr.eqns):
            arriving = [totals.pop(var, None) for var in outvars]
            if all(cotangent is None for cotangent in arriving):
                continue
            inherited.set(source)
            operands = [operand(var) for var in invars]
            if primitive.picks and invars[0] in wanting:
                accumulate(invars[0], _where_picked(primitive, arriving[0], *operands))
                continue
            if not primitive.takes_masks:
                arriving = [masks.applied(cotangent) for cotangent in arriving]
            incoming = arriving if primitive.multiple else arriving[0]
            leaving = None
            if type(primitive).transpose_onto is not Primitive.transpose_onto:
                # An operand that stands twice has one total, which goes to its first place.
                taken = [take(var) for var in invars]
                if (leaving := primitive.transpose_onto(taken, incoming, *operands)) is None:
                    totals.update((var, x) for var, x in zip(invars, taken) if x is not None)
            in_place = leaving is not None or bool(primitive.reuses)
            if leaving is None:
                leaving = primitive.transpose(incoming, *operands)
            for var, x, cotangent in zip(invars, operands, leaving):
                if type(x) is Linear:
                    accumulate(var, sum_to(cotangent, x.shape), in_place)
    return [totals.get(var) for var in inputs]
