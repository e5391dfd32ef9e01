"""The primitives that call a user's Python or Numba code."""

import numba
import numpy as np

import functrans as ft
from functrans import interop
from tests.primitives.cases import Case, real


@numba.njit
def _cube(x, out):
    for i in range(len(x)):
        out[i] = x[i] ** 3


def watched(x):
    ft.debug.callback(np.asarray, x)
    return x * x


def hypot(x, y):
    return ft.pure_callback(np.hypot, x, x, y, vmap_method="broadcast_all")


CASES = [
    Case("debug_callback", watched, real(2)),
    Case("pure_callback", hypot, real(2), real(2), order=0),
    Case("foreign", interop.from_numba(_cube, lambda x: x), real(3), order=0),
]
