"""Cuts a nest into pieces for threads. Pieces that would write to one place get their own copies.

    for i in 0..n: total[0] += x[i]
becomes
    for piece in 0..8, on threads: for i in piece's part of 0..n: partial[piece] += x[i]
    for piece in 0..8: total[0] += partial[piece]
"""

from __future__ import annotations

import collections
from collections.abc import Sequence

from functrans.compiler.schedule.steps import (
    MAX_PIECES,
    Access,
    Buffer,
    Nest,
    Sink,
)
from functrans.compiler.schedule.strategy import (
    THREADED_WORK,
    most_pieces,
)
from functrans.core.types import ArrayType
from functrans.lowering.index import Affine, Counter, Index, bounds, lookups, terms_of
from functrans.lowering.scalar import Expr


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


def share_among_threads(nest: Nest, varies: dict[Expr, int]) -> list[Nest]:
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
        (size,), dtype = buffer.reals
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
