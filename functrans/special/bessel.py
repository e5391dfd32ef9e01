"""Bessel functions of a real order, with derivatives by their real or complex argument."""

from __future__ import annotations

import math
import operator
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Element
from functrans.numpy.operands import operand
from functrans.primitives.pointwise.elementary import Composed, Function
from functrans.primitives.pointwise.special import UFUNCS, from_scipy, power_series
from functrans.special.operands import apply, patched
from functrans.transforms.primitives.elementwise import Elementwise

__all__ = [
    "i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jv", "jve", "k0", "k0e", "k1", "k1e", "kv",
    "kve", "y0", "y1", "yv", "yve",
]  # fmt: skip

#: Those of Cᵥ₋₁ and Cᵥ₊₁ in twice the slope of Cᵥ.
_SIGNS = {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}


@dataclass(frozen=True)
class Bessel(Elementwise):
    """SciPy's `function`, such as "kve", with Cᵥ replaced by its `n`th derivative."""

    function: str
    n: int = 0
    kinds = "fc"
    cost = 400

    @property
    def name(self) -> str:
        return self.function

    def evaluate(self, v: np.ndarray, x: np.ndarray) -> np.ndarray:
        ufunc = pkgutil.resolve_name(f"{UFUNCS}.{self.function}")
        return self._from_neighbours(lambda step: ufunc(v.real + step, x))

    def element(self, v: Element, x: Element) -> Element:
        path, order = f"{UFUNCS}.{self.function}", scalar.parts(v)[0]
        return self._from_neighbours(lambda step: scalar.ufunc(path, [order + step, x], x.dtype))

    def _from_neighbours(self, shifted: Any) -> Any:
        """DLMF 10.6.7 and 10.29.5, which are regular at 0."""
        if not (n := self.n):
            return shifted(0)
        down, up = _SIGNS[self.function[0]]
        weights = (math.comb(n, k) * down ** (n - k) * up**k / 2**n for k in range(n + 1))
        return reduce(operator.add, (shifted(2 * k - n) * w for k, w in enumerate(weights)))

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        if position == 0:
            return super().partial(position, out, operands, t)
        v, x = operands
        slope, is_real = Bessel(self.function, self.n + 1)(v, x), x.dtype.kind == "f"
        if self.function == "kve" or (self.function == "ive" and is_real):
            return t * _scaled_slope(self.function == "ive", v, x, out, slope, self.n == 0)
        if self.function.endswith("e") and not is_real:
            # The scale is of one part of x, so the function is not holomorphic.
            part = jnp.real if self.function == "ive" else jnp.imag
            return t * slope - part(t) * (_side(part(x)) * out)
        return t * slope

    def derivatives(self, orders: np.ndarray, *operands: Value) -> tuple[Value, Value] | None:
        if self.function.endswith("e"):
            return None
        (v, x), (down, up) = operands, _SIGNS[self.function[0]]
        steps = np.arange(-len(orders), len(orders) + 1, dtype=orders.dtype)
        rows = [(steps == 0).astype(orders.dtype)]
        for _ in orders:
            rows.append((down * np.roll(rows[-1], -1) + up * np.roll(rows[-1], 1)) / 2)
        weights = np.reshape(rows[1:], (*orders.shape, -1))
        # A neighbour of no weight may be infinite.
        terms = jnp.where(weights == 0, 0, weights * self(v[..., None] + steps, x[..., None]))
        return np.ones_like(orders), jnp.sum(terms, -1)


def _side(x: Value) -> Value:
    """The slope of `abs`."""
    return jnp.where(x < 0, x.dtype.type(-1), x.dtype.type(1))


@cache
def _debye_polynomials() -> list[list[float]]:
    """The coefficients of Uₖ(p) / pᵏ in p² (DLMF 10.41.9), as far as an x from 30 needs them."""
    u, p, table = Polynomial([1.0]), Polynomial([0, 1]), []
    for k in range(17):
        table.append(u.coef[k::2].tolist())
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
    return table


@dataclass(frozen=True)
class DebyeSum(Composed):
    """`Σ Uₖ(v u) / vᵏ`, after `u d/du` has been applied to it `n` times."""

    n: int

    def expand(self, v: Value, u: Value) -> Value:
        square = (v * u) ** 2
        terms = [
            power_series(square, [c * (k + 2 * j) ** self.n for j, c in enumerate(row)])
            for k, row in enumerate(_debye_polynomials())
        ]
        return power_series(u, terms)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        if position == 0:
            return super().partial(position, out, operands, t)
        return t * (DebyeSum(self.n + 1)(*operands) / operands[1])


def _scaled_slope(
    grows: bool, v: Value, x: Value, out: Value, unscaled: Value, is_value: bool = True
) -> Value:
    """The slope of `out`, which is a scaled Iᵥ if it `grows`, and otherwise a scaled Kᵥ.

    Far out the product rule cancels, so differentiate the logarithm of DLMF 10.41.3 and 10.41.4.
    """
    near = unscaled - _side(x) * out if grows else unscaled + out

    def far() -> Value:
        # The expansions of I and K differ only in the sign of x.
        z = jnp.abs(x) if grows else -x
        stretch = jnp.sqrt(1 + (v / z) ** 2)
        u = 1 / z / stretch
        decay = (0.5 + DebyeSum(1)(v, u) / DebyeSum(0)(v, u)) * u / stretch
        return (_side(x) if grows else -1) * out * ((v / z) ** 2 / (1 + stretch) - decay)

    is_far = (jnp.abs(x) > 30) & (jnp.abs(x) > 2 * jnp.abs(v))
    return patched(near, is_far, far) if is_value else near


@cache
def _of_order(name: str) -> Function:
    """One of SciPy's quicker functions for a real x and the order 0 or 1, such as "k1e"."""
    kind, v, scaled = name[0], int(name[1]), name[2:]

    def slope(t: Value, out: Value, x: Value) -> Value:
        order = x.dtype.type(v)
        if v:
            plain = Bessel(f"{kind}v{scaled}", 1)(order, x)
        else:
            plain = (1 if kind == "i" else -1) * _of_order(f"{kind}1{scaled}")(x)
        return t * (_scaled_slope(kind == "i", order, x, out, plain) if scaled else plain)

    return from_scipy(name, slope)


def _bessel(function: str, v: Any, z: Any) -> Value:
    if operand(v).dtype.kind == "c":
        raise TypeError(f"{function}: the order must be real, not {operand(v).dtype}")
    return apply(Bessel(function), v, z)


def jv(v: Any, z: Any) -> Value:
    """The Bessel function of the first kind."""
    return _bessel("jv", v, z)


def jve(v: Any, z: Any) -> Value:
    """`exp(-|z.imag|) jv(v, z)`."""
    return _bessel("jve", v, z)


def yv(v: Any, z: Any) -> Value:
    """The Bessel function of the second kind."""
    return _bessel("yv", v, z)


def yve(v: Any, z: Any) -> Value:
    """`exp(-|z.imag|) yv(v, z)`."""
    return _bessel("yve", v, z)


def iv(v: Any, z: Any) -> Value:
    """The modified Bessel function of the first kind."""
    return _bessel("iv", v, z)


def ive(v: Any, z: Any) -> Value:
    """`exp(-|z.real|) iv(v, z)`."""
    return _bessel("ive", v, z)


def kv(v: Any, z: Any) -> Value:
    """The modified Bessel function of the second kind."""
    return _bessel("kv", v, z)


def kve(v: Any, z: Any) -> Value:
    """`exp(z) kv(v, z)`."""
    return _bessel("kve", v, z)


def i0(x: Any) -> Value:
    """`iv(0, x)`."""
    return apply(_of_order("i0"), x)


def i1(x: Any) -> Value:
    """`iv(1, x)`."""
    return apply(_of_order("i1"), x)


def i0e(x: Any) -> Value:
    """`exp(-|x|) i0(x)`. At 0 its derivatives are those from the right, like that of `abs`."""
    return apply(_of_order("i0e"), x)


def i1e(x: Any) -> Value:
    """`exp(-|x|) i1(x)`."""
    return apply(_of_order("i1e"), x)


def j0(x: Any) -> Value:
    """`jv(0, x)`."""
    return apply(_of_order("j0"), x)


def j1(x: Any) -> Value:
    """`jv(1, x)`."""
    return apply(_of_order("j1"), x)


def y0(x: Any) -> Value:
    """`yv(0, x)`."""
    return apply(_of_order("y0"), x)


def y1(x: Any) -> Value:
    """`yv(1, x)`."""
    return apply(_of_order("y1"), x)


def k0(x: Any) -> Value:
    """`kv(0, x)`."""
    return apply(_of_order("k0"), x)


def k1(x: Any) -> Value:
    """`kv(1, x)`."""
    return apply(_of_order("k1"), x)


def k0e(x: Any) -> Value:
    """`kve(0, x)`."""
    return apply(_of_order("k0e"), x)


def k1e(x: Any) -> Value:
    """`kve(1, x)`."""
    return apply(_of_order("k1e"), x)
