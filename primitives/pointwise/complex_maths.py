"""The complex functions that are common enough, in waves and impedances, to be vectorised."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from functrans.lowering.scalar import Expr, Pair, fma, maths, select


def exp(z: Pair) -> Pair:
    # In two factors, since the magnitude may overflow where a part does not.
    is_large = z.real > 64
    factor = maths("exp", select(is_large, z.real * 0.5, z.real))
    other = select(is_large, factor, 1)
    real, imaginary = (factor * maths(f, z.imag) * other for f in ("cos", "sin"))
    vanishes, is_lost = z.real.eq(-np.inf) & real.ne(real), z.real.eq(np.inf) & real.ne(real)
    real = select(vanishes, 0, select(is_lost, z.real, real))
    return Pair(real, select(z.imag.eq(0), z.imag, select(vanishes, 0, imaginary)))


def _rescaled(z: Pair, of_scale: Callable[[float], float]) -> tuple[Expr, Expr, Expr]:
    """|real| and |z| times a scale at which neither overflows or is denormal, and `of_scale`."""
    x, y, info = abs(z.real), abs(z.imag), np.finfo(z.real.dtype)
    is_huge, is_tiny = x + y > float(info.max) / 4, x + y < float(info.tiny / info.eps)

    def by_size(f: Callable[[float], float]) -> Expr:
        return select(is_huge, f(0.25), select(is_tiny, x.like(f(2.0**64)), f(1.0)))

    scale = by_size(float)
    return x * scale, maths("hypot", x * scale, y * scale), by_size(of_scale)


def sqrt(z: Pair) -> Pair:
    x, radius, undo = _rescaled(z, lambda scale: scale**-0.5)
    y = abs(z.imag)
    larger = select(y.eq(np.inf), y, ((x + radius) * 0.5).unary("sqrt") * undo)
    smaller = select(y.eq(np.inf) | larger.eq(0), y, y / (2 * larger))
    is_left = z.real < 0
    return Pair(select(is_left, smaller, larger), select(is_left, larger, smaller).copysign(z.imag))


def log(z: Pair) -> Pair:
    _, radius, offset = _rescaled(z, math.log)
    is_steep = abs(z.imag) > abs(z.real)
    a, b = select(is_steep, z.imag, z.real), select(is_steep, z.real, z.imag)
    # Near the unit circle the radius rounds away what its logarithm is made of.
    excess = (a * a - 1 + b * b) + (fma(a, a, -(a * a)) + fma(b, b, -(b * b)))
    is_near = (radius > 0.7) & (radius < 1.5)
    real = select(is_near, 0.5 * maths("log1p", excess), maths("log", radius) - offset)
    return Pair(real, maths("arctan2", z.imag, z.real))
