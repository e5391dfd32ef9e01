"""`While`: the one loop that the compiler knows. A scan becomes one before it is compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from functrans.compiler.schedule.expansion import expanded, is_repeated
from functrans.core import tree
from functrans.core.in_place import viewed
from functrans.core.interpret import cut, fixpoint, inline, merge, partition, run
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr
from functrans.core.primitive import Linear, Mapped, Pruned
from functrans.core.pruning import keep_inputs, prune
from functrans.core.settings import jit_disabled
from functrans.core.trace import PartialTrace
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Flags, Value, Values
from functrans.lowering.plans import Operand, Plan, Repeat, unrolled_axes
from functrans.lowering.scalar import BOOL, INDEX
from functrans.primitives.calls import staging
from functrans.primitives.calls.composite import split_by_recomputing
from functrans.primitives.control import reach, reversal
from functrans.primitives.control.carries import Loop
from functrans.primitives.control.inactive import on_active_lanes
from functrans.primitives.control.invariants import hoisted, with_patterns_inside
from functrans.primitives.control.lanes import batch_loop
from functrans.primitives.control.reach import Reached, added_from
from functrans.primitives.control.reversal import row, with_row
from functrans.primitives.control.unchecked import without_checks
from functrans.primitives.movement.indexing import Gather, Scatter
from functrans.primitives.reductions.totals import Max
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.reshaping import batched, zeros
from functrans.transforms.reverse import transpose


def repeat(
    test: Callable[..., Value], step: Callable[..., Tree], *start: Tree, **flags: bool
) -> Tree:
    """`while test(*state): state = step(*state)`, on trees whose types do not change."""
    leaves, structure = tree.flatten(start)
    on_leaves = lambda function: lambda *xs: tree.leaves(function(*structure.unflatten(xs)))
    jaxprs, consts = staging.stage_together([on_leaves(test), on_leaves(step)], leaves)
    loop = While(jaxprs[0], jaxprs[1], **flags)
    return structure.unflatten(loop.merging_carries([*consts, *leaves]))


@dataclass(frozen=True)
class While(Loop):
    """Both jaxprs take every operand. The last operands are the carries, which `body` gives."""

    test: Jaxpr = field(repr=False)
    body: Jaxpr = field(repr=False)
    is_expanded: bool = field(default=False, repr=False)
    #: Whether it is a loop of scalars that has shed its checks, and must end soon.
    is_hot: bool = field(default=False, repr=False)

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return self.test, self.body

    @property
    def consts(self) -> int:
        return len(self.body.invars) - len(self.body.outvars)

    def with_jaxprs(self, rewrite: Callable[[Jaxpr], Jaxpr]) -> Self:
        return replace(self, test=rewrite(self.test), body=rewrite(self.body))

    @property
    def carried(self) -> slice:
        return slice(self.consts, len(self.body.invars))

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        takes = self.test.in_types == self.body.in_types == list(operands)
        gives = self.test.out_types == [ArrayType((), BOOL)]
        if not (takes and gives and self.body.out_types == list(operands[self.consts :])):
            raise TypeError(f"while: its jaxprs do not fit the operands {list(operands)}")
        return self.body.out_types

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        if not jit_disabled.get():
            return staging.run_compiled(self, operands)
        consts, carries = cut(operands, self.consts)
        while run(self.test, consts + carries)[0]:
            carries = run(self.body, consts + carries)
        return carries

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        varied = Reached(self.settled(reach.tangent_flags, reach.given(tangents))[self.carried])
        (consts, start), (dconsts, dstart) = cut(primals, self.consts), cut(tangents, self.consts)

        def step(carries: list[Value], slopes: Values) -> Tree:
            carries, slopes = jvp(self.body, consts + carries, dconsts + varied.in_place(slopes))
            return carries, varied.tangents(slopes, carries)

        test = lambda carries, _: inline(self.test, consts + carries)
        carries, slopes = repeat(test, step, start, varied.tangents(dstart, start))
        return carries, varied.in_place(slopes)

    def split(self, trace: PartialTrace, operands: Values, unknown: Flags) -> list[Value]:
        reached = self.settled(reach.unknown_flags, unknown)
        if reach.unknown_flags(self.test, reached)[0]:
            return trace.record(self, operands)
        return split_by_recomputing(self, trace, operands, unknown, reached[self.consts :])

    def transpose_onto(self, totals: Values, cotangents: Values, *operands: Value) -> Values | None:
        reached = self.settled(reach.unknown_flags, reach.is_linear(operands))
        if reach.unknown_flags(self.test, reached)[0]:
            return None
        (consts, start), linear = cut(operands, self.consts), Reached(reached[self.carried])
        first, carried = partition(linear, start)
        blanks = [Linear(x.shape, x.dtype) for x in carried]

        def known_part(jaxpr: Jaxpr, state: Values) -> list[Value]:
            inputs = consts + merge(linear, state, blanks)
            return inline(jaxpr, [zeros(x) if type(x) is Linear else x for x in inputs])

        def pull(state: Values, totals: Values, arriving: Values) -> Tree:
            inputs = consts + merge(linear, state, blanks)
            leaving = transpose(self.body, inputs, linear.in_place(arriving), totals)
            return cut(reached.tangents(leaving, inputs), len(totals))

        sums, leaving = reversal.backwards(
            repeat,
            lambda state: known_part(self.test, state)[0],
            lambda state: partition(linear, known_part(self.body, state))[0],
            pull,
            first,
            reach.is_linear(consts).tangents(totals, consts),
            linear.tangents(cotangents, start),
        )
        return added_from(self.consts, totals, reached.in_place([*sums, *leaving]))

    def batch(self, size: int, *operands: Value) -> list[Value]:
        return batch_loop(self, size, operands)

    def batch_whole(self, size: int, *operands: Value) -> list[Value]:
        flags = self.settled(reach.mapped_flags, reach.is_mapped(operands))
        (consts, start), mapped = cut(operands, self.consts), Reached(flags[self.carried])
        if reach.mapped_flags(self.test, flags)[0]:
            each = self._in_turn if self.observable else self._in_lanes
            return list(map(Mapped, each(size, consts, [batched(x, size) for x in start])))
        apply = lambda jaxpr, carries: batch(jaxpr, size, consts + mapped.marked(carries))
        carries = repeat(
            lambda *carries: apply(self.test, carries),
            lambda *carries: mapped.with_batch(apply(self.body, carries), size),
            *mapped.with_batch(start, size),
        )
        return mapped.marked(carries)

    def _in_turn(self, size: int, consts: list[Value], start: list[Value]) -> Values:
        def step(k: Value, stacks: Values) -> Tree:
            own = [row(x.value, k) if type(x) is Mapped else x for x in consts]
            ends = self(*own, *(row(stack, k) for stack in stacks))
            return k + 1, [with_row(stack, k, end) for stack, end in zip(stacks, ends)]

        return repeat(lambda k, _: k < size, step, INDEX.type(0), start)[1] if size else start

    def batch_active(self, size: int, active: Value, *operands: Value) -> list[Value]:
        consts, start = cut(operands, self.consts)
        return self._in_lanes(size, consts, [batched(x, size) for x in start], active)

    def _in_lanes(
        self, size: int, consts: list[Value], start: list[Value], within: Value = None
    ) -> list[Value]:
        """Each example stops in its own time, and keeps its carries while the others go on."""

        def running(carries: Values) -> Value:
            inputs = [*consts, *map(Mapped, carries)]
            if within is None:
                return batched(batch(self.test, size, inputs)[0], size)
            return within & on_active_lanes(self.test, size, within, inputs)[0]

        def step(active: Value, carries: Values) -> Tree:
            inputs = [*consts, *map(Mapped, carries)]
            carries = on_active_lanes(self.body, size, active, inputs, carries)
            return running(carries), carries

        any_is_active = lambda active, _: Max((0,))(active)
        return repeat(any_is_active, step, running(start), start)[1] if size else start

    def prune(self, wanted: Flags) -> Pruned:
        tested = prune(self.test)[1]
        kept = [a or b for a, b in zip(wanted, tested[self.consts :])]
        kept = fixpoint(kept, lambda kept: prune(self.body, kept)[1][self.consts :])
        body, used = prune(self.body, kept)
        reads = [a or b for a, b in zip(used, tested)][: self.consts] + kept
        smaller = replace(self, test=keep_inputs(self.test, reads), body=keep_inputs(body, reads))
        return Pruned(smaller, reads, kept)

    def expand(self, *operands: Value) -> Any:
        if self.is_expanded:
            return None
        consts, carries = cut(operands, self.consts)
        is_inner = is_repeated()
        test, body = (expanded(with_patterns_inside(j, consts), repeated=True) for j in self.jaxprs)
        orders = _carry_orders(self.body, self.consts)
        inward = lambda carries: list(map(reshaping.transpose, carries, orders))
        outward = lambda stored: [
            reshaping.transpose(x, np.argsort(o).tolist()) for x, o in zip(stored, orders)
        ]
        goes_on = hoisted(test, consts)

        def run_from(start: Values, body: ClosedJaxpr, if_safe: Value = None) -> list[Value]:
            advance, is_hot = hoisted(body, consts), if_safe is not None
            step = lambda *stored: inward(advance(*outward(stored)))
            plain = lambda *stored: goes_on(*outward(stored))[0]
            test = (lambda *stored: if_safe & plain(*stored)) if is_hot else plain
            return outward(repeat(test, step, *inward(start), is_expanded=True, is_hot=is_hot))

        if is_inner and (unchecked := without_checks(test, body, consts, carries)):
            # It takes every step or none. The loop with the checks takes whatever is left.
            carries = run_from(carries, *unchecked)
        return run_from(carries, body)

    def lower(self, *operands: Operand) -> Plan:
        return Repeat(self.test, self.body, self.is_hot)


def _carry_orders(body: Jaxpr, consts: int) -> list[list[int]]:
    """How to store each carry's axes: short ones first, so that lanes are adjacent."""
    # These need an array whole and in order, perhaps to update it in place.
    roots = viewed(body)
    whole = {
        roots.get(var, var)
        for primitive, invars, outvars, _ in body.eqns
        if primitive.jaxprs or isinstance(primitive, Scatter | Gather)
        for var in (*invars, *outvars)
    }
    orders = []
    for before, after in zip(body.invars[consts:], body.outvars):
        axes = list(range(before.type.ndim))
        is_whole = whole & {before, roots.get(after, after)} or roots.get(after, after) is before
        long = 0 if is_whole else len(axes) - unrolled_axes(before.shape)
        orders.append(axes[long:] + axes[:long])
    return orders
