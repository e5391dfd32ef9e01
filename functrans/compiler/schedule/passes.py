"""From an expanded jaxpr to a finished block: fuse, choose loops and threads, plan memory."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from functools import partial

from functrans.compiler.schedule import memory
from functrans.compiler.schedule.canonical import tidy
from functrans.compiler.schedule.fusion import fuse
from functrans.compiler.schedule.steps import (
    MAX_PIECES,
    Access,
    Block,
    Buffer,
    Call,
    Nest,
    Sink,
    Step,
)
from functrans.compiler.schedule.strategy import (
    THREADED_WORK,
    choose,
    dependencies,
    index_dependencies,
    most_pieces,
)
from functrans.core.jaxpr import Jaxpr
from functrans.core.types import ArrayType
from functrans.lowering.index import Affine, Counter, Index, bounds, lookups, terms_of
from functrans.lowering.plans import Routine, identity
from functrans.lowering.scalar import Expr, constant, part_dtype

#: Up to this size `memset` zeroes a buffer. A loop of our own takes compiling, but has threads.
CLEARED_BYTES = 2**18
#: How often a loop is taken to run. Its real trip count has no effect on the code.
LOOP_RUNS = 400


def schedule(
    jaxpr: Jaxpr,
    reuses: Mapping[int, int] = {},
    *,
    vector_bytes: int,
    is_body: bool = False,
    repeated: bool = False,
) -> Block:
    """`reuses` maps an output to the input that it replaces, as the carries of a loop's body do."""
    repeated |= is_body
    block = fuse(jaxpr, partial(schedule, vector_bytes=vector_bytes, repeated=repeated))
    for step in block.steps:
        if isinstance(step, Nest) and repeated:
            step.runs = LOOP_RUNS
    block.steps = _all_planned(block.steps, vector_bytes)
    memory.plan(block, reuses, may_swap=is_body)
    return block


def _planned(nest: Nest, vector_bytes: int) -> list[Step]:
    """`nest` with a strategy, and any steps that the strategy needs before and after it."""
    tidy(nest)
    if not nest.counters:
        return [nest]
    nest.strategy = choose(nest, vector_bytes)
    varies = dependencies(nest)
    after = _share_among_threads(nest, varies)
    unfinished = {
        sink.buffer: sink.combine
        for sink in nest.sinks
        if sink.fresh
        and sink.combine
        and (sink.buffer in nest.partials or not _is_written_once(nest, sink, varies))
    }
    nest.sinks = [s._replace(fresh=False) if s.buffer in unfinished else s for s in nest.sinks]
    before = [_filled(buffer, combine) for buffer, combine in unfinished.items()]
    for helper in (*before, *after):
        helper.equations = nest.equations
    return [*_all_planned(before, vector_bytes), nest, *_all_planned(after, vector_bytes)]


def _all_planned(steps: Sequence[Step], vector_bytes: int) -> list[Step]:
    return [
        part
        for step in steps
        for part in (_planned(step, vector_bytes) if isinstance(step, Nest) else [step])
    ]


def _is_written_once(nest: Nest, sink: Sink, varies: dict[Expr, int]) -> bool:
    """Whether each of its sums is complete before the loops move on to another."""
    assert nest.strategy
    loops = index_dependencies(nest, sink.offset, varies)
    moving = [bool(loops >> loop & 1) for loop in nest.strategy.order]
    return moving == sorted(moving, reverse=True)


def _reals(type_: ArrayType) -> ArrayType:
    part = part_dtype(type_.dtype)
    return ArrayType((type_.nbytes // part.itemsize,), part)


def _filled(buffer: Buffer, combine: str) -> Step:
    if combine == "add" and (nbytes := buffer.type.nbytes) <= CLEARED_BYTES:
        clear = Routine(lambda emitter, _, outputs: emitter.clear(outputs[0], nbytes), nbytes / 32)
        return Call(clear, [], [buffer])
    (size,), dtype = _reals(buffer.type)
    value = constant(identity(combine, dtype), dtype)
    if size <= 8:
        return Nest((), sinks=[Sink(buffer, offset, value) for offset in range(size)])
    counter = Counter(size)
    return Nest((counter,), sinks=[Sink(buffer, Affine({counter: 1}), value)])


def _is_one_to_one(index: Index) -> bool:
    """Whether each counter steps over all that the finer ones reach, as `i + j` does not."""
    reach = 0
    terms = terms_of(index).items()
    for stride, extent in sorted((abs(f), t.extent) for t, f in terms if isinstance(t, Counter)):
        if stride <= reach:
            return False
        reach += stride * (extent - 1)
    return True


def _are_disjoint(sinks: Sequence[Sink], outer: Counter, varies: dict[Expr, int]) -> bool:
    """Whether different iterations of `outer` write to different places in one buffer."""
    strides = {terms_of(sink.offset).get(outer, 0) for sink in sinks}
    is_scattered = any(varies[value] for sink in sinks for value in lookups(sink.offset))
    is_regular = not is_scattered and all(_is_one_to_one(sink.offset) for sink in sinks)
    # Separate updates of one buffer may overlap each other, even if each is regular.
    if is_regular and (len(sinks) == 1 or sinks[0].fresh or not sinks[0].combine):
        return 0 not in strides
    stride = strides.pop()
    reaches = [edge for s in sinks for edge in bounds(s.offset - Affine({outer: 1}) * stride)]
    return not strides and max(reaches) - min(reaches) < abs(stride)


def _share_among_threads(nest: Nest, varies: dict[Expr, int]) -> list[Nest]:
    """Cut the outer loop into pieces. Returns the nests that add up the pieces' own results."""
    strategy = nest.strategy
    assert strategy
    outer = nest.counters[strategy.order[0]]
    pieces = min(most_pieces(outer.extent, strategy.step(strategy.order[0])), MAX_PIECES)
    pieces = min(pieces, int(2 * strategy.work // THREADED_WORK))
    groups = collections.defaultdict(list)
    for sink in nest.sinks:
        groups[sink.buffer].append(sink)
    contested = {
        b: sinks[0] for b, sinks in groups.items() if not _are_disjoint(sinks, outer, varies)
    }
    if contested:
        pieces = min(pieces, int(2 * strategy.work // sum(b.type.nbytes for b in contested)))
    if pieces < 2 or not all(sink.combine for sink in contested.values()):
        return []
    nest.pieces = 1 << pieces.bit_length() - 1
    partials, totals = {}, []
    for buffer, sink in contested.items():
        (size,), dtype = _reals(buffer.type)
        # Whole cache lines, so that two threads never write to the same one.
        stride = -(-buffer.type.nbytes // 64) * 64 // dtype.itemsize
        partials[buffer] = Buffer(ArrayType((nest.pieces, stride), dtype))
        piece, element = Counter(nest.pieces), Counter(size)
        offset = Affine({element: 1}) if size > 1 else 0
        value = Expr("load", (), dtype, Access(partials[buffer], Affine({piece: stride}) + offset))
        total = sink._replace(offset=offset, value=value)
        totals.append(Nest((piece, element) if size > 1 else (piece,), sinks=[total]))
    nest.partials = tuple(partials.values())
    for position, sink in enumerate(nest.sinks):
        if sink.buffer in partials:
            nest.sinks[position] = sink._replace(buffer=partials[sink.buffer], fresh=True)
    return totals
