"""Cuts a nest into pieces for threads. Pieces that would write to one place get their own copies.

    for i in 0..n: total[0] += x[i]
becomes
    for piece in 0..8, on threads: for i in piece's part of 0..n: partial[piece] += x[i]
    for piece in 0..8: total[0] += partial[piece]
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from itertools import takewhile

from functrans.compiler.schedule.canonical import canonicalize
from functrans.compiler.schedule.steps import MAX_PARTIALS, MAX_PIECES, Access, Buffer, Nest, Sink
from functrans.compiler.schedule.strategy import THREADED_WORK, most_pieces
from functrans.core.types import ArrayType
from functrans.lowering.index import Affine, Counter, Index, bounds, lookups, terms_of
from functrans.lowering.scalar import Expr

#: So many pieces keep a large machine busy.
_PLENTY = 128


def _is_one_to_one(index: Index) -> bool:
    """Whether each counter steps over all that the finer ones reach, as `i + j` does not."""
    reach = 0
    terms = terms_of(index).items()
    for stride, extent in sorted((abs(f), t.extent) for t, f in terms if isinstance(t, Counter)):
        if stride <= reach:
            return False
        reach += stride * (extent - 1)
    return True


def _beside(index: Index, counter: Counter, stride: int) -> Index:
    """`index` without `counter`, and without multiples of the whole row that it runs along.

    Its iterations differ modulo that row's length, so no such move can bring two together.
    """
    row, terms = stride * counter.extent, terms_of(index).items()
    moves = {term: f for term, f in terms if term is counter or (row and f % row == 0)}
    return index - Affine(moves) if moves else index


def _are_disjoint(sinks: Sequence[Sink], outer: Counter, varies: dict[Expr, int]) -> bool:
    """Whether different iterations of `outer` write to different places in one buffer."""
    strides = {terms_of(sink.offset).get(outer, 0) for sink in sinks}
    is_scattered = any(varies[value] for sink in sinks for value in lookups(sink.offset))
    is_regular = not is_scattered and all(_is_one_to_one(sink.offset) for sink in sinks)
    # Separate updates of one buffer may overlap each other, even if each is regular.
    if is_regular and (len(sinks) == 1 or sinks[0].fresh or not sinks[0].combine):
        return 0 not in strides
    stride = strides.pop()
    reaches = [edge for sink in sinks for edge in bounds(_beside(sink.offset, outer, stride))]
    return not strides and max(reaches) - min(reaches) < abs(stride)


def _contested(nest: Nest, loop: int, varies: dict[Expr, int]) -> dict[Buffer, Sink]:
    """The buffers in which different iterations of `loop` may write to one place."""
    groups = collections.defaultdict(list)
    for sink in nest.sinks:
        groups[sink.buffer].append(sink)
    is_safe = lambda sinks: _are_disjoint(sinks, nest.counters[loop], varies)
    return {buffer: sinks[0] for buffer, sinks in groups.items() if not is_safe(sinks)}


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() - 1


def finest_cuts(nest: Nest, varies: dict[Expr, int]) -> list[int]:
    """How finely each outer loop can be cut, as far in as pieces need no sums of their own."""
    strategy = nest.strategy
    assert strategy
    loops = takewhile(lambda loop: not _contested(nest, loop, varies), strategy.order)
    return [max(most_pieces(nest.extents[loop], strategy.step(loop)), 1) for loop in loops]


def total_of(partial: Buffer, sink: Sink) -> Nest:
    """The nest that combines the rows of `partial` into the buffer of `sink`."""
    (size,), dtype = sink.buffer.reals
    pieces, stride = partial.type.shape
    piece, element = Counter(pieces), Counter(size)
    offset = Affine({element: 1}) if size > 1 else 0
    value = Expr("load", (), dtype, Access(partial, Affine({piece: stride}) + offset))
    total = sink._replace(offset=offset, value=value)
    canonicalize(nest := Nest((piece, element) if size > 1 else (piece,), sinks=[total]))
    return nest


def share_among_threads(nest: Nest, varies: dict[Expr, int]) -> list[Nest]:
    """Cut the outer loops into pieces. Returns the nests that add up the pieces' own results."""
    strategy = nest.strategy
    assert strategy
    wanted, outer = min(int(2 * strategy.work // THREADED_WORK), MAX_PIECES), strategy.order[0]
    if wanted < 2:
        return []
    if not (contested := _contested(nest, outer, varies)):
        for most in finest_cuts(nest, varies):
            left = wanted // nest.pieces
            if most >= min(left, _PLENTY // nest.pieces):
                nest.cuts += (_power_of_two(min(most, left)),)
                break
            # This loop is too short, so the next one is cut as well.
            nest.cuts += (most,)
        return []
    pieces = min(most_pieces(nest.extents[outer], strategy.step(outer)), wanted, MAX_PARTIALS)
    pieces = min(pieces, int(2 * strategy.work // sum(b.type.nbytes for b in contested)))
    if pieces < 2 or not all(sink.combine for sink in contested.values()):
        return []
    nest.cuts = (_power_of_two(pieces),)
    partials, totals = {}, []
    for buffer, sink in contested.items():
        dtype = buffer.reals.dtype
        # Whole cache lines, so that two threads never write to the same one.
        stride = -(-buffer.type.nbytes // 64) * 64 // dtype.itemsize
        partials[buffer] = Buffer(ArrayType((nest.pieces, stride), dtype))
        totals.append(total_of(partials[buffer], sink))
    nest.partials = tuple(partials.values())
    for position, sink in enumerate(nest.sinks):
        if sink.buffer in partials:
            nest.sinks[position] = sink._replace(buffer=partials[sink.buffer], fresh=True)
    return totals
