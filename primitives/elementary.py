"""Elementary functions, with derivatives that keep their relative accuracy in the tails."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from functrans.core import scalar
from functrans.core.elementwise import Elementwise, select
from functrans.core.scalar import Element, Expr
from functrans.core.types import Value
from functrans.primitives.arithmetic import direction


class Function(Elementwise):
    """A NumPy or SciPy ufunc, given by its `path`, whose operands and result have one dtype.

    Each of `partials` is `(t, out, *operands) -> tangent`, for the operand in its position, or
    None if there is no such derivative. Real floats compile to the function of `compiler.maths`
    that `inlined` names, or to what it builds. All else calls the ufunc's own inner loop.
    """

    def __init__(
        self,
        path: str,
        *partials: Callable[..., Value] | None,
        kinds: str = "fc",
        inlined: str | Callable[..., Expr] | None = None,
        cost: float = 25,
    ) -> None:
        self.path, self.partials, self.kinds, self.inlined = path, partials, kinds, inlined
        self.cost = cost if inlined else 200

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @cached_property
    def ufunc(self) -> Any:
        return pkgutil.resolve_name(self.path)

    def element(self, *operands: Element) -> Element:
        dtype = operands[0].dtype
        if self.inlined is None or dtype.kind != "f":
            return scalar.ufunc(self.path, operands, dtype)
        if isinstance(self.inlined, str):
            return scalar.maths(self.inlined, *operands)
        return self.inlined(*operands)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        rule = self.partials[position]
        return rule(t, out, *operands) if rule else super().partial(position, out, operands, t)


def _numpy(name: str, *partials: Callable[..., Value], kinds: str = "fc") -> Function:
    return Function(f"numpy.{name}", *partials, kinds=kinds, inlined=name)


class OneMinusSquare(Elementwise):
    """`(1 - x)(1 + x)`. The product is accurate near 1, but its slope would cancel near 0."""

    kinds = "fc"
    cost = 3

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return (1 - x) * (1 + x)

    def element(self, x: Element) -> Element:
        one = scalar.constant(1, x.dtype)
        return (one - x) * (one + x)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * (-2 * operands[0])


one_minus_square = OneMinusSquare()

exp = _numpy("exp", lambda t, out, x: t * out)
exp2 = _numpy("exp2", lambda t, out, x: t * (out * math.log(2)))
expm1 = _numpy("expm1", lambda t, out, x: t * exp(x))
log = _numpy("log", lambda t, out, x: t / x)
log2 = _numpy("log2", lambda t, out, x: t / math.log(2) / x)
log10 = _numpy("log10", lambda t, out, x: t / math.log(10) / x)
log1p = _numpy("log1p", lambda t, out, x: t / (1 + x))

sqrt = Function(
    "numpy.sqrt", lambda t, out, x: t / (2 * out), inlined=lambda x: x.unary("sqrt"), cost=8
)
cbrt = _numpy("cbrt", lambda t, out, x: t / (3 * out * out), kinds="f")
hypot = _numpy(
    "hypot",
    lambda t, out, x, y: t * direction(x, out),
    lambda t, out, x, y: t * direction(y, out),
    kinds="f",
)

sin: Function = _numpy("sin", lambda t, out, x: t * cos(x))
cos: Function = _numpy("cos", lambda t, out, x: t * -sin(x))
tan = _numpy("tan", lambda t, out, x: t * (1 + out * out))
arcsin = _numpy("arcsin", lambda t, out, x: t / sqrt(one_minus_square(x)))
arccos = _numpy("arccos", lambda t, out, x: t / -sqrt(one_minus_square(x)))
arctan = _numpy("arctan", lambda t, out, x: t / (1 + x * x))
arctan2 = _numpy(
    "arctan2",
    lambda t, out, y, x: t * (x / hypot(x, y) / hypot(x, y)),
    lambda t, out, y, x: t * (-y / hypot(x, y) / hypot(x, y)),
    kinds="f",
)

sinh: Function = _numpy("sinh", lambda t, out, x: t * cosh(x))
cosh: Function = _numpy("cosh", lambda t, out, x: t * sinh(x))
arccosh = _numpy("arccosh", lambda t, out, x: t / (sqrt(x - 1) * sqrt(x + 1)))
arctanh = _numpy("arctanh", lambda t, out, x: t / one_minus_square(x))


def _arcsinh_slope(t: Value, out: Value, x: Value) -> Value:
    return t / (cosh(out) if x.dtype.kind == "c" else hypot(x, x.dtype.type(1)))


arcsinh = _numpy("arcsinh", _arcsinh_slope)


def _power_by_base(t: Value, out: Value, x: Value, y: Value) -> Value:
    # x**0 is constant, so its slope at 0 is 0, where the formula has 0 * inf.
    return t * (y * power(select((x == 0) & (y == 0), x.dtype.type(1), x), y - 1))


def _power_by_exponent(t: Value, out: Value, x: Value, y: Value) -> Value:
    return t * (out * log(select(x == 0, x.dtype.type(1), x)))


class Power(Function):
    """The caller makes sure that an integer exponent is not negative."""

    def element(self, x: Element, y: Element) -> Element:
        if x.dtype.kind != "i":
            return super().element(x, y)
        # The same bits. NumPy's signed loop may set a Python error, which native code cannot take.
        unsigned = f"u{x.dtype.itemsize}"
        return super().element(x.cast(unsigned), y.cast(unsigned)).cast(x.dtype)


power = Power(
    "numpy.power", _power_by_base, _power_by_exponent, kinds="iufc", inlined="power", cost=90
)
copysign: Function = Function(
    "numpy.copysign",
    lambda t, out, x, y: t * (copysign(x.dtype.type(1), x) * copysign(x.dtype.type(1), y)),
    lambda t, out, x, y: None,
    kinds="f",
    inlined=Expr.copysign,
    cost=2,
)
