"""The elementwise functions that are one primitive each, or nearly.

Those that `__all__` leaves out, such as `add`, are exported with methods by `ufunc_objects`.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from functrans.core.trace import adopt
from functrans.core.tracer import Tracer
from functrans.core.types import Value, supported_dtype
from functrans.lowering.scalar import BOOL, INDEX, part_dtype
from functrans.numpy.operands import kind_of, operand, owned, promoted
from functrans.primitives.calls.checks import Check
from functrans.primitives.pointwise import arithmetic, division, elementary, numbers
from functrans.primitives.pointwise import saturating as hyperbolic
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import full, zeros

__all__ = [
    "abs", "absolute", "acos", "acosh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_invert",
    "bitwise_left_shift", "bitwise_not", "bitwise_right_shift", "cbrt", "ceil", "clip", "conj",
    "conjugate", "copysign", "cos", "cosh", "divide", "equal", "exp", "exp2", "expm1", "floor",
    "floor_divide", "fmod", "gcd", "greater", "greater_equal", "hypot", "imag", "invert", "isnan",
    "lcm", "left_shift", "less", "less_equal", "log", "log1p", "log2", "log10", "logical_not",
    "mod", "not_equal", "positive", "pow", "power", "real", "remainder", "right_shift", "rint",
    "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh", "true_divide", "trunc",
]  # fmt: skip

#: Constant exponents up to this size are multiplied out.
SMALL_EXPONENT = 16
_REAL = (float, int)
#: These take complex numbers too, as in JAX.
_ALSO_COMPLEX = (np.logaddexp, np.logaddexp2)


@cache
def _loop(ufunc: np.ufunc, *kinds: tuple[bool, Any]) -> tuple[np.dtype, ...]:
    """The dtypes in which NumPy computes `ufunc`, except that float16 becomes float32."""
    alone = builtins.all(weak for weak, _ in kinds)
    given = tuple(np.dtype(kind) if alone else kind for _, kind in kinds)
    if ufunc in _ALSO_COMPLEX and any(np.dtype(kind).kind == "c" for kind in given):
        ufunc = np.add
    dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))[: ufunc.nin]
    return tuple(supported_dtype(np.float32 if dtype == np.float16 else dtype) for dtype in dtypes)


def cast_for(ufunc: np.ufunc, *values: Any) -> list[Value]:
    """`values` as operands of the dtypes that `ufunc` would compute in."""
    if len(values) != ufunc.nin:
        raise TypeError(f"{ufunc.__name__} takes {ufunc.nin} operands, not {len(values)}")
    dtypes = _loop(ufunc, *[(isinstance(kind, type), kind) for kind in map(kind_of, values)])
    return [
        x if type(x) is Tracer and x.dtype is dtype else operand(x, dtype)
        for x, dtype in zip(values, dtypes)
    ]


def like_ufunc(ufunc: np.ufunc, apply: Callable[..., Value]) -> Any:
    """A function that promotes as `ufunc` does, and then calls `apply`."""

    # Most calls are on tracers that need no cast, and tracing time is mostly spent here.
    uncast = {np.dtype(c) for c in "fd" if any(t.startswith(c * ufunc.nin) for t in ufunc.types)}

    def unary(x: Any) -> Value:
        if type(x) is Tracer and x.dtype in uncast:
            return apply(x)
        return apply(*cast_for(ufunc, x))

    def binary(x1: Any, x2: Any) -> Value:
        if type(x1) is Tracer and (dtype := x1.dtype) in uncast:
            if type(x2) is Tracer and x2.dtype is dtype:
                return apply(x1, x2)
            if type(x2) in _REAL:
                return apply(x1, dtype.type(x2))
        elif type(x1) in _REAL and type(x2) is Tracer and x2.dtype in uncast:
            return apply(x2.dtype.type(x1), x2)
        return apply(*cast_for(ufunc, x1, x2))

    function = unary if ufunc.nin == 1 else binary
    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__doc__ = f"Elementwise, as `numpy.{ufunc.__name__}`."
    return function


def _plain(primitive: Any) -> Any:
    return like_ufunc(primitive.ufunc, primitive)


add, subtract, multiply = map(_plain, (masks.add, arithmetic.subtract, arithmetic.multiply))
divide, floor_divide = _plain(arithmetic.divide), _plain(division.floor_divide)
remainder, negative = _plain(division.remainder), _plain(arithmetic.negative)
absolute, copysign = _plain(arithmetic.absolute), _plain(elementary.copysign)
maximum, minimum = _plain(arithmetic.maximum), _plain(arithmetic.minimum)
fmod, logaddexp2 = _plain(division.fmod), _plain(numbers.logaddexp2)
gcd, lcm = _plain(numbers.gcd), _plain(numbers.lcm)
positive = like_ufunc(np.positive, adopt)
square = like_ufunc(np.square, arithmetic.IntegerPower(2))

bitwise_and, bitwise_or = _plain(masks.bitwise_and), _plain(masks.bitwise_or)
bitwise_xor, invert = _plain(arithmetic.bitwise_xor), _plain(arithmetic.invert)
left_shift, right_shift = _plain(arithmetic.left_shift), _plain(arithmetic.right_shift)

exp, exp2, expm1 = map(_plain, (elementary.exp, elementary.exp2, elementary.expm1))
log, log2, log10 = map(_plain, (elementary.log, elementary.log2, elementary.log10))
log1p, logaddexp = _plain(elementary.log1p), _plain(hyperbolic.logaddexp)
sqrt, cbrt, hypot = map(_plain, (elementary.sqrt, elementary.cbrt, elementary.hypot))
sin, cos, tan = map(_plain, (elementary.sin, elementary.cos, hyperbolic.tan))
arcsin, arccos, arctan = map(_plain, (elementary.arcsin, elementary.arccos, elementary.arctan))
sinh, cosh, arctan2 = map(_plain, (elementary.sinh, elementary.cosh, elementary.arctan2))
arcsinh, arccosh = _plain(elementary.arcsinh), _plain(elementary.arccosh)
tanh, arctanh = like_ufunc(np.tanh, hyperbolic.tanh), _plain(elementary.arctanh)


def _rounding(primitive: arithmetic.Formula) -> Any:
    def apply(x: Value) -> Value:
        if x.dtype.kind == "c":
            return arithmetic.make_complex(primitive(real(x)), primitive(imag(x)))
        return primitive(x) if x.dtype.kind == "f" else adopt(x)

    return like_ufunc(primitive.ufunc, apply)


floor, ceil = _rounding(arithmetic.floor), _rounding(arithmetic.ceil)
trunc, rint = _rounding(arithmetic.trunc), _rounding(arithmetic.rint)


def _sign(x: Value) -> Value:
    if x.dtype.kind == "c":
        return arithmetic.direction(x, convert(arithmetic.absolute(x), x.dtype))
    return arithmetic.sign(x)


sign = like_ufunc(np.sign, _sign)

_NOT_NEGATIVE = Check(range(2**63 - 1), ValueError, "an integer cannot be raised to the power {}")


def power(x1: Any, x2: Any, /) -> Value:
    """Elementwise, as `numpy.power`."""
    x, y = cast_for(np.power, x1, x2)
    exponent = y.variable.literal if type(y) is Tracer else y if not y.shape else None
    if exponent is not None and x.dtype.kind != "c" and exponent == 0.5:
        return elementary.sqrt(x)
    if exponent is not None and builtins.abs(number := complex(exponent)) <= SMALL_EXPONENT:
        whole = int(number.real)
        if number in (0, 1):
            return adopt(x if whole else full(x.shape, 1, x.dtype))
        if number == whole and (whole > 0 or x.dtype.kind in "fc"):
            return arithmetic.IntegerPower(whole)(x)
    if y.dtype.kind == "i":
        _NOT_NEGATIVE.on_all(convert(arithmetic.minimum(y, y.dtype.type(0)), INDEX))
    return elementary.power(x, y)


def _comparison(ufunc: np.ufunc, primitive: arithmetic.Formula, *, swapped: bool = False) -> Any:
    def compare(x1: Any, x2: Any, /) -> Value:
        values = (x2, x1) if swapped else (x1, x2)
        kinds = [np.dtype(kind_of(x)) for x in values]
        alike = kinds[0] == kinds[1] and not any(type(v) is int and v >= 2**63 for v in values)
        if alike or not builtins.all(dtype.kind in "iu" for dtype in kinds):
            return primitive(*promoted(*values))
        # Integers compare by value, even where no one dtype holds both.
        x, y = (np.uint64(v) if type(v) is int and v >= 2**63 else operand(v) for v in values)
        is_narrowed = x.dtype.itemsize < 8 and type(values[1]) is int
        if is_narrowed and np.iinfo(x.dtype).min <= y <= np.iinfo(x.dtype).max:
            y = x.dtype.type(y)
        if (dtype := np.promote_types(x.dtype, y.dtype)).kind != "f":
            return primitive(convert(x, dtype), convert(y, dtype))
        signs = [convert(arithmetic.less(v, v.dtype.type(0)), INDEX) for v in (y, x)]
        unsigned = primitive(*(convert(v, np.dtype(np.uint64)) for v in (x, y)))
        return select(arithmetic.equal(*signs), unsigned, primitive(*signs))

    compare.__name__ = compare.__qualname__ = ufunc.__name__
    compare.__doc__ = f"Elementwise, as `numpy.{ufunc.__name__}`."
    return compare


equal = _comparison(np.equal, arithmetic.equal)
not_equal = _comparison(np.not_equal, arithmetic.not_equal)
less = _comparison(np.less, arithmetic.less)
less_equal = _comparison(np.less_equal, arithmetic.less_equal)
greater = _comparison(np.greater, arithmetic.less, swapped=True)
greater_equal = _comparison(np.greater_equal, arithmetic.less_equal, swapped=True)


def _logical(ufunc: np.ufunc, primitive: Any) -> Any:
    return like_ufunc(ufunc, lambda *xs: primitive(*(convert(x, BOOL) for x in xs)))


logical_and = _logical(np.logical_and, masks.bitwise_and)
logical_or = _logical(np.logical_or, masks.bitwise_or)
logical_xor = _logical(np.logical_xor, arithmetic.bitwise_xor)
logical_not = _logical(np.logical_not, arithmetic.invert)


def real(val: Any, /) -> Value:
    val = operand(val)
    return adopt(convert(val, part_dtype(val.dtype)))


def imag(val: Any, /) -> Value:
    val = operand(val)
    return arithmetic.imag(val) if val.dtype.kind == "c" else adopt(zeros(val))


def conjugate(x: Any, /) -> Value:
    (x,) = cast_for(np.conjugate, x)
    return arithmetic.conj(x) if x.dtype.kind == "c" else adopt(x)


def isnan(x: Any, /) -> Value:
    return not_equal(x, x)


def pick(condition: Any, x: Any, y: Any, /) -> Value:
    """`where` with three arguments."""
    return select(operand(condition, BOOL), *promoted(x, y))


def clip(arr: Any, /, min: Any = None, max: Any = None) -> Value:
    if operand(arr).dtype.kind in "iu" and type(arr) is not int:
        # A bound past the range of the dtype clips nothing.
        limits = np.iinfo(operand(arr).dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    arr = owned(arr) if min is None else maximum(arr, min)
    return arr if max is None else minimum(arr, max)


abs, true_divide, mod, pow, conj = absolute, divide, remainder, power, conjugate
acos, asin, atan, atan2 = arccos, arcsin, arctan, arctan2
acosh, asinh, atanh = arccosh, arcsinh, arctanh
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
bitwise_not = bitwise_invert = invert
