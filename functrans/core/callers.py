"""The only places where a result depends on who asks for it. Each reads the caller's frame."""

from __future__ import annotations

import sys

_WRITERS = {"numpy", "scipy", "matplotlib", "pandas", "sklearn", "dask", "numba"}


def caller_writes() -> bool:
    """Whether a method of `Array` was called by a library that writes to what it gets.

    Users rely on `x.mean(0)` being immutable, so that `+=` rebinds as it does in JAX. These
    libraries rely on it being a fresh NumPy array. The two calls differ in nothing else.
    """
    return sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] in _WRITERS
