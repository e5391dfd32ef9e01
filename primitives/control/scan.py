"""`Scan`: a loop of known length over the rows of arrays, which stacks what each step gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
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
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.pruning import keep_inputs, prune
from functrans.core.settings import jit_disabled
from functrans.core.trace import PartialTrace
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Value
from functrans.lowering.plans import Plan, Updates
from functrans.lowering.scalar import INDEX
from functrans.primitives.control import support
from functrans.primitives.control.lanes import batch_loop
from functrans.primitives.control.loops import repeat
from functrans.primitives.control.residuals import choose_saved
from functrans.primitives.control.reversal import row, with_row
from functrans.primitives.control.support import Flags, Values
from functrans.primitives.products.contraction import Contract
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import batched, move_axis, zeros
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
class Empty(Primitive):
    """An array whose elements will all be written before they are read."""

    type: ArrayType
    mergeable = False

    def result_type(self) -> ArrayType:
        return self.type

    def evaluate(self) -> np.ndarray:
        return np.zeros(*self.type)

    def lower(self) -> Plan:
        return Updates(None, ())


@dataclass(frozen=True)
class Scan(Primitive):
    """It takes constants, carries and scanned arrays, and gives carries and stacks."""

    body: Jaxpr = field(repr=False)
    consts: int
    carries: int
    length: int
    reverse: bool
    multiple = True

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return (self.body,)

    def _cut(self, operands: Sequence[Any]) -> list[list[Any]]:
        return cut(operands, self.consts, self.carries)

    def _settle(self, probe: Any, flags: Flags) -> list[bool]:
        return support.settle(
            probe, self.body, flags, slice(self.consts, self.consts + self.carries)
        )

    def _stacked(self, types: Sequence[ArrayType]) -> list[ArrayType]:
        return [type_.with_shape((self.length, *type_.shape)) for type_ in types]

    def _scan(self, step: Callable[[Tree, Tree], Tree], start: Tree, xs: Tree) -> Tree:
        """A scan of this length and direction, with `step(carry, x) -> (carry, y)` on trees."""
        rows = tree.map_leaves(row_of, xs)
        (body, consts), structure = stage(step, start, rows, compiling=True)
        scan = replace(self, body=body, consts=len(consts), carries=len(tree.leaves(start)))
        operands = [*consts, *tree.leaves((start, xs))]
        return structure.unflatten(support.bind_merging_carries(scan, operands, scan.carries))

    def with_jaxprs(self, rewrite: Callable[[Jaxpr], Jaxpr]) -> Self:
        return replace(self, body=rewrite(self.body))

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        consts, start, rows = self._cut(self.body.in_types)
        carries, ys = cut(self.body.out_types, self.carries)
        if list(operands) != consts + start + self._stacked(rows) or carries != start:
            raise TypeError(f"scan: its body does not fit the operands {list(operands)}")
        return carries + self._stacked(ys)

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        if not jit_disabled.get():
            return support.run_compiled(self, operands)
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
        varied = self._cut(self._settle(support.tangent_flags, support.given(tangents)))[1]
        (consts, start, xs), (dconsts, dstart, dxs) = self._cut(primals), self._cut(tangents)

        def step(carry: Tree, x: Tree) -> Tree:
            slopes = dconsts + support.sparse(carry[1], varied) + x[1]
            outputs, slopes = jvp(self.body, consts + carry[0] + x[0], slopes)
            (carries, ys), (dcarries, dys) = cut(outputs, self.carries), cut(slopes, self.carries)
            return (carries, support.dense(dcarries, carries, varied)), (
                ys,
                [*map(masks.applied, dys)],
            )

        first = (start, support.dense(dstart, start, varied))
        (carries, dcarries), (ys, dys) = self._scan(step, first, (xs, dxs))
        return carries + ys, support.sparse(dcarries, varied) + dys

    def split(self, trace: PartialTrace, operands: Values, unknown: Flags) -> list[Value]:
        unknown = self._settle(support.unknown_flags, unknown)
        first, rest, late = split(self.body, unknown, force=self._cut(unknown)[1])
        (consts, rest_consts), (start, rest_start), (xs, rest_xs) = map(
            partition, self._cut(unknown), self._cut(operands)
        )
        known, consts = first.jaxpr, first.consts + consts
        count = late.count(False)
        # A residual is stacked only if it is neither the same at every step nor a scanned row.
        varying = dependents(known, [k >= len(consts) for k in range(len(known.invars))])
        scanned = dict(zip(known.invars[len(consts) + len(start) :], xs))
        stacked = varying - scanned.keys()
        residuals, again = choose_saved(known, known.outvars[count:], stacked, self.length)
        rest = _after(again, residuals, known.outvars[count:], rest) if again else rest
        changes = [var in varying for var in residuals]
        fresh = [var for var in residuals if var in stacked]

        fixed = Jaxpr(known.invars[: len(consts)], known.eqns, partition(changes, residuals)[0])
        invariants = inline(prune(fixed, effects=False)[0], consts)
        forward = prune(Jaxpr(known.invars, known.eqns, [*known.outvars[:count], *fresh]))[0]
        step = lambda carries, rows: cut(inline(forward, consts + carries + rows), len(start))
        carries, stacks = self._scan(step, start, xs)
        early, stacks = cut(carries + stacks, count)
        scanned.update(zip(fresh, stacks))

        saved, const_vars, carry_vars, row_vars = cut(
            rest.invars, len(residuals), len(rest_consts), len(rest_start)
        )
        invariant_vars, stacked_vars = partition(changes, saved)
        invars = invariant_vars + const_vars + carry_vars + stacked_vars + row_vars
        body = Jaxpr(invars, rest.eqns, rest.outvars)
        rows = [scanned[var] for var in compress(residuals, changes)]
        second = replace(
            self, body=body, consts=len(invariants + rest_consts), carries=len(rest_start)
        )
        operands = [*invariants, *rest_consts, *rest_start, *rows, *rest_xs]
        waiting = trace.record(*second._with_products_outside(trace, operands))
        return merge(late, early, waiting)

    def _with_products_outside(self, trace: PartialTrace, operands: Values) -> tuple[Self, Values]:
        """Multiply a matrix's tangent by all the rows at once, before this linear scan.

        Transposed, that is one product after the loop, not a pass over the matrix in each step.
        """
        body, (consts, start, xs) = self.body, self._cut(operands)
        matrices = set(compress(body.invars, map(trace.owns, consts)))
        late = dependents(
            body, [*map(trace.owns, consts), *(True for _ in start), *map(trace.owns, xs)]
        )

        def is_wide(eqn: Equation) -> bool:
            linear = [var for var in eqn.invars if var in late]
            fits = (
                isinstance(eqn.primitive, Contract) and len(linear) == 1 and linear[0] in matrices
            )
            return fits and linear[0].type.size >= max(4 * eqn.outvars[0].type.size, 256)

        inside, outside = partition(map(is_wide, body.eqns), body.eqns)
        if not outside or not self.length:
            return self, operands
        products = [eqn.outvars[0] for eqn in outside]
        early = prune(Jaxpr(body.invars, body.eqns, products), effects=False)[0]
        stacks = batch(early, self.length, [*consts, *start, *map(Mapped, xs)])
        smaller = replace(self, body=Jaxpr([*body.invars, *products], inside, body.outvars))
        return smaller, [*operands, *(batched(x, self.length) for x in stacks)]

    def transpose(self, cotangents: Values, *operands: Value) -> Values:
        consts, start, xs = self._cut(operands)
        blanks = [Linear(x.shape, x.dtype) for x in start]
        summed, stacked = ([type(x) is Linear for x in group] for group in (consts, xs))
        known_xs, linear_xs = partition(stacked, xs)
        blank_rows = [Linear(x.shape[1:], x.dtype) for x in linear_xs]

        def step(carry: Tree, x: Tree) -> Tree:
            inputs = consts + blanks + merge(stacked, x[0], blank_rows)
            leaving = transpose(self.body, inputs, carry[1] + x[1], onto=carry[0])
            flags = summed + [True] * self.carries + stacked
            totals, carries, rows = cut(
                support.dense(leaving, inputs, flags), len(carry[0]), self.carries
            )
            return (totals, carries), rows

        arriving, from_stacks = cut(cotangents, self.carries)
        first = [*map(zeros, compress(consts, summed))], [*map(masks.instantiated, arriving, start)]
        backwards = replace(self, reverse=not self.reverse)
        (totals, carries), rows = backwards._scan(step, first, (known_xs, from_stacks))
        return support.sparse(totals, summed) + carries + support.sparse(rows, stacked)

    def batch(self, size: int, *operands: Value) -> list[Value]:
        return batch_loop(self, size, operands)

    def batch_whole(self, size: int, *operands: Value) -> list[Value]:
        _, mapped, mapped_rows = self._cut(
            self._settle(support.mapped_flags, support.is_mapped(operands))
        )
        consts, start, xs = self._cut(operands)

        def step(carries: Values, rows: Values) -> Tree:
            inputs = consts + support.marked(carries, mapped) + support.marked(rows, mapped_rows)
            carries, ys = cut(batch(self.body, size, inputs), self.carries)
            return support.with_batch(carries, mapped, size), ys

        xs = [move_axis(x.value, 0, 1) if type(x) is Mapped else x for x in xs]
        carries, ys = self._scan(step, support.with_batch(start, mapped, size), xs)
        ys = [Mapped(move_axis(y.value, 1, 0)) if type(y) is Mapped else y for y in ys]
        return support.marked(carries, mapped) + ys

    def prune(self, wanted: Flags) -> tuple[Self, Flags, Flags]:
        kept, stacks = cut(wanted, self.carries)
        kept = fixpoint(kept, lambda kept: self._cut(prune(self.body, kept + stacks)[1])[1])
        body, used = prune(self.body, kept + stacks)
        consts, _, rows = self._cut(used)
        reads = consts + kept + rows
        smaller = replace(
            self, body=keep_inputs(body, reads), consts=sum(consts), carries=sum(kept)
        )
        return smaller, reads, kept + stacks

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
    shared, mapped = partition(flags := support.is_mapped(operands), operands)
    each = lambda *rows: primitive(*merge(flags, shared, rows))
    (body, consts), _ = stage(each, *(row_of(x.value) for x in mapped), compiling=True)
    loop = Scan(body, len(consts), carries=0, length=size, reverse=False)
    return [*map(Mapped, loop(*consts, *(x.value for x in mapped)))]
