"""The Numba kernels behind tanh, sort and cumprod. Internal: primitives launch them.

Each function here describes a launch on arrays that are C-contiguous and not empty. The symbol
"kernel:MODULE.FACTORY:ARGUMENTS" is built when it is first resolved, so nothing loads Numba
until then.
"""

import numpy as np
from numpy.typing import DTypeLike

from functrans.compiler.symbols import resolver
from functrans.core.tasks import Launch, Task

__all__ = ["argsort", "cumulative", "elementwise", "recurrence", "sort"]

#: The elements in one unit of elementwise work.
CHUNK = 1024


@resolver("kernel")
def _address(factory: str, *arguments: str) -> int:
    from functrans.primitives.kernels.loading import load

    return load(factory, *arguments)["kernel"]


def _code(dtype: DTypeLike, kinds: str) -> str:
    """One character for a dtype, the same for aliases such as long and long long."""
    dtype = np.dtype(dtype)
    if dtype.kind not in kinds or dtype.char in "egG" or not dtype.isnative:
        raise TypeError(f"this kernel does not take arrays of {dtype}")
    return np.dtype(dtype.str).char


def elementwise(name: str, dtype: DTypeLike, size: int) -> Launch:
    """The function `name` of `compiler.maths`, such as "tanh" or "sech2"."""
    symbol = f"kernel:maps.elementwise:{name}:{_code(dtype, 'f')}"
    return Launch((Task(symbol, -(-size // CHUNK), size * np.dtype(dtype).itemsize // 5),), (size,))


def cumulative(
    op: str, dtype: DTypeLike, outer: int, length: int, inner: int, reverse: bool, exclusive: bool
) -> Launch:
    """The running "add", "mul", "max" or "min" along the middle axis, taken strictly in order."""
    code = _code(dtype, "biufc" if op in ("add", "mul") else "biuf")
    task = Task(f"kernel:scans.cumulative:{op}:{code}", outer * inner, outer * length * inner)
    return Launch((task,), (length, inner, int(reverse), int(exclusive)))


def recurrence(dtype: DTypeLike, outer: int, length: int, inner: int, reverse: bool) -> Launch:
    """`h[0] = b[0]` and `h[i] = a[i] * h[i-1] + b[i]` along the middle axis of `a` and `b`."""
    symbol = f"kernel:scans.recurrence:{_code(dtype, 'fc')}"
    task = Task(symbol, outer * inner, outer * length * inner)
    return Launch((task,), (length, inner, int(reverse), 0))


def sort(dtype: DTypeLike, outer: int, length: int, descending: bool) -> Launch:
    """Each row in the order that `argsort` gives."""
    launch = _sorting("values", dtype, outer, length, descending)
    return launch._replace(scratch_bytes=2 * launch.scratch_bytes)


def argsort(dtype: DTypeLike, outer: int, length: int, descending: bool) -> Launch:
    """The int64 indices that sort each row. Ties keep their order, and NaN is greatest."""
    return _sorting("indices", dtype, outer, length, descending)


def _sorting(result: str, dtype: DTypeLike, outer: int, length: int, descending: bool) -> Launch:
    symbol = f"kernel:sorting.merge:{result}:{_code(dtype, 'biufc')}"
    task = Task(symbol, outer, 5 * outer * length * length.bit_length())
    return Launch((task,), (length, int(descending)), 8 * outer * length)
