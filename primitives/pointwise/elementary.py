"""Elementary functions, with derivatives that keep their relative accuracy in the tails."""

from __future__ import annotations

import math
import operator
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from functrans.core.trace import adopt, eagerly
from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Element, Expr, Pair, part_dtype
from functrans.primitives.pointwise import complex_maths
from functrans.primitives.pointwise.arithmetic import direction, imag, make_complex, maximum
from functrans.transforms.primitives.elementwise import Elementwise, convert
from functrans.transforms.primitives.masks import select


class Function(Elementwise):
    """A NumPy or SciPy ufunc, given by its `path`, whose operands and result have one dtype.

    Each of `partials` is `(t, out, *operands) -> tangent`, for the operand in its position, or
    None if there is no such derivative. Real floats compile to the function of `compiler.maths`
    that `inlined` names, or to what it builds, and complex ones to what `on_complex` builds. All
    else calls the ufunc's own inner loop. Where that is missing or inaccurate for complex numbers,
    `in_complex` is a formula in other primitives.
    """

    def __init__(
        self,
        path: str,
        *partials: Callable[..., Value] | None,
        kinds: str = "fc",
        inlined: str | Callable[..., Expr] | None = None,
        on_complex: Callable[[Pair], Pair] | None = None,
        in_complex: Callable[..., Value] | None = None,
        cost: float = 25,
    ) -> None:
        self.path, self.partials, self.kinds, self.inlined = path, partials, kinds, inlined
        self.on_complex, self.in_complex = on_complex, in_complex
        self.cost = cost if inlined else 200

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2].lstrip("_")

    @cached_property
    def ufunc(self) -> Any:
        return pkgutil.resolve_name(self.path)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        if not self.in_complex or operands[0].dtype.kind != "c":
            return self.ufunc(*operands)
        with eagerly():
            return np.asarray(self.in_complex(*map(adopt, operands)))

    def expand(self, *operands: Value) -> Value:
        is_complex = operands[0].dtype.kind == "c"
        return self.in_complex(*operands) if self.in_complex and is_complex else None

    def element(self, *operands: Element) -> Element:
        dtype = operands[0].dtype
        if self.on_complex and dtype.kind == "c":
            return self.on_complex(*operands)
        if self.inlined is None or dtype.kind != "f":
            return scalar.ufunc(self.path, operands, dtype)
        if isinstance(self.inlined, str):
            return scalar.maths(self.inlined, *operands)
        return self.inlined(*operands)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        rule = self.partials[position]
        return rule(t, out, *operands) if rule else super().partial(position, out, operands, t)


def _numpy(name: str, *partials: Callable[..., Value], **options: Any) -> Function:
    return Function(f"numpy.{name}", *partials, inlined=name, **options)


class Composed(Elementwise):
    """A formula in other primitives, `expand`, whose derivative is better than the chain rule's."""

    kinds = "fc"

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        with eagerly():
            return np.asarray(self.expand(*operands))


@dataclass(frozen=True)
class Polar(Composed):
    """`cos(a)**cosines * sin(a)**sines / r**falloff`, where `(x, y)` has the radius r and angle a.

    The derivatives are of the same form. The quotient rule would give `1 - cos(a)**2` for
    `sin(a)**2`, which cancels when one coordinate dwarfs the other.
    """

    cosines: int
    sines: int
    falloff: int
    kinds = "f"

    def expand(self, x: Value, y: Value) -> Value:
        # The radius itself may overflow, or be a denormal with few digits.
        scale = select(maximum(abs(x), abs(y)) > 1, x.dtype.type(0.5), x.dtype.type(2**30) ** 2)
        x, y = x * scale, y * scale
        radius = hypot(x, y)
        factors = [direction(x, radius)] * self.cosines + [direction(y, radius)] * self.sines
        # What may be large comes first, so that nothing underflows on the way to the result.
        return reduce(operator.mul, [scale / radius] * self.falloff + factors)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        (x, y), own, other, n = operands, self.cosines, self.sines, self.falloff

        def term(own: int, other: int) -> Value:
            return (Polar(other, own, n + 1) if position else Polar(own, other, n + 1))(x, y)

        if position:
            own, other = other, own
        rise = [own * term(own - 1, other + 2)] if own else []
        fall = [-(other + n) * term(own + 1, other)] if other + n else []
        return t * reduce(operator.add, rise + fall)


@dataclass(frozen=True, eq=False)
class InverseSlope(Composed):
    """The slope `s` of an inverse circular or hyperbolic function. It obeys `s' = rate x s**n`."""

    of: str
    formula: Callable[[Value], Value] = field(repr=False)
    rate: int = field(repr=False)
    n: int = field(repr=False)

    def expand(self, x: Value) -> Value:
        return self.formula(x)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        # `x s` first, since a power of `s` underflows long before the derivative does.
        return t * (self.rate * reduce(operator.mul, [out] * self.n, operands[0]))


def turned(z: Value) -> Value:
    """`i z`, with the signs of its zeros."""
    return make_complex(-imag(z), convert(z, part_dtype(z.dtype)))


# On a branch cut, the sign of a zero imaginary part picks the side. `1 - z` and `z + 1` lose it.
def _arcsin_slope(x: Value) -> Value:
    if x.dtype.kind == "c":
        return 1 / sqrt(-(x - 1)) / sqrt(x - -1)
    return 1 / sqrt((1 - x) * (1 + x))


def _arcsinh_slope(x: Value) -> Value:
    return _arcsin_slope(turned(x)) if x.dtype.kind == "c" else 1 / hypot(x, x.dtype.type(1))


def _arctanh_slope(x: Value) -> Value:
    # A complex product that overflows is NaN, not inf.
    return 1 / (1 - x) / (1 + x) if x.dtype.kind == "c" else 1 / ((1 - x) * (1 + x))


def _arctan_slope(x: Value) -> Value:
    return _arctanh_slope(turned(x)) if x.dtype.kind == "c" else 1 / (1 + x * x)


arcsin_slope = InverseSlope("arcsin", _arcsin_slope, 1, 3)
arcsinh_slope = InverseSlope("arcsinh", _arcsinh_slope, -1, 3)
arccosh_slope = InverseSlope("arccosh", lambda x: 1 / (sqrt(x - 1) * sqrt(x - -1)), -1, 3)
arctan_slope = InverseSlope("arctan", _arctan_slope, -2, 2)
arctanh_slope = InverseSlope("arctanh", _arctanh_slope, 2, 2)


def _complex_log1p(z: Value) -> Value:
    """NumPy's rounds `1 + z`, and so loses the real part for a small `z`."""
    x, y = convert(z, part_dtype(z.dtype)), imag(z)
    plain = log(make_complex(1 + x, y))
    is_small = (abs(x) < 0.5) & (abs(y) < 0.5)
    real = select(is_small, 0.5 * log1p(x * (2 + x) + y * y), convert(plain, x.dtype))
    return make_complex(real, imag(plain))


exp = _numpy("exp", lambda t, out, x: t * out, on_complex=complex_maths.exp)
exp2 = _numpy("exp2", lambda t, out, x: t * (out * math.log(2)))
expm1 = _numpy("expm1", lambda t, out, x: t * exp(x))
log = _numpy("log", lambda t, out, x: t / x, on_complex=complex_maths.log)
log2 = _numpy("log2", lambda t, out, x: t / math.log(2) / x)
log10 = _numpy("log10", lambda t, out, x: t / math.log(10) / x)
log1p = _numpy("log1p", lambda t, out, x: t / (1 + x), in_complex=_complex_log1p)

sqrt: Function = Function(
    "numpy.sqrt",
    lambda t, out, x: t / (2 * out),
    inlined=lambda x: x.unary("sqrt"),
    on_complex=complex_maths.sqrt,
    cost=18,
)
cbrt = _numpy("cbrt", lambda t, out, x: t / (3 * out * out), kinds="f")
hypot = _numpy(
    "hypot",
    lambda t, out, x, y: t * Polar(1, 0, 0)(x, y),
    lambda t, out, x, y: t * Polar(0, 1, 0)(x, y),
    kinds="f",
)

sin: Function = _numpy("sin", lambda t, out, x: t * cos(x))
cos: Function = _numpy("cos", lambda t, out, x: t * -sin(x))
arcsin = _numpy("arcsin", lambda t, out, x: t * arcsin_slope(x))
arccos = _numpy("arccos", lambda t, out, x: t * -arcsin_slope(x))
arctan = _numpy("arctan", lambda t, out, x: t * arctan_slope(x))
arctan2 = _numpy(
    "arctan2",
    lambda t, out, y, x: t * Polar(1, 0, 1)(x, y),
    lambda t, out, y, x: t * -Polar(0, 1, 1)(x, y),
    kinds="f",
)

sinh: Function = _numpy("sinh", lambda t, out, x: t * cosh(x))
cosh: Function = _numpy("cosh", lambda t, out, x: t * sinh(x))
arcsinh = _numpy("arcsinh", lambda t, out, x: t * arcsinh_slope(x))
arccosh = _numpy("arccosh", lambda t, out, x: t * arccosh_slope(x))
arctanh = _numpy("arctanh", lambda t, out, x: t * arctanh_slope(x))


@dataclass(frozen=True)
class PowerPartial(Composed):
    """`x**y`, differentiated `by_base` times in `x` and `by_exponent` times in `y`.

    Each has its own limit at a zero base. A guard in one would be a constant to the next.
    """

    by_base: int
    by_exponent: int

    def factor(self, x: Value, y: Value) -> Value:
        """What multiplies `x**(y - by_base)`."""
        # The derivatives in `y` of `y (y - 1) ... x**y`, over `x**y`, built one factor at a time.
        orders = [log(x) ** k if k else x.dtype.type(1) for k in range(self.by_exponent + 1)]
        for m in range(self.by_base):
            for k in range(self.by_exponent, 0, -1):
                orders[k] = (y - m) * orders[k] + k * orders[k - 1]
            orders[0] = (y - m) * orders[0]
        return orders[-1]

    def expand(self, x: Value, y: Value) -> Value:
        factor, rest = self.factor(x, y), power(x, y - self.by_base if self.by_base else y)
        # A polynomial's derivatives end, and a vanishing power outweighs any logarithm.
        return select((factor == 0) | (rest == 0), x.dtype.type(0), factor * rest)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * PowerPartial(self.by_base + 1 - position, self.by_exponent + position)(*operands)


class Power(Function):
    """The caller makes sure that an integer exponent is not negative."""

    def element(self, x: Element, y: Element) -> Element:
        if x.dtype.kind != "i":
            return super().element(x, y)
        # The same bits. NumPy's signed loop may set a Python error, which native code cannot take.
        unsigned = f"u{x.dtype.itemsize}"
        return super().element(x.cast(unsigned), y.cast(unsigned)).cast(x.dtype)


power = Power(
    "numpy.power",
    lambda t, out, x, y: t * PowerPartial(1, 0)(x, y),
    lambda t, out, x, y: t * PowerPartial(0, 1)(x, y),
    kinds="iufc",
    inlined="power",
    cost=90,
)
copysign: Function = Function(
    "numpy.copysign",
    lambda t, out, x, y: t * (copysign(x.dtype.type(1), x) * copysign(x.dtype.type(1), y)),
    lambda t, out, x, y: None,
    kinds="f",
    inlined=Expr.copysign,
    cost=2,
)
