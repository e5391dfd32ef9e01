"""Functions of how numbers are represented, of divisibility, and a few with their own slopes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from functrans.core.primitive import Linear
from functrans.core.types import ArrayType, Value
from functrans.lowering import scalar
from functrans.lowering.scalar import INDEX, Element, Expr
from functrans.primitives.pointwise.arithmetic import Formula, absolute
from functrans.primitives.pointwise.elementary import Composed, Function, cos, sin
from functrans.primitives.pointwise.saturating import complex_logaddexp, logistic
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import Elementwise
from functrans.transforms.primitives.masks import select


def _stepwise(ufunc: np.ufunc, kinds: str) -> Formula:
    return Formula(
        ufunc, kinds, lambda *xs: scalar.ufunc(f"numpy.{ufunc.__name__}", xs, xs[0].dtype)
    )


gcd, lcm, spacing = _stepwise(np.gcd, "iu"), _stepwise(np.lcm, "iu"), _stepwise(np.spacing, "f")
nextafter = Function(
    "numpy.nextafter", lambda t, out, x, y: t, lambda t, out, x, y: None, kinds="f"
)


class Ldexp(Elementwise):
    """`x * 2**n`, for an int64 `n`. The power alone may be out of range."""

    ufunc = np.ldexp
    kinds = "f"
    cost = 50

    def result_type(self, x: ArrayType, n: ArrayType) -> ArrayType:
        if n.dtype != INDEX:
            raise TypeError(f"ldexp: the exponent is {n.dtype}, not int64")
        return super().result_type(x, x.with_shape(n.shape))

    def element(self, x: Expr, n: Expr) -> Element:
        return scalar.ufunc("numpy.ldexp", (x, n), x.dtype)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return self(t, operands[1])

    def transpose(self, cotangent: Value, x: Linear, n: Value) -> list[Value]:
        return [masks.scaled(lambda t: self(t, n), cotangent, keeps_zeros=True), None]


ldexp = Ldexp()


def _logaddexp2(x: Expr, y: Expr) -> Expr:
    gap = scalar.select(x.eq(y), 0, abs(x - y))
    return x.maximum(y) + scalar.maths("log1p", scalar.maths("exp2", -gap)) * math.log2(math.e)


def _share(x: Value, y: Value) -> Value:
    """The weight of `x` in logaddexp2. Equal infinities have half each."""
    return logistic(select((x == y) & (abs(x) == np.inf), x.dtype.type(0), x - y) * math.log(2))


logaddexp2 = Function(
    "numpy.logaddexp2",
    lambda t, out, x, y: t * _share(x, y),
    lambda t, out, x, y: t * _share(y, x),
    inlined=_logaddexp2,
    in_complex=lambda x, y: complex_logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    cost=60,
)


# Under SCIPY_ARRAY_API=1, the public names are wrappers, which have no inner loop to call.
_i0, _i1, _iv = (
    Function(f"scipy.special._ufuncs.{name}", kinds="f") for name in ("i0", "i1", "iv")
)


@dataclass(frozen=True)
class BesselI(Composed):
    """The modified Bessel function of a whole `order`."""

    order: int
    kinds = "f"

    def expand(self, x: Value) -> Value:
        # SciPy's iv(1, x) is 0 for an x as large as 1e-200, where i1 is right.
        return (_i0, _i1)[self.order](x) if self.order < 2 else _iv(x.dtype.type(self.order), x)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        below, above = (BesselI(abs(self.order + step))(*operands) for step in (-1, 1))
        return t * (below / 2 + above / 2 if self.order else above)


@dataclass(frozen=True)
class Sinc(Composed):
    """The derivative of `order` of `sin(x) / x`.

    The derivatives obey `x g[n] + n g[n-1] = sin[n](x)`. That is stable upwards where |x| > n.
    Nearer to 0, where the quotient rule cancels, it is stable downwards from any start.
    """

    order: int = 0

    def expand(self, x: Value) -> Value:
        sine = sin(x)
        far = sine / x
        if not self.order:
            return select(x == 0, x.dtype.type(1), far)
        cosine = cos(x)
        cycle, reach = (sine, cosine, -sine, -cosine), self.order + 1
        for n in range(1, reach):
            far = (cycle[n % 4] - n * far) / x
        start, error = reach, 1.0
        while error > np.finfo(x.dtype).eps / 4:
            start += 1
            error *= reach / start
        near = x.dtype.type(0)
        for n in range(start, self.order, -1):
            near = (cycle[n % 4] - x * near) * (1 / n)
        return select(absolute(x) < reach, near, far)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * Sinc(self.order + 1)(*operands)
