"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from functrans.api.control.loops import scan
from functrans.api.custom import custom_jvp
from functrans.core.trace import adopt
from functrans.core.types import Value, broadcast_shapes
from functrans.lowering.scalar import BOOL
from functrans.numpy import reductions, ufuncs
from functrans.numpy.linalg import eigvals, inv, lstsq
from functrans.numpy.manipulation import concatenate
from functrans.numpy.mathematics import isfinite
from functrans.numpy.matrices import vander
from functrans.numpy.operands import common_dtype, known, operand, owned
from functrans.numpy.products import matmul, outer
from functrans.numpy.rows import flat, floating, quiet
from functrans.numpy.searching import take
from functrans.numpy.signals import convolve
from functrans.numpy.sorting import argsort
from functrans.primitives.movement.counting import Iota
from functrans.primitives.movement.layout import shift
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import broadcast_to, full, reshape, with_rank

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval",
    "roots",
]  # fmt: skip

#: Loops over more coefficients than this are compiled as loops, not written out.
_WRITTEN_OUT = 64


def _coefficients(name: str, p: Any) -> Value:
    if (p := owned(p)).ndim > 1:
        raise ValueError(f"{name}: coefficients must be a vector, not of the shape {p.shape}")
    return with_rank(p, 1)


def _fold(step: Any, state: Value, items: Value, unroll: int = 1) -> Value:
    if len(items) > _WRITTEN_OUT:
        return scan(lambda state, item: (step(state, item), None), state, items, unroll=unroll)[0]
    for item in items:
        state = step(state, item)
    return state


def _leading_zeros(name: str, p: Value) -> int:
    """How many there are, short of the last coefficient."""
    return int(np.argmax([*known(name, convert(p[:-1], BOOL)), True]))


def _aligned(a1: Any, a2: Any) -> list[Value]:
    both = [with_rank(x, x.ndim or 1) for x in (owned(a1), owned(a2))]
    length = max(map(len, both))
    return [concatenate([full((length - len(x), *x.shape[1:]), 0, x.dtype), x]) for x in both]


def polyadd(a1: Any, a2: Any) -> Value:
    return ufuncs.add(*_aligned(a1, a2))


def polysub(a1: Any, a2: Any) -> Value:
    return ufuncs.subtract(*_aligned(a1, a2))


def polymul(a1: Any, a2: Any, *, trim_leading_zeros: bool = False) -> Value:
    both = [_coefficients("polymul", x) for x in (a1, a2)]
    if trim_leading_zeros:
        both = [p[_leading_zeros("trim_leading_zeros=True", p) :] for p in both]
    return convolve(*(p if p.size else p.dtype.type(0) for p in both))


@quiet
def polydiv(u: Any, v: Any, *, trim_leading_zeros: bool = False) -> tuple[Value, Value]:
    """The quotient and the remainder, which is as long as `u` unless it is trimmed."""
    dtype = floating(common_dtype(operand(u), operand(v)))
    u, v = (convert(_coefficients("polydiv", x), dtype) for x in (u, v))
    if not v.size:
        raise ValueError("polydiv: the divisor has no coefficients")
    steps = max(u.size - v.size + 1, 0)

    def step(work: Value, k: Value) -> Value:
        # As in synthetic division, each term of the quotient takes the place that it has cleared.
        term = work[k] / v[0]
        return work.at[k + 1 + np.arange(v.size - 1)].add(-term * v[1:]).at[k].set(term)

    work = _fold(step, u, Iota(steps)())
    # Only a finite term clears its place.
    cleared = ufuncs.pick(isfinite(work[:steps] * v[0]), 0, dtype.type(np.nan))
    remainder = concatenate([cleared, work[steps:]])
    if trim_leading_zeros:
        significant = ~(abs(remainder) <= 1e-8)  # NumPy's tolerance.
        remainder = remainder[_leading_zeros("trim_leading_zeros=True", significant) :]
    return work[:steps] if steps else adopt(full([1], 0, dtype)), remainder


def _order(name: str, m: int) -> int:
    if (m := operator.index(m)) < 0:
        raise ValueError(f"{name}: the order {m} is negative")
    return m


def polyder(p: Any, m: int = 1) -> Value:
    p = _coefficients("polyder", p)
    for _ in range(_order("polyder", m)):
        p = ufuncs.multiply(p[:-1], np.arange(p.size - 1, 0, -1))
    return p


def polyint(p: Any, m: int = 1, k: Any = None) -> Value:
    p, m, k = _coefficients("polyint", p), _order("polyint", m), flat(0.0 if k is None else k)
    if k.size != 1 and k.size < m:
        raise ValueError(f"polyint: {m} integrals need 1 or {m} constants, not {k.size}")
    for j in range(m):
        p = concatenate([ufuncs.divide(p, np.arange(p.size, 0, -1)), k[j % k.size, None]])
    return p


@quiet
def polyval(p: Any, x: Any, *, unroll: int = 16) -> Value:
    dtype = common_dtype(operand(p), operand(x))
    p, x = owned(p, dtype), owned(x, dtype)
    shape = broadcast_shapes("polyval", p.shape[1:], x.shape)
    if not len(p):
        return adopt(full(shape, 0, dtype))
    # Not from zero, which an infinite `x` would turn into NaN.
    return _fold(lambda total, c: total * x + c, broadcast_to(p[0], shape), p[1:], unroll)


@quiet
def poly(seq_of_zeros: Any) -> Value:
    """The monic polynomial with these roots, or the characteristic one of a square matrix."""
    given = owned(seq_of_zeros, floating(operand(seq_of_zeros).dtype))
    if given.ndim == 2 and given.shape[0] == given.shape[1] > 0:
        return convert(poly(eigvals(given)), given.dtype)
    zeros = _coefficients("poly", given)
    if not zeros.size:
        return owned(1.0)
    one = owned(np.eye(1, zeros.size + 1)[0], zeros.dtype)
    return _fold(lambda p, root: p - root * shift(p, 0, False, 0), one, zeros)


@partial(custom_jvp, nondiff_argnums=(1,))
@quiet
def _roots(p: Value, skipped: int) -> Value:
    p, degree = owned(p)[skipped:], p.size - skipped - 1
    # Any further leading zeros go to the end, where each adds a root of exactly zero.
    places, missing = Iota(degree + 1)(), reductions.argmax(p != 0)
    p = take(p, places + missing, mode="wrap")
    first = ufuncs.pick(p[0] == 0, 0, -p[1:] / p[0])
    found = eigvals(concatenate([first[None], np.eye(degree - 1, degree, dtype=p.dtype)]))
    found = take(found, argsort(found == 0))
    exists = (places[:-1] < degree - missing) & (p[0] != 0)
    return ufuncs.pick(exists, found, complex(np.nan, np.nan))


@_roots.defjvp
def _roots_jvp(skipped: int, primals: Any, tangents: Any) -> tuple[Value, Value]:
    # From p(root) = 0, which also gives the slopes in the coefficients that were skipped.
    (p,), (dp,) = primals, tangents
    found = _roots(p, skipped)
    slopes = convert(polyval(polyder(p), found), found.dtype)
    return found, ufuncs.divide(polyval(dp, found), -slopes)


def roots(p: Any, *, strip_zeros: bool = True) -> Value:
    """Always complex. Under `jit` pass `strip_zeros=False`: each leading zero then gives a NaN."""
    p = _coefficients("roots", p)
    p = convert(p, floating(p.dtype))
    skipped = _leading_zeros("roots with strip_zeros=True", p) if strip_zeros else 0
    if p.size - skipped < 2:
        return owned([], np.promote_types(p.dtype, np.complex64))
    return _roots(p, skipped)


@quiet
def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    x, y = (owned(z, floating(operand(z).dtype)) for z in (x, y))
    terms = _order("polyfit", deg) + 1
    if x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(y) != x.size:
        raise TypeError(f"polyfit: x of shape {x.shape} does not fit y of shape {y.shape}")
    rcond = x.size * np.finfo(x.dtype).eps if rcond is None else rcond
    powers = vander(convert(x, np.promote_types(x.dtype, float)), terms)
    column = lambda vector: reshape(vector, (vector.size, *[1] * (y.ndim - 1)))
    if w is not None:
        if (w := owned(w)).shape != x.shape:
            raise TypeError(f"polyfit: w of shape {w.shape} does not fit x of shape {x.shape}")
        powers, y = powers * w[:, None], y * column(w)
    # Columns of one length make the problem far better conditioned.
    scales = ufuncs.sqrt(reductions.sum(ufuncs.real(powers * ufuncs.conj(powers)), 0))
    powers = powers / scales
    solution, residuals, rank, singular_values = lstsq(powers, y, rcond)
    coefficients = solution / column(scales)
    if full:
        return coefficients, residuals, rank, singular_values, owned(rcond)
    if not cov:
        return coefficients
    spread = inv(matmul(ufuncs.conj(powers).T, powers)) / outer(scales, scales)
    spread = spread if y.ndim == 1 else spread[:, :, None]
    if cov == "unscaled":
        return coefficients, spread
    if x.size <= terms:
        raise ValueError(f"polyfit: scaling the covariance needs more than {terms} points")
    return coefficients, spread * residuals / (x.size - terms)
