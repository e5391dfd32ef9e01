"""The error function and its kin."""

from __future__ import annotations

import math
from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.numpy.operands import inexact
from functrans.primitives.pointwise import special
from functrans.primitives.pointwise.special import erfcx_shortfall, from_scipy
from functrans.special.operands import apply

__all__ = [
    "dawsn",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "log_ndtr",
    "ndtr",
    "ndtri",
    "owens_t",
    "wofz",
]

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _faddeeva_slope(out: Value, z: Value) -> Value:
    reflected = jnp.where(jnp.imag(z) < 0, 4 * z * jnp.exp(-z * z), 0)
    far = 1j * _ERF_SLOPE * erfcx_shortfall(-((1 / z) ** 2)) - reflected
    return jnp.where(jnp.abs(z) > 12, far, 1j * _ERF_SLOPE - 2 * z * out)


def _erfcx_slope(t: Value, out: Value, x: Value) -> Value:
    if x.dtype.kind == "c":
        return t * (1j * _faddeeva_slope(out, 1j * x))
    far = -_ERF_SLOPE * erfcx_shortfall((1 / x) ** 2)
    return t * jnp.where(x > 3, far, 2 * x * out - _ERF_SLOPE)


def _dawsn_slope(t: Value, out: Value, x: Value) -> Value:
    # Away from the real axis exp(-x²) takes over, and nothing cancels.
    is_far = jnp.abs(jnp.real(x)) > jnp.hypot(12, jnp.imag(x))
    return t * jnp.where(is_far, erfcx_shortfall(-((1 / x) ** 2)), 1 - 2 * x * out)


def _owens_t_by_h(t: Value, out: Value, h: Value, a: Value) -> Value:
    return t * (jnp.exp(-h * h / 2) * special.erf(a * h / math.sqrt(2)) / -math.sqrt(8 * math.pi))


def _owens_t_by_a(t: Value, out: Value, h: Value, a: Value) -> Value:
    return t * (jnp.exp(-h * h * (1 + a * a) / 2) / (2 * math.pi * (1 + a * a)))


_erfcx = from_scipy("erfcx", _erfcx_slope, kinds="fc")
_dawsn = from_scipy("dawsn", _dawsn_slope, kinds="fc")
_wofz = from_scipy("wofz", lambda t, out, z: t * _faddeeva_slope(out, z), kinds="c")
_owens_t = from_scipy("owens_t", _owens_t_by_h, _owens_t_by_a)


def erf(x: Any) -> Value:
    """The error function."""
    return apply(special.erf, x)


def erfc(x: Any) -> Value:
    """`1 - erf(x)`."""
    return apply(special.erfc, x)


def erfcx(x: Any) -> Value:
    """`exp(x²) erfc(x)`."""
    return apply(_erfcx, x)


def erfinv(x: Any) -> Value:
    """The inverse of `erf`."""
    return apply(special.erfinv, x)


def ndtr(x: Any) -> Value:
    """The standard normal distribution function."""
    return apply(special.ndtr, x)


def log_ndtr(x: Any, series_order: int = 3) -> Value:
    """`log(ndtr(x))`, to full precision, which meets any `series_order`."""
    return apply(special.log_ndtr, x)


def ndtri(p: Any) -> Value:
    """The inverse of `ndtr`."""
    return apply(special.ndtri, p)


def dawsn(x: Any) -> Value:
    """Dawson's integral."""
    return apply(_dawsn, x)


def wofz(z: Any) -> Value:
    """The Faddeeva function, `exp(-z²) erfc(-iz)`."""
    (z,) = inexact(z)
    return apply(_wofz, jnp.asarray(z, jnp.promote_types(z.dtype, jnp.complex64)))


def owens_t(h: Any, a: Any) -> Value:
    """Owen's T function."""
    return apply(_owens_t, h, a)
