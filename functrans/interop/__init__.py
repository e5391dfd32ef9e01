"""Calls between functrans and Numba, in both directions, with no Python in between.

Importing this package imports Numba. The modules inside it are internal.
"""

from functrans.interop.kernels import from_numba
from functrans.interop.programs import to_numba

__all__ = ["from_numba", "to_numba"]
