"""Reads and writes one element, or a vector of them, at an index inside a loop nest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from functrans.compiler.emit.instructions import cast, load, operate, store
from functrans.compiler.emit.ir import Function, Reg, index_vector, literal, type_name, type_suffix
from functrans.compiler.schedule.steps import Buffer
from functrans.lowering.index import IN_RANGE, Affine, Counter, Index, Lookup, terms_of
from functrans.lowering.scalar import BOOL, INDEX, Expr

#: Readable bytes on each side of the arena. A padded or shifted read may stray that far from a
#: buffer in it, and needs no mask, since its stray lanes are never selected.
MARGIN = 2**16
#: Beyond this stride, most of a whole vector would be thrown away.
WOVEN_STRIDE = 4
_BYTE = np.dtype(np.uint8)


class Address(NamedTuple):
    pointer: str
    in_arena: bool = False


class Place(NamedTuple):
    """An index in one iteration: `base + constant + stride * lane`, plus `scattered` per lane."""

    base: Reg
    constant: int
    stride: int
    scattered: Reg | None
    lanes: int


def locate(
    f: Function,
    index: Index,
    counters: dict[Counter, str],
    value_of: Callable[[Expr], Reg],
    vector: Counter | None,
    lanes: int,
) -> Place:
    """`counters` holds each loop's register, outermost first, so that sums share their starts."""
    terms = terms_of(index)
    scaled = [(Reg(name, INDEX), terms[c]) for c, name in counters.items() if c in terms]
    for term, factor in terms.items():
        if isinstance(term, Lookup) and term.value.op == IN_RANGE:
            scaled.append((value_of(term.value), factor))
        elif isinstance(term, Lookup):
            floored = operate(f, "max", value_of(term.value), literal(0))
            scaled.append((operate(f, "min", floored, literal(term.extent - 1)), factor))
    sums: dict[bool, Reg] = {}
    for x, factor in scaled:
        x = x if factor == 1 else operate(f, "mul", x, literal(factor))
        sums[x.lanes > 1] = operate(f, "add", sums[x.lanes > 1], x) if (x.lanes > 1) in sums else x
    stride = terms.get(vector, 0) if vector else 0
    constant = index.start if isinstance(index, Affine) else index
    width = lanes if stride or True in sums else 1
    return Place(sums.get(False, literal(0)), constant, stride, sums.get(True), width)


def value_at(f: Function, place: Place, dtype: np.dtype = INDEX) -> Reg:
    """The index itself, as integers of `dtype`."""
    steps = [place.constant + place.stride * lane for lane in range(place.lanes)]
    offsets = index_vector(steps, dtype) if place.lanes > 1 else literal(place.constant, dtype)
    value = operate(f, "add", cast(f, place.base, dtype), offsets)
    return operate(f, "add", value, cast(f, place.scattered, dtype)) if place.scattered else value


def is_within(f: Function, place: Place, extent: int, dtype: np.dtype) -> Reg:
    # As an unsigned number, a negative index is huge.
    unsigned = np.dtype(f"u{dtype.itemsize}")
    return operate(f, "lt", cast(f, value_at(f, place, dtype), unsigned), literal(extent, unsigned))


def _by_lane(f: Function, place: Place) -> Iterator[Place]:
    # LLVM's strength reduction can spend seconds on the lanes' addresses. It stops at a `freeze`.
    start = place.base._replace(name=f.pure(f"freeze {place.base}"))
    for lane in range(place.lanes):
        base = start
        if place.scattered:
            base = operate(f, "add", base, f.lane(place.scattered, lane))
        yield Place(base, place.constant + place.stride * lane, 0, None, 1)


def _pointer(f: Function, address: Address, dtype: np.dtype, place: Place) -> str:
    name = type_name(_BYTE if dtype == BOOL else dtype)
    lowest = place.constant + min(place.stride * (place.lanes - 1), 0)
    return f.offset(f.offset(address.pointer, place.base.name, name), lowest, name)


def _is_adjacent(place: Place) -> bool:
    return place.lanes == 1 or (abs(place.stride) == 1 and not place.scattered)


def is_woven(place: Place) -> bool:
    """Whether to move whole vectors and shuffle them, as for complex numbers, and not each lane."""
    return 1 < place.stride <= WOVEN_STRIDE <= place.lanes and not place.scattered


def _picked(f: Function, vectors: Sequence[Reg], picks: Sequence[tuple[int, int]]) -> Reg:
    """For each of its lanes, `picks` names one of the `vectors` and a lane in that."""
    x, lanes = vectors[0], len(picks)
    places = [lane if source == 0 else 0 for source, lane in picks]
    for number, vector in enumerate(vectors[1:], 1):
        places = [lanes + at if source == number else k for (source, at), k in zip(picks, places)]
        x, places = f.shuffle(x, vector, places), [*range(lanes)]
    return x


def _read_woven(f: Function, address: Address, dtype: np.dtype, place: Place) -> Reg:
    """The last vector is moved back to end at the last lane, so nothing beyond that is read."""
    lanes, last = place.lanes, place.stride * (place.lanes - 1)
    starts = [min(start, last + 1 - lanes) for start in range(0, last + 1, lanes)]
    runs = (place._replace(constant=place.constant + start, stride=1) for start in starts)
    picks = [(k // lanes, k - starts[k // lanes]) for k in range(0, last + 1, place.stride)]
    return _picked(f, [read(f, address, dtype, run) for run in runs], picks)


def write_woven(f: Function, address: Address, place: Place, strands: Sequence[Reg]) -> None:
    """Store the first strand at `place`, the second just after it, and so on, leaving no gaps."""
    lanes, strands = place.lanes, [f.splat(x, place.lanes) for x in strands]
    for start in range(0, lanes * place.stride, lanes):
        picks = [(k % place.stride, k // place.stride) for k in range(start, start + lanes)]
        run = place._replace(constant=place.constant + start, stride=1)
        write(f, address, run, _picked(f, strands, picks), None)


def _in_memory_order(f: Function, x: Reg, place: Place) -> Reg:
    return f.shuffle(x, x, range(x.lanes)[::-1]) if place.stride < 0 and x.lanes > 1 else x


def counting_dtype(is_narrow: bool, *extremes: int) -> np.dtype:
    """The integers to compare indices as. If as wide as the data, their masks need no packing."""
    return np.dtype(np.int32) if is_narrow and max(map(abs, extremes)) < 2**30 else INDEX


class Guard(NamedTuple):
    """Keeps a read among the first `size` elements, comparing its indices as `counting`."""

    size: int
    counting: np.dtype


def guard_for(
    f: Function, buffer: Buffer, address: Address, dtype: np.dtype, reach: tuple[int, int]
) -> Guard | None:
    """What a read needs whose offsets span `reach`. None if all of them are safe."""
    size, (low, high) = buffer.type.nbytes // dtype.itemsize, reach
    if (stray := max(-low, high - size + 1) * dtype.itemsize) <= MARGIN * address.in_arena:
        f.module.stray_bytes = max(f.module.stray_bytes, stray)
        return None
    return Guard(size, counting_dtype(dtype.itemsize < 8, size, *reach))


def read(
    f: Function, address: Address, dtype: np.dtype, place: Place, guard: Guard | None = None
) -> Reg:
    if is_woven(place) and not guard:
        return _read_woven(f, address, dtype, place)
    if not _is_adjacent(place):
        return f.pack([read(f, address, dtype, lane, guard) for lane in _by_lane(f, place)])
    pointer = _pointer(f, address, dtype, place)
    if guard:
        # A read that misses the buffer goes to its start. One lane has no mask to keep it safe, and
        # a masked read takes hundreds of cycles if its page is not mapped.
        highest = place.constant + max(place.stride * (place.lanes - 1), 0)
        end = Place(place.base, highest, 0, None, 1)
        touches = is_within(f, end, guard.size + place.lanes - 1, INDEX)
        pointer = f.pure(f"select {touches}, ptr {pointer}, ptr {address.pointer}")
    if not guard or place.lanes == 1:
        return _in_memory_order(f, load(f, pointer, dtype, place.lanes), place)
    stored = _BYTE if dtype == BOOL else dtype
    mask = _in_memory_order(f, is_within(f, place, *guard), place)
    vector, callee = type_name(stored, place.lanes), type_suffix(stored, place.lanes)
    operands = f"ptr {pointer}, i32 {dtype.itemsize}, {mask}, {vector} zeroinitializer"
    parameters = ["ptr", "i32", mask.type, vector]
    callee = f.module.declare(f"llvm.masked.load.{callee}.p0", vector, parameters)
    x = Reg(f.let(f"call {vector} {callee}({operands})"), stored, place.lanes)
    x = operate(f, "ne", x, literal(0, _BYTE)) if dtype == BOOL else x
    return _in_memory_order(f, x, place)


def write(
    f: Function,
    address: Address,
    place: Place,
    x: Reg,
    merge: Callable[[Reg, Reg, int | None], Reg] | None,
) -> None:
    """Store `x`, or `merge(old, x, lane)`. Lanes that may collide are written one after another."""
    if _is_adjacent(place):
        x = merge(read(f, address, x.dtype, place), x, None) if merge else x
        x = _in_memory_order(f, f.splat(x, place.lanes), place)
        store(f, _pointer(f, address, x.dtype, place), x)
        return
    for lane, single in enumerate(_by_lane(f, place)):
        y = f.lane(x, lane)
        y = merge(read(f, address, x.dtype, single), y, lane) if merge else y
        store(f, _pointer(f, address, x.dtype, single), y)
