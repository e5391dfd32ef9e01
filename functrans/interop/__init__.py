"""functrans beside other compilers: programs written for JAX, and calls to and from Numba or C.

Numba and JAX are imported on first use. The modules inside this package are internal.
"""

from typing import TYPE_CHECKING, Any

from functrans.core.exports import publish
from functrans.interop.exporting import Exported, to_c
from functrans.interop.jax.public import accelerate_jax, from_jax, jax_jit

if TYPE_CHECKING:
    from functrans.interop.kernels import from_numba
    from functrans.interop.programs import to_numba

__all__ = ["Exported", "accelerate_jax", "from_jax", "from_numba", "jax_jit", "to_c", "to_numba"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from functrans.interop import kernels, programs

    globals().update(from_numba=kernels.from_numba, to_numba=programs.to_numba)
    publish(__name__)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


publish(__name__)
