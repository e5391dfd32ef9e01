"""The only places where a result depends on who asks for it. Each reads the caller's frame."""

from __future__ import annotations

import dis
import sys

from functrans.core.source import current_source

_WRITERS = {"numpy", "scipy", "matplotlib", "pandas", "sklearn", "dask", "numba"}


def caller_writes() -> bool:
    """Whether a method of `Array` was called by a library that writes to what it gets.

    Users rely on `x.mean(0)` being immutable, so that `+=` rebinds as it does in JAX. These
    libraries rely on it being a fresh NumPy array. The two calls differ in nothing else.
    """
    return sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] in _WRITERS


def result_is_dropped() -> bool:
    """Whether the user's current call is a statement, whose result nothing reads.

    JAX's `x.sort()` returns a copy, and NumPy's sorts in place. Where `x` is not known to be
    writable, only this tells a program that would quietly go on with unsorted data.
    """
    if (source := current_source()) is None:
        return False
    code, offset = source
    later = (step.opname for step in dis.get_instructions(code) if step.offset > offset)
    return next(later, None) == "POP_TOP"
