"""Writes the IR of one loop nest, following its strategy.

A loop has one body and no remainder loop. If its extent is not a multiple of its step, the last
iteration is moved back to end exactly at the extent. Storing an element twice is harmless, and
wherever repeating one would not be, the lanes that were already done are masked off.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce

from functrans.compiler.emit import addressing
from functrans.compiler.emit.addressing import Address, Place
from functrans.compiler.emit.instructions import cast, evaluate, operate
from functrans.compiler.emit.ir import Function, Reg, index_vector, literal
from functrans.compiler.schedule.interior import Interior, interior_of
from functrans.compiler.schedule.masked_loops import limits_of
from functrans.compiler.schedule.steps import Buffer, Nest, Sink
from functrans.compiler.schedule.strategy import Strategy, dependencies, index_dependencies
from functrans.lowering.index import Counter, Index, bounds, terms_of
from functrans.lowering.plans import CONTRACTED, identity
from functrans.lowering.scalar import INDEX, Expr

#: In a nest with fewer points, maths functions are called: that compiles faster than inlining.
INLINED_POINTS = 2**14

_STRAIGHT = Strategy((), -1, 1, None, 1)
_EVERYWHERE = Interior({}, {}, set())


def write_nest(
    f: Function,
    nest: Nest,
    address_of: Callable[[Buffer], Address],
    spans: Sequence[tuple[str, str]] = (),
) -> None:
    """`spans` give the iterations of the outermost loops to run, if not all."""
    _Writer(f, nest, address_of, spans).level(0)


class _Writer:
    def __init__(
        self,
        f: Function,
        nest: Nest,
        address_of: Callable[[Buffer], Address],
        spans: Sequence[tuple[str, str]],
    ) -> None:
        self.f, self.nest, self.address_of, self.spans = f, nest, address_of, spans
        self.strategy = strategy = nest.strategy or _STRAIGHT
        self.depth = len(strategy.order)
        self.vector = nest.counters[strategy.vector] if nest.counters else None
        self.jam_bit = 0 if strategy.jammed is None else 1 << strategy.jammed
        self.varies = dependencies(nest) if nest.counters else dict.fromkeys(nest.nodes, 0)
        self.moves = [index_dependencies(nest, sink.offset, self.varies) for sink in nest.sinks]
        self.shared_lanes = strategy.lanes if nest.points < INLINED_POINTS else 0
        written = {sink.buffer.root for sink in nest.sinks}
        self.in_place = any(access.buffer.root in written for access in nest.loads)
        self.is_narrow = all(sink.value.dtype.itemsize < 8 for sink in nest.sinks)
        self.values: list[dict[Expr, Reg]] = [{} for _ in range(strategy.copies)]
        self.counters: dict[Counter, str] = {}
        #: For each open loop whose last iteration overlaps, how many of its points are repeats.
        self.repeats: dict[int, Reg] = {}
        self.interior = _EVERYWHERE
        self.sums: dict[int, list[str]] = {}
        #: The numbers of the sinks that simply store, for each array.
        self.stores: dict[Buffer, list[int]] = {}
        for number, sink in enumerate(nest.sinks):
            if not sink.combine:
                self.stores.setdefault(sink.buffer.root, []).append(number)

    def depth_of(self, loops: int) -> int:
        order = self.strategy.order
        return max((depth + 1 for depth, loop in enumerate(order) if loops >> loop & 1), default=0)

    def level(self, depth: int) -> None:
        """Everything that belongs inside the first `depth` loops."""
        if depth < self.depth:
            self.outer_level(depth)
        elif interior := interior_of(self.nest):
            with self.f.either(self.is_inside(interior).name) as otherwise:
                self.interior = interior
                self.body()
                otherwise()
                self.interior = _EVERYWHERE
                self.body()
        else:
            self.body()

    def is_inside(self, interior: Interior) -> Reg:
        """Whether every point of this iteration is."""
        tests = []
        for counter, span in interior.ranges.items():
            room = len(span) - self.strategy.step(self.nest.counters.index(counter)) + 1
            place = Place(Reg(self.counters[counter], INDEX), -span.start, 0, None, 1)
            tests.append(addressing.is_within(self.f, place, room, INDEX))
        return reduce(partial(operate, self.f, "and"), tests)

    def compute_at(self, depth: int) -> None:
        here = {loops for loops in set(self.varies.values()) if self.depth_of(loops) == depth}
        for node in self.nest.nodes:
            if self.varies[node] in here and node not in self.interior.unused:
                for copy, values in enumerate(self.values):
                    own = not copy or self.varies[node] & self.jam_bit
                    values[node] = self.compute(node, copy) if own else self.values[0][node]

    def outer_level(self, depth: int) -> None:
        self.compute_at(depth)
        ending = [
            (number, sink)
            for number, sink in enumerate(self.nest.sinks)
            if sink.combine and self.depth_of(self.moves[number]) == depth
        ]
        for number, sink in ending:
            self.start_sums(number, sink)
        self.loop(depth)
        for number, sink in ending:
            self.flush(number, sink, [self.read_sum(sink, slot) for slot in self.sums.pop(number)])

    def body(self) -> None:
        self.compute_at(self.depth)
        # Copy by copy, so that writes that collide happen in the loop's order.
        for copy in range(self.strategy.copies):
            for numbers in self.stores.values():
                self.store(numbers, copy)
        for number, sink in enumerate(self.nest.sinks):
            if number in self.sums:
                for copy, slot in enumerate(self.sums[number]):
                    total = self.accumulate(number, sink, copy, self.read_sum(sink, slot))
                    self.f.do(f"store {total}, ptr {slot}")
            elif sink.combine:
                self.flush_directly(number, sink)

    def limited(self, depth: int, start: Reg, stop: Reg) -> tuple[Reg, Reg]:
        """The part of a loop's span outside which its masks let nothing happen."""
        f, loop = self.f, self.strategy.order[depth]
        counter, step = self.nest.counters[loop], self.strategy.step(loop)
        single = [k for k in self.strategy.order[:depth] if self.strategy.step(k) == 1]
        is_known = lambda node: not self.varies[node] & ~sum(1 << k for k in single)
        limits = limits_of(self.nest, counter, is_known) if counter.extent > 2 * step else []
        for value, shift, is_start in limits:
            edge = operate(f, "max", cast(f, self.values[0][value], INDEX), literal(-shift))
            edge = operate(f, "min", edge, literal(counter.extent - shift))
            edge = operate(f, "add", edge, literal(shift))
            if is_start:
                # Whole steps from 0, so that each term of a sum stays in its lane.
                edge = operate(f, "sub", edge, operate(f, "rem", edge, literal(step)))
                start = operate(f, "max", start, edge)
            else:
                stop = operate(f, "min", stop, edge)
        return start, stop

    def loop(self, depth: int) -> None:
        f, loop = self.f, self.strategy.order[depth]
        counter, step = self.nest.counters[loop], self.strategy.step(loop)
        span = self.spans[depth] if depth < len(self.spans) else (0, counter.extent)
        whole = tuple(Reg(str(edge), INDEX) for edge in span)
        start, stop = self.limited(depth, *whole)
        is_whole = (start, stop) == whole
        begin, end = span if is_whole else (start.name, stop.name)
        with (
            nullcontext() if is_whole else f.when(operate(f, "lt", start, stop).name),
            f.count(begin, end, step) as nominal,
        ):
            first = Reg(nominal, INDEX)
            if counter.extent % step:
                first = operate(f, "min", first, literal(counter.extent - step))
                self.repeats[loop] = operate(f, "sub", Reg(nominal, INDEX), first)
            self.counters[counter] = first.name
            self.level(depth + 1)
        del self.counters[counter]
        self.repeats.pop(loop, None)

    def place(self, index: Index, copy: int) -> Place:
        if copy and self.strategy.jammed is not None:
            index += copy * terms_of(index).get(self.nest.counters[self.strategy.jammed], 0)
        lanes = self.strategy.lanes

        def value_of(node: Expr) -> Reg:
            # In the interior it may have become one number, but each lane is still its own write.
            moves = self.vector and self.varies[node] >> self.strategy.vector & 1
            value = self.values[copy][node]
            return self.f.splat(value, lanes) if moves else value

        return addressing.locate(self.f, index, self.counters, value_of, self.vector, lanes)

    def compute(self, node: Expr, copy: int) -> Reg:
        f, values = self.f, self.values[copy]
        if node in self.interior.decided:
            return literal(self.interior.decided[node], node.dtype)
        if (chosen := self.interior.chosen(node)) is not None:
            return values[chosen]
        if node.op == "load":
            buffer, offset = node.info
            address = self.address_of(buffer)
            reach = self.interior.bounds(offset)
            guard = addressing.guard_for(f, buffer, address, node.dtype, reach)
            return addressing.read(f, address, node.dtype, self.place(offset, copy), guard)
        if node.op == "index":
            return addressing.value_at(f, self.place(node.info, copy), node.dtype)
        if node.op == "within":
            index, extent = node.info
            dtype = addressing.counting_dtype(self.is_narrow, extent, *bounds(index))
            return addressing.is_within(f, self.place(index, copy), extent, dtype)
        return evaluate(f, node, [values[arg] for arg in node.args], self.shared_lanes)

    def unless_repeated(
        self, loops: int, copy: int, new: Reg, old: Reg, lane: int | None = None
    ) -> Reg:
        """`new`, but `old` where one of `loops` is at a point that it has already done."""
        counting = addressing.counting_dtype(self.is_narrow, self.strategy.lanes)
        for loop, repeats in self.repeats.items():
            if loops >> loop & 1:
                rank = literal(copy if loop != self.strategy.vector else lane or 0, counting)
                if loop == self.strategy.vector and lane is None:
                    rank = index_vector(range(self.strategy.lanes), counting)
                done = operate(self.f, "lt", rank, cast(self.f, repeats, counting))
                new = operate(self.f, "select", done, old, new)
        return new

    def neutral(self, sink: Sink) -> Reg:
        assert sink.combine
        dtype = sink.value.dtype
        # Adding -0.0 changes nothing, not even a sign. NumPy's own sums start from +0.0.
        exact = sink.combine == "add" and dtype.kind == "f" and not sink.fresh
        return literal(-0.0 if exact else identity(sink.combine, dtype), dtype)

    def start_sums(self, number: int, sink: Sink) -> None:
        start = self.f.splat(self.neutral(sink), self.strategy.lanes)
        self.sums[number] = [self.f.slot(start.type, 16) for _ in range(self.strategy.copies)]
        for slot in self.sums[number]:
            self.f.do(f"store {start}, ptr {slot}")

    def read_sum(self, sink: Sink, slot: str) -> Reg:
        like = Reg("", sink.value.dtype, self.strategy.lanes)
        return like._replace(name=self.f.let(f"load {like.type}, ptr {slot}"))

    def joined(self, sink: Sink, copy: int, total: Reg) -> Reg:
        """`total` combined with the sink's value."""
        assert sink.combine
        values = self.values[copy]
        if sink.value.op == "mul" and sink.value.info == CONTRACTED:
            return operate(self.f, "fmuladd", *(values[arg] for arg in sink.value.args), total)
        return operate(self.f, sink.combine, total, values[sink.value])

    def accumulate(self, number: int, sink: Sink, copy: int, total: Reg) -> Reg:
        joined = self.joined(sink, copy, total)
        return self.unless_repeated(~self.moves[number], copy, joined, total)

    def flush_directly(self, number: int, sink: Sink) -> None:
        """Combine into memory a value whose place changes with the innermost loop."""
        start = self.f.splat(self.neutral(sink), self.strategy.lanes)
        totals: list[Reg] = []
        for copy in range(self.strategy.copies):
            if totals and not self.moves[number] & self.jam_bit:
                totals[0] = self.accumulate(number, sink, copy, totals[0])
            else:
                totals.append(self.accumulate(number, sink, copy, start))
        self.flush(number, sink, totals)

    def flush(self, number: int, sink: Sink, totals: list[Reg]) -> None:
        assert sink.combine
        combine = partial(operate, self.f, sink.combine)
        if not self.moves[number] & self.jam_bit:
            totals = [reduce(combine, totals)]
        for copy, total in enumerate(totals):
            if self.vector and not self.moves[number] >> self.strategy.vector & 1:
                total = self.across_lanes(sink, total)
            self.put(number, sink, copy, total)

    def across_lanes(self, sink: Sink, x: Reg) -> Reg:
        assert sink.combine
        f = self.f
        x = f.resize(x, 1 << (x.lanes - 1).bit_length(), self.neutral(sink))
        while (half := x.lanes // 2) > 0:
            low, high = f.shuffle(x, x, range(half)), f.shuffle(x, x, range(half, x.lanes))
            x = operate(f, sink.combine, low, high)
        return x

    def store(self, numbers: Sequence[int], copy: int) -> None:
        """The plain sinks of one array: woven together if they leave no gaps, or else in turn."""
        sinks, values = [self.nest.sinks[number] for number in numbers], self.values[copy]
        first, address = sinks[0].offset, self.address_of(sinks[0].buffer)
        place = self.place(first, copy)
        neighbours = [first + k for k in range(place.stride)] if addressing.is_woven(place) else []
        if [sink.offset for sink in sinks] != neighbours:
            for number, sink in zip(numbers, sinks):
                self.put(number, sink, copy, values[sink.value])
            return
        strands = [values[sink.value] for sink in sinks]
        if self.in_place and self.repeats:
            for k, x in enumerate(strands):
                old = addressing.read(self.f, address, x.dtype, self.place(first + k, copy))
                strands[k] = self.unless_repeated(self.moves[numbers[k]], copy, x, old)
        addressing.write_woven(self.f, address, place, strands)

    def put(self, number: int, sink: Sink, copy: int, x: Reg) -> None:
        place = self.place(sink.offset, copy)
        adds = sink.combine and not sink.fresh

        def merge(old: Reg, x: Reg, lane: int | None) -> Reg:
            new = operate(self.f, sink.combine, old, x) if sink.combine and adds else x
            return self.unless_repeated(self.moves[number], copy, new, old, lane)

        if place.lanes < x.lanes:
            # Every lane writes to one place, so the last wins. Sums have been added up by now.
            assert not sink.combine
            x = self.f.lane(x, x.lanes - 1)
        merges = adds or (self.in_place and self.repeats)
        addressing.write(self.f, self.address_of(sink.buffer), place, x, merge if merges else None)
