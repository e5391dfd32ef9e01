"""Calls between functrans and Numba or C, with no Python in between.

Importing this package imports Numba. The modules inside it are internal.
"""

from functrans.core.exports import publish
from functrans.interop.exporting import Exported, to_c
from functrans.interop.kernels import from_numba
from functrans.interop.programs import to_numba

__all__ = ["Exported", "from_numba", "to_c", "to_numba"]

publish(__name__)
