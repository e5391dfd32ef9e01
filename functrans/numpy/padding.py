"""`pad`, in all of NumPy's modes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.numpy import functional, moments, quantiles, reductions, ufuncs
from functrans.numpy.manipulation import flip
from functrans.numpy.operands import known, operand, owned
from functrans.numpy.rows import resized
from functrans.primitives.movement.counting import iota
from functrans.primitives.movement.layout import Concatenate, Pad, take_range
from functrans.transforms.primitives import reshaping

__all__ = ["pad"]


def _with_length(x: Value, axis: int, length: int) -> Value:
    return reshaping.broadcast_to(x, resized(x.shape, [axis], length))


def _last(x: Value, axis: int, count: int = 1) -> Value:
    return take_range(x, axis, range(max(x.shape[axis] - count, 0), x.shape[axis]))


# Each mode gives the `width` elements that follow `x` along `axis`, given its option on that side.


def _constant(x: Value, axis: int, width: int, value: Any) -> Value:
    return reshaping.broadcast_to(owned(value, x.dtype), resized(x.shape, [axis], width))


def _edge(x: Value, axis: int, width: int, _: None) -> Value:
    return _with_length(_last(x, axis), axis, width)


def _linear_ramp(x: Value, axis: int, width: int, end: Any) -> Value:
    edge = _last(x, axis)
    steps = width - 1 - owned(iota(resized(x.shape, [axis], width), axis))
    rise = ufuncs.subtract(ufuncs.multiply(edge, 1.0), end)
    ramp = ufuncs.add(ufuncs.multiply(steps, ufuncs.divide(rise, width)), end)
    return owned(ufuncs.floor(ramp) if x.dtype.kind in "iu" else ramp, x.dtype)


def _statistic(name: str, x: Value, axis: int, width: int, length: int | None) -> Value:
    function = getattr({"median": quantiles, "mean": moments}.get(name, reductions), name)
    value = function(x if length is None else _last(x, axis, int(length)), axis, keepdims=True)
    value = ufuncs.rint(value) if x.dtype.kind in "iu" and value.dtype.kind == "f" else value
    return _with_length(owned(value, x.dtype), axis, width)


def _continued(x: Value, axis: int, width: int, following: Callable[[Value], Value]) -> Value:
    """Doubling keeps the program short where the padding is much wider than the array."""
    ahead = following(x)
    while ahead.shape[axis] < width:
        ahead = Concatenate(axis)(ahead, following(Concatenate(axis)(x, ahead)))
    return take_range(ahead, axis, range(width))


def _wrap(x: Value, axis: int, width: int, _: None) -> Value:
    return _continued(x, axis, width, lambda whole: whole)


def _mirror(skipped: int, x: Value, axis: int, width: int, parity: str) -> Value:
    if parity not in ("even", "odd"):
        raise ValueError(f"pad: reflect_type must be 'even' or 'odd', not {parity!r}")
    if x.shape[axis] == 1:
        return _edge(x, axis, width, None)

    def image(whole: Value) -> Value:
        mirrored = take_range(whole, axis, range(whole.shape[axis])[::-1][skipped:])
        if parity == "even":
            return mirrored
        return ufuncs.subtract(ufuncs.multiply(2, _last(whole, axis)), mirrored)

    return _continued(x, axis, width, image)


#: For each mode, its function and the name and default of its option.
_MODES: dict[str, tuple[Callable[..., Value], str, Any]] = {
    "constant": (_constant, "constant_values", 0),
    "empty": (_constant, "", 0),
    "edge": (_edge, "", None),
    "wrap": (_wrap, "", None),
    "linear_ramp": (_linear_ramp, "end_values", 0),
    "reflect": (partial(_mirror, 1), "reflect_type", "even"),
    "symmetric": (partial(_mirror, 0), "reflect_type", "even"),
    "maximum": (partial(_statistic, "max"), "stat_length", None),
    "minimum": (partial(_statistic, "min"), "stat_length", None),
    "mean": (partial(_statistic, "mean"), "stat_length", None),
    "median": (partial(_statistic, "median"), "stat_length", None),
}


def _is_single(option: Any) -> bool:
    return not isinstance(option, list | tuple) and not getattr(option, "shape", ())


def _pairs(option: Any, ndim: int) -> Any:
    """An option for before and after each axis."""
    if _is_single(option):
        return [(option, option)] * ndim
    option = operand(option)
    return (reshaping if type(option) is Tracer else np).broadcast_to(option, (ndim, 2))


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        given = {range(ndim)[axis]: np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(ndim)]
    widths = known("pad", pad_width)
    if widths.size and widths.dtype.kind not in "iu":
        raise TypeError(f"pad: pad_width must be of integers, not of {widths.dtype}")
    if (widths < 0).any():
        raise ValueError(f"pad: pad_width cannot be negative: {widths.tolist()}")
    return np.broadcast_to(widths, (ndim, 2)).tolist() if ndim else []


def pad(
    array: Any, pad_width: Any, mode: str | Callable[..., Any] = "constant", **kwargs: Any
) -> Value:
    """As `numpy.pad`. A function given as `mode` returns the padded row, rather than filling it."""
    x = owned(array)
    widths = _widths(pad_width, x.ndim)
    if callable(mode):
        x = pad(x, widths)
        for axis, pair in enumerate(widths):
            x = functional.apply_along_axis(mode, axis, x, tuple(pair), axis, kwargs)
        return x
    if mode not in _MODES:
        raise ValueError(f"pad: mode is {mode!r}; choose from {list(_MODES)}")
    extension, name, default = _MODES[mode]
    option = kwargs.pop(name, default)
    if kwargs:
        raise ValueError(f"pad: the mode {mode!r} does not take {list(kwargs)}")
    if extension is _constant and _is_single(option):
        ranges = tuple(range(before, before + n) for n, (before, _) in zip(x.shape, widths))
        shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths))
        return x if shape == x.shape else Pad(ranges, shape)(x, operand(option, x.dtype))
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, _pairs(option, x.ndim))):
        if not before and not after:
            continue
        if not x.shape[axis] and extension is not _constant:
            raise ValueError(f"pad: the mode {mode!r} cannot extend the empty axis {axis}")
        head = [flip(extension(flip(x, axis), axis, before, first), axis)] if before else []
        tail = [extension(x, axis, after, last)] if after else []
        x = Concatenate(axis)(*head, x, *tail)
    return x
