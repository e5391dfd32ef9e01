"""Special functions and Fourier transforms, under lax's names."""

from __future__ import annotations

import enum
import pkgutil
from collections.abc import Sequence
from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value

__all__ = [
    "FftType", "bessel_i0e", "bessel_i1e", "betainc", "digamma", "erf", "erf_inv", "erfc", "fft",
    "igamma", "igammac", "lgamma", "polygamma", "zeta",
]  # fmt: skip


def _special(name: str) -> Any:
    def function(*operands: Any) -> Value:
        # That package is built on this one, and is loaded when it is first used.
        return pkgutil.resolve_name(f"functrans.scipy.special:{name}")(*operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise, as `scipy.special.{name}`."
    return function


erf, erfc, erf_inv = map(_special, ("erf", "erfc", "erfinv"))
lgamma, digamma, zeta = map(_special, ("gammaln", "digamma", "zeta"))
igamma, igammac, betainc = map(_special, ("gammainc", "gammaincc", "betainc"))
bessel_i0e, bessel_i1e = map(_special, ("i0e", "i1e"))


def polygamma(m: Any, x: Any) -> Value:
    """The derivative of `digamma` of order `m`, which is a whole number of any dtype."""
    return _special("polygamma")(jnp.asarray(m, int), x)


class FftType(enum.IntEnum):
    FFT = 0
    IFFT = 1
    RFFT = 2
    IRFFT = 3


def fft(x: Any, fft_type: FftType | str, fft_lengths: Sequence[int]) -> Value:
    """A Fourier transform over the last axes, whose signals have `fft_lengths`."""
    kind = FftType[fft_type.upper()] if isinstance(fft_type, str) else FftType(fft_type)
    transform = (jnp.fft.fftn, jnp.fft.ifftn, jnp.fft.rfftn, jnp.fft.irfftn)[kind]
    return transform(x, tuple(fft_lengths), tuple(range(-len(fft_lengths), 0)))
