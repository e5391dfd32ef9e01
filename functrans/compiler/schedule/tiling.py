"""Tiling: steps that pass large arrays along row by row take a few rows at a time, in cache.

    for i in 0..n, j in 0..m: a[m i + j] = x[i]
    b = call cumprod(a)
    for i in 0..n, j in 0..m: y[i] += b[m i + j]
becomes
    for each of n / 100 parts of x and y, on threads: the same steps, with 100 for n

The arrays that only those steps use, here `a` and `b`, shrink to one part. In a tile, each
component of an array that is stored by components is an array of its own.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from typing import TypeVar

from functrans.compiler.schedule import memory
from functrans.compiler.schedule.canonical import index_in
from functrans.compiler.schedule.steps import (
    Access,
    Block,
    Buffer,
    Call,
    Nest,
    Parts,
    Share,
    Sink,
    Step,
)
from functrans.compiler.schedule.threads import total_of
from functrans.core.types import ArrayType
from functrans.lowering.index import Counter, bounds, terms_of

#: The bytes that steps must pass on to be worth tiling, and the bytes of that in one tile.
PASSED_BYTES, TILE_BYTES = 2**21, 2**17
#: Only a step with an array of this size starts a run of steps.
LARGE_BYTES = 2**17
#: Vectors and threads need so many rows in a tile, and so many tiles.
FEWEST_ROWS, FEWEST_TILES = 16, 16
#: The largest sum over all rows that each tile may have a copy of.
SUM_BYTES = 2**11

_Use = TypeVar("_Use", Access, Sink)


@dataclass
class _Rows:
    """How some steps use each root buffer, if they can be cut into any divisor of `count` parts."""

    count: int = 0
    #: Those of which a part uses only its own share, with the number of steps that do.
    cut: collections.Counter[Buffer] = field(default_factory=collections.Counter)
    written: set[Buffer] = field(default_factory=set)
    #: Those that every part reads, with the bytes that one row sweeps through.
    shared: collections.Counter[Buffer] = field(default_factory=collections.Counter)
    #: Those that every part adds to.
    sums: dict[Buffer, Sink] = field(default_factory=dict)
    #: Each step, with the loop that counts its rows.
    steps: dict[Step, Counter | None] = field(default_factory=dict)

    def __or__(self, other: _Rows) -> _Rows:
        return _Rows(
            math.gcd(self.count, other.count),
            self.cut + other.cut,
            self.written | other.written,
            self.shared | other.shared,
            self.sums | other.sums,
            self.steps | other.steps,
        )

    @property
    def is_sound(self) -> bool:
        """Whether no part needs what another makes, and what each row sweeps stays in cache.

        A table in which rows only look things up may be any size: tiles make that no slower.
        """
        return (
            self.count >= FEWEST_ROWS * FEWEST_TILES
            and self.written.isdisjoint(self.shared)
            and self.sums.keys().isdisjoint([*self.cut, *self.shared])
            and self.shared.total() <= TILE_BYTES
            and sum(buffer.type.nbytes for buffer in self.sums) <= SUM_BYTES
        )

    def tiles(self) -> int | None:
        passed = sum(buffer.type.nbytes for buffer, uses in self.cut.items() if uses > 1)
        most = min(passed // TILE_BYTES, self.count // FEWEST_ROWS) * (passed >= PASSED_BYTES)
        fewest = max(FEWEST_TILES, passed // (8 * TILE_BYTES))
        return next((n for n in range(most, fewest - 1, -1) if self.count % n == 0), None)


def _component(use: Access | Sink) -> int | None:
    """Which of its buffer's components it is in. None if it may stray from one into another."""
    if use.buffer.components == 1:
        return 0
    length = use.buffer.reals.size // use.buffer.components
    first, last = (edge // length for edge in bounds(use.offset))
    return first if first == last else None


def _rows_of_nest(nest: Nest, counter: Counter) -> _Rows | None:
    """A read that is in bounds in the first row and in the last cannot leave its own row."""
    rows = _Rows(counter.extent, steps={nest: counter})
    indices = (index_in(node) for node in nest.nodes if node.op in ("index", "within"))
    if any(index is not None and counter in terms_of(index) for index in indices):
        return None
    uses: list[Access | Sink] = [*nest.loads, *nest.sinks]
    for use in uses:
        stride, buffer = terms_of(use.offset).get(counter, 0), use.buffer
        reach = stride * counter.extent * buffer.components
        if reach == buffer.reals.size and _component(use) is not None:
            size = buffer.type.size // buffer.components
            rows.count = math.gcd(rows.count, size, buffer.root.type.size)
            rows.cut[buffer.root] = 1
            rows.written.update([buffer.root] if isinstance(use, Sink) else ())
        elif not stride and isinstance(use, Access):
            swept = (term.extent for term in terms_of(use.offset) if isinstance(term, Counter))
            nbytes = math.prod(swept) * buffer.type.dtype.itemsize
            rows.shared[buffer.root] = max(rows.shared[buffer.root], nbytes)
        elif not stride and isinstance(use, Sink) and use.fresh and use.combine:
            rows.sums[buffer.root] = use
        else:
            return None
    return rows


def _rows_of(step: Step) -> Iterator[_Rows]:
    if isinstance(step, Nest):
        yield from filter(None, (_rows_of_nest(step, counter) for counter in step.counters))
    elif isinstance(step, Call) and step.routine.for_part:
        roots = collections.Counter({buffer.root: 1 for buffer in step.inputs + step.results})
        count = math.gcd(step.routine.rows, *(root.type.size for root in roots))
        yield _Rows(count, roots, {buffer.root for buffer in step.results}, steps={step: None})


def _can_overtake(step: Step, rows: _Rows) -> bool:
    if not isinstance(step, Nest):
        return False
    made = {*rows.written, *rows.sums}
    used = {*made, *rows.cut, *rows.shared}
    return made.isdisjoint(x.buffer.root for x in step.loads) and used.isdisjoint(
        sink.buffer.root for sink in step.sinks
    )


def _runs(steps: list[Step]) -> Iterator[Step | _Rows]:
    """The same steps, with the longest runs that can be cut together gathered up."""
    run = _Rows()
    for step in steps:
        is_large = any(buffer.type.nbytes >= LARGE_BYTES for buffer in step.buffers)
        ways = [way for way in _rows_of(step) if way.is_sound] if is_large or run.steps else []
        if longer := next((both for way in ways if (both := run | way).is_sound), None):
            run = longer
        elif ways and is_large:
            yield run
            run = ways[0]
        elif _can_overtake(step, run):
            yield step
        else:
            yield from (run, step)
            run = _Rows()
    yield run


def tiled(block: Block, finish: Callable[[list[Step]], list[Step]]) -> list[Step]:
    """The steps of `block`. `finish` gives strategies to the steps of one tile."""
    users = collections.Counter(root for s in block.steps for root in {b.root for b in s.buffers})
    users.update(buffer.root for buffer in block.inputs + block.outputs)
    steps: list[Step] = []
    for run in _runs(block.steps):
        if not isinstance(run, _Rows):
            steps.append(run)
        elif tiles := run.tiles():
            private = {root for root in run.written if run.cut[root] == users[root]}
            steps += _Tile(run, tiles, private).steps(finish)
        else:
            steps += run.steps
    return steps


class _Tile:
    def __init__(self, rows: _Rows, tiles: int, private: Set[Buffer]) -> None:
        self.rows, self.tiles, self.private = rows, tiles, private
        #: The tile's own buffer for its part of an outer one's component, or with None for all.
        self.buffers: dict[tuple[Buffer, int | None], Buffer] = {}

    def inner(self, buffer: Buffer, component: int | None = 0) -> Buffer:
        if (buffer, component) not in self.buffers:
            size = buffer.type.size // (1 if component is None else self.tiles * buffer.components)
            home = self.inner(buffer.root, component) if buffer.home else None
            own = Buffer(ArrayType((size,), buffer.type.dtype), home=home)
            own.external = not home and buffer not in self.private
            self.buffers[buffer, component] = own
        return self.buffers[buffer, component]

    def moved(self, use: _Use, counter: Counter) -> _Use:
        component = _component(use) if counter in terms_of(use.offset) else None
        start = (component or 0) * use.buffer.reals.size // use.buffer.components
        return use._replace(buffer=self.inner(use.buffer, component), offset=use.offset - start)

    def shrink(self, step: Step, counter: Counter | None) -> Step:
        if isinstance(step, Call) and step.routine.for_part:
            results, step.routine = step.results, step.routine.for_part(self.tiles)
            step.inputs = [self.inner(buffer) for buffer in step.inputs]
            step.outputs = [self.inner(buffer) for buffer in results]
            step.outputs += map(Buffer, step.routine.scratch)
        elif isinstance(step, Nest) and counter:
            step.sinks = [self.moved(sink, counter) for sink in step.sinks]
            for node in step.nodes:
                node.info = self.moved(node.info, counter) if node.op == "load" else node.info
            counter.extent //= self.tiles
            step.runs *= self.tiles
        return step

    def steps(self, finish: Callable[[list[Step]], list[Step]]) -> list[Step]:
        """The loop over the tiles, then the nests that add up their sums."""
        steps = finish([self.shrink(*item) for item in self.rows.steps.items()])
        arrays, own, totals = [], [], []
        for (outer, component), inner in self.buffers.items():
            if outer in self.rows.sums:
                (size,), dtype = outer.reals
                partial = Buffer(ArrayType((self.tiles, size), dtype))
                totals.append(total_of(partial, self.rows.sums[outer]))
                outer, component = partial, 0
            if inner.external:
                stride = 0 if component is None else inner.type.nbytes
                arrays.append(Share(outer, stride, (component or 0) * self.tiles * stride))
                own.append(inner)
        memory.allocate(body := Block(steps, own, []))
        parts = Parts.of(body, self.tiles, arrays)
        for step in (parts, *totals):
            step.equations = {k: x for inner in steps for k, x in inner.equations.items()}
        return [parts, *totals]
