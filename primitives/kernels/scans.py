"""Running results along the middle axis of (outer, length, inner) arrays.

A unit of work is a chain: the `length` elements at one outer and one inner index. Each chain is
taken strictly in order, so it rounds, overflows and meets zeros as the definition does. The
speed comes from running several chains at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from functrans.primitives.kernels.building import Kernel, Pointer, helper, pointer


def cumulative(op: str, code: str) -> Kernel:
    dtype = np.dtype(code)
    identity = _identity(op, dtype)
    if dtype.kind == "b":
        # Numba cannot store a boolean through a pointer. On bytes, "or" is max and "and" is min.
        dtype, op, identity = np.dtype(np.uint8), "min" if identity else "max", np.uint8(identity)
    combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[op]
    return _scan(lambda h, _, x: combine(h, x), 1, dtype, identity)


def recurrence(code: str) -> Kernel:
    return _scan(lambda h, a, b: a * h + b, 2, np.dtype(code), 0)


def _identity(op: str, dtype: np.dtype) -> Any:
    if dtype.kind in "iu":
        least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        least, greatest = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    return dtype.type({"add": 0, "mul": 1, "max": least, "min": greatest}[op])


def _scan(rule: Callable[..., Any], inputs: int, dtype: np.dtype, identity: Any) -> Kernel:
    """`h[0] = b[0]` and `h[i] = rule(h[i-1], a[i], b[i])`. A lone input is both `a` and `b`."""
    step = helper(rule)

    def task(words: Pointer, begin: int, end: int) -> int:
        integers = inputs + 2
        length, inner = words[integers], words[integers + 1]
        reverse, exclusive = words[integers + 2], words[integers + 3]
        first, stride = ((length - 1) * inner, -inner) if reverse else (0, inner)
        a, b = pointer(words[0], dtype, first), pointer(words[inputs - 1], dtype, first)
        out = pointer(words[inputs], dtype, first)
        # An exclusive scan is a shorter inclusive one, written one step further on.
        h = pointer(words[inputs], dtype, first + exclusive * stride)
        for chain in range(begin, end):
            i = chain // inner * length * inner + chain % inner
            out[i] = identity
            if length > exclusive:
                h[i] = x = b[i]
                for _ in range(length - exclusive - 1):
                    i += stride
                    h[i] = x = step(x, a[i], b[i])
        return 1

    return task
