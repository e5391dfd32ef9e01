"""Elementwise operators. Operands promote and broadcast as in `functrans.numpy`."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.core.types import Value, supported_dtype
from functrans.numpy import abs, ceil, cosh, floor, nextafter, reciprocal, sinh, square
from functrans.numpy import operands as admit
from functrans.primitives.pointwise import arithmetic
from functrans.primitives.pointwise import saturating as hyperbolic
from functrans.transforms.primitives.reshaping import reshape
from functrans.transforms.primitives.sums import Sum

__all__ = [
    "RoundingMethod", "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh",
    "bitcast_convert_type", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "cbrt",
    "ceil", "clamp", "clz", "complex", "conj", "convert_element_type", "cos", "cosh", "div", "eq",
    "exp", "exp2", "expm1", "floor", "ge", "gt", "imag", "integer_pow", "is_finite", "le", "log",
    "log1p", "logistic", "lt", "max", "min", "mul", "ne", "neg", "nextafter", "population_count",
    "pow", "real", "reciprocal", "rem", "round", "rsqrt", "select", "select_n", "shift_left",
    "shift_right_arithmetic", "shift_right_logical", "sign", "sin", "sinh", "sqrt", "square", "sub",
    "tan", "tanh",
]  # fmt: skip


def _named(name: str, apply: Any, count: int) -> Any:
    """`apply`, with operands that may be passed as `x` and `y`. A ufunc keeps its methods."""

    def function(*operands: Any, **named: Any) -> Value:
        by_name = [named.pop(key) for key in "xy"[len(operands) : count] if key in named]
        return apply(*operands, *by_name, **named)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = apply.__doc__
    vars(function).update({key: getattr(apply, key) for key in dir(apply) if key[0] != "_"})
    return function


add, sub = _named("add", jnp.add, 2), _named("sub", jnp.subtract, 2)
max, min = _named("max", jnp.maximum, 2), _named("min", jnp.minimum, 2)
pow, rem = _named("pow", jnp.power, 2), _named("rem", jnp.fmod, 2)
eq, ne = _named("eq", jnp.equal, 2), _named("ne", jnp.not_equal, 2)
lt, le = _named("lt", jnp.less, 2), _named("le", jnp.less_equal, 2)
gt, ge = _named("gt", jnp.greater, 2), _named("ge", jnp.greater_equal, 2)
atan2, shift_left = _named("atan2", jnp.arctan2, 2), _named("shift_left", jnp.left_shift, 2)
neg, is_finite = _named("neg", jnp.negative, 1), _named("is_finite", jnp.isfinite, 1)
real, imag, conj = (_named(name, getattr(jnp, name), 1) for name in ("real", "imag", "conj"))
bitwise_and, bitwise_or, bitwise_xor = (
    _named(name, getattr(jnp, name), 2) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")
)
asin, acos, atan, bitwise_not = jnp.arcsin, jnp.arccos, jnp.arctan, jnp.invert
asinh, acosh, atanh = jnp.arcsinh, jnp.arccosh, jnp.arctanh


def _with_accuracy(name: str, apply: Callable[[Any], Value]) -> Any:
    def function(x: Any, *, accuracy: None = None) -> Value:
        admit.refuse(name, accuracy=accuracy)
        return apply(x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = apply.__doc__
    return function


exp, exp2, expm1, log, log1p, sqrt, cbrt, sin, cos, tan, tanh = (
    _with_accuracy(name, getattr(jnp, name))
    for name in "exp exp2 expm1 log log1p sqrt cbrt sin cos tan tanh".split()
)
rsqrt = _with_accuracy("rsqrt", lambda x: jnp.divide(1, jnp.sqrt(x)))
logistic = _with_accuracy("logistic", lambda x: hyperbolic.logistic(*admit.inexact(x)))


def mul(x: Any, y: Any, *, out_dtype: Any = None) -> Value:
    """The product, computed in `out_dtype` if that is given."""
    return jnp.multiply(*(admit.operand(z, out_dtype) for z in admit.promoted(x, y)))


def div(x: Any, y: Any) -> Value:
    """The quotient. That of integers is rounded towards zero."""
    if admit.common_dtype(x, y).kind not in "iu":
        return jnp.divide(x, y)
    return jnp.floor_divide(jnp.subtract(x, rem(x, y)), y)


def integer_pow(x: Any, y: int) -> Value:
    return jnp.power(admit.operand(x), operator.index(y))


def complex(x: Any, y: Any) -> Value:
    """`x + iy`, even where a part is infinite."""
    return arithmetic.make_complex(*admit.inexact(x, y))


def sign(x: Any) -> Value:
    """Unlike NumPy's, it keeps the sign of a zero."""
    x = admit.operand(x)
    return jnp.copysign(jnp.sign(x), x) if x.dtype.kind == "f" else jnp.sign(x)


class RoundingMethod(enum.IntEnum):
    AWAY_FROM_ZERO = 0
    TO_NEAREST_EVEN = 1


def round(x: Any, rounding_method: RoundingMethod = RoundingMethod.AWAY_FROM_ZERO) -> Value:
    """The nearest whole number. `rounding_method` says where halves go."""
    if RoundingMethod(rounding_method) is RoundingMethod.TO_NEAREST_EVEN:
        return jnp.rint(x)
    # Adding a half first would round the greatest number below a half up.
    whole = jnp.trunc(x)
    return jnp.where(jnp.abs(jnp.subtract(x, whole)) >= 0.5, jnp.add(whole, jnp.sign(x)), whole)


def clamp(min: Any, x: Any, max: Any) -> Value:
    """`x`, raised to `min` and then lowered to `max`. At a bound its slope is 0, as in JAX."""
    low, x, high = admit.promoted(min, x, max)
    raised = jnp.where(jnp.equal(low, x), arithmetic.stop_gradient(x), jnp.maximum(low, x))
    tied = jnp.equal(raised, high)
    return jnp.where(tied, arithmetic.stop_gradient(high), jnp.minimum(raised, high))


def _alternatives(name: str, chooser: Value, cases: tuple[Any, ...]) -> list[Value]:
    arrays = admit.promoted(*cases)
    shapes = [x.shape for x in arrays]
    if len(set(shapes)) != 1 or chooser.shape not in ((), shapes[0]):
        raise TypeError(
            f"{name}: the cases need one shape, which the choice has too unless it is a scalar, "
            f"but they have {shapes} and it has {chooser.shape}. jnp.where broadcasts."
        )
    return arrays


def select(pred: Any, on_true: Any, on_false: Any) -> Value:
    """`jnp.where` without broadcasting, except of a scalar `pred`."""
    pred = admit.operand(pred)
    return jnp.where(pred, *_alternatives("select", pred, (on_true, on_false)))


def select_n(which: Any, *cases: Any) -> Value:
    """For each element, that of `cases[which]`. `which` is clamped into range."""
    which = admit.operand(which)
    if not cases or which.dtype.kind not in "biu":
        raise TypeError("select_n takes a bool or integer choice, and at least one case")
    result, *later = _alternatives("select_n", which, cases)
    for number, case in enumerate(later):
        result = jnp.where(jnp.greater(which, number), case, result)
    return admit.owned(result)


def convert_element_type(operand: Any, new_dtype: Any) -> Value:
    return admit.owned(admit.operand(operand), new_dtype)


def _bits(x: Value, kind: str) -> Value:
    return arithmetic.Bitcast(np.dtype(f"{kind}{x.dtype.itemsize}"))(x)


def bitcast_convert_type(operand: Any, new_dtype: Any) -> Value:
    """The same bits as another real dtype.

    A narrower one adds a last axis, with the lowest bits first, and a wider one takes it away.
    """
    x, dtype = admit.operand(operand), supported_dtype(new_dtype)
    if x.dtype == dtype:
        return admit.owned(x)
    narrow, wide = sorted((x.dtype.itemsize, dtype.itemsize))
    shifts = np.arange(0, 8 * wide, 8 * narrow, dtype=f"u{wide}")
    if dtype.itemsize < x.dtype.itemsize:
        x = jnp.right_shift(reshape(_bits(x, "u"), (*x.shape, 1)), shifts)
        x = admit.operand(x, f"u{narrow}")
    elif dtype.itemsize > x.dtype.itemsize:
        if x.shape[-1:] != shifts.shape:
            raise ValueError(
                f"bitcast_convert_type: {dtype} needs a last axis of {len(shifts)} {x.dtype}, "
                f"but the shape is {x.shape}"
            )
        x = Sum((x.ndim - 1,))(jnp.left_shift(_bits(x, "u"), shifts))
    return arithmetic.Bitcast(dtype)(x)


def _integers(name: str, *values: Any) -> list[Value]:
    if (dtype := admit.common_dtype(*values)).kind not in "iu":
        raise TypeError(f"{name} takes integers, not {dtype}")
    return admit.promoted(*values)


def _shift_right_as(kind: str, x: Value, y: Value) -> Value:
    return _bits(jnp.right_shift(_bits(x, kind), _bits(y, kind)), x.dtype.kind)


def shift_right_arithmetic(x: Any, y: Any) -> Value:
    """Shift in copies of the top bit, whatever the dtype."""
    return _shift_right_as("i", *_integers("shift_right_arithmetic", x, y))


def shift_right_logical(x: Any, y: Any) -> Value:
    """Shift in zeros, whatever the dtype."""
    return _shift_right_as("u", *_integers("shift_right_logical", x, y))


def population_count(x: Any) -> Value:
    """How many bits are set, in two's complement."""
    (x,) = _integers("population_count", x)
    return admit.owned(arithmetic.bitwise_count(_bits(x, "u")), x.dtype)


def clz(x: Any) -> Value:
    """How many zeros come before the highest bit that is set."""
    (x,) = _integers("clz", x)
    for step in range((8 * x.dtype.itemsize).bit_length() - 1):
        x = jnp.bitwise_or(x, shift_right_logical(x, 1 << step))
    return population_count(jnp.invert(x))
