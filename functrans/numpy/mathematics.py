"""The elementwise functions that are composed of several primitives."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.lowering.scalar import BOOL
from functrans.numpy import ufuncs
from functrans.numpy.operands import inexact, operand, owned, promoted, refuse
from functrans.numpy.ufuncs import absolute, divide, equal, imag, isnan, like_ufunc, multiply, real
from functrans.primitives.pointwise import arithmetic, numbers
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select

__all__ = [
    "allclose", "angle", "around", "array_equal", "array_equiv", "deg2rad", "degrees", "divmod",
    "fabs", "float_power", "fmax", "fmin", "heaviside", "i0", "isclose", "iscomplex", "isfinite",
    "isinf", "isneginf", "isposinf", "isreal", "modf", "nan_to_num", "rad2deg", "radians",
    "reciprocal", "round", "signbit", "sinc",
]  # fmt: skip


def _everywhere(x: Value, truth: bool) -> Value:
    return adopt(reshaping.full(x.shape, truth, BOOL))


def isfinite(x: Any, /) -> Value:
    x = operand(x)
    if x.dtype.kind == "c":
        return isfinite(real(x)) & isfinite(imag(x))
    return ufuncs.less(absolute(x), np.inf) if x.dtype.kind == "f" else _everywhere(x, True)


def isinf(x: Any, /) -> Value:
    x = operand(x)
    if x.dtype.kind == "c":
        return isinf(real(x)) | isinf(imag(x))
    return equal(absolute(x), np.inf) if x.dtype.kind == "f" else _everywhere(x, False)


def _is_infinity(function: str, x: Any, infinity: float, out: None) -> Value:
    refuse(function, out=out)
    if (x := operand(x)).dtype.kind == "c":
        raise TypeError(f"{function} is ambiguous for {x.dtype}")
    return equal(x, infinity)


def isposinf(x: Any, /, out: None = None) -> Value:
    return _is_infinity("isposinf", x, np.inf, out)


def isneginf(x: Any, /, out: None = None) -> Value:
    return _is_infinity("isneginf", x, -np.inf, out)


def isreal(x: Any) -> Value:
    return equal(imag(x), 0)


def iscomplex(x: Any) -> Value:
    return ~isreal(x)


def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Value:
    x = owned(x)
    if x.dtype.kind == "c":
        parts = (nan_to_num(part(x), copy, nan, posinf, neginf) for part in (real, imag))
        return arithmetic.make_complex(*parts)
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(x.dtype).max
    result = select(isnan(x), operand(nan, x.dtype), x)
    result = select(x == np.inf, operand(largest if posinf is None else posinf, x.dtype), result)
    return select(x == -np.inf, operand(-largest if neginf is None else neginf, x.dtype), result)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Value:
    a, b, _ = promoted(a, b, 1.0)
    tolerance = ufuncs.add(atol, multiply(rtol, absolute(b)))
    near = ufuncs.less_equal(absolute(ufuncs.subtract(a, b)), tolerance)
    close = near & isfinite(b) | equal(a, b)
    return close | isnan(a) & isnan(b) if equal_nan else close


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Value:
    return owned(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Value:
    if operand(a1).shape != operand(a2).shape:
        return owned(False)
    same = equal(a1, a2)
    return owned((same | isnan(a1) & isnan(a2) if equal_nan else same).all())


def array_equiv(a1: Any, a2: Any) -> Value:
    pairs = zip(operand(a1).shape[::-1], operand(a2).shape[::-1])
    return owned(all(m == n or 1 in (m, n) for m, n in pairs) and equal(a1, a2).all())


def round(a: Any, decimals: int = 0, out: None = None) -> Value:
    """Round half to even. What is too large to have such decimals is left as it is."""
    refuse("round", out=out)
    x, decimals = owned(a), operator.index(decimals)
    if x.dtype.kind == "c":
        return arithmetic.make_complex(round(real(x), decimals), round(imag(x), decimals))
    if x.dtype.kind != "f":
        return x if decimals >= 0 else convert(round(owned(x, float), decimals), x.dtype)
    if not decimals:
        return arithmetic.rint(x)
    x, scale = arithmetic.stop_gradient(x), owned(float(f"1e{abs(decimals)}"), x.dtype)
    if decimals < 0:
        return multiply(arithmetic.rint(divide(x, scale)), scale)
    scaled = multiply(x, scale)
    return select(isfinite(scaled), divide(arithmetic.rint(scaled), scale), x)


around = round


def angle(z: Any, deg: bool = False) -> Value:
    (z,) = inexact(z)
    turn = ufuncs.arctan2(imag(z), real(z))
    return rad2deg(turn) if deg else turn


def sinc(x: Any, /) -> Value:
    """`sin(pi x) / (pi x)`, with accurate derivatives of every order at and near 0."""
    x = x if operand(x).dtype.kind in "fc" else operand(x, float)
    return numbers.Sinc()(multiply(x, math.pi))


def i0(x: Any) -> Value:
    """The modified Bessel function of order 0."""
    x = operand(x)
    x = x if x.dtype.kind in "fc" else operand(x, float)
    return numbers.BesselI(0)(x)


def _modf(x: Value) -> tuple[Value, Value]:
    whole = arithmetic.trunc(x)
    # The fraction has the sign of `x` even where it is zero, and its slope stays 1 there.
    size = select(_signbit(x), ufuncs.negative(x), x)
    fraction = select(isinf(x), x.dtype.type(0), ufuncs.subtract(size, absolute(whole)))
    return select(_signbit(x), ufuncs.negative(fraction), fraction), whole


def modf(x: Any, /, out: None = None) -> tuple[Value, Value]:
    refuse("modf", out=out)
    return _modf(*ufuncs.cast_for(np.modf, x))


def _signbit(x: Value) -> Value:
    return ufuncs.less(arithmetic.Bitcast(np.dtype(f"i{x.dtype.itemsize}"))(x), 0)


def _heaviside(x: Value, at_zero: Value) -> Value:
    step = ufuncs.maximum(arithmetic.sign(x), 0)
    return select(equal(x, 0), at_zero, step)


def _ignoring_nan(extremum: Any, ufunc: np.ufunc) -> Any:
    return like_ufunc(ufunc, lambda x, y: select(isnan(y), x, select(isnan(x), y, extremum(x, y))))


def _reciprocal(x: Value) -> Value:
    if x.dtype.kind in "fc":
        return divide(1, x)
    return select(equal(absolute(x), 1), x, x.dtype.type(0))


signbit, heaviside = like_ufunc(np.signbit, _signbit), like_ufunc(np.heaviside, _heaviside)
fmax, fmin = _ignoring_nan(arithmetic.maximum, np.fmax), _ignoring_nan(arithmetic.minimum, np.fmin)
fabs, reciprocal = like_ufunc(np.fabs, absolute), like_ufunc(np.reciprocal, _reciprocal)
float_power = like_ufunc(np.float_power, ufuncs.power)
divmod = like_ufunc(np.divmod, lambda x, y: (ufuncs.floor_divide(x, y), ufuncs.remainder(x, y)))
radians = deg2rad = like_ufunc(np.deg2rad, lambda x: multiply(x, math.pi / 180))
degrees = rad2deg = like_ufunc(np.rad2deg, lambda x: multiply(x, 180 / math.pi))
