"""LAPACK's Hermitian eigenproblem and SVD for small matrices, called as `matrices` describes.

Both use Jacobi's rotations, so a vector may differ from LAPACK's in its sign or phase. Matrices are
finite, with no gaps between columns. WORK has room for a copy of the matrix, or of both its bases.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from functrans.lowering.scalar import part_dtype
from functrans.primitives.kernels.building import Kernel, Pointer, helper, pointer
from functrans.primitives.kernels.matrices import INT, inner, integer, is_letter, subtract

#: Convergence is quadratic, and takes about ten.
_MAX_SWEEPS = 60
_NO_VECTORS, _ALL_VECTORS = b"NA"


@helper
def _scale_for(a: Pointer, count: int) -> float:
    """The power of two that brings the largest element near 1, where squares are safe."""
    largest = 2.0**-1000
    for k in range(count):
        largest = max(largest, abs(a[k].real), abs(a[k].imag))
    return 2.0 ** -np.floor(math.log2(largest))


@helper
def _set_identity(a: Pointer, n: int) -> None:
    for k in range(n * n):
        a[k] = 0
    for k in range(n):
        a[k * n + k] = 1


@helper
def _rotation(first: float, second: float, corner: Any) -> tuple[float, Any, float]:
    """For a Hermitian 2 by 2 matrix: the cosine, the sine, and how far its diagonal spreads."""
    size = 1.0 * abs(corner)
    ratio = (second - first) / (2 * size)
    tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1 + ratio * ratio))
    cosine = 1 / math.sqrt(1 + tangent * tangent)
    return cosine, corner * (cosine * tangent / size), tangent * size


@helper
def _rotate(a: Pointer, height: int, p: int, q: int, cosine: float, sine: Any) -> None:
    for k in range(height):
        x, y = a[p * height + k], a[q * height + k]
        a[p * height + k] = cosine * x - sine.conjugate() * y
        a[q * height + k] = sine * x + cosine * y


@helper
def _exchange(a: Pointer, height: int, p: int, q: int) -> None:
    for k in range(height):
        a[p * height + k], a[q * height + k] = a[q * height + k], a[p * height + k]


def syevd(code: str) -> Kernel:
    """For a matrix with both of its halves. It makes the vectors even if they are not wanted."""
    dtype, part = np.dtype(code), part_dtype(np.dtype(code))
    eps, last = float(np.finfo(part).eps), 10 if dtype == part else 12

    def task(words: Pointer, begin: int, end: int) -> int:
        n, vectors = integer(words, 2), pointer(words[3], dtype, 0)
        values, a = pointer(words[5], part, 0), pointer(words[6], dtype, 0)
        scale, moved = _scale_for(vectors, n * n), True
        for k in range(n * n):
            a[k] = vectors[k] * scale
        _set_identity(vectors, n)
        for _ in range(_MAX_SWEEPS):
            moved = False
            for p in range(n):
                for q in range(p + 1, n):
                    first, second, corner = a[p * n + p].real, a[q * n + q].real, a[q * n + p]
                    if abs(corner) <= eps * max(eps, math.sqrt(abs(first * second))):
                        continue
                    (cosine, sine, spread), moved = _rotation(first, second, corner), True
                    _rotate(vectors, n, p, q, cosine, sine)
                    _rotate(a, n, p, q, cosine, sine)
                    for k in range(n):
                        a[k * n + p] = a[p * n + k].conjugate()
                        a[k * n + q] = a[q * n + k].conjugate()
                    a[p * n + p], a[q * n + q] = first - spread, second + spread
                    a[p * n + q] = a[q * n + p] = 0
            if not moved:
                break
        for q in range(n):
            values[q] = a[q * n + q].real / scale
            for p in range(q):
                if values[q] < values[p]:
                    _exchange(values, 1, p, q)
                    _exchange(vectors, n, p, q)
        pointer(words[last], INT, 0)[0] = moved
        return 1

    return task


@helper
def _complete(a: Pointer, height: int, j: int, zero: Any) -> None:
    """Make column `j` orthogonal to those before it, from the axis that they cover least."""
    axis, least = 0, 2.0
    for i in range(height):
        covered = 0.0
        for k in range(j):
            covered += (a[k * height + i].conjugate() * a[k * height + i]).real
        if covered < least:
            axis, least = i, covered
        a[j * height + i] = 0
    a[j * height + axis] = 1
    for k in range(j):
        share = inner(a, k * height, a, j * height, height, zero)
        subtract(a, j * height, share, a, k * height, height)


def _svd(jobs: int, code: str) -> Kernel:
    """Rotates the columns of the matrix, or of its adjoint if that is taller, to be orthogonal."""
    dtype, part = np.dtype(code), part_dtype(np.dtype(code))
    eps, last, zero = float(np.finfo(part).eps), 13 if dtype == part else 14, dtype.type(0)
    # A column this much shorter than the longest has no direction of its own.
    floor = eps * eps

    def task(words: Pointer, begin: int, end: int) -> int:
        m, n = integer(words, jobs), integer(words, jobs + 1)
        a, values = pointer(words[jobs + 2], dtype, 0), pointer(words[jobs + 4], part, 0)
        height, count, scale, moved = max(m, n), min(m, n), _scale_for(a, m * n), True
        short = pointer(words[jobs + 9], dtype, 0)
        long = pointer(short, dtype, count * count)
        for j in range(count):
            for i in range(height):
                x = a[j * m + i] if m >= n else a[i * m + j].conjugate()
                long[j * height + i] = x * scale
        _set_identity(short, count)
        for _ in range(_MAX_SWEEPS):
            moved = False
            for p in range(count):
                for q in range(p + 1, count):
                    first = 1.0 * inner(long, p * height, long, p * height, height, zero).real
                    second = 1.0 * inner(long, q * height, long, q * height, height, zero).real
                    corner = inner(long, p * height, long, q * height, height, zero)
                    noise = eps * math.sqrt(height * first * second)
                    if abs(corner) > noise and min(first, second) > floor * floor:
                        (cosine, sine, _spread), moved = _rotation(first, second, corner), True
                        _rotate(long, height, p, q, cosine, sine)
                        _rotate(short, count, p, q, cosine, sine)
            if not moved:
                break
        pointer(words[last], INT, 0)[0] = moved
        for q in range(count):
            values[q] = math.sqrt(inner(long, q * height, long, q * height, height, zero).real)
            for p in range(q):
                if values[q] > values[p]:
                    _exchange(values, 1, p, q)
                    _exchange(long, height, p, q)
                    _exchange(short, count, p, q)
        if not is_letter(words, 0, _NO_VECTORS):
            width = height if is_letter(words, 0, _ALL_VECTORS) else count
            for j in range(width):
                if j >= count or values[j] <= 2 * floor:
                    _complete(long, height, j, zero)
                factor = 1 / math.sqrt(inner(long, j * height, long, j * height, height, zero).real)
                for i in range(height):
                    long[j * height + i] *= factor
            left, right = (long, short) if m >= n else (short, long)
            u, vh = pointer(words[jobs + 5], dtype, 0), pointer(words[jobs + 7], dtype, 0)
            for k in range(m * min(m, width)):
                u[k] = left[k]
            for i in range(min(n, width)):
                for j in range(n):
                    vh[j * min(n, width) + i] = right[i * n + j].conjugate()
        for j in range(count):
            values[j] /= scale
        return 1

    return task


heevd, gesdd, gesvd = syevd, partial(_svd, 1), partial(_svd, 2)
