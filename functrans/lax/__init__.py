"""Control flow, and operations that are closer to the primitives than NumPy's are."""

from functrans.api.control.branches import cond, switch
from functrans.api.control.loops import fori_loop, map, scan, while_loop
from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.lax import (
    collectives,
    convolution,
    cumulative,
    elementwise,
    implicit,
    indexing,
    layout,
    linalg,
    products,
    reductions,
    settings,
    sorting,
    special,
)
from functrans.lax.collectives import *
from functrans.lax.convolution import *
from functrans.lax.cumulative import *
from functrans.lax.elementwise import *
from functrans.lax.gradients import stop_gradient
from functrans.lax.implicit import *
from functrans.lax.indexing import *
from functrans.lax.layout import *
from functrans.lax.prefixes import associative_scan
from functrans.lax.products import *
from functrans.lax.reductions import *
from functrans.lax.settings import *
from functrans.lax.sorting import *
from functrans.lax.special import *

__all__ = [
    "associative_scan", "cond", "fori_loop", "map", "scan", "stop_gradient", "switch", "while_loop",
]  # fmt: skip
__all__ += ["linalg"]
__all__ += collectives.__all__
__all__ += convolution.__all__
__all__ += cumulative.__all__
__all__ += elementwise.__all__
__all__ += implicit.__all__
__all__ += indexing.__all__
__all__ += layout.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += settings.__all__
__all__ += sorting.__all__
__all__ += special.__all__


compile_repeats(__name__)
publish(__name__)
