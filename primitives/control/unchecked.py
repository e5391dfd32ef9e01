"""Hoists the index checks out of a counted loop of scalars.

    for k in a..b: check(n - k); s += x[clamp(wrap(n - k))]
becomes, if `n - k` is in range at the first step and at the last,
    for k in a..b: s += x[n - k]
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from functrans.core.interpret import inline
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr, Var
from functrans.core.primitive import Primitive
from functrans.core.pruning import prune
from functrans.core.types import ArrayType, Value, Values
from functrans.lowering.index import IN_RANGE
from functrans.lowering.plans import Map, Operand, Plan
from functrans.lowering.scalar import INDEX, Expr
from functrans.primitives.calls.checks import Check
from functrans.primitives.movement.indexing import Gather, Scatter
from functrans.primitives.pointwise import arithmetic
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import Convert, convert

#: A loop of scalars has no value of more elements than this, apart from the arrays that it indexes.
_SCALAR = 8
#: With fewer steps than this and a gentler slope, an index cannot overflow between its ends.
_MOST_STEPS, _STEEPEST = 2**31, 2**20


@dataclass(frozen=True)
class InRange(Primitive):
    """An index that needs no clamping. It stays in the loop that has been shown to be safe."""

    mergeable = False

    def result_type(self, x: ArrayType) -> ArrayType:
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x

    def batch(self, size: int, x: Value) -> Value:
        return self(x.value)

    def lower(self, x: Operand) -> Plan:
        return Map(lambda at: Expr(IN_RANGE, (x[at],), x.dtype))


def without_checks(
    test: ClosedJaxpr, body: ClosedJaxpr, consts: Values, start: Values
) -> tuple[ClosedJaxpr, Value] | None:
    """The body without its checks, and whether it is safe. None if the loop is of another kind."""
    jaxpr, fixed = body.jaxpr, [*body.consts, *consts]
    if not all(map(is_scalar_work, jaxpr.eqns)):
        return None
    makers = {var: eqn for eqn in jaxpr.eqns for var in eqn.outvars}
    carries = jaxpr.invars[len(fixed) :]
    strides = [_stride(old, makers.get(new)) for old, new in zip(carries, jaxpr.outvars)]
    slopes = _slopes(
        jaxpr, dict.fromkeys(jaxpr.invars[: len(fixed)], 0), dict(zip(carries, strides))
    )
    needs: dict[Var, list[range]] = defaultdict(list)
    eqns = [new for eqn in jaxpr.eqns for new in _unchecked(eqn, makers, slopes, needs)]
    if not any(slopes[var] for var in needs):
        return None
    if (later := _later_steps(test, consts, start, strides)) is None:
        return None

    indices = prune(Jaxpr(jaxpr.invars, jaxpr.eqns, [*needs]), effects=False)[0]
    end = [x + convert(later * n, x.dtype) if n else x for x, n in zip(start, strides)]
    firsts, lasts = (
        [convert(x, INDEX) for x in inline(indices, [*fixed, *xs])] for xs in (start, end)
    )
    tests = [later >= 0, later < _MOST_STEPS]
    for (var, ranges), first, last in zip(needs.items(), firsts, lasts):
        low, high = max(r.start for r in ranges), min(r.stop for r in ranges)
        tests += [(low <= x) & (x < high) for x in (first, last)]
        tests += [last - first == later * slopes[var]] if slopes[var] else []
    unchecked = prune(Jaxpr(jaxpr.invars, eqns, jaxpr.outvars))[0]
    return ClosedJaxpr(unchecked, body.consts), reduce(operator.and_, tests)


def is_scalar_work(eqn: Equation) -> bool:
    primitive = eqn.primitive
    if primitive.multiple:
        return isinstance(primitive, Check)
    written = eqn.invars[1] if isinstance(primitive, Scatter) else eqn.outvars[0]
    return primitive.is_view or written.type.size <= _SCALAR


def _stride(old: Var, eqn: Equation | None) -> int | None:
    """What a step adds to a carry, if that is a constant."""
    if not eqn or old.shape or old.dtype.kind != "i" or old not in eqn.invars:
        return None
    first, second = eqn.invars[0], eqn.invars[-1]
    if eqn.primitive is arithmetic.subtract and second.literal is not None:
        return -int(second.literal)
    other = (first if second is old else second).literal
    return int(other) if eqn.primitive is masks.add and other is not None else None


def _slopes(jaxpr: Jaxpr, slopes: dict[Var, int], strides: dict[Var, int | None]) -> dict[Var, int]:
    """By how much each value grows in a step, for those that grow steadily or stay the same."""
    slopes |= {var: n for var, n in strides.items() if n is not None and abs(n) < _STEEPEST}
    #: These may have overflowed before they were widened, which more arithmetic could hide.
    widened: set[Var] = set()
    for primitive, invars, outvars, _ in jaxpr.eqns:
        if primitive.multiple or any(v.literal is None and v not in slopes for v in invars):
            continue
        (out,), rates = outvars, [slopes.get(var, 0) for var in invars]
        factors = [int(var.literal) for var in invars if var.literal is not None and any(rates)]
        if not any(rates) and primitive.mergeable:
            slopes[out] = 0
        elif out.shape or out.dtype.kind != "i" or not widened.isdisjoint(invars):
            continue
        elif isinstance(primitive, Convert) and out.dtype == INDEX:
            slopes[out] = rates[0]
            widened.add(out)
        elif primitive is masks.add:
            slopes[out] = sum(rates)
        elif primitive in (arithmetic.subtract, arithmetic.negative):
            slopes[out] = sum(rates[:-1]) - rates[-1]
        elif primitive is arithmetic.multiply and factors:
            slopes[out] = sum(rates) * factors[0]
        if abs(slopes.get(out, 0)) >= _STEEPEST:
            del slopes[out]
    return slopes


def _unwrapped(start: Var, makers: dict[Var, Equation]) -> Var:
    """`x`, if `start` is `select(x < 0, ..., x)`."""
    if (eqn := makers.get(start)) and eqn.primitive is masks.select:
        condition, _, x = eqn.invars
        test = makers.get(condition)
        if test and test.primitive is arithmetic.less and test.invars[0] is x:
            return x if test.invars[1].literal == 0 else start
    return start


def _unchecked(
    eqn: Equation,
    makers: dict[Var, Equation],
    slopes: dict[Var, int],
    needs: dict[Var, list[range]],
) -> Iterator[Equation]:
    """What stands for `eqn`, given the ranges that it adds to `needs`."""
    primitive, invars = eqn.primitive, list(eqn.invars)
    if isinstance(primitive, Check) and invars[0] in slopes:
        needs[invars[0]].append(primitive.allowed)
        return
    if isinstance(primitive, Gather | Scatter):
        positions = range(len(invars) - len(primitive.axes), len(invars))
        for _, _, last, position in primitive.moves(invars[0].shape, positions):
            if (start := _unwrapped(invars[position], makers)) in slopes and not start.shape:
                needs[start].append(range(last + 1))
                invars[position] = Var(start.type)
                yield Equation(InRange(), (start,), (invars[position],), eqn.source)
    yield eqn._replace(invars=tuple(invars))


def _later_steps(
    test: ClosedJaxpr, consts: Values, start: Values, strides: list[int | None]
) -> Value | None:
    """The steps after the first, if the loop counts by ones to a fixed bound. Otherwise None."""
    jaxpr, fixed = test.jaxpr, [*test.consts, *consts]
    last = jaxpr.eqns[-1] if jaxpr.eqns and not jaxpr.effectful else None
    if not last or last.primitive not in (arithmetic.less, arithmetic.less_equal):
        return None
    carried = dict(zip(jaxpr.invars[len(fixed) :], strides))
    slopes = _slopes(jaxpr, dict.fromkeys(jaxpr.invars[: len(fixed)], 0), carried)
    rates = [slopes.get(var) if var.literal is None else 0 for var in last.invars]
    if last.outvars != jaxpr.outvars or rates not in ([1, 0], [0, -1]):
        return None
    sides = inline(Jaxpr(jaxpr.invars, jaxpr.eqns[:-1], last.invars), [*fixed, *start])
    low, high = (convert(x, INDEX) for x in sides)
    # At the end of its type a counter wraps round, and such a loop never ends.
    counter = last.invars[rates.index(0) - 1]
    maker = next((eqn for eqn in jaxpr.eqns if counter in eqn.outvars), None)
    own = maker.invars[0] if maker and type(maker.primitive) is Convert else counter
    edges = np.iinfo(own.dtype)
    ends = (low <= high) & (low > edges.min) & (high < edges.max)
    return masks.select(ends, high - low - (last.primitive is arithmetic.less), INDEX.type(-1))
