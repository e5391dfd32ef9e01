"""Finding the elements of some ranks in linear time, with the ties of a stable sort.

A unit of work is a row. The quicksort finds the key of a rank, in an order that differs from
call to call, so indices are then read off the row itself.
"""

from typing import Any

import numpy as np

from functrans.compiler.emit.instructions import operate
from functrans.compiler.emit.ir import Function, Reg, literal
from functrans.lowering.scalar import INDEX
from functrans.primitives.kernels import PIECE_WORDS, STRETCH
from functrans.primitives.kernels.building import (
    Kernel,
    Pointer,
    address_of,
    emitted,
    helper,
    linked,
    local,
    pointer,
)
from functrans.primitives.kernels.quicksort import ADDRESS, COUNT, FOCUS, STRIDE
from functrans.primitives.kernels.sorting import bits_dtype, ordinal_reader


@emitted
def _lowest_bit(f: Function, x: Reg) -> Reg:
    """The place of the lowest bit that is set."""
    below = operate(f, "and", operate(f, "not", x), operate(f, "sub", x, literal(1)))
    return operate(f, "ctpop", below)


def _selector() -> Any:
    quicksort = linked(f"kernel:quicksort.quicksort:{INDEX.char}")

    @helper
    def select(keys: Pointer, start: int, stop: int, rank: int) -> tuple[int, int]:
        """The key that belongs at `rank`, from `start` to `stop`, and how many keys are less."""
        words, piece = local(INDEX, 7), local(INDEX, PIECE_WORDS)
        words[2], words[6] = address_of(piece), 1
        piece[ADDRESS], piece[COUNT] = address_of(keys) + 8 * start, stop - start
        piece[STRIDE], piece[FOCUS] = 1, address_of(keys) + 8 * rank
        quicksort(words, 0, 1)
        key, less = keys[rank], 0
        for i in range(rank):
            less += keys[i] < key
        return key, less

    return select


def ranked(code: str) -> Kernel:
    """The words: the input, ranks, the output, scratch, the length, the count, whether whole."""
    bits, ordinal, select = bits_dtype(np.dtype(code)), ordinal_reader(np.dtype(code)), _selector()

    @helper
    def occurrence(x: Pointer, length: int, key: int, skipped: int) -> int:
        """The index of the element with `key` that has `skipped` such before it."""
        i = 0
        while i + STRETCH <= length:
            found = 0
            for j in range(STRETCH):
                found += ordinal(x, i + j, 0) == key
            if found > skipped:
                break
            i, skipped = i + STRETCH, skipped - found
        while i < length and skipped >= 0:
            i, skipped = i + 1, skipped - (ordinal(x, i, 0) == key)
        return i - 1

    @helper
    def deal(x: Pointer, out: Pointer, length: int, key: int, less: int) -> None:
        """List the elements under `key`, then those equal to it, then the rest."""
        low, middle, high = 0, less, length
        for i in range(length):
            high -= ordinal(x, i, 0) > key
        for i in range(length):
            under, over = ordinal(x, i, 0) < key, ordinal(x, i, 0) > key
            out[min(middle + under * (low - middle) + over * (high - middle), length - 1)] = i
            low, middle, high = low + under, middle + 1 - under - over, high + over

    def task(words: Pointer, begin: int, end: int) -> int:
        length, count = words[4], words[5]
        keys = pointer(words[3], INDEX, begin * length)
        for row in range(begin, end):
            x, ranks = pointer(words[0], bits, row * length), pointer(words[1], INDEX, row * count)
            for i in range(length):
                keys[i] = ordinal(x, i, 0)
            for number in range(count):
                # The ranks already in place fence in this one.
                rank, start, stop = min(max(ranks[number], 0), length - 1), 0, length
                for earlier in range(number):
                    placed = min(max(ranks[earlier], 0), length - 1)
                    start = max(start, placed + 1) if placed <= rank else start
                    stop = min(stop, placed) if placed >= rank else stop
                key, less = select(keys, start, stop, rank)
                if words[6]:
                    deal(x, pointer(words[2], INDEX, row * length), length, key, less)
                else:
                    index = occurrence(x, length, key, rank - less)
                    pointer(words[2], INDEX, row * count)[number] = index
        return 1

    return task


def greatest(code: str) -> Kernel:
    """The words: the input, the output, scratch, the length, the count and the capacity.

    Elements above the bar join the candidates. When those fill their capacity, the best stay and
    the least of them is the new bar, so most of a long row is only compared with it.
    """
    bits, ordinal, select = bits_dtype(np.dtype(code)), ordinal_reader(np.dtype(code)), _selector()

    @helper
    def thin(keys: Pointer, indices: Pointer, spare: Pointer, held: int, count: int) -> int:
        """Keep the `count` best candidates, in their order. Returns the least of their keys."""
        for i in range(held):
            spare[i] = ~keys[i]
        flipped, better = select(spare, 0, held, count - 1)
        bar, ties, kept = ~flipped, count - better, 0
        for i in range(held):
            key = keys[i]
            keys[kept], indices[kept] = key, indices[i]
            kept += (key > bar) | ((key == bar) & (ties > 0))
            ties -= key == bar
        return bar

    def task(words: Pointer, begin: int, end: int) -> int:
        length, count, capacity = words[3], words[4], words[5]
        keys = pointer(words[2], INDEX, 3 * begin * capacity)
        indices, spare = pointer(keys, INDEX, capacity), pointer(keys, INDEX, 2 * capacity)
        for row in range(begin, end):
            x = pointer(words[0], bits, row * length)
            for i in range(capacity):
                keys[i], indices[i] = ordinal(x, i, 0), i
            held = seen = capacity
            while held > count:
                bar, held = thin(keys, indices, spare, held, count), count
                while seen < length and held + STRETCH <= capacity:
                    stop, above = min(seen + STRETCH, length), -1
                    if stop - seen == STRETCH:
                        above = 0
                        for j in range(STRETCH):
                            above |= int(ordinal(x, seen + j, 0) > bar) << j
                    while above:
                        i, above = seen + _lowest_bit(above), above & above - 1
                        if i >= stop:
                            break
                        keys[held], indices[held] = ordinal(x, i, 0), i
                        held += keys[held] > bar
                    seen = stop
            for i in range(count):
                pointer(words[1], INDEX, row * count)[i] = indices[i]
        return 1

    return task
