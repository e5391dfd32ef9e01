"""Convolution and correlation of whole arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.core.trace import adopt
from functrans.core.types import Shape, Value
from functrans.lax.settings import factors
from functrans.numpy.operands import Axes, as_axes, inexact, operand
from functrans.primitives.movement.layout import take_ranges
from functrans.primitives.movement.windows import Window, placed
from functrans.primitives.products.convolution import RESPONSE, Convolve
from functrans.transforms.primitives.reshaping import reshape

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve"]

_BOUNDARIES = {"wrap": "wrap", "circular": "wrap", "symm": "symmetric", "symmetric": "symmetric"}


def _kept(name: str, first: Shape, second: Shape, mode: str) -> list[range]:
    """The part of the full convolution that `mode` keeps."""
    if len(first) != len(second) or 0 in first + second:
        raise ValueError(f"{name} needs arrays of one rank that are not empty: {first}, {second}")
    pairs = list(zip(first, second))
    if mode == "full":
        return [range(n + k - 1) for n, k in pairs]
    if mode == "same":
        return [range((k - 1) // 2, (k - 1) // 2 + n) for n, k in pairs]
    if mode != "valid":
        raise ValueError(f"{name}: the mode is 'full', 'same' or 'valid', not {mode!r}")
    if any(n < k for n, k in pairs) and any(n > k for n, k in pairs):
        raise ValueError(f"{name}: for 'valid', one of {first} and {second} must cover the other")
    return [range(min(pair) - 1, max(pair)) for pair in pairs]


def _direct(x: Value, kernel: Value, kept: Sequence[range]) -> Value:
    if kernel.size > x.size:
        x, kernel = kernel, x
    windows = tuple(Window(len(span), taps) for span, taps in zip(kept, kernel.shape))
    padding = tuple(taps - 1 - span.start for span, taps in zip(kept, kernel.shape))
    out = Convolve(RESPONSE, windows, x.shape, padding)(
        reshape(x, (1, *x.shape, 1, 1)), reshape(jnp.flip(kernel), (*kernel.shape, 1, 1, 1))
    )
    return reshape(out, map(len, kept))


def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Axes = None) -> Value:
    """Convolve along `axes` by FFT. The other axes broadcast."""
    from scipy.fft import next_fast_len

    x, y = inexact(in1, in2)
    if x.ndim != y.ndim:
        raise ValueError(f"fftconvolve: the shapes {x.shape} and {y.shape} differ in rank")
    # Along an axis of length 1, a convolution is a product.
    axes = [axis for axis in as_axes(axes, x.ndim) if 1 not in (x.shape[axis], y.shape[axis])]
    first, second = (tuple(z.shape[axis] for axis in axes) for z in (x, y))
    kept, is_real = dict(zip(axes, _kept("fftconvolve", first, second, mode))), x.dtype.kind == "f"
    sizes = [next_fast_len(n + k - 1, is_real) for n, k in zip(first, second)]
    there, back = (jnp.fft.rfftn, jnp.fft.irfftn) if is_real else (jnp.fft.fftn, jnp.fft.ifftn)
    full = back(there(x, sizes, axes) * there(y, sizes, axes), sizes, axes) if axes else x * y
    for axis, (n, extent) in enumerate(zip(x.shape, full.shape)):
        middle = range((extent - n) // 2, (extent - n) // 2 + n)
        kept.setdefault(axis, middle if mode == "same" else range(extent))
    return adopt(take_ranges(full, (kept[axis] for axis in range(x.ndim))))


def convolve(
    in1: Any, in2: Any, mode: str = "full", method: str = "auto", precision: Any = None
) -> Value:
    """The convolution over every axis. "auto" is the direct method, whose error is local."""
    x, y = factors(in1, in2, precision, None)
    kept = _kept("convolve", x.shape, y.shape, mode)
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"convolve: the method is 'auto', 'direct' or 'fft', not {method!r}")
    if method != "fft":
        return _direct(x, y, kept)
    if x.dtype.kind in "fc":
        return fftconvolve(x, y, mode)
    return jnp.astype(jnp.rint(fftconvolve(operand(x, float), y, mode)), x.dtype)


def _mirrored(x: Any) -> Value:
    return jnp.conj(jnp.flip(x))


def correlate(
    in1: Any, in2: Any, mode: str = "full", method: str = "auto", precision: Any = None
) -> Value:
    return convolve(in1, _mirrored(in2), mode, method, precision)


def _in_plane(
    name: str, x: Value, kernel: Value, mode: str, boundary: str, fillvalue: Any, shift: Any
) -> Value:
    """Convolve with `x` extended past its edges. In "same" mode, the result moves by `shift`."""
    if x.ndim != 2:
        raise ValueError(f"{name} takes matrices, not {x.shape} and {kernel.shape}")
    if boundary not in ("fill", "pad", *_BOUNDARIES):
        raise ValueError(f"{name}: the boundary is 'fill', 'wrap' or 'symm', not {boundary!r}")
    kept = _kept(name, x.shape, kernel.shape, mode)
    if mode == "valid":
        return _direct(x, kernel, kept)
    lows = np.subtract(kernel.shape, 1) - [span.start for span in kept] - shift * (mode == "same")
    shape = tuple(len(span) + taps - 1 for span, taps in zip(kept, kernel.shape))
    if boundary in _BOUNDARIES:
        x = jnp.pad(x, np.transpose([lows, shape - lows - x.shape]), _BOUNDARIES[boundary])
    else:
        x = placed(x, reshape(operand(fillvalue, x.dtype), ()), shape, lows.tolist(), (1, 1))
    return _direct(x, kernel, _kept(name, shape, kernel.shape, "valid"))


def convolve2d(
    in1: Any,
    in2: Any,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
    precision: Any = None,
) -> Value:
    """The convolution of two matrices. `boundary` says how the first goes on past its edges."""
    x, kernel = factors(in1, in2, precision, None)
    return _in_plane("convolve2d", x, kernel, mode, boundary, fillvalue, 0)


def correlate2d(
    in1: Any,
    in2: Any,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
    precision: Any = None,
) -> Value:
    """As `convolve2d`, with the second matrix reversed and conjugated."""
    x, kernel = factors(in1, _mirrored(in2), precision, None)
    # SciPy centres an even kernel on the other side here than it does in `correlate`.
    shift = 1 - np.remainder(kernel.shape, 2)
    return _in_plane("correlate2d", x, kernel, mode, boundary, fillvalue, shift)
