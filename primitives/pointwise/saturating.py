"""tanh, and those whose slope saturates as its does: tan, the logistic function and logaddexp.

`1 - tanh(x)**2` is 0 from |x| = 19 on. So the slope is its own primitive, sech², and every
higher derivative is sech² times a polynomial in tanh.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from functrans.compiler.runtime.shared import launch
from functrans.core.types import Value, type_of
from functrans.lowering import scalar
from functrans.lowering.scalar import Element, Expr, Pair
from functrans.primitives import kernels
from functrans.primitives.pointwise import elementary
from functrans.primitives.pointwise.arithmetic import make_complex
from functrans.primitives.pointwise.elementary import Function, arctan2, cos, exp, log1p, sin
from functrans.transforms.primitives.elementwise import Elementwise
from functrans.transforms.primitives.masks import select


class _Kernel(Elementwise):
    """A Numba kernel when eager. Compiled loops inline the implementation that the kernel has."""

    kinds = "fc"
    cost = 25

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        if x.dtype.kind == "c" or not x.size:
            return self.on_complex(x)
        return launch(kernels.elementwise(self.name, x.dtype, x.size), [x], type_of(x))

    def on_complex(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Tanh(_Kernel):
    def on_complex(self, z: np.ndarray) -> np.ndarray:
        return np.tanh(z)

    def element(self, x: Element) -> Element:
        return (
            scalar.ufunc("numpy.tanh", [x], x.dtype) if type(x) is Pair else scalar.maths("tanh", x)
        )

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * sech2(*operands)


class Sech2(_Kernel):
    def on_complex(self, z: np.ndarray) -> np.ndarray:
        small = np.exp(np.where(z.real < 0, 2 * z, -2 * z))
        return 4 * small / (1 + small) ** 2

    def element(self, x: Element) -> Element:
        if type(x) is not Pair:
            return scalar.maths("sech2", x)
        small = scalar.ufunc("numpy.exp", [scalar.select(x.real < 0, x + x, -(x + x))], x.dtype)
        one, four = scalar.constant(1, x.dtype), scalar.constant(4, x.dtype)
        return four * small / ((one + small) * (one + small))

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * (-2 * tanh(*operands) * out)


tanh, sech2 = Tanh(), Sech2()

# Far from the real axis tan is nearly i or -i, so `1 + tan(z)**2` cancels in the same way.
tan = Function(
    "numpy.tan",
    lambda t, out, x: t * (sech2(elementary.turned(x)) if x.dtype.kind == "c" else 1 + out * out),
    inlined="tan",
)


class Logistic(Elementwise):
    kinds = "fc"
    cost = 25

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        small = np.exp(np.where(x.real < 0, x, -x) if x.dtype.kind == "c" else -np.abs(x))
        return np.where(x.real < 0, small, 1) / (1 + small)

    def expand(self, x: Value) -> Value:
        if x.dtype.kind != "c":
            return None
        small = exp(select(x.real < 0, x, -x))
        return select(x.real < 0, small, x.dtype.type(1)) / (1 + small)

    def element(self, x: Expr) -> Expr:
        return scalar.maths("logistic", x)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * (0.25 * sech2(0.5 * operands[0]))


logistic = Logistic()


def _logaddexp(x: Expr, y: Expr) -> Expr:
    gap = scalar.select(x.eq(y), 0, abs(x - y))
    return x.maximum(y) + scalar.maths("log1p", scalar.maths("exp", -gap))


def complex_logaddexp(x: Value, y: Value) -> Value:
    """The principal value, whose imaginary part is between -pi and pi."""
    larger, smaller = select(x.real < y.real, y, x), select(x.real < y.real, x, y)
    gap = select(x.real == y.real, x.real.dtype.type(0), smaller.real - larger.real)
    total = larger + log1p(exp(make_complex(gap, smaller.imag - larger.imag)))
    return make_complex(total.real, arctan2(sin(total.imag), cos(total.imag)))


def _share(x: Value, y: Value) -> Value:
    """The weight of `x` in logaddexp. Equal infinities have half each."""
    return logistic(select((x == y) & (abs(x) == np.inf), x.dtype.type(0), x - y))


logaddexp = Function(
    "numpy.logaddexp",
    lambda t, out, x, y: t * _share(x, y),
    lambda t, out, x, y: t * _share(y, x),
    inlined=_logaddexp,
    in_complex=complex_logaddexp,
    cost=60,
)
