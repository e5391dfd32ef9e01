"""Fusion: decides which values are stored, and which loops compute them.

    a = exp x; b = mul a y; c = sum b
becomes
    for i in 0..n: c[0] += exp(x[i]) * y[i]

Equations are visited last to first, so that all readers of a value are known when it is reached.
Each reader has left a request: a placeholder for the element at some position, in some nest.
The value either answers them with its formula, which makes requests of its operands in turn, or
is stored by an earlier step. Steps are numbered as they are made, so a higher number runs sooner.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Iterable, Sequence, Set

from functrans.compiler.schedule.steps import (
    Access,
    Block,
    Buffer,
    Call,
    Copy,
    Loop,
    Nest,
    Parts,
    Share,
    Sink,
    Step,
    Switch,
    arena_for,
)
from functrans.core.in_place import is_large, reads_first, replaced_behind, viewed
from functrans.core.jaxpr import Equation, Jaxpr, Var
from functrans.core.types import Shape
from functrans.lowering.index import (
    Affine,
    Counter,
    Index,
    Lookup,
    Position,
    flat_offset,
    lookups,
    terms_of,
)
from functrans.lowering.plans import (
    Alias,
    Branch,
    Map,
    Plan,
    Reduction,
    Repeat,
    Routine,
    Spread,
    Updates,
    combined,
    read_broadcast,
    unrolled_axes,
)
from functrans.lowering.scalar import Element, Expr, Pair, constant, part_dtype, parts

#: What a stored element costs, in instructions, if the array stays in the nearest caches.
STORE_COST = 3
#: What it costs in an array of more than so many bytes: in the outer caches, and in main memory.
FAR_STORE_COSTS = {2**17: 8, 2**21: 16, 2**24: 48}
#: What a stored truth value costs to read: it is loaded, widened and compared.
MASK_LOAD_COST = 3
#: What one more loop nest costs, in instructions.
NEST_COST = 100
#: From this cost on, a formula of more than so many elements gets a loop, however short its axes.
HEAVY_COST, FEWEST_LANES = 16, 4
#: How many instructions may be written out again, to avoid storing a value.
REPEATED_CODE = 200
#: How many steps back a result looks for loops to share, and how many sinks may share them.
REACH, MAX_SINKS = 6, 32


class _Operand:
    __slots__ = ("dtype", "fusion", "shape", "var")

    def __init__(self, fusion: _Fusion, var: Var) -> None:
        self.fusion, self.var = fusion, var
        self.shape, self.dtype = var.type

    def __getitem__(self, position: Position) -> Element:
        if self.var.literal is not None or 0 in self.shape:
            return constant(0 if self.shape else self.var.literal, self.dtype)
        requests, key = self.fusion.requests[self.var], (self.fusion.reader, position)
        if key not in requests:
            part = part_dtype(self.dtype)
            blank = Expr("request", (), part)
            requests[key] = blank if part == self.dtype else Pair(blank, Expr("request", (), part))
        return requests[key]


def _answer(request: Element, value: Element) -> None:
    for blank, part in zip(parts(request), parts(value)):
        blank.op, blank.args = "same", (part,)


def _offsets(buffer: Buffer, position: Position) -> list[Index]:
    type_, cut = buffer.type, len(position) - buffer.leading
    offset = flat_offset(position[cut:] + position[:cut], type_.shape[cut:] + type_.shape[:cut])
    return [offset * 2, offset * 2 + 1] if type_.dtype.kind == "c" else [offset]


def _loop_axes(shape: Shape, flat: bool) -> list[int]:
    """The axes that get a loop. A `flat` array's loops will merge, so short axes do no harm."""
    looped = len(shape) - unrolled_axes(shape)
    return [axis for axis in range(len(shape) if flat and looped else looped) if shape[axis] > 1]


def _points(shape: Shape, axes: Sequence[int], nest: Nest) -> list[Position]:
    """The positions that one iteration of `nest` covers."""
    choices: list[Iterable[Index]] = [range(extent) for extent in shape]
    for axis, counter in zip(axes, nest.counters):
        choices[axis] = [Affine({counter: 1})]
    return list(itertools.product(*choices))


def _terms(position: Position) -> set[Counter | Lookup]:
    return {term for index in position for term in terms_of(index)}


def _evaluations(nest: Nest, position: Position) -> int:
    """How often the element at `position` would be computed in `nest`, in full vectors' worth."""
    if not (terms := _terms(position)):
        return 1
    if not terms.issubset(nest.counters[:-1]):
        return math.prod(nest.extents)
    # It is hoisted out of the inner loops, but then computed one lane at a time.
    return 4 * math.prod(nest.extents[: max(map(nest.counters.index, terms)) + 1])


def _has_room(nest: Nest) -> bool:
    return not (nest.alone or nest.is_full or (nest.counters and len(nest.sinks) >= MAX_SINKS))


class _Fusion:
    def __init__(self, jaxpr: Jaxpr, writable: Set[Var], schedule: Callable[..., Block]) -> None:
        self.jaxpr, self.schedule = jaxpr, schedule
        self.behind, self.roots = replaced_behind(jaxpr), viewed(jaxpr)
        self.writable, self.read_only = writable, set(jaxpr.invars) - writable
        self.steps: list[Step] = []
        self.numbers: dict[Step, int] = {}
        #: The nest that the formula being called is for.
        self.reader = Nest(())
        self.equation: Equation | None = None
        self.requests: dict[Var, dict[tuple[Nest, Position], Element]]
        self.requests = collections.defaultdict(dict)
        #: For a value that must be in memory, the first step that needs it there.
        self.needed = dict.fromkeys(jaxpr.outvars, -1)
        #: For a value that an update starts from, the step that takes its memory over.
        self.overwritten: dict[Var, int] = {}
        self.uses = collections.Counter(var for eqn in jaxpr.eqns for var in eqn.invars)
        #: The values that are made by adding into an array.
        self.accumulations: set[Var] = set()
        #: For one that is only added to again: the first reader of the total, and the first adder.
        self.continued: dict[Var, tuple[int, int]] = {}
        self.buffers: dict[Var, Buffer] = {}
        #: For each formula, the instructions that one more evaluation of an element would take.
        self.weights: dict[Var, float] = {}
        #: The formulas that read some array at other positions than their own.
        self.rearranged: set[Var] = set()

    def run(self) -> None:
        planned = []
        for eqn, dying in zip(self.jaxpr.eqns, self.jaxpr.last_uses):
            if eqn.primitive.effectful or any(0 not in var.shape for var in eqn.outvars):
                plan = eqn.primitive.lower(*[_Operand(self, var) for var in eqn.invars])
                if isinstance(plan, Updates) and plan.formula:
                    plan = plan if self.can_update(eqn, plan, dying) else plan.formula
                self.estimate(eqn, plan)
                planned.append((eqn, plan))
        for eqn, plan in reversed(planned):
            if eqn.primitive.effectful or any(map(self.is_read, eqn.outvars)):
                self.place(eqn, plan)
        for var in self.jaxpr.invars:
            self.answer_from_memory(var)
        for var in [var for var in self.needed if var.literal is not None]:
            self.fill(self.buffer(var), var, len(self.steps) - 1)

    def can_update(self, eqn: Equation, plan: Updates, dying: Sequence[Var]) -> bool:
        """Whether the array that `plan` starts from is in memory that nothing else will read."""
        assert plan.initial is not None
        old = eqn.invars[plan.initial]
        others = (var for position, var in enumerate(eqn.invars) if position != plan.initial)
        is_read = any(self.roots.get(old, old) in self.behind.get(var, ()) for var in others)
        is_ours = old in dying and old not in self.weights and old not in self.read_only
        return is_ours and not is_read and old.type.size > 64

    def estimate(self, eqn: Equation, plan: Plan) -> None:
        if isinstance(plan, Updates) and all(write.combine == "add" for write in plan.writes):
            self.accumulations.update(eqn.outvars if plan.writes else ())
        if isinstance(plan, Alias) and plan.element:
            plan = Map(plan.element, aligned=True)
        if not isinstance(plan, Map):
            return
        (out,), weight = eqn.outvars, plan.cost
        for var in set(eqn.invars):
            if var.literal is None and (var.shape or not out.shape):
                # An operand that is costly and shared will be stored, whatever this value does.
                own = self.weights.get(var, 1)
                shared = self.uses[var] > eqn.invars.count(var)
                stored = (shared and own > STORE_COST + 1) or var.type.size < out.type.size
                weight += plan.reads * (min(own, 1) if stored else own)
                if not plan.aligned or var in self.rearranged:
                    self.rearranged.add(out)
        self.weights[out] = min(weight, 1e6)

    def is_read(self, var: Var) -> bool:
        return var in self.needed or var in self.requests or var in self.continued

    def buffer(self, var: Var) -> Buffer:
        if var not in self.buffers:
            self.buffers[var] = Buffer(var.type)
        return self.buffers[var]

    def first_reader(self, var: Var) -> int:
        readers = (self.numbers[nest] for nest, _ in self.requests.get(var, ()))
        return max(self.needed.get(var, -1), *readers, -1)

    def add(self, step: Step) -> int:
        self.numbers[step] = len(self.steps)
        self.steps.append(step)
        self.credit(step)
        return self.numbers[step]

    def credit(self, step: Step) -> None:
        if self.equation:
            step.equations[id(self.equation)] = self.equation

    def stored(self, var: Var, step: int) -> Buffer:
        """The buffer of `var`, which must be filled before `step`."""
        self.needed[var] = max(self.needed.get(var, -1), step)
        return self.buffer(var)

    def answer_from_memory(self, var: Var) -> None:
        for (_, position), request in self.requests.pop(var, {}).items():
            for blank, offset in zip(parts(request), _offsets(self.buffer(var), position)):
                blank.op, blank.args = "load", lookups(offset)
                blank.info = Access(self.buffer(var), offset)

    def nest_for(
        self,
        shape: Shape,
        before: int,
        *,
        flat: bool = False,
        alone: bool = False,
        whole: bool = False,
    ) -> tuple[Nest, list[Position]]:
        """Loops over `shape` that run before the step `before`, and the points of one iteration.

        With `whole`, even short axes get loops.
        """
        axes = [k for k, n in enumerate(shape) if n > 1] if whole else _loop_axes(shape, flat)
        extents = tuple(shape[axis] for axis in axes)
        recent = () if alone else self.steps[max(before + 1, len(self.steps) - REACH) :]
        for nest in reversed(recent):
            if isinstance(nest, Nest) and _has_room(nest) and nest.extents == extents:
                self.reader = nest
                break
        else:
            self.add(fresh := Nest(tuple(map(Counter, extents)), alone))
            self.reader = fresh
        return self.reader, _points(shape, axes, self.reader)

    def sink(
        self,
        buffer: Buffer,
        position: Position,
        value: Element,
        combine: str | None = None,
        *,
        fresh: bool = False,
    ) -> None:
        if type(value) is Pair and combine not in (None, "add"):
            raise NotImplementedError(f"a complex {combine} over many elements cannot be compiled")
        self.credit(self.reader)
        for offset, part in zip(_offsets(buffer, position), parts(value)):
            self.reader.sinks.append(Sink(buffer, offset, part, combine, fresh))

    def fill(self, buffer: Buffer, source: Var, before: int) -> None:
        operand = _Operand(self, source)
        for point in self.nest_for(buffer.type.shape, before, flat=True)[1]:
            self.sink(buffer, point, read_broadcast(operand, point))

    def start_as(self, buffer: Buffer, source: Var, before: int) -> None:
        """Give `buffer` the contents of `source`. If nothing else needs them, none are copied."""
        if not buffer.type.size:
            return
        is_constant = source.literal is not None or self.weights.get(source) == 0
        if is_constant or source.shape != buffer.type.shape:
            self.fill(buffer, source, before)
        else:
            number = self.add(Copy(self.buffer(source), buffer))
            self.overwritten[self.roots.get(source, source)] = number
            self.stored(source, number)

    def place(self, eqn: Equation, plan: Plan) -> None:
        self.equation = eqn
        if isinstance(plan, Map):
            self.place_formula(eqn, plan)
        elif isinstance(plan, Alias):
            self.place_alias(eqn, plan)
        elif isinstance(plan, Reduction):
            self.place_reduction(eqn, plan)
        elif isinstance(plan, Updates):
            self.place_updates(eqn, plan)
        else:
            self.place_call(eqn, plan)
        for var in eqn.outvars:
            self.answer_from_memory(var)

    def inline(self, var: Var, element: Callable[[Position], Element], cost: float = 0) -> None:
        for (nest, position), request in self.requests.pop(var, {}).items():
            self.reader = nest
            nest.code += cost
            self.credit(nest)
            _answer(request, element(position))

    def is_worth_storing(self, var: Var, plan: Map) -> bool:
        load = MASK_LOAD_COST if var.dtype == bool else 1
        requests, size, weight = self.requests[var], var.type.size, self.weights[var] - load
        if weight <= 0 or (not plan.cost and len(requests) <= REPEATED_CODE):
            return False
        if (len(requests) - 16) * weight > REPEATED_CODE or any(n.is_full for n, _ in requests):
            return True
        extra = sum(itertools.starmap(_evaluations, requests)) - size
        if not _loop_axes(var.shape, False):
            return extra > 0
        far = (cost for nbytes, cost in FAR_STORE_COSTS.items() if var.type.nbytes > nbytes)
        store = max(far, default=STORE_COST)
        return extra * weight > store * size + NEST_COST

    def wants_lanes(self, var: Var, plan: Map) -> bool:
        """Whether a tiny array takes so long, one element at a time, that vectors repay a store."""
        if plan.cost < HEAVY_COST or _loop_axes(var.shape, False):
            return False
        singly = {position for nest, position in self.requests[var] if not nest.counters}
        return (var.type.size if var in self.needed else len(singly)) > FEWEST_LANES

    def is_spread_over_a_carry(self, var: Var, source: Var) -> bool:
        """Whether it is a sliver of a carry, broadcast over loops that may write the next carry."""
        root = self.roots.get(source, source)
        if root not in self.writable or not is_large(root) or 16 * var.type.size > root.type.size:
            return False
        return any(
            math.prod(nest.extents) >= root.type.size and not _terms(at).issuperset(nest.counters)
            for nest, at in self.requests[var]
        )

    def place_formula(self, eqn: Equation, plan: Map) -> None:
        (var,), before = eqn.outvars, self.needed.get(eqn.outvars[0], -1)
        # A small read of an array that is then updated goes first, so the update can be in place.
        for source in (old for v in eqn.invars for old in self.behind.get(v, (v,))):
            if source in self.overwritten and 2 * var.type.size <= source.type.size:
                before = max(before, self.overwritten[source])
                self.stored(var, before)
        if eqn.primitive.picks and self.is_spread_over_a_carry(var, eqn.invars[0]):
            self.stored(var, before)
        whole = self.wants_lanes(var, plan)
        if not (whole or var in self.needed or self.is_worth_storing(var, plan)):
            self.inline(var, plan.element, plan.cost)
            return
        first, requests = self.first_reader(var), self.requests[var]
        points = self.points_in_reader(var, first) if first > before and not whole else None
        if points is None:
            flat = var not in self.rearranged
            _, points = self.nest_for(var.shape, first, flat=flat, whole=whole)
        self.reader.code += plan.cost * len(points)
        if len(points) > 1:
            self.choose_layout(var)
        for point in points:
            self.sink(self.buffer(var), point, value := plan.element(point))
            if (request := requests.pop((self.reader, point), None)) is not None:
                _answer(request, value)

    def choose_layout(self, var: Var) -> None:
        """If all readers name the components along the short axes, store each one on its own."""
        short = unrolled_axes(var.shape)
        positions = (position for _, position in self.requests[var])
        is_regular = lambda at: not any(map(lookups, at)) and not any(map(terms_of, at[-short:]))
        if short and var not in self.needed and all(map(is_regular, positions)):
            self.buffer(var).leading = short

    def points_in_reader(self, var: Var, number: int) -> list[Position] | None:
        """The points at which the first reader can store `var`, if it reads only those."""
        nest = self.steps[number]
        assert isinstance(nest, Nest)
        wanted = {position for reader, position in self.requests[var] if reader is nest}
        for flat in () if nest.is_full else (False, True):
            axes = _loop_axes(var.shape, flat)
            fits = tuple(var.shape[axis] for axis in axes) == nest.extents
            if fits and wanted.issubset(points := _points(var.shape, axes, nest)):
                self.reader = nest
                return points
        return None

    def place_alias(self, eqn: Equation, plan: Alias) -> None:
        (var,) = eqn.outvars
        if plan.element:
            self.inline(var, plan.element)
        if self.is_read(var):
            self.buffer(var).home = self.stored(eqn.invars[0], self.first_reader(var))

    def place_reduction(self, eqn: Equation, plan: Reduction) -> None:
        (var,), write = eqn.outvars, plan.write
        assert write.combine
        flat = var.type.size == 1 and self.rearranged.isdisjoint(eqn.invars)
        _, points = self.nest_for(write.domain, self.first_reader(var), flat=flat, alone=plan.alone)
        terms: dict[Position, Element] = {}
        for position, term in map(write.item, points):
            known = terms.get(position)
            terms[position] = term if known is None else combined(write.combine, known, term)
        if len(terms) > 1:
            self.choose_layout(var)
        for position, term in terms.items():
            self.sink(self.buffer(var), position, term, write.combine, fresh=True)

    def place_updates(self, eqn: Equation, plan: Updates) -> None:
        (var,) = eqn.outvars
        before, earliest = self.continued.get(var) or (self.first_reader(var),) * 2
        for write in plan.writes:
            if 0 not in write.domain:
                nest, points = self.nest_for(write.domain, before)
                earliest = max(earliest, self.numbers[nest])
                for position, value in map(write.item, points):
                    self.sink(self.buffer(var), position, value, write.combine)
        if plan.initial is None:
            return
        source = eqn.invars[plan.initial]
        if (
            {var, source} <= self.accumulations
            and self.uses[source] == 1
            and source not in self.needed
        ):
            # Additions commute, so those that made the source may share loops with these.
            self.buffers[source], self.continued[source] = self.buffer(var), (before, earliest)
        else:
            self.start_as(self.buffer(var), source, earliest)

    def place_call(self, eqn: Equation, plan: Routine | Repeat | Branch | Spread) -> None:
        outputs, number = [self.buffer(var) for var in eqn.outvars], len(self.steps)
        reuses = plan.reuses if isinstance(plan, Routine) else {}
        if isinstance(plan, Repeat):
            reuses = dict(enumerate(range(len(eqn.invars) - len(outputs), len(eqn.invars))))
        if isinstance(plan, Branch):
            reuses = {output: position + 1 for output, position in plan.reuses.items()}
        if isinstance(plan, Routine):
            outputs += map(Buffer, plan.scratch)
        reused = {operand: outputs[output] for output, operand in reuses.items()}
        inputs = [reused.get(k) or self.stored(var, number) for k, var in enumerate(eqn.invars)]
        if isinstance(plan, Routine):
            self.add(Call(plan, inputs, outputs))
        elif isinstance(plan, Repeat):
            test, body = self.schedule(plan.test), self.schedule(plan.body, reuses, is_body=True)
            carries = enumerate(body.outputs, len(inputs) - len(outputs))
            twins = {k: Buffer(out.type) for k, out in carries if out is not body.inputs[k]}
            self.add(Loop(test, body, inputs, arena_for([test, body]), twins, plan.is_hot))
        elif isinstance(plan, Spread):
            cut = zip(inputs + outputs, [*plan.is_cut, *(True for _ in outputs)])
            arrays = [Share(x, flag * x.type.nbytes // plan.count) for x, flag in cut]
            self.add(Parts.of(self.schedule(plan.body), plan.count, arrays))
        else:
            cases = [self.schedule(case, plan.reuses) for case in plan.cases]
            self.add(Switch(inputs[0], cases, inputs[1:], outputs, arena_for(cases)))
        for operand, buffer in reused.items():
            self.start_as(buffer, eqn.invars[operand], number)


def fuse(jaxpr: Jaxpr, writable: Iterable[int], schedule: Callable[..., Block]) -> Block:
    """The steps of an expanded jaxpr. `schedule` makes the finished block of an inner one."""
    fusion = _Fusion(reads_first(jaxpr), {jaxpr.invars[k] for k in writable}, schedule)
    fusion.run()
    inputs, outputs = ([*map(fusion.buffer, vs)] for vs in (jaxpr.invars, jaxpr.outvars))
    return Block(fusion.steps[::-1], inputs, outputs)
