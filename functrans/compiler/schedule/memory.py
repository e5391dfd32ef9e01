"""Memory planning: drop the copies that are not needed, and fit the buffers into one arena.

    b = copy a; b[i] = 0     where nothing reads a again
becomes
    a[i] = 0
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Mapping

from functrans.compiler.schedule.steps import Block, Buffer, Copy, Nest, Step
from functrans.lowering.index import lookups

ALIGNMENT = 64
#: Buffers up to this size go on the stack, from where LLVM moves most into registers.
STACK_BYTES = 256
#: The stack that one block may take. Threads often have no more than 512 KiB in all.
STACK_BUDGET = 2**16
MAX_BYTES = 2**56


def plan(block: Block, reuses: Mapping[int, int], *, may_swap: bool) -> None:
    replaced = {block.inputs[position] for position in reuses.values()}
    for buffer in block.inputs:
        buffer.external, buffer.writable = True, buffer in replaced
    _drop_copies(block)
    targets = [
        block.inputs[reuses[output]] if output in reuses else Buffer(buffer.type, external=True)
        for output, buffer in enumerate(block.outputs)
    ]
    _deliver(block, targets, may_swap)
    allocate(block)


def lifetimes(steps: list[Step]) -> tuple[dict[Buffer, int], dict[Buffer, int]]:
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for number, step in enumerate(steps):
        for buffer in step.buffers:
            first.setdefault(root := buffer.root, number)
            last[root] = number
    return first, last


def _drop_copies(block: Block) -> None:
    """The copy of a buffer that is never read again can be that buffer."""
    _, last = lifetimes(block.steps)
    last.update((buffer.root, len(block.steps)) for buffer in block.outputs)
    kept = []
    for number, step in enumerate(block.steps):
        if (
            isinstance(step, Copy)
            and (source := step.source.root).writable
            and last[source] == number
        ):
            step.target.home, last[source] = source, last[step.target]
        else:
            kept.append(step)
    block.steps = kept


def _deliver(block: Block, targets: list[Buffer], may_swap: bool) -> None:
    """Have each result made in its target if that harms no reader, or else copied there last.

    A large carry gets a new target instead, which the loop then swaps with the old one.
    """
    results = [buffer.root for buffer in block.outputs]
    first, last = lifetimes(block.steps)
    saves, moves = [], []
    for position, (result, target) in enumerate(zip(results, targets)):
        if result is target or not target.type.size:
            continue
        if result.external and result.writable:
            # Another carry, which may be replaced before this one is.
            saves.append(Copy(result, Buffer(result.type)))
            result = saves[-1].target
        elif not result.root.external and target not in results:
            # Its root is external if it is an input, or was already given to an earlier target.
            born, needed = first[result], last.get(target, -1)
            if needed < born or (needed == born and _in_step(block.steps[born], target, result)):
                result.home = target
                continue
            if may_swap and target.type.nbytes > STACK_BYTES:
                result.home = targets[position] = Buffer(target.type, external=True)
                continue
        moves.append(Copy(result, target))
    block.steps += saves + moves
    block.outputs = targets


def _in_step(step: Step, old: Buffer, new: Buffer) -> bool:
    """Whether each iteration of `step` reads `old` only where it then writes `new`."""
    if not isinstance(step, Nest) or any(sink.buffer.root is old for sink in step.sinks):
        return False
    sinks = [sink for sink in step.sinks if sink.buffer.root is new]
    written = {sink.offset for sink in sinks if not sink.combine and not lookups(sink.offset)}
    read = {access.offset for access in step.loads if access.buffer.root is old}
    return not step.counters or (len(written) == len(sinks) and read <= written)


def allocate(block: Block) -> None:
    """Give each buffer the lowest place that is free throughout its life."""
    first, last = lifetimes(block.steps)
    # What long straight-line code leaves for later cannot stay in registers anyway.
    spilled = {
        buffer.root
        for step in block.steps
        if isinstance(step, Nest) and step.is_full and not step.counters
        for buffer in step.buffers
    }
    born, dying = collections.defaultdict(list), collections.defaultdict(list)
    stack = 0
    for buffer, number in first.items():
        size = buffer.type.nbytes
        if buffer.external:
            continue
        if size <= STACK_BYTES and stack + size <= STACK_BUDGET and buffer not in spilled:
            stack += size
        else:
            born[number].append(buffer)
    # Where the free gaps start and stop, in turn. The last one has no end.
    edges = [0]
    for number in range(len(block.steps)):
        for buffer in born[number]:
            # An odd number of lines keeps arrays of round sizes out of each other's cache sets.
            size = (-(-buffer.type.nbytes // ALIGNMENT) | 1) * ALIGNMENT
            gaps = zip(edges[::2], edges[1::2])
            start = next((low for low, high in gaps if high - low >= size), edges[-1])
            _toggle(edges, start, start + size)
            dying[last[buffer]].append((start, start + size))
            block.offsets[buffer] = start
            block.arena_bytes = max(block.arena_bytes, start + size)
        for span in dying[number]:
            _toggle(edges, *span)
    if block.arena_bytes > MAX_BYTES:
        raise MemoryError(f"this function needs {block.arena_bytes} bytes for its temporaries")


def _toggle(edges: list[int], start: int, stop: int) -> None:
    """Take a span that is free, or free one that is taken."""
    for edge in (start, stop):
        position = bisect.bisect_left(edges, edge)
        if edges[position : position + 1] == [edge]:
            del edges[position]
        else:
            edges.insert(position, edge)
