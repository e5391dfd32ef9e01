"""Whole quotients and their remainders, with NumPy's results to the bit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from functrans.core.types import Value
from functrans.lowering.scalar import Expr, fma, select, unless_rare
from functrans.primitives.pointwise.arithmetic import Formula, divide, rint
from functrans.primitives.pointwise.elementary import Function
from functrans.transforms.primitives.elementwise import Elementwise


def _of_integers(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """NumPy's results where the machine traps: a zero divisor, or the least integer over -1."""
    if y.op == "const" and y.info > 0 and int(y.info).bit_count() == 1:
        return x >> int(y.info).bit_length() - 1, x & int(y.info) - 1
    signed = x.dtype.kind == "i"
    traps = y.eq(0) | y.eq(-1) if signed else y.eq(0)
    divisor = select(traps, 1, y)
    quotient, rest = x / divisor, x % divisor
    if signed:
        overshot = rest.ne(0) & ((rest ^ divisor) < 0)
        quotient = select(y.eq(-1), -x, quotient - overshot.cast(x.dtype))
        rest = select(overshot, rest + divisor, rest)
    return select(y.eq(0), 0, quotient), rest


def _fmod(x: Expr, y: Expr) -> Expr:
    """A remainder is always a float, so one fused multiply-add finds it exactly."""
    a, b = abs(x), abs(y)
    count = (a / b).unary("floor")
    rest = fma(-count, b, a)
    # The quotient may have been rounded up to a whole number.
    usual = select(rest < 0, rest + b, rest).copysign(x)
    is_countable = (count < 2.0 ** (np.finfo(x.dtype).nmant - 2)) & (b < np.inf)
    return unless_rare(usual, ~is_countable, "numpy.fmod", x, y)


def _of_floats(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    rest, zero = _fmod(x, y), x.like(0)
    overshot = rest.ne(0) & ((rest < 0) ^ (y < 0))
    # This is a whole number but for its rounding.
    count = (x - rest) / y - overshot.cast(x.dtype)
    whole = count.unary("floor")
    whole = select(count - whole > 0.5, whole + 1, whole)
    quotient = select(y.eq(0), x / y, select(count.eq(0), zero.copysign(x / y), whole))
    return quotient, select(rest.eq(0), zero.copysign(y), select(overshot, rest + y, rest))


def _floor_divmod(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    return _of_floats(x, y) if x.dtype.kind == "f" else _of_integers(x, y)


class Remainder(Elementwise):
    ufunc = np.remainder
    kinds = "iuf"
    cost = 20

    def element(self, x: Expr, y: Expr) -> Expr:
        return _floor_divmod(x, y)[1]

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * -floor_divide(*operands) if position else t


remainder = Remainder()
floor_divide = Formula(np.floor_divide, "iuf", lambda x, y: _floor_divmod(x, y)[0])
# `x / y` may round up to a whole number that the remainder did not take out.
fmod = Function(
    "numpy.fmod",
    lambda t, out, x, y: t,
    lambda t, out, x, y: t * -rint(divide(x - out, y)),
    kinds="iuf",
    inlined=_fmod,
)
