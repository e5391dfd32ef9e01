"""Arithmetic, comparisons, bits and the parts of complex numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.primitive import Linear
from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import BOOL, Element, Expr, Pair, part_dtype
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import Elementwise, RealLinear, convert
from functrans.transforms.primitives.reshaping import zeros


def _is_one(x: Tracer) -> bool:
    # A complex product with 1 is not exact: it turns an infinite part into NaN.
    return x.variable.literal is not None and x.dtype.kind != "c" and bool(x.variable.literal == 1)


def negated(t: Value) -> Value:
    return masks.scaled(negative, t, keeps_zeros=True)


class Neg(RealLinear):
    ufunc = np.negative
    kinds = "iufc"

    def simplify(self, x: Tracer) -> Value:
        eqn = x.producer
        return Tracer(x.recorder, eqn.invars[0]) if eqn and eqn.primitive is self else None

    def element(self, x: Element) -> Element:
        return -x

    def transpose(self, cotangent: Value, x: Linear) -> list[Value]:
        return [negated(cotangent)]


def difference(a: Value, b: Value) -> Value:
    """`a - b` for tangents."""
    if masks.is_whole(a) and masks.is_whole(b):
        return subtract(a, b)
    return masks.added(a, negated(b))


class Sub(Elementwise):
    ufunc = np.subtract
    kinds = "iufc"

    def element(self, x: Element, y: Element) -> Element:
        return x - y

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return masks.spread(difference(*tangents), out.shape)

    def transpose(self, cotangent: Value, x: Value, y: Value) -> list[Value]:
        return [cotangent, negated(cotangent) if type(y) is Linear else None]


class Mul(Elementwise):
    ufunc = np.multiply
    commutative = True

    def simplify(self, x: Tracer, y: Tracer) -> Value:
        return y if _is_one(x) else x if _is_one(y) else None

    def element(self, x: Element, y: Element) -> Element:
        return x * y

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return self(t, operands[1 - position])

    def transpose(self, cotangent: Value, x: Value, y: Value) -> list[Value]:
        if type(x) is type(y) is Linear:
            raise DifferentiationError("a product of two inputs is not linear")
        product = masks.scaled(lambda t: self(t, y if type(x) is Linear else x), cotangent)
        return [product, product]


class Div(Elementwise):
    ufunc = np.divide
    kinds = "fc"
    cost = 6
    inverts = True

    def simplify(self, x: Tracer, y: Tracer) -> Value:
        return x if _is_one(y) else None

    def element(self, x: Element, y: Element) -> Element:
        return x / y

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        # Never forms y * y, which leaves the range long before the derivative does.
        rise = difference(tangents[0], masks.scaled(lambda t: multiply(t, out), tangents[1]))
        return masks.scaled(lambda t: divide(t, primals[1]), rise)

    def transpose(self, cotangent: Value, x: Linear, y: Value) -> list[Value]:
        if type(y) is Linear:
            raise DifferentiationError("a quotient is not linear in its divisor")
        return [masks.scaled(lambda t: self(t, y), cotangent), None]


class Direction(Div):
    """`x / length`, but 0 where the length is: the slope of a norm.

    Its own derivative is the quotient's, so it is not finite there, rather than wrongly zero.
    """

    def evaluate(self, x: np.ndarray, length: np.ndarray) -> np.ndarray:
        return np.where(length == 0, length, x / length)

    def element(self, x: Element, length: Element) -> Element:
        return scalar.select(length.eq(scalar.constant(0, length.dtype)), length, x / length)


@dataclass(frozen=True)
class IntegerPower(Elementwise):
    """A small power by repeated squaring. Only floats may have a negative one."""

    exponent: int
    kinds = "iufc"

    @property
    def cost(self) -> float:
        return self.exponent.bit_length() + 6 * (self.exponent < 0)

    def by_squaring(self, x: Any, one: Any) -> Any:
        square, result = (one / x if self.exponent < 0 else x), None
        for bit in reversed(f"{abs(self.exponent):b}"):
            if bit == "1":
                result = square if result is None else result * square
            square = square * square
        return result

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x * x if self.exponent == 2 else self.by_squaring(x, 1)

    def element(self, x: Element) -> Element:
        return self.by_squaring(x, scalar.constant(1, x.dtype))

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        (x,) = operands
        lower = x if self.exponent == 2 else IntegerPower(self.exponent - 1)(x)
        return t * (self.exponent * lower)


class Abs(Elementwise):
    """Its slope at a real 0 is 1, and at NaN it is NaN."""

    ufunc = np.abs

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return part_dtype(dtype)

    def element(self, x: Element) -> Expr:
        return scalar.maths("hypot", x.real, x.imag) if type(x) is Pair else abs(x)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        (x,) = operands
        if x.dtype.kind == "c":
            return convert(t * direction(conj(x), convert(out, x.dtype)), out.dtype)
        return t * _abs_slope(x)


@dataclass(frozen=True, eq=False)
class Formula(Elementwise):
    """A NumPy function that is a few machine instructions, and has a slope of zero."""

    ufunc: Any = field(repr=False)
    kinds: str = field(repr=False)
    element: Any = field(repr=False)
    gives: np.dtype | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.ufunc.__name__

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return self.gives or dtype

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return None


def abs_slope(x: np.ndarray) -> np.ndarray:
    return np.sign(np.where(x == 0, 1, x))


def tie_share(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    share = np.where(x == y, x.dtype.type(0.5), x.dtype.type(1))
    share[np.isnan(x) | np.isnan(y)] = np.nan
    return share


def _tie_share(x: Element, y: Element) -> Element:
    half, one, nan = (scalar.constant(c, x.dtype) for c in (0.5, 1, np.nan))
    return scalar.select(x.eq(y), half, scalar.select(x.eq(x) & y.eq(y), one, nan))


_abs_slope = Formula(
    abs_slope, "f", lambda x: scalar.select(x < 0, -1, scalar.select(x >= 0, 1, x))
)
_share = Formula(tie_share, "fc", _tie_share)


class Extremum(Formula):
    """The maximum or the minimum. Operands that tie share the derivative, and NaN spoils both."""

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        share, (x, y) = _share(*primals), primals if self is maximum else primals[::-1]
        beaten = (less(x, y), less(y, x))
        parts = [
            masks.restricted(masks.scaled(lambda t: t * share, t), invert(lost))
            for lost, t in zip(beaten, tangents)
            if t is not None
        ]
        return masks.added(*parts) if len(parts) == 2 else parts[0]


def _extremum(beats: Callable[[Any, Any], Expr], op: str) -> Callable[[Any, Any], Element]:
    def element(x: Element, y: Element) -> Element:
        if type(x) is Pair:
            return scalar.select(x.ne(x) | beats(x, y), x, y)
        return Expr(op, (x, y), x.dtype)

    return element


def _shift(shift: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    def element(x: Expr, count: Expr) -> Expr:
        # A count past the width is poison in LLVM. In NumPy it shifts every bit out.
        last = 8 * x.dtype.itemsize - 1
        fits = count.cast(f"u{x.dtype.itemsize}") <= last
        return scalar.select(fits, shift(x, count & last), shift(shift(x, x.like(last)), x.like(1)))

    return element


def _sign(x: Expr) -> Expr:
    return scalar.select(x > 0, 1, scalar.select(x < 0, -1, scalar.select(x.eq(0), 0, x)))


def _rounding(ufunc: np.ufunc) -> Formula:
    return Formula(ufunc, "f", lambda x: x.unary(ufunc.__name__))


@dataclass(frozen=True)
class Bitcast(Elementwise):
    """The same bits, as a real dtype of the same width."""

    dtype: np.dtype
    kinds = "iuf"

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        if dtype.itemsize != self.dtype.itemsize or self.dtype.kind not in self.kinds:
            raise TypeError(f"the bits of {dtype} cannot be read as {self.dtype}")
        return self.dtype

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.view(self.dtype)

    def element(self, x: Expr) -> Expr:
        return x.bitcast(self.dtype)


class Conj(RealLinear):
    ufunc = np.conjugate
    kinds = "c"

    def element(self, z: Pair) -> Pair:
        return Pair(z.real, -z.imag)

    def transpose(self, cotangent: Value, z: Linear) -> list[Value]:
        return [masks.scaled(self, cotangent, keeps_zeros=True)]


class Imag(RealLinear):
    kinds = "c"

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return part_dtype(dtype)

    def evaluate(self, z: np.ndarray) -> np.ndarray:
        return z.imag

    def element(self, z: Pair) -> Expr:
        return z.imag

    def transpose(self, cotangent: Value, z: Linear) -> list[Value]:
        return [masks.scaled(lambda t: make_complex(t.dtype.type(0), -t), cotangent)]


class Complex(Elementwise):
    kinds = "f"

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return np.promote_types(dtype, np.complex64)

    def evaluate(self, real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
        shape = np.broadcast_shapes(real.shape, imaginary.shape)
        z = np.empty(shape, self.result_dtype(real.dtype))
        z.real, z.imag = real, imaginary
        return z

    def element(self, real: Expr, imaginary: Expr) -> Pair:
        return Pair(real, imaginary)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return self(t.dtype.type(0), t) if position else convert(t, out.dtype)

    def transpose(self, cotangent: Value, real: Value, imaginary: Value) -> list[Value]:
        return [
            masks.scaled(lambda t: convert(t, real.dtype), cotangent),
            masks.scaled(lambda t: -imag(t), cotangent),
        ]


class StopGradient(Elementwise):
    stops_derivatives = True
    cost = 0

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x

    def expand(self, x: Value) -> Value:
        return x

    def tangent(self, out: Value, primals: Sequence[Value], tangents: Sequence[Value]) -> Value:
        return None


class SeriesOrder(StopGradient):
    """0, to which Taylor mode adds its order. An approximation asks it how long it must be."""

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.zeros_like(x)

    def expand(self, x: Value) -> Value:
        return zeros(x)


negative, subtract, multiply, divide, direction = Neg(), Sub(), Mul(), Div(), Direction()
absolute, stop_gradient, series_order = Abs(), StopGradient(), SeriesOrder()
conj, imag, make_complex = Conj(), Imag(), Complex()

maximum = Extremum(np.maximum, "biufc", _extremum(lambda x, y: y <= x, "max"))
minimum = Extremum(np.minimum, "biufc", _extremum(lambda x, y: x <= y, "min"))
sign = Formula(np.sign, "iuf", _sign)
floor, ceil, trunc, rint = map(_rounding, (np.floor, np.ceil, np.trunc, np.rint))

equal = Formula(np.equal, "biufc", lambda x, y: x.eq(y), BOOL)
not_equal = Formula(np.not_equal, "biufc", lambda x, y: x.ne(y), BOOL)
less = Formula(np.less, "biufc", operator.lt, BOOL)
less_equal = Formula(np.less_equal, "biufc", operator.le, BOOL)

invert = Formula(np.invert, "biu", operator.invert)
bitwise_xor = Formula(np.bitwise_xor, "biu", operator.xor)
left_shift = Formula(np.left_shift, "iu", _shift(operator.lshift))
right_shift = Formula(np.right_shift, "iu", _shift(operator.rshift))
bitwise_count = Formula(
    np.bitwise_count, "iu", lambda x: abs(x).unary("ctpop").cast(np.uint8), np.dtype(np.uint8)
)
