"""Spectra of overlapping segments, and the removal of trends."""

from __future__ import annotations

import itertools
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.lowering.scalar import part_dtype
from functrans.numpy.linalg.arguments import floats
from functrans.numpy.operands import inexact, operand, owned, refuse
from functrans.primitives.movement.windows import OverlapAdd, Patches, Window

__all__ = ["csd", "detrend", "istft", "stft", "welch"]

_EXTENSIONS: dict[str, dict[str, Any]] = {
    "zeros": {"mode": "constant"},
    "constant": {"mode": "edge"},
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
}


def _without_line(x: Value) -> Value:
    """Remove the least-squares line along the last axis. A centred ramp is orthogonal to ones."""
    ramp = np.arange(x.shape[-1]) - (x.shape[-1] - 1) / 2
    ramp = operand(ramp / (np.linalg.norm(ramp) or 1), x.dtype)
    x = jnp.subtract(x, jnp.mean(x, -1, keepdims=True))
    return x - jnp.sum(x * ramp, -1, keepdims=True) * ramp


def detrend(
    data: Any, axis: int = -1, type: str = "linear", bp: Any = 0, overwrite_data: None = None
) -> Value:
    """Remove the mean, or a line from each of the pieces that start at the indices `bp`."""
    refuse("detrend", overwrite_data=overwrite_data or None)
    (x,) = floats(data)
    if type in ("constant", "c"):
        return jnp.subtract(x, jnp.mean(x, axis, keepdims=True))
    if type not in ("linear", "l"):
        raise ValueError(f"detrend: the type is 'linear' or 'constant', not {type!r}")
    x = jnp.moveaxis(x, axis, -1)
    edges = np.union1d(bp, [0, x.shape[-1]]).astype(int).tolist()
    if edges[0] < 0 or edges[-1] > x.shape[-1]:
        raise ValueError(f"detrend: the breakpoints {bp} are not all from 0 to {x.shape[-1]}")
    pieces = [_without_line(x[..., start:stop]) for start, stop in itertools.pairwise(edges)]
    return jnp.moveaxis(jnp.concatenate(pieces or [x], -1), -1, axis)


class _Segments(NamedTuple):
    """How a signal is cut up, tapered and transformed."""

    taper: Value
    hop: int
    nfft: int

    @property
    def length(self) -> int:
        return self.taper.shape[0]

    def spectra(self, x: Value, trend: Any, onesided: bool) -> Value:
        """Of each segment of the last axis, as (..., segment, frequency)."""
        count = (x.shape[-1] - self.length) // self.hop + 1
        rows = Patches(x.ndim - 1, (Window(count, self.length, self.hop),))(x)
        if trend:
            rows = trend(rows) if callable(trend) else detrend(rows, type=trend)
        return (jnp.fft.rfft if onesided else jnp.fft.fft)(rows * self.taper, self.nfft)

    def frequencies(self, fs: Any, onesided: bool) -> Value:
        return jnp.multiply(fs, (np.fft.rfftfreq if onesided else np.fft.fftfreq)(self.nfft))

    def added(self, rows: Value) -> Value:
        window = Window(rows.shape[-2], self.length, self.hop)
        return OverlapAdd(rows.ndim - 2, (window,), (window.reach,))(rows)


def _segments(
    name: str, window: Any, nperseg: Any, noverlap: Any, nfft: Any, limit: int, dtype: np.dtype
) -> _Segments:
    """A named window is shortened to the `limit` that the signal sets, as in SciPy."""
    from scipy.signal import get_window

    if isinstance(window, str | tuple):
        window = get_window(window, min(256 if nperseg is None else operator.index(nperseg), limit))
        nperseg = None
    taper = owned(window, part_dtype(dtype))
    if taper.ndim != 1 or not 0 < taper.size <= limit or nperseg not in (None, taper.size):
        raise ValueError(
            f"{name}: a window of shape {taper.shape} does not fit nperseg={nperseg} and a "
            f"signal of length {limit}"
        )
    overlap = taper.size // 2 if noverlap is None else operator.index(noverlap)
    nfft = taper.size if nfft is None else operator.index(nfft)
    if not overlap < taper.size <= nfft:
        raise ValueError(
            f"{name} needs noverlap < nperseg <= nfft: {overlap}, {taper.size}, {nfft}"
        )
    return _Segments(taper, taper.size - overlap, nfft)


def _extended(x: Value, before: int, after: int, **how: Any) -> Value:
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)], **how)


def stft(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = 256,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
) -> tuple[Value, Value, Value]:
    """The frequencies, the times, and the short-time Fourier transform, with time last."""
    (x,) = inexact(x)
    axis = normalize_axis_index(axis, x.ndim)
    x, onesided = jnp.moveaxis(x, axis, -1), return_onesided and x.dtype.kind == "f"
    cut = _segments("stft", window, nperseg, noverlap, nfft, x.shape[-1], x.dtype)
    if boundary is not None:
        if boundary not in _EXTENSIONS:
            raise ValueError(f"stft: the boundary {boundary!r} is none of {list(_EXTENSIONS)}")
        x = _extended(x, cut.length // 2, cut.length // 2, **_EXTENSIONS[boundary])
    if padded:
        x = _extended(x, 0, (cut.length - x.shape[-1]) % cut.hop % cut.length)
    spectra = cut.spectra(x, detrend, onesided) / jnp.abs(jnp.sum(cut.taper))
    times = np.arange(spectra.shape[-2]) * cut.hop + (cut.length / 2 if boundary is None else 0)
    return cut.frequencies(fs, onesided), jnp.divide(times, fs), jnp.moveaxis(spectra, -1, axis)


def istft(
    Zxx: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    time_axis: int = -1,
    freq_axis: int = -2,
) -> tuple[Value, Value]:
    """The times, and the signal whose `stft` is nearest to `Zxx`."""
    (spectra,) = inexact(Zxx)
    time_axis, freq_axis = (normalize_axis_index(a, spectra.ndim) for a in (time_axis, freq_axis))
    spectra = jnp.moveaxis(spectra, (time_axis, freq_axis), (-2, -1))
    implied = 2 * (spectra.shape[-1] - 1) if input_onesided else spectra.shape[-1]
    nperseg = implied if nperseg is None else nperseg
    if nfft is None:
        nfft = nperseg if input_onesided and nperseg == implied + 1 else implied
    cut = _segments("istft", window, nperseg, noverlap, nfft, nperseg, spectra.dtype)
    rows = (jnp.fft.irfft if input_onesided else jnp.fft.ifft)(spectra, nfft)[..., :nperseg]
    x = cut.added(rows * (cut.taper * jnp.sum(cut.taper)))
    weight = cut.added(jnp.broadcast_to(cut.taper**2, rows.shape[-2:]))
    # SciPy's threshold: a sample that no window covers is left as it is.
    x = x / jnp.where(weight > 1e-10, weight, 1)
    if boundary:
        x = x[..., nperseg // 2 : x.shape[-1] - nperseg // 2]
    times = jnp.divide(np.arange(x.shape[-1]), fs)
    return times, jnp.moveaxis(x, -1, time_axis - (freq_axis < time_axis))


def _median(x: Value) -> Value:
    """Over the segments, corrected for the bias of the median of exponential variables."""
    evens = 2.0 * np.arange(1, (x.shape[-2] - 1) // 2 + 1)
    middle = jnp.median(jnp.real(x), -2)
    if x.dtype.kind == "c":
        middle = middle + 1j * jnp.median(jnp.imag(x), -2)
    return middle / float(1 + np.sum(1 / (evens + 1) - 1 / evens))


def csd(
    x: Any,
    y: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Value, Value]:
    """The frequencies, and the cross spectral density by Welch's method."""
    if scaling not in ("density", "spectrum") or average not in ("mean", "median"):
        raise ValueError(
            "the scaling is 'density' or 'spectrum', and the average 'mean' or 'median', not "
            f"{scaling!r} and {average!r}"
        )
    signals = [jnp.moveaxis(z, axis, -1) for z in (inexact(x) if y is None else inexact(x, y))]
    length, dtype = max(z.shape[-1] for z in signals), signals[0].dtype
    cut = _segments("csd", window, nperseg, noverlap, nfft, length, dtype)
    onesided = return_onesided and dtype.kind == "f"
    spectra = [
        cut.spectra(_extended(z, 0, length - z.shape[-1]), detrend, onesided) for z in signals
    ]
    power = jnp.conj(spectra[0]) * spectra[-1]
    power = jnp.real(power) if y is None else power
    power = jnp.mean(power, -2) if average == "mean" else _median(power)
    gain = jnp.sum(cut.taper**2) * fs if scaling == "density" else jnp.sum(cut.taper) ** 2
    # A one-sided spectrum also counts each frequency's negative, unless that is the same one.
    copies = np.where(onesided & (2 * np.arange(power.shape[-1]) % cut.nfft > 0), 2, 1)
    power = power * operand(jnp.divide(copies, gain), cut.taper.dtype)
    return cut.frequencies(fs, onesided), jnp.moveaxis(power, -1, axis)


def welch(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Value, Value]:
    """The frequencies, and the power spectral density by Welch's method."""
    settings = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis, average
    return csd(x, None, *settings)
