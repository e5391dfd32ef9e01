"""Special functions and Fourier transforms, under lax's names."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import functrans.numpy as jnp
from functrans import special
from functrans.core.types import Value

__all__ = [
    "FftType", "bessel_i0e", "bessel_i1e", "betainc", "digamma", "erf", "erf_inv", "erfc", "fft",
    "igamma", "igammac", "lgamma", "polygamma", "zeta",
]  # fmt: skip


def _alias(f: Any) -> Any:
    def function(*operands: Any, **named: Any) -> Value:
        return f(*operands, **named)

    function.__name__ = function.__qualname__ = f.__name__
    function.__doc__ = f.__doc__
    return function


erf, erfc, erf_inv = map(_alias, (special.erf, special.erfc, special.erfinv))
lgamma, digamma, zeta = map(_alias, (special.gammaln, special.digamma, special.zeta))
igamma, igammac, betainc = map(_alias, (special.gammainc, special.gammaincc, special.betainc))
bessel_i0e, bessel_i1e = map(_alias, (special.i0e, special.i1e))


def polygamma(m: Any, x: Any) -> Value:
    """The derivative of `digamma` of order `m`, which is a whole number of any dtype."""
    return special.polygamma(jnp.asarray(m, int), x)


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
