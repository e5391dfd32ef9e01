"""BLAS's and LAPACK's routines for small matrices, for exported objects that link neither.

A task's words are the addresses of the routine's arguments, and the results follow its conventions:
matrices lie by columns, and pivots count from 1. The algorithms are the unblocked ones.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from functrans.lowering.scalar import part_dtype
from functrans.primitives.kernels.building import Kernel, Pointer, helper, pointer, reordering

INT, _LETTER = np.dtype(np.int32), np.dtype(np.uint8)
_UPPER, _LEFT, _PLAIN, _UNIT = b"ULNU"


@helper
def integer(words: Pointer, position: int) -> int:
    return pointer(words[position], INT, 0)[0] + 0  # The sum is an int64.


@helper
def is_letter(words: Pointer, position: int, letter: int) -> bool:
    return pointer(words[position], _LETTER, 0)[0] == letter


@reordering
def inner(x: Pointer, i: int, y: Pointer, j: int, count: int, total: Any) -> Any:
    """`total`, plus the products of `x[i:]`, conjugated, with `y[j:]`."""
    for k in range(count):
        total += x[i + k].conjugate() * y[j + k]
    return total


@helper
def subtract(y: Pointer, j: int, factor: Any, x: Pointer, i: int, count: int) -> None:
    for k in range(count):
        y[j + k] -= factor * x[i + k]


def _divider(dtype: np.dtype) -> Any:
    """Numba's own complex division raises at zero."""
    if dtype.kind != "c":
        return helper(lambda x, y: x / y)

    @helper
    def divide(x: complex, y: complex) -> Any:
        size = max(abs(y.real), abs(y.imag))
        real, imag = y.real / size, y.imag / size
        z, square = x * complex(real, -imag), (real * real + imag * imag) * size
        return complex(z.real / square, z.imag / square)

    return divide


def getrf(code: str) -> Kernel:
    dtype, divide = np.dtype(code), _divider(np.dtype(code))

    def task(words: Pointer, begin: int, end: int) -> int:
        m, n, lead = integer(words, 0), integer(words, 1), integer(words, 3)
        a, pivots, info = pointer(words[2], dtype, 0), pointer(words[4], INT, 0), 0
        for k in range(min(m, n)):
            column, best, row = k * lead, -1.0, k
            for i in range(k, m):
                size = abs(a[column + i].real) + abs(a[column + i].imag)
                if i == k or size > best:
                    best, row = size, i
            pivots[k] = row + 1
            for j in range(n):
                a[j * lead + k], a[j * lead + row] = a[j * lead + row], a[j * lead + k]
            if best != 0:
                pivot = a[column + k]
                for i in range(k + 1, m):
                    a[column + i] = divide(a[column + i], pivot)
            elif info == 0:
                info = k + 1
            for j in range(k + 1, n):
                subtract(a, j * lead + k + 1, a[j * lead + k], a, column + k + 1, m - k - 1)
        pointer(words[5], INT, 0)[0] = info
        return 1

    return task


def laswp(code: str) -> Kernel:
    """For a step of 1 or -1 through the pivots."""
    dtype = np.dtype(code)

    def task(words: Pointer, begin: int, end: int) -> int:
        first, last, pivots = integer(words, 3), integer(words, 4), pointer(words[5], INT, 0)
        for column in range(integer(words, 0)):
            a = pointer(words[1], dtype, column * integer(words, 2))
            for turn in range(last - first + 1):
                i = (first + turn if integer(words, 6) > 0 else last - turn) - 1
                a[i], a[pivots[i] - 1] = a[pivots[i] - 1], a[i]
        return 1

    return task


def potrf(code: str) -> Kernel:
    """For the upper triangle."""
    dtype, divide = np.dtype(code), _divider(np.dtype(code))
    zero = dtype.type(0)

    def task(words: Pointer, begin: int, end: int) -> int:
        n, lead = integer(words, 1), integer(words, 3)
        a, info = pointer(words[2], dtype, 0), pointer(words[4], INT, 0)
        info[0] = 0
        for k in range(n):
            column = k * lead
            square = a[column + k].real - inner(a, column, a, column, k, zero).real
            if not square > 0:
                info[0] = k + 1
                break
            a[column + k] = root = math.sqrt(square)
            for j in range(k + 1, n):
                rest = a[j * lead + k] - inner(a, column, a, j * lead, k, zero)
                a[j * lead + k] = divide(rest, root)
        return is_letter(words, 0, _UPPER)

    return task


def _triangular(solves: bool, on_matrix: bool, code: str) -> Kernel:
    """A solve or a product with a triangle or its transpose. A matrix routine's ALPHA is 1."""
    dtype, divide = np.dtype(code), _divider(np.dtype(code))
    letters = int(on_matrix)

    def task(words: Pointer, begin: int, end: int) -> int:
        is_plain, is_unit = (
            is_letter(words, letters + 1, _PLAIN),
            is_letter(words, letters + 2, _UNIT),
        )
        # There are `count` vectors of `n` elements, with these steps between elements and vectors.
        if not on_matrix:
            n, count, step, apart, at = integer(words, 3), 1, integer(words, 7), 0, 4
        elif is_letter(words, 0, _LEFT):
            n, count, at = integer(words, 4), integer(words, 5), 7
            step, apart = 1, integer(words, 10)
        else:
            n, count, at = integer(words, 5), integer(words, 4), 7
            step, apart, is_plain = integer(words, 10), 1, not is_plain
        a, b = pointer(words[at], dtype, 0), pointer(words[at + 2], dtype, 0)
        down, across = (1, integer(words, at + 1)) if is_plain else (integer(words, at + 1), 1)
        is_upper = is_letter(words, letters, _UPPER) == is_plain
        # Column k of the triangle links element k of each vector with those above it, or below.
        for turn in range(n):
            k = n - 1 - turn if is_upper == solves else turn
            first, stop = (0, k) if is_upper else (k + 1, n)
            diagonal = a[k * (down + across)]
            if solves and not is_unit:
                for v in range(count):
                    b[k * step + v * apart] = divide(b[k * step + v * apart], diagonal)
            if count > 1 and apart == 1:
                for i in range(first, stop):
                    entry = a[i * down + k * across]
                    subtract(b, i * step, entry if solves else -entry, b, k * step, count)
            else:
                for v in range(count):
                    x = b[k * step + v * apart] if solves else -b[k * step + v * apart]
                    for i in range(first, stop):
                        b[i * step + v * apart] -= a[i * down + k * across] * x
            if not solves and not is_unit:
                for v in range(count):
                    b[k * step + v * apart] *= diagonal
        return 1

    return task


trsv, trsm = partial(_triangular, True, False), partial(_triangular, True, True)
trmv, trmm = partial(_triangular, False, False), partial(_triangular, False, True)


@helper
def _reflect(a: Pointer, lead: int, m: int, n: int, k: int, scale: Any, zero: Any) -> None:
    """Apply `1 - scale v v*` to the columns after `k`. `v` is 1, then what is under a[k, k]."""
    below, count = k * lead + k + 1, m - k - 1
    for j in range(k + 1, n):
        top = j * lead + k
        share = scale * (a[top] + inner(a, below, a, top + 1, count, zero))
        a[top] -= share
        subtract(a, top + 1, share, a, below, count)


def geqrf(code: str) -> Kernel:
    dtype, divide = np.dtype(code), _divider(np.dtype(code))
    zero, nothing = dtype.type(0), part_dtype(dtype).type(0)

    def task(words: Pointer, begin: int, end: int) -> int:
        m, n, lead = integer(words, 0), integer(words, 1), integer(words, 3)
        a, scales = pointer(words[2], dtype, 0), pointer(words[4], dtype, 0)
        for k in range(min(m, n)):
            column = pointer(a, dtype, k * lead)
            head, largest = column[k], nothing
            for i in range(k + 1, m):
                if not abs(column[i]) <= largest and largest == largest:
                    largest = abs(column[i])
            scales[k] = zero
            if largest != 0 or head.imag != 0:
                # Scaled, since the squares could overflow or vanish.
                largest, squares = max(largest, abs(head)), nothing
                for i in range(k, m):
                    real, imag = column[i].real / largest, column[i].imag / largest
                    squares += real * real + imag * imag
                column[k] = image = -math.copysign(largest * math.sqrt(squares), head.real)
                scales[k] = divide(image - head, image)
                for i in range(k + 1, m):
                    column[i] = divide(column[i], head - image)
                _reflect(a, lead, m, n, k, scales[k].conjugate(), zero)
        pointer(words[7], INT, 0)[0] = 0
        return 1

    return task


def orgqr(code: str) -> Kernel:
    dtype = np.dtype(code)
    zero = dtype.type(0)

    def task(words: Pointer, begin: int, end: int) -> int:
        m, n, lead = integer(words, 0), integer(words, 1), integer(words, 4)
        a, scales = pointer(words[3], dtype, 0), pointer(words[5], dtype, 0)
        for k in range(n - 1, -1, -1):
            column, is_given = pointer(a, dtype, k * lead), k < integer(words, 2)
            scale = scales[k] if is_given else zero
            if is_given:
                _reflect(a, lead, m, n, k, scale, zero)
            for i in range(m):
                column[i] = -scale * column[i] if is_given and i > k else zero
            column[k] = 1 - scale
        pointer(words[8], INT, 0)[0] = 0
        return 1

    return task


ungqr = orgqr
