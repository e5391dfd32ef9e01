"""Derive the polynomials of `functrans.compiler.emit.maths`, and rewrite its coefficients.py.

Each is a weighted least-squares fit at Chebyshev nodes, which is close to minimax, and is the
shortest that meets its tolerance once its coefficients are rounded to the dtype.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np

OUTPUT = Path(__file__).parents[1] / "functrans/compiler/emit/maths/coefficients.py"
NODES = 300
mp.mp.dps = 120
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


class Fit(NamedTuple):
    """The polynomial P in `exact(x) = head(x) + factor(x) P(variable(x))`."""

    formula: str
    exact: Callable
    head: Callable
    factor: Callable
    variable: Callable
    start: float
    stop: float
    #: The largest error, in units of the dtype's epsilon.
    tolerance: float = 0.1
    #: What the error is relative to, where that is not `exact`.
    size: Callable | None = None


def odd(formula: str, exact: Callable, stop: float, tolerance: float = 0.1) -> Fit:
    return Fit(formula, exact, lambda x: x, lambda x: x**3, lambda x: x**2, 0, stop, tolerance)


def erfinv_ratio(w: mp.mpf) -> mp.mpf:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def stirling_remainder(u: mp.mpf) -> mp.mpf:
    x = 1 / u
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def fits(dtype: type) -> dict[str, Fit]:
    double = dtype is np.float64
    same, zero, one = (lambda x: x), (lambda x: 0), (lambda x: 1)
    square = lambda x: x**2
    eps = float(np.finfo(dtype).eps)
    return {
        "EXP": Fit("expm1(r) = r + r² P(r)", mp.expm1, same, square, same, -0.347, 0.347, 0.2),
        "COTH": Fit(
            "r coth(r) = 1 + r² P(r²)", lambda r: r * mp.coth(r), one, square, square, 0, 0.174
        ),
        "LOG": odd("arctanh(s) = s + s³ P(s²)", mp.atanh, 0.1716),
        # `power` multiplies this one's error by the largest exponent.
        "PRECISE_LOG": Fit(
            "arctanh(s) = s + s³/3 + s⁵ P(s²)",
            *(mp.atanh, lambda s: s + s**3 / 3, lambda s: s**5, square, 0, 0.1716),
            tolerance=0.1 / np.finfo(dtype).maxexp,
        ),
        "ARCTANH": odd("arctanh(s) = s + s³ P(s²), on a wider range", mp.atanh, 0.201, 0.2),
        "SIN": odd("sin(r) = r + r³ P(r²)", mp.sin, 0.795),
        "COS": Fit("cos(r) = 1 + r² P(r²)", mp.cos, one, square, square, 0, 0.795, tolerance=0.05),
        "ARCTAN": odd("arctan(q) = q + q³ P(q²)", mp.atan, 1, 0.3)._replace(
            # Tighter towards 1, where π/2 - arctan(q) has no larger ULP to hide the error in.
            size=lambda q: mp.atan(q) * (1 - 0.9 * q**64)
        ),
        "ARCSIN": odd("arcsin(s) = s + s³ P(s²)", mp.asin, 0.5, 0.2),
        "CBRT": Fit(
            "cbrt(1 + f) = P(f), to a third of the digits",
            *(lambda f: mp.cbrt(1 + f), zero, one, same, -0.293, 0.415),
            tolerance=(0.02 * eps) ** (1 / 3) / eps,
        ),
        "ERF": Fit(
            "-log(erfc(a)) = a + a P(a)",
            *(lambda a: -mp.log(mp.erfc(a)), same, same, same, 0, 6 if double else 4),
            tolerance=0.4,
            # An error here shrinks by this much on its way into erf.
            size=lambda a: min(mp.erf(a) / mp.erfc(a), 0.1 / eps),
        ),
        "ERFC": Fit(
            "(a + 1/2) exp(a²) erfc(a) = 1/2 + P((a - 4) / (a + 4))",
            lambda a: (a + 0.5) * mp.exp(a**2) * mp.erfc(a),
            *(lambda a: 0.5, one, lambda a: (a - 4) / (a + 4), 0, 27.5 if double else 10.5),
            tolerance=0.3,
        ),
        "ERFINV": Fit(
            "erfinv(x) / x = √π/2 + w P(w - 3), with w = -log(1 - x²) below 7",
            *(erfinv_ratio, lambda w: float(dtype(mp.sqrt(mp.pi) / 2)), same, lambda w: w - 3),
            *(0, 7),
            tolerance=0.5,
        ),
        "ERFINV_TAIL": Fit(
            "erfinv(x) / x = √w + P(√w - 4), for the larger w",
            *(erfinv_ratio, mp.sqrt, one, lambda w: mp.sqrt(w) - 4, 7, 36.1 if double else 16),
            tolerance=0.3,
        ),
        "LOG_GAMMA": Fit(
            "log Γ(2 + z) = z (z + 1) P(z + 1/4)",
            *(lambda z: mp.loggamma(2 + z), zero, lambda z: z * (z + 1), lambda z: z + 0.25),
            *(-1, 0.5),
            tolerance=0.5,
        ),
        "STIRLING": Fit(
            "log Γ(x) = (x - 1/2) log(x) - x + log(2π) / 2 + u P(u²), with u = 1 / x",
            *(stirling_remainder, zero, same, square, 0, 1 / 3.5),
            size=one,
        ),
        "DIGAMMA": Fit(
            "ψ(x) = (x - root) P(x - 5/4) / (x (x + 1))",
            *(mp.digamma, zero, lambda x: (x - DIGAMMA_ROOT) / (x * (x + 1)), lambda x: x - 1.25),
            *(0, 2.5),
            tolerance=0.5,
        ),
        "DIGAMMA_TAIL": Fit(
            "ψ(x) = log(x) + u P(u), with u = 1 / x",
            *(lambda u: mp.digamma(1 / u), lambda u: -mp.log(u), same, same, 0, 1 / 2.5),
        ),
    }


def nodes(fit: Fit) -> list:
    """The points that `fit.variable`, which increases, takes to Chebyshev nodes."""
    low, high = fit.variable(mp.mpf(fit.start)), fit.variable(mp.mpf(fit.stop))
    points = []
    for i in range(NODES):
        target = low + (high - low) * mp.sinpi(mp.mpf(i + 0.5) / (2 * NODES)) ** 2
        left, right = fit.start, fit.stop
        for _ in range(40):
            middle = (left + right) / 2
            left, right = (middle, right) if fit.variable(middle) < target else (left, middle)
        points.append(mp.mpf(middle))
    return points


def solve(fit: Fit, dtype: type) -> tuple[list, float]:
    """The coefficients, constant term first, and their largest error in epsilons."""
    points = nodes(fit)
    sizes = [(fit.size or fit.exact)(x) for x in points]
    wanted = [(fit.exact(x) - fit.head(x)) / size for x, size in zip(points, sizes)]
    columns = [[fit.factor(x) / size for x, size in zip(points, sizes)]]
    variables = [fit.variable(x) for x in points]
    for length in itertools.count(1):
        gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
        coefficients, residual = [], wanted
        # Round one coefficient at a time, so that the later ones make up for its rounding.
        for i in range(length):
            best = mp.lu_solve(gram[i:, i:], [mp.fdot(c, residual) for c in columns[i:]])
            coefficients.append(dtype(float(best[0])))
            residual = [r - float(coefficients[-1]) * c for r, c in zip(residual, columns[i])]
        error = float(max(map(abs, residual))) / float(np.finfo(dtype).eps)
        if error <= fit.tolerance:
            return coefficients, error
        if length == 30:
            break
        columns.append([c * v for c, v in zip(columns[-1], variables)])
    raise ArithmeticError(f"{fit.formula} is still {error:.2g} epsilons out in {dtype.__name__}")


def main() -> None:
    lines = [
        '"""Polynomials by itemsize, constant term first. Written by tools/fit_polynomials.py."""',
        "",
        "# fmt: off",
    ]
    for name, fit in fits(np.float64).items():
        lines += ["", f"# {fit.formula}", f"{name} = {{"]
        for dtype in (np.float32, np.float64):
            coefficients, error = solve(fits(dtype)[name], dtype)
            print(f"{name} {dtype.__name__}: {len(coefficients)} terms, {error:.2g} epsilons")
            row = f"{dtype().itemsize}: ({', '.join(map(str, coefficients))}),"
            lines += textwrap.wrap(row, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        lines.append("}")
    OUTPUT.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
