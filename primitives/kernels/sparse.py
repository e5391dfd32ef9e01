"""The product of stacks of sparse matrices, which are stored by rows, and dense columns."""

import numpy as np

from functrans.primitives.kernels import SPARSE_ROWS
from functrans.primitives.kernels.building import Kernel, Pointer, pointer


def product(code: str) -> Kernel:
    """A unit of work is `SPARSE_ROWS` rows of one matrix."""
    dtype = np.dtype(code)
    zero = np.promote_types(dtype, np.float64).type(0)

    def task(words: Pointer, begin: int, end: int) -> int:
        starts, columns = pointer(words[2], np.int32, 0), pointer(words[3], np.int32, 0)
        m, n, nnz, width = words[7], words[8], words[9], words[10]
        pieces = -(-m // SPARSE_ROWS)
        for unit in range(begin, end):
            matrix, first = unit // pieces, unit % pieces * SPARSE_ROWS
            values = pointer(words[0], dtype, matrix * nnz)
            x = pointer(words[1], dtype, matrix * n * width)
            y = pointer(words[5], dtype, matrix * m * width)
            k = np.int64(starts[first])
            for i in range(first, min(first + SPARSE_ROWS, m)):
                stop = starts[i + 1]
                if width == 1:
                    total = zero
                    # Rows are short, and a loop of two entries is not unrolled any further.
                    while k + 1 < stop:
                        total += values[k] * x[columns[k]] + values[k + 1] * x[columns[k + 1]]
                        k += 2
                    if k < stop:
                        total += values[k] * x[columns[k]]
                        k += 1
                    y[i] = total
                    continue
                for j in range(width):
                    y[i * width + j] = 0
                while k < stop:
                    value, source = values[k], columns[k] * width
                    for j in range(width):
                        y[i * width + j] += value * x[source + j]
                    k += 1
        return 1

    return task


def transposed_product(code: str) -> Kernel:
    """Any entry may add to any result, so a unit of work is a whole matrix."""
    dtype = np.dtype(code)

    def task(words: Pointer, begin: int, end: int) -> int:
        columns, rows = pointer(words[3], np.int32, 0), pointer(words[4], np.int32, 0)
        m, n, nnz, width = words[7], words[8], words[9], words[10]
        for matrix in range(begin, end):
            values = pointer(words[0], dtype, matrix * nnz)
            x = pointer(words[1], dtype, matrix * m * width)
            y = pointer(words[5], dtype, matrix * n * width)
            for j in range(n * width):
                y[j] = 0
            if width == 1:
                for k in range(nnz):
                    y[columns[k]] += values[k] * x[rows[k]]
                continue
            for k in range(nnz):
                value, target, source = values[k], columns[k] * width, rows[k] * width
                for j in range(width):
                    y[target + j] += value * x[source + j]
        return 1

    return task
