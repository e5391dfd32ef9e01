"""Writes the IR of tasks for the thread pool: `int32 task(words, int64 begin, int64 end)`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from functrans.compiler.emit.addressing import Address
from functrans.compiler.emit.instructions import load, store
from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.emit.nests import write_nest
from functrans.compiler.schedule.steps import Buffer, Nest, Parts
from functrans.compiler.schedule.strategy import THREADED_WORK
from functrans.lowering.scalar import INDEX

TASK = "ptr %words, i64 %begin, i64 %end"


def run_task(
    f: Function, task: str, words: str, units: int, work: float, watched: bool = False
) -> str:
    """Call a task, on threads if it has the `work` for that. The result is nonzero on success."""
    if units > 1 and work >= THREADED_WORK:
        operands = f"ptr {task}", f"ptr {words}", f"i64 {units}", f"i64 {int(watched)}"
        return f.call("runtime:share", "i32", *operands)
    return f.let(f"call i32 {task}(ptr {words}, i64 0, i64 {units})")


def read_words(f: Function, count: int) -> list[str]:
    return [f.let(f"load ptr, ptr {f.offset('%words', k, 'ptr')}") for k in range(count)]


def write_nest_task(f: Function, nest: Nest, addresses: dict[Buffer, Address]) -> None:
    """The body of a task for the thread pool. Its units are pieces, and its words `addresses`."""
    strategy = nest.strategy
    assert strategy

    def span(loop: int, cuts: int, first: str, last: str) -> tuple[str, str]:
        step = strategy.step(loop)
        trips = -(-nest.extents[loop] // step)
        edges = (f.let(f"udiv i64 {f.let(f'mul i64 {k}, {trips}')}, {cuts}") for k in (first, last))
        start, stop = (f.let(f"mul i64 {trip}, {step}") for trip in edges)
        return start, stop

    # Pieces of one loop that have no sums of their own can run as one.
    are_joined = len(nest.cuts) == 1 and not nest.partials
    with nullcontext("%begin") if are_joined else f.count("%begin", "%end") as piece:
        for pointer, (root, address) in zip(read_words(f, len(addresses)), addresses.items()):
            if root in nest.partials:
                pointer = f.offset(pointer, piece, f"[{root.type.nbytes // nest.pieces} x i8]")
            addresses[root] = address._replace(pointer=pointer)
        spans, inner = [], nest.pieces
        for loop, cuts in zip(strategy.order, nest.cuts):
            inner //= cuts
            part = f.let(f"urem i64 {f.let(f'udiv i64 {piece}, {inner}')}, {cuts}")
            last = "%end" if are_joined else f.let(f"add i64 {part}, 1")
            spans.append(span(loop, cuts, part, last))
        write_nest(f, nest, lambda buffer: addresses[buffer.root], spans)
    f.do("ret i32 1")


def write_words(f: Function, pointers: Sequence[str], integers: Sequence[int] = ()) -> str:
    entries = [f"ptr {pointer}" for pointer in pointers] + [f"i64 {n}" for n in integers]
    words = f.slot(f"[{len(entries)} x i64]")
    for position, entry in enumerate(entries):
        f.do(f"store {entry}, ptr {f.offset(words, position, 'i64')}")
    return words


def parts_task(module: Module, parts: Parts, callee: str) -> str:
    """A task whose words are the buffers, then the status and the detail of the first failure."""
    f, count = Function(module, is_minor=True), len(parts.buffers)
    *arrays, arena = read_words(f, count)
    status, detail = (f.offset("%words", count + k, "i64") for k in (0, 1))
    # Pieces that run in turn use the first one's arena, which stays in cache.
    own = f.offset(arena, "%begin", f"[{parts.body.arena_bytes} x i8]")
    with f.count("%begin", "%end") as piece:
        first, last = f.part(piece, parts.pieces, parts.count)
        with f.count(first, last) as part:
            shares = (
                f.offset(f.offset(array, share.start), part, f"[{share.stride} x i8]")
                for array, share in zip(arrays, parts.arrays)
            )
            words = write_words(f, [*shares, own], [0])
            outcome = f.let(f"call i32 {callee}(ptr {words})")
            with f.when(f.let(f"icmp ne i32 {outcome}, 0"), rarely=True):
                swap = f.let(f"cmpxchg ptr {status}, i32 0, i32 {outcome} acq_rel acquire")
                with f.when(f.let(f"extractvalue {{i32, i1}} {swap}, 1")):
                    store(f, detail, load(f, f.offset(words, count, "i64"), INDEX))
                f.leave("i32 0")
    f.do("ret i32 1")
    return module.define("parts", f, "i32", TASK)
