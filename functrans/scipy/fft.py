"""The cosine transform of type 2 and its inverse, by Fourier transforms of twice the length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import functrans.numpy as jnp
from functrans.api.eager.repeats import compile_repeats
from functrans.core.types import Value
from functrans.numpy.linalg.arguments import floats

__all__ = ["dct", "dctn", "idct", "idctn"]


def _factors(x: Value, n: int, norm: str | None) -> np.ndarray:
    """What turns the spectrum of a signal and its mirror image into the cosine transform."""
    scales = np.full(n, {"ortho": (2 * n) ** -0.5, "forward": 1 / (2 * n)}.get(norm or "", 1.0))
    scales[0] /= np.sqrt(2) if norm == "ortho" else 1
    return (scales * np.exp(-0.5j * np.pi * np.arange(n) / n)).astype(np.result_type(x.dtype, 1j))


def _forward(x: Value, n: int, norm: str | None) -> Value:
    spectrum = jnp.fft.rfft(jnp.concatenate([x, x[..., ::-1]], -1))[..., :n]
    return jnp.real(spectrum * _factors(x, n, norm))


def _inverse(x: Value, n: int, norm: str | None) -> Value:
    return jnp.fft.irfft(x / _factors(x, n, norm), 2 * n)[..., :n]


def _over_axes(
    name: str,
    along_last: Callable[[Value, int, str | None], Value],
    x: Any,
    type: int,
    lengths: Sequence[int | None] | None,
    axes: Sequence[int] | None,
    norm: str | None,
) -> Value:
    if type != 2:
        raise NotImplementedError(f"{name}: the only type is 2, not {type!r}")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{name}: the norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    (x,) = floats(x)
    if x.dtype.kind == "c":
        parts = (_over_axes(name, along_last, p, 2, lengths, axes, norm) for p in (x.real, x.imag))
        return next(parts) + 1j * next(parts)
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    if lengths is not None and len(lengths) != len(axes):
        raise ValueError(f"{name}: the lengths {lengths} do not match the axes {axes}")
    for axis, length in zip(normalize_axis_tuple(axes, x.ndim), lengths or [None] * len(axes)):
        n = x.shape[axis] if length is None else length
        if n < 1:
            raise ValueError(f"{name}: the length must be positive, not {n}")
        rows = jnp.moveaxis(x, axis, -1)[..., :n]
        rows = jnp.pad(rows, [(0, 0)] * (x.ndim - 1) + [(0, n - rows.shape[-1])])
        x = jnp.moveaxis(along_last(rows, n, norm), -1, axis)
    return x


def dct(
    x: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Value:
    return _over_axes("dct", _forward, x, type, [n], [axis], norm)


def idct(
    x: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Value:
    return _over_axes("idct", _inverse, x, type, [n], [axis], norm)


def dctn(
    x: Any,
    type: int = 2,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> Value:
    return _over_axes("dctn", _forward, x, type, s, axes, norm)


def idctn(
    x: Any,
    type: int = 2,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> Value:
    return _over_axes("idctn", _inverse, x, type, s, axes, norm)


compile_repeats(__name__)
