"""Elementwise primitives, with XLA's results where they differ from NumPy's."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

import functrans.numpy as jnp
from functrans import lax
from functrans.core.types import Value
from functrans.interop.jax.translation import RULES, plain, rule
from functrans.interop.jax.values import blocks_of, dtype_of, holds_keys
from functrans.lowering import scalar
from functrans.lowering.scalar import Expr
from functrans.primitives.pointwise import arithmetic, division
from functrans.primitives.pointwise.arithmetic import Bitcast, Formula, maximum, minimum
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import broadcast_to

for _name in (
    "acos acosh asin asinh atan atanh bessel_i0e bessel_i1e cbrt ceil clz cos cosh erf erf_inv "
    "erfc exp exp2 expm1 floor imag is_finite log log1p nextafter population_count real rsqrt "
    "shift_left shift_right_arithmetic shift_right_logical sign sin sinh sqrt square tan tanh zeta"
).split():
    plain(_name, getattr(lax, _name))

_SAME: dict[str, Callable[..., Value]] = {
    "abs": arithmetic.absolute,
    "add": masks.add,
    "add_any": masks.add,
    "and": masks.bitwise_and,
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "complex": arithmetic.make_complex,
    "conj": lambda x: lax.conj(convert(x, np.promote_types(x.dtype, np.complex64))),
    "ge": lambda x, y: arithmetic.less_equal(y, x),
    "gt": lambda x, y: arithmetic.less(y, x),
    "le": arithmetic.less_equal,
    "lt": arithmetic.less,
    "max": maximum,
    "min": minimum,
    "neg": arithmetic.negative,
    "not": arithmetic.invert,
    "or": masks.bitwise_or,
    "pow": lambda x, y: lax.pow(x, convert(y, x.dtype)),
    "sub": arithmetic.subtract,
    "xor": arithmetic.bitwise_xor,
}
for _name, _function in _SAME.items():
    plain(_name, _function)
plain("bitcast_convert_type", lax.bitcast_convert_type, "new_dtype")
plain("round", lax.round, "rounding_method")
plain("integer_pow", lax.integer_pow, "y")


@rule("mul")
def _mul(eqn: JaxprEqn, x: Value, y: Value, **params: Any) -> Value:
    dtype = dtype_of(eqn.outvars[0].aval.dtype)
    return arithmetic.multiply(cast(x, dtype), cast(y, dtype))


@rule("logistic")
def _logistic(eqn: JaxprEqn, x: Value, **params: Any) -> Value:
    return 1 / (1 + lax.exp(-x)) if x.dtype.kind == "c" else lax.logistic(x)


@rule("atan2")
def _atan2(eqn: JaxprEqn, y: Value, x: Value) -> Value:
    if x.dtype.kind != "c":
        return lax.atan2(y, x)
    return -1j * lax.log((x + 1j * y) / lax.sqrt(x * x + y * y))


@rule("lgamma")
def _lgamma(eqn: JaxprEqn, x: Value) -> Value:
    return jnp.where(x == -np.inf, np.inf, lax.lgamma(x))


@rule("digamma")
def _digamma(eqn: JaxprEqn, x: Value) -> Value:
    return jnp.where(x == 0, np.nan, lax.digamma(x))


@rule("polygamma")
def _polygamma(eqn: JaxprEqn, m: Value, x: Value) -> Value:
    is_order = (m >= 0) & (m == lax.floor(m))
    higher = lax.polygamma(jnp.where(is_order, m, 0), x)
    return jnp.where(is_order & ((m != 0) | (x != 0)), higher, np.nan)


@rule("eq", "ne")
def _equality(eqn: JaxprEqn, x: Value, y: Value) -> Value:
    is_eq = eqn.primitive.name != "ne"
    compare = arithmetic.equal if is_eq else arithmetic.not_equal
    if not holds_keys(eqn.invars[0].aval):
        return compare(x, y)
    return reduce(operator.and_ if is_eq else operator.or_, map(compare, *map(blocks_of, (x, y))))


def in_total_order(x: Value) -> Value:
    """Integers that order floats as -NaN < -inf < -0.0 < 0.0 < inf < NaN."""
    if x.dtype.kind != "f":
        return x
    bits = Bitcast(np.dtype(f"i{x.dtype.itemsize}"))(x)
    return select(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


@rule("eq_to", "le_to", "lt_to")
def _in_total_order(eqn: JaxprEqn, x: Value, y: Value) -> Value:
    return RULES[eqn.primitive.name.removesuffix("_to")](eqn, *map(in_total_order, (x, y)))


def _truncated(x: Expr, y: Expr) -> tuple[Any, Any]:
    """The quotient and the remainder. Over 0 they are all ones and `x`."""
    traps = y.eq(0) | y.eq(-1) if x.dtype.kind == "i" else y.eq(0)
    if y.op == "const" and y.info > 0:
        return x / y, x % y
    divisor = scalar.select(traps, 1, y)
    quotient = scalar.select(traps, x.like(0) - x, x / divisor)
    return scalar.select(y.eq(0), ~x.like(0), quotient), scalar.select(y.eq(0), x, x % divisor)


def truncated_remainder(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(y == 0, x, np.fmod(x, y))


def truncated_quotient(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(y == 0, ~x.dtype.type(0), (x - np.fmod(x, y)) // y)


_quotient = Formula(truncated_quotient, "iu", lambda x, y: _truncated(x, y)[0])
_remainder = Formula(truncated_remainder, "iu", lambda x, y: _truncated(x, y)[1])
plain("div", lambda x, y: (_quotient if x.dtype.kind in "iu" else arithmetic.divide)(x, y))
plain("rem", lambda x, y: (_remainder if x.dtype.kind in "iu" else division.fmod)(x, y))


@rule("mulhi")
def _mulhi(eqn: JaxprEqn, x: Value, y: Value) -> Value:
    """The upper half of a product."""
    if x.dtype.itemsize < 8:
        wide = np.dtype(f"{x.dtype.kind}8")
        return convert((convert(x, wide) * convert(y, wide)) >> 8 * x.dtype.itemsize, x.dtype)
    low = 2**32 - 1
    (a, b), (c, d) = ((z >> 32, z & low) for z in (x, y))
    middle = a * d + lax.shift_right_logical(b * d, 32)
    return a * c + (middle >> 32) + ((b * c + (middle & low)) >> 32)


def cast(x: Value, dtype: np.dtype) -> Value:
    """A float saturates as an integer, and NaN becomes 0."""
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = lax.real(x)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return convert(x, dtype)
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    whole = select(x <= float(least), dtype.type(least), convert(x, dtype))
    whole = select(x >= float(greatest + 1), dtype.type(greatest), whole)
    return select(x == x, whole, dtype.type(0))


@rule("convert_element_type")
def _convert(eqn: JaxprEqn, x: Value, *, new_dtype: Any, **params: Any) -> Value:
    return cast(x, dtype_of(new_dtype))


@rule("select_n")
def _select_n(eqn: JaxprEqn, which: Value, first: Value, *later: Value) -> Value:
    for number, case in enumerate(later):
        first = select(which if which.dtype == bool else which > number, case, first)
    return broadcast_to(first, eqn.outvars[0].aval.shape)


@rule("reduce_precision")
def _reduce_precision(eqn: JaxprEqn, x: Value, *, exponent_bits: int, mantissa_bits: int) -> Value:
    """Round the mantissa to even. What the exponent cannot hold goes to infinity or to 0."""
    info, bits = np.finfo(x.dtype), Bitcast(np.dtype(f"i{x.dtype.itemsize}"))(x)
    if (dropped := info.nmant - mantissa_bits) > 0:
        bits = (bits + ((bits >> dropped) & 1) + (2 ** (dropped - 1) - 1)) & -(2**dropped)
    rounded = Bitcast(x.dtype)(bits)
    if exponent_bits < info.nexp:
        exponent = ((bits >> info.nmant) & (2**info.nexp - 1)) - (info.maxexp - 1)
        bias = 2 ** (exponent_bits - 1) - 1
        size = jnp.where(exponent > bias, np.inf, jnp.where(exponent <= -bias, 0, abs(rounded)))
        rounded = jnp.copysign(size, x)
    return jnp.where(x == x, rounded, x)
