"""Other formulas for the few primitives whose JVP rules make a poor recurrence.

Each derivative of a power is a new primitive, so its system would grow with the order. These
formulas have the same derivatives, and rules that lead back to themselves.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from functrans.core.interpret import stage
from functrans.core.primitive import Primitive
from functrans.core.trace import adopt
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Flags, Value, Values
from functrans.lowering.scalar import INDEX, part_dtype
from functrans.primitives.linalg import unrolled
from functrans.primitives.linalg.determinants import Cofactors, Det, det, polynomial_det, slogdet
from functrans.primitives.linalg.elimination import solve
from functrans.primitives.linalg.matrices import adjoint, matmul, total
from functrans.primitives.linalg.spectral import Svd
from functrans.primitives.ordering.scattered_products import ScatterProduct
from functrans.primitives.pointwise.arithmetic import IntegerPower, floor, stop_gradient
from functrans.primitives.pointwise.elementary import (
    Composed,
    Polar,
    Power,
    PowerPartial,
    cos,
    exp,
    log,
    power,
    sin,
)
from functrans.primitives.pointwise.numbers import Sinc
from functrans.primitives.pointwise.special import Quotient
from functrans.series.bases import Basis, scan
from functrans.transforms.forward import linearize
from functrans.transforms.primitives.elementwise import Elementwise, convert
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import full, zeros
from functrans.transforms.reverse import pull_back

#: Up to this order, following the rules of powers and determinants is the cheaper way.
LOW_ORDER = 2


def rewritten(
    primitive: Primitive, basis: Basis, values: Values, varied: Flags
) -> Callable[..., Value] | None:
    """A function of the operands to use in its place, if there is a better one."""
    if isinstance(primitive, ScatterProduct) and varied[0] and varied[1]:
        return lambda x, *rest: x * primitive(full(x.shape, 1, x.dtype), *rest)
    if (order := basis.order) <= LOW_ORDER:
        return None
    match primitive:
        case IntegerPower():
            return lambda x: primitive.by_squaring(x, 1)
        case Power():
            return partial(_power, order, varied)
        case PowerPartial():
            return partial(_power_partial, primitive)
        case Polar(cosines, sines, falloff) if cosines + sines + falloff > 1:
            factors = [Polar(0, 0, 1)] * falloff + [Polar(1, 0, 0)] * cosines
            factors += [Polar(0, 1, 0)] * sines
            return lambda x, y: reduce(operator.mul, [factor(x, y) for factor in factors])
        case Quotient():
            return lambda x, y: x / (y if varied[0] else _one_if(x == 0, y))
        case Det():
            return lambda a, *_: _determinant(a)
        case Cofactors():
            return lambda a, *_: _cofactors(a)
        case Elementwise() if basis.is_stacked and not any(varied[:-1]):
            return _by_derivatives(primitive, order, [*map(adopt, values)])
    return None


class Vanishing(Composed):
    """The first operand, whose coefficients are known to be zero below the degree in the second."""

    def result_type(self, x: ArrayType, *others: ArrayType) -> ArrayType:
        return x

    def expand(self, x: Value, bound: Value) -> Value:
        return x

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return None if position else t


class ProportionalPower(Composed):
    """`x**y`, with slopes that are multiples of itself. They are NaN where `x` is 0."""

    def expand(self, x: Value, y: Value) -> Value:
        return power(x, y)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        x, y = operands
        return t * (out * log(x)) if position else t * y * out / x


vanishing, proportional_power = Vanishing(), ProportionalPower()


def _one_if(condition: Value, x: Value) -> Value:
    return select(condition, x.dtype.type(1), x)


def _real(x: Value) -> Value:
    return convert(x, part_dtype(x.dtype))


def _flat_at_zero(y: Value, x: Value, exponent: Value) -> Value:
    """`y`, which is as small as `x**exponent` where `x` is 0."""
    bound = stop_gradient(_real(exponent))
    return vanishing(y, select(x == 0, bound, bound.dtype.type(0)))


def _power(order: int, varied: Flags, x: Value, y: Value) -> Value:
    if not varied[0]:
        return select(x == 0, power(x, stop_gradient(y)), proportional_power(_one_if(x == 0, x), y))
    # Dividing by x would make poles of its zeros, and so whole powers are multiplied out.
    whole = floor(_real(y))
    is_whole = (convert(whole, y.dtype) == y) & (whole >= 0) & (whole <= order)
    whole = select(is_whole, whole, whole.dtype.type(0))
    base = x if varied[1] else _one_if(is_whole & (x == 0), x)
    result, square = proportional_power(base, y - convert(whole, y.dtype)), x
    for bit in range(order.bit_length()):
        result = result * _one_if(convert(whole, INDEX) & (1 << bit) == 0, square)
        square = square * square
    return _flat_at_zero(result, x, y)


def _power_partial(primitive: PowerPartial, x: Value, y: Value) -> Value:
    factor, exponent = primitive.factor(x, y), y - primitive.by_base
    return _flat_at_zero(
        factor * power(_one_if((factor == 0) & (x == 0), x), exponent), x, exponent
    )


def _by_derivatives(f: Elementwise, order: int, values: Values) -> Callable[..., Value] | None:
    rank, dtype = max(len(x.shape) for x in values), part_dtype(values[-1].dtype)
    orders = np.arange(1, order + 1, dtype=dtype).reshape(-1, *(1,) * rank)
    found = _of_sinc(f, orders, *values) if type(f) is Sinc else f.derivatives(orders, *values)
    return (lambda *xs: _polynomial(orders, *found, xs[-1] - values[-1])) if found else None


def _of_sinc(sinc: Sinc, orders: np.ndarray, x: Value) -> tuple[Value, Value]:
    """Its recurrence as two loops, which its own layer lacks. Each gives 0 where it is unstable."""
    last, zero = sinc.order + len(orders), x.dtype.type(0)
    count, cycle = 2 * last + 60, (sin(x), cos(x))

    def with_sine(n: Value) -> tuple[Value, Value]:
        return convert(n, orders.dtype), select(n & 1 == 0, *cycle) * convert(1 - (n & 2), x.dtype)

    def up(before: Value, n: Value) -> Tree:
        n, sine = with_sine(n)
        return (select(abs(x) < n + 1, zero, (sine - n * before) / x),) * 2

    def down(after: Value, n: Value) -> Tree:
        n, sine = with_sine(n + 1)
        return (select(abs(x) < n, (sine - x * after) / n, zero),) * 2

    far = scan(up, Sinc()(x), np.arange(1, last + 1), last)[1]
    near = scan(down, zeros(x), np.arange(1, count + 1), count, reverse=True)[1]
    return np.ones_like(orders), (far + near[:last])[sinc.order :]


def _polynomial(orders: np.ndarray, factors: Value, derivatives: Value, step: Value) -> Value:
    """Taylor's, less its constant. A term that overflows must not spoil the lower degrees."""

    def add_term(carry: Tree, row: Tree) -> Tree:
        (power, total), (order, factor, derivative) = carry, row
        power = power * step * (factor / order)
        return (power, total + vanishing(derivative * power, order)), None

    start = tuple(full(derivatives.shape[1:], x, step.dtype) for x in (1, 0))
    return scan(add_term, start, (orders, factors, derivatives), len(orders))[0][1]


def _determinant(a: Value) -> Value:
    """Only the block of the larger singular values is inverted, so `a` may be singular."""
    if unrolled.is_tiny(a):
        return polynomial_det(a)
    u, s, vh = Svd(vectors=True)(stop_gradient(a))
    turned = matmul(adjoint(u), a, adjoint(vh))
    large, small = slice(None, -4), slice(-4, None)
    block = turned[..., large, large]
    rest = turned[..., small, small] - matmul(
        turned[..., small, large], solve(block, turned[..., large, small])
    )
    sign, size = slogdet(block)
    y = det(matmul(u, vh)) * sign * convert(exp(size), a.dtype) * det(rest)
    # If that block is singular but for rounding, terms cancel past the count of the small values.
    is_small = s * np.finfo(s.dtype).eps ** 0.5 < s[..., -5:-4]
    lost = y * select(is_small[..., 0], y.dtype.type(0), y.dtype.type(np.nan))
    return y + vanishing(lost, total(convert(is_small, s.dtype)) + 1)


def _cofactors(a: Value) -> Value:
    jaxpr, consts = stage(_determinant, a)[0]
    _, linear = linearize(jaxpr, [*consts, a], [*(False for _ in consts), True], 1)
    return pull_back(linear, [full(a.shape[:-2], 1, a.dtype)])[0]
