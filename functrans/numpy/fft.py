"""Discrete Fourier transforms under JAX's names. Single precision stays single, as in NumPy."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from functrans.api.devices import on_cpu
from functrans.api.eager.repeats import compile_repeats
from functrans.core.types import Value
from functrans.lowering.scalar import part_dtype
from functrans.numpy.joining import roll
from functrans.numpy.operands import Axes, operand, owned
from functrans.numpy.rows import fitted, floating
from functrans.numpy.ufuncs import conj, divide, multiply
from functrans.primitives.movement.counting import Iota
from functrans.primitives.products.fourier import Fft, Irfft, Rfft
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Sizes: TypeAlias = Sequence[int] | None


def _signal(a: Any, *, is_complex: bool = False) -> Value:
    x = operand(a)
    dtype = floating(x.dtype)
    return convert(x, np.promote_types(dtype, np.complex64) if is_complex else dtype)


def _points(n: int | None, default: int) -> int:
    points = default if n is None else operator.index(n)
    if points < 1:
        raise ValueError(f"a Fourier transform needs at least one point, not {points}")
    return points


def _scale(x: Value, points: int, norm: str | None, inverse: bool) -> np.generic:
    powers = {None: inverse, "backward": inverse, "ortho": 0.5, "forward": not inverse}
    if norm not in powers:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return part_dtype(x.dtype).type(1 / points ** powers[norm])


def _complex(a: Any, n: int | None, axis: int, norm: str | None, inverse: bool) -> Value:
    x = _signal(a, is_complex=True)
    axis = normalize_axis_index(axis, x.ndim)
    n = _points(n, x.shape[axis])
    return Fft(axis, n, inverse)(fitted(x, axis, n), _scale(x, n, norm, inverse))


def _from_real(a: Any, n: int | None, axis: int, norm: str | None, inverse: bool) -> Value:
    x = _signal(a)
    if x.dtype.kind == "c":
        raise TypeError(f"this transform takes a real signal, not {x.dtype}. Use fft or ifft.")
    axis = normalize_axis_index(axis, x.ndim)
    n = _points(n, x.shape[axis])
    return Rfft(axis, n)(fitted(x, axis, n), _scale(x, n, norm, inverse))


def _to_real(a: Any, n: int | None, axis: int, norm: str | None, inverse: bool) -> Value:
    x = _signal(a, is_complex=True)
    axis = normalize_axis_index(axis, x.ndim)
    n = _points(n, 2 * (x.shape[axis] - 1))
    return Irfft(axis, n)(fitted(x, axis, n // 2 + 1), _scale(x, n, norm, inverse))


def fft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return _complex(a, n, axis, norm, False)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return _complex(a, n, axis, norm, True)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return _from_real(a, n, axis, norm, False)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return _to_real(a, n, axis, norm, True)


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return _to_real(conj(_signal(a)), n, axis, norm, False)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return conj(_from_real(a, n, axis, norm, True))


def _along_axes(
    a: Any,
    s: Sizes,
    axes: Sizes,
    norm: str | None,
    last: Callable[..., Value],
    others: Callable[..., Value],
) -> Value:
    """Transform the last of `axes` by `last`, which comes first unless its result is real."""
    x = operand(a)
    axes = range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ValueError(f"the sizes {tuple(s)} do not match the axes {tuple(axes)}")
    if not len(axes) and last is not others:
        raise ValueError("a transform of a real signal needs at least one axis")
    sizes = [None] * len(axes) if s is None else s
    steps = [
        (last if k == len(axes) - 1 else others, x.shape[axis] if n == -1 else n, axis)
        for k, (n, axis) in enumerate(zip(sizes, axes))
    ]
    for transform, n, axis in steps if last is irfft else reversed(steps):
        x = transform(x, n, axis, norm)
    return owned(x)


def fftn(a: Any, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Value:
    return _along_axes(a, s, axes, norm, fft, fft)


def ifftn(a: Any, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Value:
    return _along_axes(a, s, axes, norm, ifft, ifft)


def rfftn(a: Any, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Value:
    return _along_axes(a, s, axes, norm, rfft, fft)


def irfftn(a: Any, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Value:
    return _along_axes(a, s, axes, norm, irfft, ifft)


def fft2(a: Any, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = None) -> Value:
    return fftn(a, s, axes, norm)


def ifft2(a: Any, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = None) -> Value:
    return ifftn(a, s, axes, norm)


def rfft2(a: Any, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = None) -> Value:
    return rfftn(a, s, axes, norm)


def irfft2(a: Any, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = None) -> Value:
    return irfftn(a, s, axes, norm)


def _frequencies(cycles: Value, n: int, d: Any, dtype: Any) -> Value:
    return owned(multiply(cycles, divide(1.0, multiply(n, d))), dtype)


def fftfreq(n: int, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Value:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    on_cpu("fftfreq", device)
    k = Iota(n := _points(n, 0))()
    return _frequencies(select(2 * k < n, k, k - n), n, d, dtype)


def rfftfreq(n: int, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Value:
    on_cpu("rfftfreq", device)
    return _frequencies(Iota(_points(n, 0) // 2 + 1)(), n, d, dtype)


def _shifted(x: Any, axes: Axes, direction: int) -> Value:
    x = owned(x)
    for axis in range(x.ndim) if axes is None else normalize_axis_tuple(axes, x.ndim):
        x = roll(x, direction * (x.shape[axis] // 2), axis)
    return x


def fftshift(x: Any, axes: Axes = None) -> Value:
    """Move the zero frequency to the middle."""
    return _shifted(x, axes, 1)


def ifftshift(x: Any, axes: Axes = None) -> Value:
    return _shifted(x, axes, -1)


compile_repeats(__name__)
