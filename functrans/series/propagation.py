"""The interpreter: run a jaxpr on series. Loops and branches carry them whole."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from functrans.core import tree
from functrans.core.interpret import cut, inline, interpret, stage
from functrans.core.jaxpr import Equation, Jaxpr
from functrans.core.primitive import Mapped, Primitive
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import Flags, Value, Values, is_inexact, type_of
from functrans.primitives.calls.composite import Checkpoint, Composite
from functrans.primitives.calls.implicit import Implicit
from functrans.primitives.control import reach
from functrans.primitives.control.branches import Cond, switch
from functrans.primitives.control.lanes import Lanes
from functrans.primitives.control.loops import While, repeat
from functrans.primitives.control.scan import Scan
from functrans.primitives.host.remote_sum import SumOver
from functrans.series.bases import Basis, Series, added, scan
from functrans.series.nesting import by_nesting
from functrans.series.recurrences import NoRecurrence, System
from functrans.series.rules import LinearMap, traced, value_of
from functrans.transforms.primitives.reshaping import move_axis, zeros

#: A rule's loop may call the function whose rule it is, and so enter rules without end.
DEEPEST = 4
_rules_entered = ContextVar("rules_entered", default=0)


def propagate(jaxpr: Jaxpr, basis: Basis, operands: Values) -> list[Value]:
    """The outputs. Those that vary with a `Series` among the operands are `Series`."""

    def step(eqn: Equation, operands: Values) -> Any:
        primitive = eqn.primitive
        if Series not in map(type, operands) or not any(map(is_inexact, eqn.outvars)):
            return primitive(*map(value_of, operands))
        results = _series_of(primitive, basis, operands)
        return results if primitive.multiple else results[0]

    return interpret(jaxpr, operands, step)


def _series_of(primitive: Primitive, basis: Basis, operands: Values) -> list[Value]:
    match primitive:
        case Scan():
            return _scan(primitive, basis, operands)
        case While():
            return _while(primitive, basis, operands)
        case Cond():
            return _cond(primitive, basis, operands)
        case Implicit():
            return _implicit(primitive, basis, operands)
        case Checkpoint():
            (body, consts), structure = stage(partial(propagate, primitive.body, basis), operands)
            return structure.unflatten(primitive.around(body, [*consts, *tree.leaves(operands)]))
        case Composite():
            return propagate(primitive.body, basis, operands)
        case Lanes():
            return _call(primitive.whole, basis, operands)
        case SumOver():
            return _sum_over(primitive, basis, operands)
    try:
        return System(basis, partial(_inside_a_rule, basis)).solve(primitive, operands)
    except NoRecurrence:
        if _rules_entered.get():
            raise
    return by_nesting(primitive, basis, operands)


def _inside_a_rule(basis: Basis, loop: Primitive, operands: Values) -> list[Value]:
    if _rules_entered.get() == DEEPEST:
        raise NoRecurrence
    token = _rules_entered.set(_rules_entered.get() + 1)
    try:
        return _series_of(loop, basis, operands)
    finally:
        _rules_entered.reset(token)


def _call(function: Callable[..., Values], basis: Basis, operands: Values) -> list[Value]:
    jaxpr, consts = traced(function, [value_of(x) for x in operands])
    return propagate(jaxpr, basis, [*consts, *operands])


def _varied(operands: Values) -> list[bool]:
    return [type(x) is Series for x in operands]


def _uniform(basis: Basis, varied: Flags, values: Values) -> list[Value]:
    """In the one form that every trip of a loop, or every branch, can give."""
    return [basis.filled(x) if flag else value_of(x) for x, flag in zip(values, varied)]


def _scan(loop: Scan, basis: Basis, operands: Values) -> list[Value]:
    varied = loop.settled(reach.tangent_flags, _varied(operands))[loop.carried]
    consts, start, xs = cut(operands, loop.consts, loop.carries)

    def step(carries: Values, rows: Values) -> Tree:
        carries, ys = cut(propagate(loop.body, basis, [*consts, *carries, *rows]), loop.carries)
        return _uniform(basis, varied, carries), ys

    start = _uniform(basis, varied, start)
    carries, ys = scan(step, start, [*map(_exchanged, xs)], loop.length, loop.reverse)
    return [*carries, *map(_exchanged, ys)]


def _exchanged(x: Value) -> Value:
    """With the axis of the steps before that of the coefficients, or back again."""
    if type(x) is not Series:
        return x
    swap = lambda t: Mapped(move_axis(t.value, 0, 1)) if type(t) is Mapped else t
    return Series(x.value, tuple(map(swap, x.terms)))


def _while(loop: While, basis: Basis, operands: Values) -> list[Value]:
    varied = loop.settled(reach.tangent_flags, _varied(operands))[loop.carried]
    consts, start = cut(operands, loop.consts)
    test = lambda carries: inline(loop.test, map(value_of, consts + carries))
    step = lambda carries: _uniform(basis, varied, propagate(loop.body, basis, consts + carries))
    return repeat(test, step, _uniform(basis, varied, start))[0]


def _cond(branch: Cond, basis: Basis, operands: Values) -> list[Value]:
    index, *operands = operands
    reached = [reach.tangent_flags(case, _varied(operands)) for case in branch.cases]
    varied = list(map(any, zip(*reached)))
    blank = _uniform(basis, varied, [zeros(var) for var in branch.cases[0].outvars])
    run = lambda case: tree.leaves(_uniform(basis, varied, propagate(case, basis, operands)))
    results = switch(index, [partial(run, case) for case in branch.cases])
    return tree.flatten(blank)[1].unflatten(results)


def _implicit(solver: Implicit, basis: Basis, operands: Values) -> list[Value]:
    """Newton's method with the first Jacobian, of which each step corrects one more degree."""
    (parameters, vector), values = cut(operands, solver.parameters), [*map(value_of, operands)]
    solution, others = cut(solver(*values), len(vector))

    def response(*errors: Value) -> Values:
        load = solver.load(*cut(errors, len(vector)))
        return solver.respond(values[: solver.parameters], solution, load)

    respond = LinearMap(*stage(response, *solution, *solution)[0])

    def step(guess: list[Series], _: None) -> Tree:
        errors = map(basis.filled, vector + propagate(solver.parts[0], basis, parameters + guess))
        changes = zip(*(respond(*terms) for terms in zip(*(x.terms for x in errors))))
        return [Series(x.value, (*map(added, x.terms, dx),)) for x, dx in zip(guess, changes)], None

    return scan(step, [*map(basis.filled, solution)], None, basis.order)[0] + others


@dataclass(frozen=True)
class _Expanded:
    """What makes a term of a `SumOver` take and give the leaves of series."""

    basis: Basis
    structure: TreeDef

    def __call__(self, term: Callable[[Values], Values], leaves: Values) -> Values:
        operands = self.structure.unflatten(leaves)
        (jaxpr, consts), _ = stage(term, [*map(value_of, operands)], compiling=True)
        results = propagate(jaxpr, self.basis, [*consts, *operands])
        return tree.leaves([*map(self.basis.filled, results)])


def _sum_over(total: SumOver, basis: Basis, operands: Values) -> list[Value]:
    leaves, structure = tree.flatten(_uniform(basis, _varied(operands), operands))
    blank, out_structure = tree.flatten([basis.filled(zeros(y)) for y in total.out_types])
    expanded = total.then(_Expanded(basis, structure), [*map(type_of, blank)])
    return out_structure.unflatten(expanded(*leaves))
