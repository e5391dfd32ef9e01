"""Running results along the middle axis of (outer, length, inner) arrays.

A chain is the `length` elements at one outer and one inner index. Each is taken strictly in
order, so it rounds, overflows and meets zeros as the definition does. The speed comes from
advancing several at once: a unit of work is `COLUMNS` chains side by side, which vectorise, or
along the last axis `ROWS` chains, each of which runs while the others wait for their results.
Fewer rows than that are a unit each.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from functrans.primitives.kernels import COLUMNS, ROWS
from functrans.primitives.kernels.building import Kernel, Pointer, helper, local, pointer, prefetch

#: A lone chain's waiting steps fill the core's queues, so it must ask for memory this far ahead.
_AHEAD_BYTES = 2048


def cumulative(op: str, code: str, state: str) -> Kernel:
    dtype = np.dtype(code)
    identity = _identity(op, dtype)
    if dtype.kind == "b":
        # Numba cannot store a boolean through a pointer. On bytes, "or" is max and "and" is min.
        dtype, op, identity = np.dtype(np.uint8), "min" if identity else "max", np.uint8(identity)
        state = dtype.char
    combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[op]
    return _scan(lambda h, _, x: combine(h, x), 1, dtype, np.dtype(state), identity)


def recurrence(code: str, state: str) -> Kernel:
    return _scan(lambda h, a, b: a * h + b, 2, np.dtype(code), np.dtype(state), 0)


def _identity(op: str, dtype: np.dtype) -> Any:
    if op in ("add", "mul"):
        return dtype.type(op == "mul")
    if dtype.kind == "b":
        return op == "min"
    if dtype.kind == "f":
        return dtype.type(np.inf if op == "min" else -np.inf)
    return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)


def _scan(
    rule: Callable[..., Any], inputs: int, dtype: np.dtype, state: np.dtype, identity: Any
) -> Kernel:
    """`h[0] = b[0]` and `h[i] = rule(h[i-1], a[i], b[i])`. A lone input is both `a` and `b`.

    If `state` is wider than `dtype`, the chain runs in that, and only what it stores is rounded.
    """
    step, is_wider, held = helper(rule), state != dtype, state.type
    integers, ahead = inputs + 2, _AHEAD_BYTES // dtype.itemsize

    def task(words: Pointer, begin: int, end: int) -> int:
        outer, length, inner = words[integers], words[integers + 1], words[integers + 2]
        reverse, exclusive = words[integers + 3], words[integers + 4]
        first, stride = ((length - 1) * inner, -inner) if reverse else (0, inner)
        a, b = pointer(words[0], dtype, first), pointer(words[inputs - 1], dtype, first)
        # An exclusive scan is a shorter inclusive one, written a step further on.
        out = pointer(words[inputs], dtype, first)
        h, steps = pointer(out, dtype, exclusive * stride), length - exclusive - 1
        blocks = (inner + COLUMNS - 1) // COLUMNS
        running = local(state, COLUMNS)
        for unit in range(begin, end):
            # The unit has `chains` chains, which start at `i` and lie `gap` apart.
            if inner > 1:
                row, column = unit // blocks, unit % blocks * COLUMNS
                i, chains, gap = row * length * inner + column, min(COLUMNS, inner - column), 1
            else:
                rows = ROWS if outer >= ROWS else 1
                i, chains, gap = unit * rows * length, min(rows, outer - unit * rows), length
            for chain in range(chains):
                out[i + chain * gap] = identity
                if steps >= 0:
                    h[i + chain * gap] = b[i + chain * gap]
            if steps <= 0:
                continue
            if inner > 1 and is_wider:
                for j in range(chains):
                    running[j] = h[i + j]
                for _ in range(steps):
                    i += stride
                    for j in range(chains):
                        h[i + j] = running[j] = step(running[j], a[i + j], b[i + j])
            elif inner > 1:
                for _ in range(steps):
                    i += stride
                    for j in range(i, i + chains):
                        h[j] = step(h[j - stride], a[j], b[j])
            elif chains == 4:
                w, x, y, z = (
                    held(h[i]),
                    held(h[i + gap]),
                    held(h[i + 2 * gap]),
                    held(h[i + 3 * gap]),
                )
                for _ in range(steps):
                    i += stride
                    j, k, m = i + gap, i + 2 * gap, i + 3 * gap
                    w, x = step(w, a[i], b[i]), step(x, a[j], b[j])
                    y, z = step(y, a[k], b[k]), step(z, a[m], b[m])
                    h[i], h[j], h[k], h[m] = w, x, y, z
            else:
                for chain in range(chains):
                    j = i + chain * gap
                    x = held(h[j])
                    for _ in range(steps):
                        j += stride
                        prefetch(b, j + ahead * stride)
                        prefetch(h, j + ahead * stride)
                        if inputs == 2:
                            prefetch(a, j + ahead * stride)
                        h[j] = x = step(x, a[j], b[j])
        return 1

    return task
