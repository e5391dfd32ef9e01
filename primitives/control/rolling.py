"""Rolls up again what a loop in Python has unrolled, so that it compiles as quickly as a scan.

    b = mul a 1.5; c = sin b; d = mul c 2.5; e = sin d; ...
becomes
    scan(lambda x, k: sin(mul x k), a, [1.5, 2.5, ...])

This comes after every transform, and each step keeps its equations.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from functrans.compiler.program import without_collections
from functrans.core.interpret import applying_rules, cut
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr, Var
from functrans.core.source import inherited, line_of
from functrans.core.trace import Trace
from functrans.core.types import ArrayType, Value
from functrans.lowering.scalar import INDEX
from functrans.primitives.control.reversal import row
from functrans.primitives.control.scan import Scan
from functrans.primitives.movement.indexing import Gather, windows_at
from functrans.primitives.movement.layout import Concatenate, Slice
from functrans.transforms.primitives.reshaping import reshape

#: With fewer steps or equations, straight code compiles soon enough and runs fastest.
FEWEST_STEPS, FEWEST_EQUATIONS = 16, 400
#: Steps on larger arrays stay unrolled, since fusing across them saves passes over memory.
MAX_ELEMENTS = 1024
#: How many lengths of step are tried, and how far back a token says where its operands are made.
_PERIODS, _NEAR = 8, 16

#: What stands in one place of the body, at each step.
Column: TypeAlias = tuple[Var, ...]


@without_collections()
def rolled(jaxpr: Jaxpr) -> ClosedJaxpr:
    """The same function, with a scan for each long run of steps that are alike."""
    if len(jaxpr.eqns) < FEWEST_EQUATIONS or not (runs := dict(_runs(jaxpr.eqns))):
        return ClosedJaxpr(jaxpr, [])
    last_reads = {var: k for k, eqn in enumerate(jaxpr.eqns) for var in eqn.invars}
    last_reads.update(dict.fromkeys(jaxpr.outvars, len(jaxpr.eqns)))
    with Trace(compiling=True) as trace, applying_rules():
        values, start = _Values({var: trace.input(var) for var in jaxpr.invars}), 0
        while start < len(jaxpr.eqns):
            stop, period = runs.get(start, (start + 1, 0))
            eqns, start = jaxpr.eqns[start:stop], stop
            wanted = {v for eqn in eqns for v in eqn.outvars if last_reads.get(v, 0) >= stop}
            if period and (loop := _loop(eqns, period, wanted)) and values.can_feed(loop):
                values.bind_loop(loop)
            else:
                for eqn in eqns:
                    values.bind(eqn)
        return trace.finish(map(values.read, jaxpr.outvars))


def _tokens(eqns: Sequence[Equation]) -> Iterator[Hashable]:
    """They are equal for equations that one equation of a loop's body could stand for."""
    makers: dict[Var, int] = {}
    for number, (primitive, invars, outvars, source) in enumerate(eqns):
        kind: Hashable = primitive if primitive.mergeable else id(primitive)
        if type(primitive) is Slice and all(span.step > 0 for span in primitive.ranges):
            # Where it starts may differ: see `_alike`.
            kind = tuple([span.step for span in primitive.ranges])
        elif not type(primitive).__module__.startswith("functrans."):
            # A user's rule may ask for the value of a constant.
            kind = kind, *[var.literal for var in invars]
        # An error has to name its own line.
        line = primitive.effectful and source and (source[0].co_filename, line_of(source))
        reads = [min(number - makers.get(var, -_NEAR), _NEAR) for var in invars]
        yield kind, line, *reads, *[var.type for var in invars + outvars]
        makers.update(dict.fromkeys(outvars, number))


def _runs(eqns: Sequence[Equation]) -> Iterator[tuple[int, tuple[int, int]]]:
    """Where each run of repeating tokens starts, then where it stops and its period."""
    last: dict[Hashable, int] = {}
    tokens, gaps = np.arange(len(eqns)), Counter[int]()
    for number, token in enumerate(_tokens(eqns)):
        if (before := last.get(token)) is not None:
            tokens[number] = tokens[before]
            gaps[number - before] += number - before
        last[token] = number
    is_free = np.ones(len(eqns), bool)
    for period in sorted(period for period, _ in gaps.most_common(_PERIODS)):
        repeats = (tokens[:-period] == tokens[period:]) & is_free[:-period] & is_free[period:]
        edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).tolist()
        for start, end in zip(edges[::2], edges[1::2]):
            steps = (end - start) // period
            if steps >= FEWEST_STEPS and steps * period >= FEWEST_EQUATIONS:
                is_free[start : (stop := start + steps * period)] = False
                yield start, (stop, period)


class _Loop(NamedTuple):
    scan: Scan
    consts: list[Var]
    start: list[Var]
    xs: list[Column]
    #: What each result stands for: the last step's value for a carry, or else a column.
    finals: list[Var | None]
    ys: list[Column]


def _alike(place: Sequence[Equation]) -> Sequence[Equation]:
    """Equations with one token, given one primitive. Slices that move become gathers."""
    if all(eqn.primitive == place[0].primitive for eqn in place):
        return place
    gathers = []
    for eqn in place:
        spans = dict(enumerate(cast(Slice, eqn.primitive).ranges))
        starts = (Var(ArrayType((), INDEX), INDEX.type(span.start)) for span in spans.values())
        gathers.append(eqn._replace(primitive=windows_at(spans), invars=(*eqn.invars, *starts)))
    return gathers


def _loop(eqns: Sequence[Equation], period: int, wanted: set[Var]) -> _Loop | None:
    """None unless each step reads of the steps before it as every other step does."""
    places = [_alike(eqns[k::period]) for k in range(period)]
    results = [column for place in places for column in zip(*(eqn.outvars for eqn in place))]
    made = {var: (column, step) for column in results for step, var in enumerate(column)}
    length = len(places[0])
    consts: dict[Var, Var] = {}
    xs: dict[Column, Var] = {}
    #: Each carry, by what it holds at each step, with the value that replaces it.
    carries: dict[Column, tuple[Var, Var]] = {}

    def inside(column: Column) -> Var | None:
        first, (maker, step) = column[0], made.get(column[-1], (None, 0))
        if maker is None:
            if any(var in made for var in column):
                return None
            if first.literal is not None and _are_equal(column):
                return first
            if len(set(column)) == 1:
                return consts.setdefault(first, Var(first.type))
            return xs.setdefault(column, Var(first.type))
        if not (lag := length - 1 - step):
            return first if column == maker else None
        if first in made or lag > 4 or not (following := inside((*column[1:], maker[step + 1]))):
            return None
        return carries.setdefault(column, (Var(first.type), following))[0]

    body = []
    for place in places:
        invars = [inside(column) for column in zip(*(eqn.invars for eqn in place))]
        is_large = any(var.type.size > MAX_ELEMENTS for var in place[0].outvars)
        if None in invars or (is_large and not place[0].primitive.reuses):
            return None
        body.append(place[0]._replace(invars=tuple(filter(None, invars))))
    outputs = [following for _, following in carries.values()]
    finals = [made[var][0][-1] if var in made else None for var in outputs]
    wanted = wanted.difference(finals)
    ys = [column for column in results if not wanted.isdisjoint(column)]
    if not carries or any(column[0].type.size > MAX_ELEMENTS for column in (*xs, *ys)):
        return None
    inputs = [*consts.values(), *(var for var, _ in carries.values()), *xs.values()]
    jaxpr = Jaxpr(inputs, body, [*outputs, *(column[0] for column in ys)])
    scan = Scan(jaxpr, len(consts), len(carries), length, reverse=False)
    return _Loop(scan, [*consts], [column[0] for column in carries], [*xs], finals, ys)


def _are_equal(column: Column) -> bool:
    return len({var.literal is not None and var.literal.tobytes() for var in column}) == 1


class _Values:
    """What each variable of the old jaxpr has become: a value, or a row of a loop's result."""

    def __init__(self, values: dict[Var, Value]) -> None:
        self._values = values
        self._stacks: list[Value] = []
        self._rows: dict[Var, tuple[int, int]] = {}

    def read(self, var: Var) -> Value:
        if var in self._rows:
            stack, step = self._rows[var]
            return row(self._stacks[stack], INDEX.type(step))
        return self._values[var] if var.literal is None else var.literal

    def can_feed(self, loop: _Loop) -> bool:
        """Separate arrays would have to be copied into a stack, in as much code as is saved."""
        loose = sum(var.literal is None and var not in self._rows for x in loop.xs for var in x)
        return 8 * loose <= loop.scan.length * len(loop.scan.body.eqns)

    def _stacked(self, column: Column) -> Value:
        if all(var.literal is not None for var in column):
            return np.array([var.literal for var in column])
        parts = []
        for stack, group in groupby(column, lambda var: self._rows.get(var, (None,))[0]):
            if stack is None:
                parts += [reshape(self.read(var), (1, *var.shape)) for var in group]
            else:
                steps = np.array([self._rows[var][1] for var in group], INDEX)
                rows = Gather((0,), (1,))(self._stacks[stack], steps)
                parts.append(reshape(rows, (len(steps), *column[0].shape)))
        return Concatenate(0)(*parts)

    def bind(self, eqn: Equation) -> None:
        inherited.set(eqn.source)
        results = eqn.primitive(*map(self.read, eqn.invars))
        self._values.update(zip(eqn.outvars, eqn.primitive.as_list(results)))

    def bind_loop(self, loop: _Loop) -> None:
        operands = *map(self.read, loop.consts + loop.start), *map(self._stacked, loop.xs)
        finals, stacks = cut(loop.scan(*operands), len(loop.start))
        self._values.update((var, x) for var, x in zip(loop.finals, finals) if var)
        for column, stack in zip(loop.ys, stacks):
            self._rows.update((var, (len(self._stacks), step)) for step, var in enumerate(column))
            self._stacks.append(stack)
