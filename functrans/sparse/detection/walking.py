"""Interpret an expanded jaxpr on contents, by the plan of each equation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from functrans.core.interpret import interpret
from functrans.core.jaxpr import Equation, Jaxpr
from functrans.core.primitive import Mapped, Primitive
from functrans.core.types import ArrayType
from functrans.lowering import plans
from functrans.sparse.detection.contents import (
    UNKNOWN,
    ZEROS,
    Content,
    Known,
    changes,
    patched,
    stored,
)
from functrans.sparse.detection.formulas import Domain, Reader
from functrans.sparse.detection.graph import MAX_POINTS, OTHER, Graph, require_room
from functrans.sparse.detection.loops import through_loop
from functrans.sparse.detection.updates import updated
from functrans.transforms.batching import batch_equation

#: The most elements of a constant that is copied for each lane, to be updated there.
_MAX_COPIED = 2**22


def _content(x: Content | np.generic) -> Content:
    return x if isinstance(x, Content) else Known(np.array([x]))


def _plan(primitive: Primitive, readers: Sequence[Reader]) -> plans.Plan | plans.Blocks:
    try:
        return primitive.lower(*readers)
    except NotImplementedError:  # One that only runs on NumPy may read anything.
        return plans.Blocks()


def walk(graph: Graph, lanes: int, jaxpr: Jaxpr, inputs: Sequence[Content]) -> list[Content]:
    return [*map(_content, interpret(jaxpr, inputs, Walker(graph, lanes).step))]


@dataclass(frozen=True)
class Walker:
    graph: Graph
    lanes: int

    def step(self, eqn: Equation, given: list[Any]) -> Content | list[Content]:
        operands, types = [*map(_content, given)], [var.type for var in eqn.outvars]
        results: list[Content] | None = None
        if not any(type_.size for type_ in types):
            results = [Known(np.zeros((1, 0), type_.dtype)) for type_ in types]
        elif eqn.primitive.is_pure and all(isinstance(x, Known) for x in operands):
            results = self._constants(eqn, operands)
        if results is None:
            readers = [Reader(x, *var.type) for x, var in zip(operands, eqn.invars)]
            results = self._planned(_plan(eqn.primitive, readers), readers, types)
        return results if eqn.primitive.multiple else results[0]

    def _constants(self, eqn: Equation, operands: Sequence[Any]) -> list[Content] | None:
        """The results' values, unless they would take too much room."""
        arrays = [x.shaped(var.shape) for x, var in zip(operands, eqn.invars)]
        copies = max(map(len, arrays), default=1)
        most = _MAX_COPIED if copies > 1 and eqn.primitive.reuses else MAX_POINTS
        if copies * max(var.type.size for var in eqn.outvars) > most:
            return None
        try:
            results = batch_equation(
                copies, eqn, [Mapped(x) if len(x) > 1 else x[0, ...] for x in arrays]
            )
        except NotImplementedError:  # Some of what expansion makes has no batching rule.
            return None
        return [
            Known(np.asarray(y.value) if type(y) is Mapped else np.asarray(y)[None])
            for y in eqn.primitive.as_list(results)
        ]

    def _planned(
        self, plan: plans.Plan | plans.Blocks, readers: Sequence[Reader], types: Sequence[ArrayType]
    ) -> list[Content]:
        operands = [x.content for x in readers]
        match plan:
            case plans.Alias():
                return operands[:1]
            case plans.Map():
                return [self._mapped(plan, types[0])]
            case plans.Reduction(write=write):
                start = ZEROS if write.combine == "add" else UNKNOWN
                return [updated(self.graph, self.lanes, start, types[0], write)]
            case plans.Updates():
                content = self._initial(plan, readers, types[0])
                for write in plan.writes:
                    content = updated(self.graph, self.lanes, content, types[0], write)
                return [content]
            case plans.Routine():
                return self._planned(plan.reads, readers, types)
            case plans.Blocks():
                return self._in_blocks(plan, readers, types)
            case plans.Branch():
                return self._branched(plan.cases, operands[0], operands[1:])
            case plans.Repeat():
                return through_loop(self.graph, self.lanes, walk, plan, operands)
            case plans.Spread():
                return self._spread(plan, operands)

    def _mapped(self, plan: plans.Map, type_: ArrayType) -> Content:
        domain = Domain(self.graph, self.lanes, type_.shape)
        return stored(domain.nodes(plan.element(domain.position)), type_.shape)

    def _initial(self, plan: plans.Updates, readers: Sequence[Reader], type_: ArrayType) -> Content:
        if plan.initial is None:
            return ZEROS
        if (x := readers[plan.initial]).shape == type_.shape:
            return x.content
        return self._mapped(plans.Map(lambda at: plans.read_broadcast(x, at)), type_)

    def _in_blocks(
        self, blocks: plans.Blocks, readers: Sequence[Reader], types: Sequence[ArrayType]
    ) -> list[Content]:
        graph, outer, inner, nodes = self.graph, blocks.outer, blocks.inner, OTHER
        for position, x in enumerate(readers):
            if x.content.varies and (size := math.prod(x.shape)):
                shape = (1, -1, 1) if position in blocks.shared else (outer, -1, inner)
                table = x.content.whole(self.lanes, size)
                table = table.reshape(len(table), *shape)
                nodes = graph.union(nodes, table if blocks.direction else graph.merged(table, (2,)))
        if blocks.direction and nodes.ndim:
            chain = graph.fresh(*nodes.shape)
            graph.link(chain, nodes)
            in_order = chain[:, :, :: blocks.direction]
            graph.link(in_order[:, :, 1:], in_order[:, :, :-1])
            nodes = chain
        shapes = [(outer, y.size // (outer * inner), inner) for y in types]
        return [stored(nodes, shape) if shape[1] else ZEROS for shape in shapes]

    def _branched(
        self, cases: Sequence[Jaxpr], index: Content, operands: Sequence[Content]
    ) -> list[Content]:
        chosen = index.flat[:, 0] if isinstance(index, Known) else None
        taken = range(len(cases)) if chosen is None else np.unique(chosen).tolist()
        results = [walk(self.graph, self.lanes, cases[k], operands) for k in taken]

        def either(contents: Sequence[Content], type_: ArrayType) -> Content:
            if len(set(contents)) == 1 or not (size := type_.size):
                return contents[0]
            bases, changed = zip(*map(changes, contents))
            if is_patch := len(set(bases)) == 1:
                lanes, places = np.divmod(keys := np.unique(np.concatenate(changed)), size)
            else:
                lanes, places = np.arange(self.lanes)[:, None], np.arange(size)[None]
            options = [x.read(lanes, places) for x in contents]
            if chosen is not None:
                require_room(lanes.shape, places.shape)
                options = [x * (chosen[lanes] == k) for k, x in zip(taken, options)]
            nodes = reduce(self.graph.union, options)
            return patched(bases[0], size, keys, nodes) if is_patch else stored(nodes, (size,))

        return [*map(either, zip(*results), cases[0].out_types)]

    def _spread(self, plan: plans.Spread, operands: Sequence[Content]) -> list[Content]:
        """Each part is a lane."""
        lanes, parents = self.lanes * plan.count, np.arange(self.lanes).repeat(plan.count)

        def recut(x: Content, old: int, size: int, new: int) -> Content:
            """From `size` elements in each of `old` lanes, to the same in `new` lanes."""
            require_room((old, size))
            table = x.flat if isinstance(x, Known) else x.whole(old, size)
            table = np.broadcast_to(table, (old, size)).reshape(new, old * size // new)
            return Known(table) if isinstance(x, Known) else stored(table, table.shape[1:])

        inputs = [
            recut(x, self.lanes, plan.count * type_.size, lanes) if is_cut else x.inside(parents)
            for x, is_cut, type_ in zip(operands, plan.is_cut, plan.body.in_types)
        ]
        results = walk(self.graph, lanes, plan.body, inputs)
        return [recut(x, lanes, y.size, self.lanes) for x, y in zip(results, plan.body.out_types)]
