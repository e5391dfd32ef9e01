"""Stable sorting of any dtype, as tasks that run before and after an unstable quicksort.

A unit of work is a row. The words are the input, the output, scratch, the length, whether to
descend, and the numbers of rows and of pieces. Elements are read as integers of their own width.
"""

from typing import Any

import numpy as np

from functrans.compiler.emit.instructions import operate
from functrans.compiler.emit.ir import Function, Reg, literal
from functrans.lowering.scalar import INDEX
from functrans.primitives.kernels import PIECE_WORDS, SHORT_ROW, key_dtype
from functrans.primitives.kernels.building import (
    Kernel,
    Pointer,
    emitted,
    helper,
    linked,
    local,
    pointer,
)
from functrans.primitives.kernels.quicksort import ADDRESS, COUNT, FOCUS, NOTE, STRIDE

_SIGN = -(2**63)
#: How many short rows are sorted side by side.
_TILE = 64


def bits_dtype(dtype: np.dtype) -> np.dtype:
    """The integers in which an array is read. A complex number is two of them."""
    if dtype.kind == "u" and dtype.itemsize < 4:
        return dtype
    return np.dtype(f"i{dtype.itemsize // (2 if dtype.kind == 'c' else 1)}")


def _infinity(bits: np.dtype) -> int:
    return int(np.array(np.inf, f"f{bits.itemsize}").view(bits))


@helper
def _offer(words: Pointer, row: int, address: int, count: int, stride: int) -> Pointer:
    """Make some keys the piece that the quicksort finds as unit `row`."""
    piece = pointer(words[2], INDEX, PIECE_WORDS * row)
    piece[ADDRESS], piece[COUNT], piece[STRIDE], piece[FOCUS] = address, count, stride, 0
    return piece


def _key_address(in_output: bool, itemsize: int) -> Any:
    @helper
    def key_address(words: Pointer, row: int) -> int:
        start = words[1] if in_output else words[2] + 8 * PIECE_WORDS * words[6]
        return start + row * words[3] * itemsize

    return key_address


# Values. Equal keys look alike, except zeros and NaNs, which are put back in order afterwards.


def _flips(dtype: np.dtype) -> tuple[int, int]:
    """The bits to flip for keys that ascend as signed numbers, by direction of the sort."""
    sign = int(np.iinfo(bits_dtype(dtype)).min)
    return (0, sign) if dtype.kind == "f" else (sign, ~sign) if dtype.kind == "u" else (0, -1)


def encode(code: str) -> Kernel:
    """Copies rows to their keys, NaN as infinity, and notes those that have a NaN or a -0.0."""
    dtype = np.dtype(code)
    bits, key = bits_dtype(dtype), bits_dtype(key_dtype("values", dtype))
    key_address, flips = _key_address(key.itemsize == bits.itemsize, key.itemsize), _flips(dtype)
    floating, sign = dtype.kind == "f", int(np.iinfo(key).min)
    infinity = _infinity(key)

    def task(words: Pointer, begin: int, end: int) -> int:
        length, flip = words[3], flips[1] if words[4] else flips[0]
        for row in range(begin, end):
            address, odd = key_address(words, row), False
            x, keys = pointer(words[0], bits, row * length), pointer(address, key, 0)
            for i in range(length):
                nan = floating and x[i] & ~sign > infinity
                odd |= nan | (floating and x[i] == sign)
                keys[i] = (infinity if nan else x[i]) ^ flip
            _offer(words, row, address, length, words[5])[NOTE] = odd
        return 1

    return task


def decode(code: str) -> Kernel:
    """Turns sorted keys back into values."""
    dtype = np.dtype(code)
    bits, key = bits_dtype(dtype), bits_dtype(key_dtype("values", dtype))
    widened, floating = key.itemsize > bits.itemsize, dtype.kind == "f"
    key_address, flips = _key_address(not widened, key.itemsize), _flips(dtype)

    @helper
    def restore(x: Pointer, out: Pointer, length: int, descending: int) -> None:
        before = zeros = nans = 0
        for i in range(length):
            before += (not x[i] <= 0) if descending else x[i] < 0
            zeros += x[i] == 0
            nans += x[i] != x[i]
        first_nan = 0 if descending else length - nans
        for place, wanted, nan in ((before, zeros, False), (first_nan, nans, True)):
            # Write every element, and move on after those that belong: no branch to mispredict.
            i, stop = 0, place + wanted
            while place < stop:
                out[place] = x[i]
                place += x[i] != x[i] if nan else x[i] == 0
                i += 1

    def task(words: Pointer, begin: int, end: int) -> int:
        length, flip = words[3], flips[1] if words[4] else flips[0]
        for row in range(begin, end):
            out = pointer(words[1], bits, row * length)
            keys = pointer(key_address(words, row), key, 0) if widened else out
            if flip or widened:
                for i in range(length):
                    out[i] = keys[i] ^ flip
            if floating and pointer(words[2], INDEX, PIECE_WORDS * row)[NOTE]:
                x = pointer(words[0], dtype, row * length)
                restore(x, pointer(out, dtype, 0), length, words[4])
        return 1

    return task


# Indices. A key holds an element's leading bits above its index, so no two keys are equal.

#: How far sorting some keys orders their elements. Equal elements are in order already.
_NO_NEED, _FULLY, _PARTLY = range(3)


def ordinal_reader(dtype: np.dtype) -> Any:
    """`ordinal(x, i, digit)`: an int64 that orders `x[i]`. A complex number has three digits."""
    bits, offset = bits_dtype(dtype), _flips(dtype)[0]
    if dtype.kind in "iu":
        return helper(lambda x, i, _: x[i] ^ offset)
    magnitude, nan = int(np.iinfo(bits).max), _infinity(bits) + 1

    @helper
    def real(x: Pointer, i: int, _: int) -> int:
        size = x[i] & magnitude
        return nan if size >= nan else -size if x[i] < 0 else size

    @helper
    def lexicographic(x: Pointer, i: int, digit: int) -> int:
        # As in NumPy, which parts are NaN counts before their values do.
        re, im = real(x, 2 * i, 0), real(x, 2 * i + 1, 0)
        return 2 * (re == nan) + (im == nan) if digit == 0 else re if digit == 1 else im

    return lexicographic if dtype.kind == "c" else real


@emitted
def _bit_length(f: Function, x: Reg) -> Reg:
    return operate(f, "sub", literal(64), operate(f, "ctlz", x))


def _packer(dtype: np.dtype, fresh: bool) -> Any:
    """Packs keys for the indices that they hold, or, if `fresh`, for the indices in order."""
    ordinal, digits = ordinal_reader(dtype), 3 if dtype.kind == "c" else 1

    @helper
    def pack_keys(x: Pointer, keys: Pointer, count: int, index_bits: int, flip: int) -> int:
        """Returns how far sorting these keys will get."""
        mask = (1 << index_bits) - 1
        for digit in range(digits):
            least, greatest = ~_SIGN, _SIGN
            for i in range(count):
                value = ordinal(x, i if fresh else keys[i] & mask, digit) ^ flip
                least = value if value < least else least
                greatest = value if value > greatest else greatest
            if least < greatest:
                break
        if least == greatest and not fresh:
            return _NO_NEED
        # Unsigned, because Numba takes it that signed sums never overflow.
        base = np.uint64(least)
        excess = _bit_length(np.uint64(greatest) - base) + index_bits - 62
        dropped = np.uint64(excess if excess > 0 else 0)
        for i in range(count):
            index = i if fresh else keys[i] & mask
            leading = np.int64(np.uint64(ordinal(x, index, digit) ^ flip) - base >> dropped)
            # 62 bits above the subnormals are a finite float64, which sorts faster than int64.
            keys[i] = (leading << index_bits | index) + 2**52
        return _PARTLY if excess > 0 or digit < digits - 1 else _FULLY

    return pack_keys


def pack(result: str, code: str) -> Kernel:
    """Makes the keys of rows, and notes whether they had room for all the bits."""
    dtype = np.dtype(code)
    bits, pack_keys = bits_dtype(dtype), _packer(dtype, fresh=True)
    key_address = _key_address(result == "indices", 8)

    def task(words: Pointer, begin: int, end: int) -> int:
        length = words[3]
        for row in range(begin, end):
            address, x = key_address(words, row), pointer(words[0], dtype, row * length)
            keys = pointer(address, INDEX, 0)
            note = pack_keys(pointer(x, bits, 0), keys, length, _bit_length(length), -words[4])
            _offer(words, row, address, length, words[5])[NOTE] = note
        return 1

    return task


def unpack(result: str, code: str) -> Kernel:
    """Finishes the order of sorted keys, and writes their "indices" or the "values" there."""
    dtype, values = np.dtype(code), result == "values"
    bits, pack_keys = bits_dtype(dtype), _packer(dtype, fresh=False)
    key_address, quicksort = _key_address(not values, 8), linked("kernel:quicksort.quicksort:d")
    tied = helper(lambda key, following, mask: 0 <= key ^ following & ~_SIGN <= mask)

    def task(words: Pointer, begin: int, end: int) -> int:
        length, index_bits = words[3], _bit_length(words[3])
        mask = (1 << index_bits) - 1
        for row in range(begin, end):
            address, x = key_address(words, row), pointer(words[0], dtype, row * length)
            keys = pointer(address, INDEX, 0)
            # Where leading bits tie, pack the run afresh with the bits that tell it apart.
            i = 1 if pointer(words[2], INDEX, PIECE_WORDS * row)[NOTE] == _PARTLY else length
            while i < length:
                if not tied(keys[i - 1], keys[i], mask):
                    i += 1
                    continue
                start = i - 1
                while i < length and tied(keys[i - 1], keys[i], mask):
                    i += 1
                run = pointer(keys, INDEX, start)
                note = pack_keys(pointer(x, bits, 0), run, i - start, index_bits, -words[4])
                if note != _NO_NEED:
                    _offer(words, row, address + 8 * start, i - start, words[6])
                    quicksort(words, row, row + 1)
                # The sign ends the run, whose new bits may match the next key's by chance.
                keys[i - 1] |= _SIGN
                if note == _PARTLY:
                    i = start + 1
            for i in range(length):
                if values:
                    pointer(words[1], dtype, row * length)[i] = x[keys[i] & mask]
                else:
                    keys[i] &= mask
        return 1

    return task


def count(result: str, code: str) -> Kernel:
    """Sorts short rows, one to a lane: an element's place is the number that precede it."""
    dtype, values = np.dtype(code), result == "values"
    bits, ordinal = bits_dtype(dtype), ordinal_reader(dtype)
    written, capacity = bits if values else INDEX, SHORT_ROW * _TILE

    def task(words: Pointer, begin: int, end: int) -> int:
        length, keys, places = words[3], local(INDEX, capacity), local(INDEX, capacity)
        for first in range(begin, end, _TILE):
            x = pointer(words[0], bits, first * length)
            out = pointer(words[1], written, first * length)
            rows = min(_TILE, end - first)
            for i in range(length):
                for row in range(rows):
                    keys[i * _TILE + row] = ordinal(x, row * length + i, 0) ^ -words[4]
                    places[i * _TILE + row] = i
                for j in range(i):
                    for row in range(rows):
                        overtakes = keys[i * _TILE + row] < keys[j * _TILE + row]
                        places[i * _TILE + row] -= overtakes
                        places[j * _TILE + row] += overtakes
            for i in range(length):
                for row in range(rows):
                    start = row * length
                    out[start + places[i * _TILE + row]] = x[start + i] if values else i
        return 1

    return task
