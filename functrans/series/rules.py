"""A primitive's JVP rule, traced, and what can be learnt from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

from functrans.core.errors import DifferentiationError
from functrans.core.interpret import cut, inline, merge, partially, partition, stage
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr, Var
from functrans.core.primitive import Mapped, Masked, Primitive
from functrans.core.pruning import prune
from functrans.core.source import current_source
from functrans.core.trace import Trace, adopt
from functrans.core.types import Flags, Value, Values, type_of
from functrans.primitives.control.reach import Reached, tangent_flags
from functrans.series.bases import Series, Term
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import zeros


@dataclass(eq=False)
class Node:
    """A series whose terms are yet to be found."""

    value: Value
    mask: Value = None
    #: Whether it is linear in some Dx, and so has no constant term.
    is_tangent: bool = False


def value_of(x: Value) -> Value:
    return x.value if type(x) in (Node, Series) else x


def traced(function: Callable[..., Values], values: Values, *examples: Value) -> ClosedJaxpr:
    """Like `stage`, but a custom rule may still branch on the `values`."""
    with Trace() as trace:
        inputs = [trace.input(x, x) for x in values] + [trace.input(x) for x in examples]
        return trace.finish(function(*inputs))


class LinearMap:
    """A linear function of tangents, which is applied to terms."""

    def __init__(self, jaxpr: Jaxpr, known: Values) -> None:
        unknown = [k >= len(known) for k in range(len(jaxpr.invars))]
        # The slopes are computed here, once, outside any loop over the terms.
        _, (self.jaxpr, self.slopes), _ = partially(
            jaxpr, known, unknown, [True] * len(jaxpr.outvars)
        )
        self._sparse: dict[Flags, Any] = {}

    def __call__(self, *terms: Term) -> list[Term]:
        given = Reached(t is not None for t in terms)
        if not any(given):
            return [None] * len(self.jaxpr.outvars)
        sizes = [t.value.shape[0] for t in terms if type(t) is Mapped]
        apply = lambda jaxpr, xs: batch(jaxpr, sizes[0], xs) if sizes else inline(jaxpr, xs)
        if all(given):
            results = apply(self.jaxpr, [*map(adopt, self.slopes), *terms])
        else:
            if given not in self._sparse:
                inputs = self.jaxpr.invars[len(self.slopes) :]
                examples = given.in_place(list(compress(inputs, given)))
                self._sparse[given] = stage(self._skipping_zeros, examples)
            (jaxpr, consts), structure = self._sparse[given]
            results = structure.unflatten(apply(jaxpr, [*consts, *compress(terms, given)]))
        # What does not depend on a stack of terms is zero.
        return [t if not sizes or type(t) is Mapped else None for t in results]

    def _skipping_zeros(self, tangents: Values) -> list[Value]:
        origin = [*self.slopes, *map(zeros, self.jaxpr.invars[len(self.slopes) :])]
        results = jvp(self.jaxpr, origin, [*(None for _ in self.slopes), *tangents])[1]
        return list(map(masks.applied, results))


class Rule:
    """The JVP of a primitive in those of its operands that are nodes, traced."""

    def __init__(self, primitive: Primitive, operands: Values) -> None:
        self.primitive, self.varied = primitive, [type(x) is Node for x in operands]
        self.fixed, self.nodes = partition(self.varied, operands)
        self.values = [x.value for x in self.nodes]
        whole, self.consts = traced(self._pushed, self.values, *self.values)
        count = len(self.moves) + sum(self.masked)
        is_tangent = [k >= count for k in range(len(whole.outvars))]
        early = prune(whole, [not flag for flag in is_tangent])[0]
        self.results, found = cut(
            inline(early, [*self.consts, *self.values, *self.values]), len(self.moves)
        )
        self.masks = self.masked.in_place(found)
        #: From `consts`, the nodes' values and their tangents, to the tangents that are not zero.
        self.jaxpr = prune(whole, is_tangent, effects=False)[0]

    def operands(self, values: Values, slopes: Values) -> tuple[Values, Values]:
        """All the primals and tangents, from those of the nodes."""
        slopes = [
            t if x.mask is None else Masked(t, x.mask, clean=True)
            for t, x in zip(slopes, self.nodes)
        ]
        primals = [adopt(x) for x in merge(self.varied, self.fixed, values)]
        return primals, Reached(self.varied).in_place(slopes)

    def _pushed(self, *inputs: Value) -> list[Value]:
        primals, tangents = self.operands(*cut(inputs, len(self.nodes)))
        results, tangents = jvp(one_equation(self.primitive, primals), primals, tangents)
        self.moves = Reached(t is not None for t in tangents)
        self.masked = Reached(type(t) is Masked for t in tangents)
        found = [t.mask for t in compress(tangents, self.masked)]
        return [*results, *found, *self.moves.tangents(tangents, results)]

    @cached_property
    def linear(self) -> LinearMap:
        return LinearMap(self.jaxpr, [*self.consts, *self.values])

    def _alone(self, positions: Sequence[int], inputs: Values) -> list[Value]:
        """The tangents of the results, if only the nodes at `positions` have one."""
        values, slopes = cut(inputs, len(self.nodes))
        origin = [*self.consts, *values, *map(zeros, values)]
        given = dict(zip(positions, slopes))
        tangents = [None] * (len(origin) - len(values)) + [given.get(k) for k in range(len(values))]
        return list(map(masks.instantiated, *jvp(self.jaxpr, origin, tangents)[::-1]))

    def is_affine(self, *positions: int) -> bool:
        """Whether the slopes in the nodes at `positions` stay the same as those nodes change."""
        jaxpr, count = self.jaxpr, len(self.nodes)
        if len(positions) < count:
            examples = [*self.values, *(self.values[k] for k in positions)]
            jaxpr = stage(lambda *xs: self._alone(positions, xs), *examples)[0].jaxpr
        start = len(jaxpr.invars) - count - len(positions)
        varied = [k - start in positions for k in range(len(jaxpr.invars))]
        return not any(tangent_flags(jaxpr, varied))

    def mixed(self) -> Callable[[Term, Term], list[Term]]:
        """The second derivative, once in each of two nodes."""

        def second(da: Value, db: Value) -> list[Value]:
            first, consts = stage(lambda *xs: self._alone([0], xs), *self.values, da)[0]
            tangents = [*(None for _ in consts), None, db, None]
            results, slopes = jvp(first, [*consts, *self.values, da], tangents)
            return list(map(masks.instantiated, slopes, results))

        jaxpr, consts = stage(second, *self.values)[0]

        def product(a: Term, b: Term) -> list[Term]:
            if type(a) is not Mapped:
                return inline(jaxpr, [*consts, a, b])
            results = batch(jaxpr, a.value.shape[0], [*consts, a, b])
            return [t if type(t) is Mapped else None for t in results]

        return product


def one_equation(primitive: Primitive, operands: Values) -> Jaxpr:
    invars = tuple(Var(type_of(x)) for x in operands)
    outvars = tuple(map(Var, primitive.as_list(primitive.result_type(*map(type_of, operands)))))
    return Jaxpr(invars, [Equation(primitive, invars, outvars, current_source())], outvars)


def is_linear(jaxpr: Jaxpr, marked: Flags) -> bool:
    """Whether its slopes in the `marked` inputs can be had without so much as reading them."""

    def slopes(primals: Values, tangents: Values) -> list[Value]:
        return list(map(masks.applied, jvp(jaxpr, primals, Reached(marked).in_place(tangents))[1]))

    try:
        (pushed, consts), _ = stage(slopes, jaxpr.invars, [*compress(jaxpr.invars, marked)])
    except DifferentiationError:
        return False
    return not any(compress(prune(pushed, effects=False)[1][len(consts) :], marked))
