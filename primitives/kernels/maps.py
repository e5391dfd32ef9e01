"""Maths functions over whole arrays, from the same expressions that fused loops inline."""

from typing import Any

import numpy as np

from functrans.compiler.emit.instructions import evaluate, load, store
from functrans.compiler.emit.ir import Function
from functrans.compiler.runtime import native
from functrans.lowering.scalar import Expr
from functrans.primitives.kernels import CHUNK
from functrans.primitives.kernels.building import Kernel, Pointer, emitted, pointer


def elementwise(name: str, code: str) -> Kernel:
    dtype = np.dtype(code)
    # Two vectors at a time, since one polynomial alone waits on its own results.
    width = 2 * native.target().vector_bytes // dtype.itemsize

    def apply(lanes: int) -> Any:
        def write(f: Function, x: str, out: str) -> None:
            node = Expr("maths", (), dtype, name)
            store(f, out, evaluate(f, node, [load(f, x, dtype, lanes)]))

        return emitted(write)

    several, one = apply(width), apply(1)

    def task(words: Pointer, begin: int, end: int) -> int:
        x, out, i, stop = words[0], words[1], begin * CHUNK, min(end * CHUNK, words[3])
        while i + width <= stop:
            several(pointer(x, dtype, i), pointer(out, dtype, i))
            i += width
        while i < stop:
            one(pointer(x, dtype, i), pointer(out, dtype, i))
            i += 1
        return 1

    return task
