"""Sampled functions: differences, integrals, interpolation, convolution and windows."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from functrans.core.types import Value
from functrans.lowering.scalar import BOOL
from functrans.numpy import cumulative, reductions, ufuncs
from functrans.numpy.einsums import factors
from functrans.numpy.manipulation import concatenate, flip
from functrans.numpy.mathematics import i0, isfinite, real
from functrans.numpy.operands import Axes, common_dtype, operand, owned, promoted
from functrans.numpy.rows import flat, floating, part, quiet, resized
from functrans.numpy.searching import searchsorted, take
from functrans.numpy.sorting import argsort
from functrans.numpy.ufuncs import pick
from functrans.primitives.movement.windows import Window
from functrans.primitives.pointwise.elementary import Composed
from functrans.primitives.products.convolution import RESPONSE, Convolve
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import broadcast_to, reshape

__all__ = [
    "bartlett", "blackman", "convolve", "correlate", "diff", "ediff1d", "gradient", "hamming",
    "hanning", "interp", "kaiser", "trapezoid", "unwrap",
]  # fmt: skip


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Value:
    a = owned(a)
    if (n := operator.index(n)) < 0:
        raise ValueError(f"diff: the order {n} is negative")
    if not n:
        return a
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        pieces = [operand(x) for x in (prepend, a, append) if x is not None]
        edge = resized(a.shape, [axis])
        a = concatenate([x if x.shape else broadcast_to(x, edge) for x in pieces], axis)
    change = ufuncs.not_equal if a.dtype == BOOL else ufuncs.subtract
    for _ in range(min(n, a.shape[axis])):
        a = change(part(a, axis, 1), part(a, axis, None, -1))
    return a


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Value:
    ary = flat(ary)
    steps = ufuncs.subtract(ary[1:], ary[:-1])
    pieces = [flat(x) for x in (to_begin, steps, to_end) if x is not None]
    if not all(np.can_cast(x.dtype, ary.dtype, "same_kind") for x in pieces):
        raise TypeError(f"ediff1d: to_begin and to_end must fit the array's {ary.dtype}")
    return concatenate(pieces, dtype=ary.dtype)


def _slopes(f: Value, spacing: Value, axis: int, edge_order: int) -> Value:
    """The slope, at each sample, of the parabola through it and its neighbours."""
    if (length := f.shape[axis]) <= edge_order:
        raise ValueError(f"gradient: axis {axis} of {f.shape} needs {edge_order + 1} samples")
    if spacing.shape not in ((), (length,)):
        raise ValueError(f"gradient: coordinates of shape {spacing.shape} do not fit axis {axis}")
    steps = convert(spacing, floating(spacing.dtype))
    if spacing.shape:
        steps = reshape(diff(steps), resized((1,) * f.ndim, [axis], length - 1))
    chords = diff(f, axis=axis) / steps
    before, after = part(chords, axis, None, -1), part(chords, axis, 1)
    if spacing.shape:
        back, ahead = part(steps, axis, None, -1), part(steps, axis, 1)
        inside = (ahead * before + back * after) / (back + ahead)
    else:
        inside = (part(f, axis, 2) - part(f, axis, None, -2)) / (2 * steps)
    first, last = part(chords, axis, None, 1), part(chords, axis, -1)
    if edge_order == 2:
        # A chord of a parabola has the mean of the slopes at its ends.
        first, last = 2 * first - part(inside, axis, None, 1), 2 * last - part(inside, axis, -1)
    return convert(concatenate([first, inside, last], axis), f.dtype)


@quiet
def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int | None = None) -> Any:
    f = owned(f, floating(operand(f).dtype))
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if edge_order not in (None, 1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order}")
    spacings = [owned(h) for h in varargs or [1.0]]
    if len(spacings) == 1 and not spacings[0].shape:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: there are {len(spacings)} spacings for {len(axes)} axes")
    slopes = tuple(_slopes(f, h, k, edge_order or 1) for h, k in zip(spacings, axes))
    return slopes[0] if len(slopes) == 1 else slopes


@quiet
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Value:
    y = owned(y)
    k = normalize_axis_index(axis, y.ndim)
    if x is not None and (x := operand(x)).ndim == 1:
        dx = reshape(diff(x), resized((1,) * y.ndim, [k], max(x.size - 1, 0)))
    elif x is not None:
        dx = diff(x, axis=axis)
    y = convert(y, floating(y.dtype))
    return reductions.sum(ufuncs.multiply(dx, part(y, k, 1) + part(y, k, None, -1)) / 2, axis)


class _Blend(Composed):
    """An end of no weight has no part in the value, but the slope in the weight needs both."""

    def expand(self, a: Value, b: Value, t: Value) -> Value:
        span = b - a
        near = pick(real(t) < 0.5, a + span * t, b - span * (1 - t))
        return pick(isfinite(span), near, pick(t == 0, a, pick(t == 1, b, a * (1 - t) + b * t)))

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        a, b, share = operands
        if position == 2:
            return t * (b - a)
        weight = share if position else 1 - share
        return pick((weight == 0) & ~isfinite(operands[position]), 0, t * weight)


@quiet
def blend(a: Value, b: Value, t: Value) -> Value:
    """Internal: the point `t` of the way from `a` to `b`. It is exact at both, even if infinite."""
    return _Blend()(*promoted(a, b, t))


@quiet
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Value:
    """`left` and `right` may be "extrapolate". At a knot, the slope is that of the next piece."""
    if common_dtype(x, xp).kind == "c":
        raise TypeError("interp: x and xp must be real")
    x, xp, fp = owned(x, float), owned(xp, float), owned(fp, common_dtype(fp, np.float64(0)))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp: xp and fp need one equal length, not {xp.shape} and {fp.shape}")
    if any(isinstance(side, str) and side != "extrapolate" for side in (left, right)):
        raise ValueError("interp: left and right must be numbers or 'extrapolate'")
    if period is not None:
        if np.ndim(period) or (np.isscalar(period) and period == 0):
            raise ValueError("interp: the period must be a scalar other than zero")
        period, left, right = ufuncs.absolute(period), None, None
        x, xp = x % period, xp % period
        order = argsort(xp)
        xp, fp = take(xp, order), take(fp, order)
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    piece = (searchsorted(xp, x, "right") - 1).clip(0, max(xp.size - 2, 0))
    x0, x1, f0, f1 = (take(table, piece + k, mode="clip") for table in (xp, fp) for k in (0, 1))
    result = blend(f0, f1, pick((x0 == x1) & (x == x), 1.0, (x - x0) / (x1 - x0)))
    for outside, side, end in ((x < xp[0], left, fp[0]), (x > xp[-1], right, fp[-1])):
        if not isinstance(side, str):
            result = pick(outside, end if side is None else side, result)
    return result


@quiet
def unwrap(p: Any, discont: Any = None, axis: int = -1, period: Any = 2 * math.pi) -> Value:
    p = owned(p, common_dtype(operand(p), period))
    axis = normalize_axis_index(axis, p.ndim)
    jumps, half = diff(p, axis=axis), period / 2 if p.dtype.kind == "f" else period // 2
    wrapped = (jumps + half) % period - half
    # A jump of exactly half a period keeps its direction.
    wrapped = pick((wrapped == -half) & (jumps > 0) & (2 * half == period), half, wrapped)
    small = abs(jumps) < (period / 2 if discont is None else discont)
    corrections = cumulative.cumsum(pick(small, 0, wrapped - jumps), axis, p.dtype)
    return concatenate([part(p, axis, None, 1), part(p, axis, 1) + corrections], axis)


def _convolve(name: str, a: Any, v: Any, mode: str, preferred: Any) -> Value:
    (a, v), dtype = factors((a, v), preferred)
    if max(a.ndim, v.ndim) > 1 or not a.size or not v.size:
        raise ValueError(f"{name} takes vectors that are not empty, not {a.shape} and {v.shape}")
    a, v = flat(a), flat(v) if name == "convolve" else flip(ufuncs.conj(flat(v)))
    signal, taps = (a, v) if a.size >= v.size else (v, a)
    overhang = taps.size - 1
    # NumPy centres a correlation from the other end if it has to exchange the operands.
    before = (overhang + (name == "convolve" or signal is a)) // 2
    paddings = {"full": (overhang, overhang), "same": (before, overhang - before), "valid": (0, 0)}
    if mode not in paddings:
        raise ValueError(f"{name}: mode must be one of {[*paddings]}, not {mode!r}")
    window = Window(signal.size + sum(paddings[mode]) - overhang, taps.size, 1, 1)
    slide = Convolve(RESPONSE, (window,), signal.shape, paddings[mode][:1])
    image = reshape(signal, (1, signal.size, 1, 1))
    kernel = reshape(flip(taps), (taps.size, 1, 1, 1))
    return flat(slide(image, kernel), dtype)


def convolve(
    a: Any, v: Any, mode: str = "full", *, precision: Any = None, preferred_element_type: Any = None
) -> Value:
    return _convolve("convolve", a, v, mode, preferred_element_type)


def correlate(
    a: Any,
    v: Any,
    mode: str = "valid",
    *,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Value:
    return _convolve("correlate", a, v, mode, preferred_element_type)


def bartlett(M: int) -> Value:
    return owned(np.bartlett(operator.index(M)))


def blackman(M: int) -> Value:
    return owned(np.blackman(operator.index(M)))


def hamming(M: int) -> Value:
    return owned(np.hamming(operator.index(M)))


def hanning(M: int) -> Value:
    return owned(np.hanning(operator.index(M)))


def kaiser(M: int, beta: Any) -> Value:
    M, beta = max(operator.index(M), 0), operand(beta, float)
    heights = np.sqrt(1 - np.linspace(-1, 1, M) ** 2) if M > 1 else np.ones(M)
    return ufuncs.divide(i0(ufuncs.multiply(beta, heights)), i0(beta))
