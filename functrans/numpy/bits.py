"""Functions of the bits that numbers are made of."""

from __future__ import annotations

from typing import Any

import numpy as np

from functrans.core.types import Value, supported_dtype
from functrans.lowering.scalar import BOOL, INDEX, part_dtype
from functrans.numpy.manipulation import moveaxis, stack
from functrans.numpy.mathematics import isfinite
from functrans.numpy.operands import along, operand, owned
from functrans.numpy.rows import fitted
from functrans.numpy.ufuncs import cast_for, imag, like_ufunc, multiply, real
from functrans.primitives.movement.counting import Iota
from functrans.primitives.pointwise import arithmetic, numbers
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.sums import Sum

__all__ = [
    "bitwise_count", "frexp", "ldexp", "nextafter", "packbits", "spacing", "unpackbits",
]  # fmt: skip

_BYTE = np.dtype(np.uint8)

bitwise_count = like_ufunc(np.bitwise_count, arithmetic.bitwise_count)
nextafter = like_ufunc(np.nextafter, numbers.nextafter)
spacing = like_ufunc(np.spacing, numbers.spacing)


def ldexp(x1: Any, x2: Any, /) -> Value:
    return numbers.ldexp(cast_for(np.ldexp, x1, x2)[0], operand(x2, INDEX))


def frexp(x: Any, /) -> tuple[Value, Value]:
    x = owned(*cast_for(np.frexp, x))
    info = np.finfo(x.dtype)
    # A denormal has no exponent in its bits until it is scaled up.
    tiny = abs(x) < info.smallest_normal
    normal = select(tiny, multiply(x, 2.0**info.nmant), x)
    field = convert(view(abs(normal), f"i{x.dtype.itemsize}") >> info.nmant, INDEX)
    exponent = field + (info.minexp - convert(tiny, INDEX) * info.nmant)
    exponent = select(isfinite(x) & (x != 0), exponent, INDEX.type(0))
    return numbers.ldexp(x, -exponent), convert(exponent, np.dtype(np.int32))


def _pieces(x: Value, shifts: Value, dtype: np.dtype) -> Value:
    """Spread each element along the last axis, shifted right by each of `shifts`."""
    spread = convert(x[..., None] >> shifts, dtype)
    return reshaping.reshape(spread, (*x.shape[:-1], x.shape[-1] * len(shifts)))


def _wholes(x: Value, shifts: Value) -> Value:
    """The inverse of `_pieces`, in the dtype of `shifts`."""
    grouped = reshaping.reshape(x, (*x.shape[:-1], x.shape[-1] // len(shifts), len(shifts)))
    return Sum((x.ndim,))(convert(grouped, shifts.dtype) << shifts)


def view(x: Any, dtype: Any = None) -> Value:
    """`x.view`: the same bytes as another dtype, which rescales the last axis."""
    x = owned(x)
    dtype = x.dtype if dtype is None else supported_dtype(dtype)
    old, new = x.dtype.itemsize, dtype.itemsize
    if x.dtype == dtype:
        return x
    if old != new and (not x.ndim or x.shape[-1] * old % new):
        raise ValueError(f"view: the last axis of {x.dtype}{list(x.shape)} does not fit {dtype}")
    if not x.ndim and "c" in (x.dtype.kind, dtype.kind):
        return view(x[None], dtype)[0]
    if x.dtype.kind == "c":
        parts = stack([real(x), imag(x)], -1)
        return view(reshaping.reshape(parts, (*x.shape[:-1], 2 * x.shape[-1])), dtype)
    if dtype.kind == "c":
        parts = view(x, part_dtype(dtype))
        return arithmetic.make_complex(parts[..., ::2], parts[..., 1::2])
    source, target = np.dtype(f"u{old}"), np.dtype(f"u{new}")
    bits = convert(x, source) if x.dtype.kind != "f" else arithmetic.Bitcast(source)(x)
    if old > new:
        bits = _pieces(bits, Iota(old // new, source)() * (8 * new), target)
    elif old < new:
        bits = _wholes(bits, Iota(new // old, target)() * (8 * old))
    return convert(bits, dtype) if dtype.kind != "f" else arithmetic.Bitcast(dtype)(bits)


def _places(bitorder: str) -> Value:
    if bitorder not in ("big", "little"):
        raise ValueError(f"bitorder must be 'big' or 'little', not {bitorder!r}")
    return 7 - Iota(8, _BYTE)() if bitorder == "big" else Iota(8, _BYTE)()


def packbits(a: Any, axis: int | None = None, bitorder: str = "big") -> Value:
    x, axis = along(a, axis)
    if x.dtype.kind not in "biu":
        raise TypeError(f"packbits takes integers or booleans, not {x.dtype}")
    bits = fitted(moveaxis(convert(x, BOOL), axis, -1), x.ndim - 1, -(-x.shape[axis] // 8) * 8)
    return moveaxis(_wholes(bits, _places(bitorder)), -1, axis)


def unpackbits(
    a: Any, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Value:
    x, axis = along(a, axis)
    if x.dtype != _BYTE:
        raise TypeError(f"unpackbits takes uint8, not {x.dtype}")
    bits = _pieces(moveaxis(x, axis, -1), _places(bitorder), _BYTE) & 1
    if count is not None:
        if count < -bits.shape[-1]:
            raise ValueError(f"unpackbits: cannot drop {-count} of {bits.shape[-1]} bits")
        bits = fitted(bits, x.ndim - 1, count if count >= 0 else bits.shape[-1] + count)
    return moveaxis(bits, -1, axis)
