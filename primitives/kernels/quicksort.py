"""A vectorised quicksort, in place, of signed integers or of floats other than NaN.

A unit of work is a piece: a record in scratch of where some keys are. While `unit + stride` is
also a unit, the task partitions the piece once, gives the upper part to that unit and doubles
the stride. Otherwise it sorts the piece. Repeating the task thus spreads one row over threads.

A piece with a focus, the address of one of its keys, is sorted only until that key is in place.
"""

from functools import partial
from typing import Any

import numpy as np

from functrans.lowering.scalar import INDEX
from functrans.primitives.kernels import PIECE_WORDS
from functrans.primitives.kernels.building import (
    Kernel,
    Pointer,
    copy,
    emitted,
    helper,
    local,
    pointer,
    prefetch,
)
from functrans.primitives.kernels.vectors import Vectors

#: The words of a piece. The quicksort leaves the last to its callers.
ADDRESS, COUNT, STRIDE, FOCUS, NOTE = range(PIECE_WORDS)
#: Pieces of at most this many blocks go to the sorting network.
_LEAF_BLOCKS = 16
#: Partitioning takes this many vectors at a time, to spread the cost of choosing an end.
_BATCH_VECTORS = 8
#: It prefetches this far on from the end that it reads, as it changes ends unpredictably.
_AHEAD_BATCHES = 4
# Knuth's linear congruential generator.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)


def quicksort(code: str) -> Kernel:
    dtype = np.dtype(code)
    vectors = Vectors(dtype)
    sort_block, block, itemsize = emitted(vectors.sort_block), vectors.block, dtype.itemsize
    merge_sort, partition = _merge_sort(vectors, sort_block), _partition(vectors)

    @helper
    def divide(address: int, count: int) -> tuple[int, int]:
        """Partition. Returns where the keys that are still to sort stop, and start again."""
        keys, sample = pointer(address, dtype, 0), local(dtype, block)
        # Seeded by the address, so that no input is slow every time.
        random = np.uint64(address ^ count)
        for i in range(block):
            random = random * _MULTIPLIER + _INCREMENT
            sample[i] = keys[(np.int64(random) >> 44 & 0xFFFFF) * count >> 20]
        sort_block(sample)
        for ties in range(2):
            middle = partition(keys, count, sample[block // 2], ties > 0)
            if middle:
                break
        # A second pass means that the pivot is the least key, and its copies are now in place.
        return 0 if ties else middle, middle

    def task(words: Pointer, begin: int, end: int) -> int:
        waiting = local(INDEX, 128)
        for unit in range(begin, end):
            piece = pointer(words[2], INDEX, PIECE_WORDS * unit)
            address, count, stride = piece[ADDRESS], piece[COUNT], piece[STRIDE]
            focus = piece[FOCUS]
            # Partitioning needs two blocks, and selecting gains from it for as long as it can.
            leaf = (2 if focus else _LEAF_BLOCKS) * block
            keys, ordered = pointer(address, dtype, 0), 1
            while ordered < count and keys[ordered - 1] <= keys[ordered]:
                ordered += 1
            if ordered >= count:
                count = 0
            depth = 0
            while True:
                # One call of each serves both uses of the task, since each is inlined.
                stop = start = 0
                if count > leaf:
                    stop, start = divide(address, count)
                elif count > 1:
                    merge_sort(pointer(address, dtype, 0), count)
                    count = 0
                lower, upper = (address, stop), (address + start * itemsize, count - start)
                if focus:
                    address, count = lower if focus < upper[0] else upper
                    if count < 2 or not address <= focus < address + count * itemsize:
                        break
                    continue
                if unit + stride < words[6]:
                    other = pointer(piece, INDEX, PIECE_WORDS * stride)
                    other[ADDRESS], other[COUNT], other[FOCUS] = upper[0], upper[1], 0
                    piece[COUNT], piece[STRIDE], other[STRIDE] = stop, 2 * stride, 2 * stride
                    break
                if count > leaf:
                    # The larger part waits, so fewer than 64 ever do.
                    small, large = (lower, upper) if stop < count - start else (upper, lower)
                    (address, count), (waiting[depth], waiting[depth + 1]) = small, large
                    depth += 2
                elif depth:
                    depth -= 2
                    address, count = waiting[depth], waiting[depth + 1]
                else:
                    break
        return 1

    return task


def _merge_sort(vectors: Vectors, sort_block: Any) -> Any:
    dtype, block, capacity = vectors.dtype, vectors.block, _LEAF_BLOCKS * vectors.block
    greatest = dtype.type(np.inf if dtype.kind == "f" else np.iinfo(dtype).max)
    compare = emitted(partial(vectors.compare_blocks, mirrored=False))
    compare_mirrored = emitted(partial(vectors.compare_blocks, mirrored=True))
    sort_bitonic = emitted(vectors.sort_bitonic_block)

    @helper
    def merge_sort(keys: Pointer, count: int) -> None:
        """A bitonic sort. Blocks past the end would hold the greatest key, and never change."""
        buffer = local(dtype, capacity)
        last = count // block * block
        if last < count:
            for i in range(block):
                buffer[last + i] = greatest
        copy(buffer, keys, count)
        for i in range(0, count, block):
            sort_block(pointer(buffer, dtype, i))
        run = block
        while run < count:
            distance, mask = run, 2 * run - block
            while distance >= block:
                for i in range(0, count, block):
                    if i & distance:
                        low, high = pointer(buffer, dtype, i ^ mask), pointer(buffer, dtype, i)
                        if distance == run:
                            compare_mirrored(low, high)
                        else:
                            compare(low, high)
                distance = mask = distance // 2
            for i in range(0, count, block):
                sort_bitonic(pointer(buffer, dtype, i))
            run *= 2
        copy(keys, buffer, count)

    return merge_sort


def _partition(vectors: Vectors) -> Any:
    dtype, lanes, batch = vectors.dtype, vectors.lanes, _BATCH_VECTORS * vectors.lanes
    split_batch = emitted(partial(vectors.split, count=_BATCH_VECTORS))
    split_vector = emitted(partial(vectors.split, count=1))
    capacity = 3 * batch

    @helper
    def partition(keys: Pointer, count: int, pivot: Any, ties: bool) -> int:
        """Put first the keys under the pivot, and its equals if `ties`. Returns how many."""
        # Setting a batch aside from each end makes room to write before reading.
        aside = local(dtype, capacity)
        copy(aside, keys, batch)
        copy(pointer(aside, dtype, batch), pointer(keys, dtype, count - batch), batch)
        low, left, right, high = 0, batch, count - batch, count
        while right - left >= batch:
            if left - low <= high - right:
                source, left = left, left + batch
                later = source + _AHEAD_BATCHES * batch
            else:
                source = right = right - batch
                later = source - _AHEAD_BATCHES * batch
            for i in range(_BATCH_VECTORS):
                prefetch(keys, later + i * lanes)
            lows, highs = pointer(keys, dtype, low), pointer(keys, dtype, high)
            gone = split_batch(pointer(keys, dtype, source), lows, highs, pivot, ties)
            low, high = low + gone, high + gone - batch
        # What is left joins the keys set aside, which then fill the gap from `low` to `high`.
        copy(pointer(aside, dtype, 2 * batch), pointer(keys, dtype, left), batch)
        while (high - low) & (lanes - 1):
            keys[low] = keys[high - 1] = key = aside[high - low - 1]
            gone = (key < pivot) | (ties & (key == pivot))
            low, high = low + gone, high + gone - 1
        while low < high:
            lows, highs = pointer(keys, dtype, low), pointer(keys, dtype, high)
            gone = split_vector(pointer(aside, dtype, high - low - lanes), lows, highs, pivot, ties)
            low, high = low + gone, high + gone - lanes
        return low

    return partition
