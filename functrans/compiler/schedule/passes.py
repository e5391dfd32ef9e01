"""From an expanded jaxpr to a finished block: fuse, tile, choose loops and threads, plan memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from functrans.compiler.schedule import memory
from functrans.compiler.schedule.canonical import canonicalize
from functrans.compiler.schedule.fusion import fuse
from functrans.compiler.schedule.steps import Block, Buffer, Call, Nest, Sink, Step
from functrans.compiler.schedule.strategy import choose, dependencies, index_dependencies
from functrans.compiler.schedule.threads import share_among_threads
from functrans.compiler.schedule.tiling import tiled
from functrans.core.jaxpr import Jaxpr
from functrans.lowering.index import Affine, Counter
from functrans.lowering.plans import Routine, identity
from functrans.lowering.scalar import Expr, constant

#: Up to this size `memset` zeroes a buffer. A loop of our own takes compiling, but has threads.
CLEARED_BYTES = 2**18
#: How often a loop is taken to run. Its real trip count has no effect on the code.
LOOP_RUNS = 400
#: Each is called with the name of a pass and its block. The tests put the verifier here.
observers: list[Callable[[str, Block], None]] = []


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
    inner = partial(schedule, vector_bytes=vector_bytes, repeated=repeated)
    block = fuse(jaxpr, reuses.values(), inner)
    _report("fusion", block)
    for step in block.steps:
        if isinstance(step, Nest):
            step.runs = LOOP_RUNS if repeated else 1
            canonicalize(step)
    _report("canonical", block)
    block.steps = tiled(block, partial(_all_planned, vector_bytes=vector_bytes, threaded=False))
    block.steps = _all_planned(block.steps, vector_bytes)
    _report("strategy", block)
    memory.plan(block, reuses, may_swap=is_body)
    _report("memory", block)
    return block


def _report(finished: str, block: Block) -> None:
    for observer in observers:
        observer(finished, block)


def _planned(nest: Nest, vector_bytes: int, threaded: bool) -> list[Step]:
    """`nest` with a strategy, and any steps that the strategy needs before and after it."""
    if not nest.counters:
        return [nest]
    nest.strategy = choose(nest, vector_bytes)
    varies = dependencies(nest)
    after = share_among_threads(nest, varies) if threaded else []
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
    return [*_all_planned(before, vector_bytes, threaded), nest, *_all_planned(after, vector_bytes)]


def _all_planned(steps: Sequence[Step], vector_bytes: int, threaded: bool = True) -> list[Step]:
    return [
        part
        for step in steps
        for part in (_planned(step, vector_bytes, threaded) if isinstance(step, Nest) else [step])
    ]


def _is_written_once(nest: Nest, sink: Sink, varies: dict[Expr, int]) -> bool:
    """Whether each of its sums is complete before the loops move on to another."""
    assert nest.strategy
    loops = index_dependencies(nest, sink.offset, varies)
    moving = [bool(loops >> loop & 1) for loop in nest.strategy.order]
    return moving == sorted(moving, reverse=True)


def _filled(buffer: Buffer, combine: str) -> Step:
    if combine == "add" and (nbytes := buffer.type.nbytes) <= CLEARED_BYTES:
        clear = Routine(lambda emitter, _, outputs: emitter.clear(outputs[0], nbytes), nbytes / 32)
        return Call(clear, [], [buffer])
    (size,), dtype = buffer.reals
    value = constant(identity(combine, dtype), dtype)
    counter = Counter(size)
    loops, offsets = ((), range(size)) if size <= 8 else ((counter,), [Affine({counter: 1})])
    canonicalize(nest := Nest(loops, sinks=[Sink(buffer, offset, value) for offset in offsets]))
    return nest
