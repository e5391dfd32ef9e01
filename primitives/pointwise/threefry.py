"""The Threefry-2x32 block cipher with 20 rounds, from which all random bits come.

Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from functrans.lowering.scalar import Expr
from functrans.transforms.primitives.elementwise import Elementwise

WORD, BLOCK = np.dtype(np.uint32), np.dtype(np.uint64)

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


@dataclass(frozen=True)
class Threefry(Elementwise):
    """`(key, counter)` to random bits. Each uint64 holds two words, with the first on top.

    As a uint64 the result is the whole block. As a uint32 it is the exclusive or of its words.
    """

    dtype: np.dtype = BLOCK
    kinds = "u"
    cost = 75

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        if dtype != BLOCK:
            raise TypeError(f"threefry takes uint64, not {dtype}")
        return self.dtype

    def _encrypt(self, key: Any, counter: Any, cast: Callable[[Any, np.dtype], Any]) -> Any:
        k0, k1, x, y = (cast(word, WORD) for word in (key >> 32, key, counter >> 32, counter))
        schedule = (k0, k1, k0 ^ k1 ^ _PARITY)
        x, y = x + k0, y + k1
        for injection in range(1, 6):
            for distance in _ROTATIONS[(injection - 1) % 2]:
                x = x + y
                y = ((y << distance) | (y >> 32 - distance)) ^ x
            x, y = x + schedule[injection % 3], y + (schedule[(injection + 1) % 3] + injection)
        return x ^ y if self.dtype == WORD else (cast(x, BLOCK) << 32) | cast(y, BLOCK)

    def evaluate(self, key: np.ndarray, counter: np.ndarray) -> np.ndarray:
        return self._encrypt(key, counter, lambda x, dtype: x.astype(dtype))

    def element(self, key: Expr, counter: Expr) -> Expr:
        return self._encrypt(key, counter, Expr.cast)
