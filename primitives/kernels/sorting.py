"""Stable sorting along the last axis."""

from typing import Any

import numpy as np

from functrans.primitives.kernels.building import Kernel, Pointer, helper, pointer


@helper
def _complex_key(z: Any) -> Any:
    real, imag = z.real == z.real, z.imag == z.imag
    return 3 - 2 * real - imag, z.real if real else 0.0, z.imag if imag else 0.0


def merge(result: str, code: str) -> Kernel:
    dtype, index, values = np.dtype(code.replace("?", "B")), np.dtype(np.int64), result == "values"
    if dtype.kind == "c":
        precedes = helper(lambda x, y: _complex_key(x) < _complex_key(y))
    else:
        precedes = helper(lambda x, y: x < y or (y != y and x == x))
    written = dtype if values else index
    pick = helper((lambda x, i: x[i]) if values else (lambda x, i: i))

    def task(words: Pointer, begin: int, end: int) -> int:
        n, descending = words[3], words[4]
        for row in range(begin, end):
            x, out = pointer(words[0], dtype, row * n), pointer(words[1], written, row * n)
            old = pointer(words[2], index, (1 + values) * row * n)
            new = pointer(words[1 + values], index, (1 + values) * row * n + values * n)
            for i in range(n):
                old[i] = i
            run = 1
            while run < n:
                i = j = middle = stop = 0
                for k in range(n):
                    if k == stop:
                        middle, stop = min(k + run, n), min(k + 2 * run, n)
                        i, j = k, middle
                    right = i == middle
                    if i < middle and j < stop:
                        a, b = x[old[i]], x[old[j]]
                        right = precedes(a, b) if descending else precedes(b, a)
                    new[k] = old[j if right else i]
                    i, j = i + 1 - right, j + right
                old, new, run = new, old, 2 * run
            for i in range(n):
                out[i] = pick(x, old[i])
        return 1

    return task
