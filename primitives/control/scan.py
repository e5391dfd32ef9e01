"""`Scan`: a loop of known length over the rows of arrays, which stacks what each step gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from functrans.core import tree
from functrans.core.interpret import (
    cut,
    dependents,
    fixpoint,
    inline,
    merge,
    partition,
    run,
    split,
    stage,
)
from functrans.core.jaxpr import Equation, Jaxpr, Var
from functrans.core.primitive import Linear, Mapped, Primitive, Pruned
from functrans.core.pruning import keep_inputs, prune
from functrans.core.settings import jit_disabled
from functrans.core.trace import PartialTrace
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Flags, Value, Values
from functrans.lowering.scalar import INDEX
from functrans.primitives.calls import staging
from functrans.primitives.control import reach
from functrans.primitives.control.carries import Loop
from functrans.primitives.control.inactive import on_active_lanes
from functrans.primitives.control.lanes import batch_loop
from functrans.primitives.control.linear_scans import (
    Input,
    Role,
    with_invariants_outside,
    with_products_outside,
)
from functrans.primitives.control.loops import repeat
from functrans.primitives.control.reach import Reached
from functrans.primitives.control.residuals import choose_saved
from functrans.primitives.control.reversal import row, with_row
from functrans.primitives.movement.counting import Empty
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import batched, move_axis
from functrans.transforms.reverse import transpose


def row_of(x: Value) -> Var:
    """An example with the type of one row of `x`."""
    return Var(ArrayType(x.shape[1:], x.dtype))


def _after(
    eqns: Sequence[Equation], saved: Sequence[Var], residuals: Sequence[Var], rest: Jaxpr
) -> Jaxpr:
    """`rest`, taking what is `saved` in place of the `residuals` that `eqns` make from it."""

    def both(saved_values: Values, others: Values) -> list[Value]:
        return inline(rest, [*inline(Jaxpr(saved, eqns, residuals), saved_values), *others])

    return stage(both, list(saved), list(rest.invars[len(residuals) :]))[0].jaxpr


@dataclass(frozen=True)
class Scan(Loop):
    """It takes constants, carries and scanned arrays, and gives carries and stacks."""

    body: Jaxpr = field(repr=False)
    consts: int
    carries: int
    length: int
    reverse: bool

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return (self.body,)

    def _cut(self, operands: Sequence[Any]) -> list[list[Any]]:
        return cut(operands, self.consts, self.carries)

    @property
    def carried(self) -> slice:
        return slice(self.consts, self.consts + self.carries)

    def _inputs(self, operands: Values) -> list[Input]:
        groups = zip(Role, self._cut(operands))
        return [Input(role, x) for role, group in groups for x in group]

    def _over(self, inputs: Mapping[Var, Input], jaxpr: Jaxpr) -> tuple[Self, list[Value]]:
        """This loop around the equations of `jaxpr`, and its operands."""
        invars = sorted(inputs, key=lambda var: inputs[var].role)
        count = Counter(role for role, _ in inputs.values())
        body = Jaxpr(invars, jaxpr.eqns, jaxpr.outvars)
        scan = replace(self, body=body, consts=count[Role.CONST], carries=count[Role.CARRY])
        return scan, [inputs[var].operand for var in invars]

    def _stacked(self, types: Sequence[ArrayType]) -> list[ArrayType]:
        return [type_.with_shape((self.length, *type_.shape)) for type_ in types]

    def _scan(self, step: Callable[[Tree, Tree], Tree], start: Tree, xs: Tree) -> Tree:
        """A scan of this length and direction, with `step(carry, x) -> (carry, y)` on trees."""
        rows = tree.map_leaves(row_of, xs)
        (body, consts), structure = stage(step, start, rows, compiling=True)
        scan = replace(self, body=body, consts=len(consts), carries=len(tree.leaves(start)))
        operands = [*consts, *tree.leaves((start, xs))]
        return structure.unflatten(scan.merging_carries(operands))

    def with_jaxprs(self, rewrite: Callable[[Jaxpr], Jaxpr]) -> Self:
        return replace(self, body=rewrite(self.body))

    def with_constant_carries(self, count: int) -> Self:
        return replace(self, consts=self.consts + count, carries=self.carries - count)

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        consts, start, rows = self._cut(self.body.in_types)
        carries, ys = cut(self.body.out_types, self.carries)
        if list(operands) != consts + start + self._stacked(rows) or carries != start:
            raise TypeError(f"scan: its body does not fit the operands {list(operands)}")
        return carries + self._stacked(ys)

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        if not jit_disabled.get():
            return staging.run_compiled(self, operands)
        consts, carries, xs = self._cut(operands)
        stacks = [np.empty(*type_) for type_ in self._stacked(self.body.out_types[self.carries :])]
        for step in range(self.length)[:: -1 if self.reverse else 1]:
            carries, ys = cut(
                run(self.body, consts + carries + [x[step] for x in xs]), self.carries
            )
            for stack, y in zip(stacks, ys):
                stack[step] = y
        return carries + stacks

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        varied = Reached(self.settled(reach.tangent_flags, reach.given(tangents))[self.carried])
        (consts, start, xs), (dconsts, dstart, dxs) = self._cut(primals), self._cut(tangents)

        def step(carry: Tree, x: Tree) -> Tree:
            slopes = dconsts + varied.in_place(carry[1]) + x[1]
            outputs, slopes = jvp(self.body, consts + carry[0] + x[0], slopes)
            (carries, ys), (dcarries, dys) = cut(outputs, self.carries), cut(slopes, self.carries)
            return (carries, varied.tangents(dcarries, carries)), (
                ys,
                [*map(masks.applied, dys)],
            )

        first = (start, varied.tangents(dstart, start))
        (carries, dcarries), (ys, dys) = self._scan(step, first, (xs, dxs))
        return carries + ys, varied.in_place(dcarries) + dys

    def split(self, trace: PartialTrace, operands: Values, unknown: Flags) -> list[Value]:
        unknown = self.settled(reach.unknown_flags, unknown)
        (first, captured), rest, late = split(self.body, unknown, force=unknown[self.carried])
        known, waiting = partition(unknown, self._inputs(operands))
        sources = dict(zip(first.invars, [*(Input(Role.CONST, x) for x in captured), *known]))
        results, residuals = cut(first.outvars, late.count(False))

        # A residual is stacked only if it is neither the same at every step nor a scanned row.
        varying = dependents(first, [role != Role.CONST for role, _ in sources.values()])
        stacked = varying - {var for var, (role, _) in sources.items() if role == Role.ROW}
        saved, again = choose_saved(first, residuals, stacked, self.length)
        rest = _after(again, saved, residuals, rest) if again else rest
        fixed, fresh = [v for v in saved if v not in varying], [v for v in saved if v in stacked]

        consts = {var: x for var, (role, x) in sources.items() if role == Role.CONST}
        before = prune(Jaxpr([*consts], first.eqns, fixed), effects=False)[0]
        forward, inputs = self._over(sources, prune(Jaxpr((), first.eqns, results + fresh))[0])
        sources |= {v: Input(Role.CONST, x) for v, x in zip(fixed, inline(before, consts.values()))}
        early, stacks = cut(forward.merging_carries(inputs), len(results))
        sources |= {var: Input(Role.ROW, x) for var, x in zip(fresh, stacks)}

        remaining = dict(zip(rest.invars, [*(sources[var] for var in saved), *waiting]))
        if self.length:
            remaining, rest = with_invariants_outside(trace, remaining, rest)
            remaining, rest = with_products_outside(trace, remaining, rest, self.length)
        return merge(late, early, trace.record(*self._over(remaining, rest)))

    def transpose_onto(self, totals: Values, cotangents: Values, *operands: Value) -> Values:
        consts, start, xs = self._cut(operands)
        blanks = [Linear(x.shape, x.dtype) for x in start]
        summed, stacked = reach.is_linear(consts), reach.is_linear(xs)
        known_xs, linear_xs = partition(stacked, xs)
        blank_rows = [Linear(x.shape[1:], x.dtype) for x in linear_xs]

        def step(carry: Tree, x: Tree) -> Tree:
            inputs = consts + blanks + merge(stacked, x[0], blank_rows)
            leaving = transpose(self.body, inputs, carry[1] + x[1], onto=carry[0])
            flags = reach.is_linear(inputs)
            sums, carries, rows = cut(flags.tangents(leaving, inputs), len(carry[0]), self.carries)
            return (sums, carries), rows

        arriving, from_stacks = cut(cotangents, self.carries)
        first = summed.tangents(totals, consts), [*map(masks.instantiated, arriving, start)]
        backwards = replace(self, reverse=not self.reverse)
        (sums, carries), rows = backwards._scan(step, first, (known_xs, from_stacks))
        leaving = summed.in_place(sums) + carries + stacked.in_place(rows)
        return reach.added_from(self.consts, totals, leaving)

    def batch(self, size: int, *operands: Value) -> list[Value]:
        return batch_loop(self, size, operands)

    def batch_whole(self, size: int, *operands: Value) -> list[Value]:
        reached = self.settled(reach.mapped_flags, reach.is_mapped(operands))
        _, mapped, mapped_rows = map(Reached, self._cut(reached))
        consts, start, xs = self._cut(operands)

        def step(carries: Values, rows: Values) -> Tree:
            inputs = consts + mapped.marked(carries) + mapped_rows.marked(rows)
            carries, ys = cut(batch(self.body, size, inputs), self.carries)
            return mapped.with_batch(carries, size), ys

        xs = [move_axis(x.value, 0, 1) if type(x) is Mapped else x for x in xs]
        carries, ys = self._scan(step, mapped.with_batch(start, size), xs)
        ys = [Mapped(move_axis(y.value, 1, 0)) if type(y) is Mapped else y for y in ys]
        return mapped.marked(carries) + ys

    def batch_active(self, size: int, active: Value, *operands: Value) -> list[Value]:
        consts, start, xs = self._cut(operands)
        mapped = reach.is_mapped(xs)

        def step(carries: Values, rows: Values) -> Tree:
            inputs = [*consts, *map(Mapped, carries), *mapped.marked(rows)]
            return tuple(
                cut(on_active_lanes(self.body, size, active, inputs, carries), self.carries)
            )

        xs = [move_axis(x.value, 0, 1) if type(x) is Mapped else x for x in xs]
        carries, ys = self._scan(step, [batched(x, size) for x in start], xs)
        return carries + [move_axis(y, 1, 0) for y in ys]

    def prune(self, wanted: Flags) -> Pruned:
        kept, stacks = cut(wanted, self.carries)
        kept = fixpoint(kept, lambda kept: self._cut(prune(self.body, kept + stacks)[1])[1])
        body, used = prune(self.body, kept + stacks)
        consts, _, rows = self._cut(used)
        reads = consts + kept + rows
        smaller = replace(
            self, body=keep_inputs(body, reads), consts=sum(consts), carries=sum(kept)
        )
        return Pruned(smaller, reads, kept + stacks)

    def expand(self, *operands: Value) -> list[Value]:
        consts, start, xs = self._cut(operands)
        stacks = [Empty(type_)() for type_ in self._stacked(self.body.out_types[self.carries :])]

        def step(count: Value, carries: list[Value], stacks: Values) -> Tree:
            at = self.length - 1 - count if self.reverse else count
            outputs = inline(self.body, consts + carries + [row(x, at) for x in xs])
            carries, ys = cut(outputs, self.carries)
            return count + 1, carries, [with_row(stack, at, y) for stack, y in zip(stacks, ys)]

        if self.length:
            _, start, stacks = repeat(
                lambda n, *_: n < self.length, step, INDEX.type(0), start, stacks
            )
        return start + stacks


def one_at_a_time(primitive: Primitive, size: int, operands: Values) -> list[Value]:
    """A batching rule for any primitive with several results: a loop over the examples."""
    shared, mapped = partition(flags := reach.is_mapped(operands), operands)
    each = lambda *rows: primitive(*merge(flags, shared, rows))
    (body, consts), _ = stage(each, *(row_of(x.value) for x in mapped), compiling=True)
    loop = Scan(body, len(consts), carries=0, length=size, reverse=False)
    return [*map(Mapped, loop(*consts, *(x.value for x in mapped)))]
