"""The series of a primitive's results, derived from its JVP rule.

Let D multiply each coefficient by its degree. It is a derivative, so `y = f(x)` has
`Dy = jvp(f)(x, Dx)`. Dx has no constant term, so a coefficient of Dy needs only earlier
coefficients of the slopes in that rule. The slopes are made by primitives too, which get the same
treatment until no new one appears:

    y = sin(x)    becomes    Dy = Dx * c,  where  c = cos(x),  Dc = Dx * -y

What is left is linear, or a product, which convolves, or a quotient, which is solved for, or a
loop, which carries whole series.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import compress
from typing import Any

from functrans.core.interpret import interpret, merge, partition
from functrans.core.jaxpr import Equation, Jaxpr
from functrans.core.primitive import Mapped, Primitive
from functrans.core.pruning import without_effects
from functrans.core.trace import adopt
from functrans.core.types import Flags, Value, Values, is_inexact, type_of
from functrans.primitives.calls.composite import Composite
from functrans.primitives.calls.custom import CustomCall, CustomLinear
from functrans.primitives.calls.staging import identity
from functrans.primitives.control.reach import Reached, tangent_flags, unknown_flags
from functrans.primitives.pointwise.arithmetic import SeriesOrder
from functrans.series.bases import Basis, Series, Term, Terms, Turn, added
from functrans.series.rewrites import Vanishing, rewritten
from functrans.series.rules import Node, Rule, is_linear, one_equation, traced, value_of
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import reshape, zeros


class NoRecurrence(Exception):
    """A JVP rule does more to a tangent than to multiply it, divide it or solve for it."""


@dataclass(eq=False)
class Step:
    """Gives a term of each of `results` from the turn and the same term of each of `operands`."""

    results: Sequence[Node]
    operands: Sequence[Node]
    compute: Callable[..., Sequence[Term]]

    def take(self, turn: Turn) -> None:
        terms = self.compute(turn, *(turn.terms[x] for x in self.operands))
        turn.terms.update(zip(self.results, terms))


class System:
    """The steps that give one term of every node, for one primitive and all that its rule needs."""

    def __init__(self, basis: Basis, carry: Callable[[Primitive, Values], Values]) -> None:
        #: `carry` runs a loop or a branch on whole series.
        self.basis, self.carry = basis, carry
        self.steps: list[Step] = []
        #: The nodes that need no recurrence, with all their terms.
        self.known: dict[Hashable, Terms] = {}
        #: The nodes whose earlier terms are read.
        self.recalled: dict[Hashable, Value] = {}
        self._seen: dict[Hashable, Any] = {}
        self._pending: deque[tuple[int, Rule, list[Node]]] = deque()
        #: How many derivatives away from the first primitive the present one is.
        self._depth = 0

    def solve(self, primitive: Primitive, operands: Values) -> list[Value]:
        nodes = {x: Node(x.value, x.mask) for x in operands if type(x) is Series}
        self.known |= {node: x.terms for x, node in nodes.items()}
        results = self._apply(primitive, [nodes[x] if type(x) is Series else x for x in operands])
        while self._pending:
            self._depth, rule, unknowns = self._pending.popleft()
            self._integrate(rule, unknowns)
        if wanted := [y for y in results if type(y) is Node and y not in self.known]:
            self.known.update(zip(wanted, self._recur(wanted)))
        moves = lambda y: type(y) is Node and any(t is not None for t in self.known[y])
        return [
            Series(y.value, self.known[y], y.mask) if moves(y) else value_of(y) for y in results
        ]

    def _recur(self, wanted: list[Node]) -> list[Terms]:
        makers = {node: step for step in self.steps for node in step.results}
        needs = {step: [makers[x] for x in step.operands if x in makers] for step in self.steps}
        try:
            ordered = list(TopologicalSorter(needs).static_order())
        except CycleError:
            raise NoRecurrence from None

        def advance(turn: Turn) -> None:
            for step in ordered:
                step.take(turn)

        return self.basis.in_turn(advance, self.known, wanted, self.recalled)

    def _termwise(self, step: Step) -> None:
        """Add a step that reads no earlier terms. If its operands are known, so are its results."""
        if all(x in self.known for x in step.operands):
            given = {x: self.known[x] for x in step.operands}
            self.known.update(zip(step.results, self.basis.at_once(step.take, given, step.results)))
        else:
            self.steps.append(step)

    def _run(self, jaxpr: Jaxpr, operands: Values) -> list[Value]:
        def apply(eqn: Equation, operands: Values) -> Any:
            results = self._apply(eqn.primitive, operands)
            return results if eqn.primitive.multiple else results[0]

        return interpret(jaxpr, operands, apply)

    def _call(self, function: Callable[..., Any], operands: Values) -> list[Value]:
        varied = [type(x) is Node for x in operands]
        fixed, nodes = partition(varied, operands)
        on_nodes = lambda *xs: function(*map(adopt, merge(varied, fixed, xs)))
        jaxpr, consts = traced(on_nodes, [x.value for x in nodes])
        return self._run(jaxpr, [*consts, *nodes])

    def _apply(self, primitive: Primitive, operands: Values) -> list[Value]:
        if Node not in map(type, operands):
            return primitive.as_list(primitive(*operands))
        # A custom rule that calls its own function gets a new primitive each time.
        name = (primitive.origin, primitive.body) if type(primitive) is CustomCall else primitive
        key = (name, *(x if type(x) is Node else identity(x) for x in operands))
        if key not in self._seen:
            self._seen[key] = operands, self._define(primitive, operands)
        return self._seen[key][1]

    def _define(self, primitive: Primitive, operands: Values) -> list[Value]:
        values, varied = [*map(value_of, operands)], [type(x) is Node for x in operands]
        tangents = [type(x) is Node and x.is_tangent for x in operands]
        types = primitive.as_list(primitive.result_type(*map(type_of, values)))
        if not any(map(is_inexact, types)):
            return primitive.as_list(primitive(*values))
        if isinstance(primitive, Composite | CustomLinear):
            return self._call(primitive.expand, operands)
        if type(primitive) is CustomCall:
            if any(tangents) and tangents != varied:
                # As in reverse mode, a rule that applies its function to tangents gets the body.
                _require_linear(primitive.body, tangents)
                return self._run(primitive.body, operands)
        elif primitive.jaxprs:
            return self._loop(primitive, operands, varied, tangents)
        if type(primitive) is SeriesOrder:
            return [primitive(*values) + self.basis.order]
        if type(primitive) is Vanishing:
            return [self._by_degree(_zero_below, *values[1:], operands[0], Node(values[0]))]
        if other := rewritten(primitive, self.basis, values, varied):
            (y,) = self._call(lambda *xs: [other(*xs)], operands)
            if type(y) is not Node:
                return [primitive(*values)]
            # Another formula would round the value in another way.
            return [self._copy(y, Node(primitive(*values), y.mask, y.is_tangent))]
        return self._derive(Rule(primitive, operands), any(tangents))

    def _derive(self, rule: Rule, on_tangent: bool) -> list[Value]:
        pairs = compress(zip(rule.results, rule.masks), rule.moves)
        results, everything = [Node(*pair, on_tangent) for pair in pairs], range(len(rule.nodes))
        # A custom rule need not be the derivative of anything, so its form tells nothing.
        is_custom = type(rule.primitive) is CustomCall
        if not results:
            pass
        elif self.basis.order == 1 or (on_tangent if is_custom else rule.is_affine(*everything)):
            linear = rule.linear
            self._termwise(Step(results, rule.nodes, lambda _, *terms: linear(*terms)))
        elif rule.primitive.inverts:
            self._divide(rule, *results)
        elif len(everything) == 2 and not is_custom and all(map(rule.is_affine, everything)):
            self._multiply(rule, results)
        elif on_tangent:
            raise NoRecurrence
        elif self._depth < self.basis.order:
            self._pending.append((self._depth + 1, rule, results))
        else:
            # Each derivative further out is needed to one degree less, and this one to none.
            return rule.results
        return merge(rule.moves, partition(rule.moves, rule.results)[0], results)

    def _multiply(self, rule: Rule, results: list[Node]) -> None:
        (a, b), linear, product = rule.nodes, rule.linear, rule.mixed()
        # The newest term of one factor meets the value of the other, which a tangent lacks.
        reads = Reached([not b.is_tangent, not a.is_tangent])

        def compute(turn: Turn, *terms: Term) -> list[Term]:
            ends = linear(*reads.in_place(terms))
            return list(map(added, turn.convolve(product, a, b) or [None] * len(ends), ends))

        self.recalled |= {a: a.value, b: b.value}
        self.steps.append(Step(results, list(compress(rule.nodes, reads)), compute))

    def _divide(self, rule: Rule, y: Node) -> None:
        """`y - y0` is exactly the JVP at the first values, with the whole series `y` for `out`."""

        def change(out: Value, *slopes: Value) -> list[Value]:
            primals, tangents = rule.operands(rule.values, slopes)
            if not rule.primitive.takes_masks:
                tangents = list(map(masks.applied, tangents))
            return [masks.applied(rule.primitive.tangent(out, primals, tangents))]

        changes = [self._copy(x, Node(zeros(x.value), is_tangent=True)) for x in rule.nodes]
        self._copy(self._call(change, [y, *changes])[0], y)

    def _loop(
        self, loop: Primitive, operands: Values, varied: Flags, tangents: Flags
    ) -> list[Value]:
        """A loop or a branch in a rule. If its operands are unknown, each turn runs it again."""
        values, nodes = [*map(value_of, operands)], [*compress(operands, varied)]
        alone, quiet = one_equation(loop, values), without_effects(loop)
        flags = zip(loop(*values), tangent_flags(alone, varied), unknown_flags(alone, tangents))
        results = [Node(y, None, is_tangent) if moves else y for y, moves, is_tangent in flags]

        def run(terms_of: Callable[[Node], Terms]) -> dict[Hashable, Terms]:
            series = [Series(x.value, terms_of(x)) if type(x) is Node else x for x in operands]
            pairs = zip(results, self.carry(quiet, series))
            return {y: self.basis.filled(x).terms for y, x in pairs if type(y) is Node}

        def compute(made: list[Node], turn: Turn, *_: Term) -> list[Term]:
            found = run(turn.so_far)
            return [turn.pick(found[y]) for y in made]

        if all(x in self.known for x in nodes):
            self.known |= run(self.known.__getitem__)
            return results
        self.recalled |= {x: x.value for x in nodes}
        # As in a product, the newest term of a tangent needs the newest only of other tangents.
        for kind in (False, True):
            if made := [y for y in results if type(y) is Node and y.is_tangent == kind]:
                reads = [x for x in nodes if x.is_tangent == kind]
                self.steps.append(Step(made, reads, partial(compute, made)))
        return results

    def _copy(self, source: Node, target: Node) -> Node:
        """Give `target` the terms of `source`."""
        self._termwise(Step([target], [source], lambda _, term: [term]))
        return target

    def _integrate(self, rule: Rule, results: list[Node]) -> None:
        count, slopes = len(rule.nodes), []
        _require_linear(rule.jaxpr, [False] * (len(rule.consts) + count) + [True] * count)
        for x in rule.nodes:
            if ("slope", x) not in self._seen:
                slope = Node(zeros(x.value), is_tangent=True)
                self._seen["slope", x] = self._by_degree(_times, x, slope)
            slopes.append(self._seen["slope", x])
        for y, slope in zip(results, self._run(rule.jaxpr, [*rule.consts, *rule.nodes, *slopes])):
            if type(slope) is Node:
                self._by_degree(_over, slope, y)
            else:
                self._termwise(Step([y], [], lambda _: [None]))

    def _by_degree(self, function: Callable[..., Value], *operands: Any) -> Node:
        *settings, x, y = operands

        def compute(turn: Turn, term: Term) -> list[Term]:
            if type(term) is not Mapped:
                return [None if term is None else function(*settings, adopt(term), turn.degree)]
            degree = turn.degree
            if type(degree) is Mapped:
                degree = reshape(degree.value, (*degree.value.shape, *(1 for _ in term.shape)))
            return [Mapped(function(*settings, term.value, degree))]

        self._termwise(Step([y], [x], compute))
        return y


def _require_linear(jaxpr: Jaxpr, tangents: Flags) -> None:
    """Dx is zero at the point, which would mislead a test of its size, such as an iteration's."""
    if not is_linear(jaxpr, tangents):
        raise NoRecurrence


def _times(term: Value, degree: Value) -> Value:
    return term * convert(degree, term.dtype)


def _over(term: Value, degree: Value) -> Value:
    return term / convert(degree, term.dtype)


def _zero_below(bound: Value, term: Value, degree: Value) -> Value:
    return masks.select(convert(degree, bound.dtype) < bound, term.dtype.type(0), term)
