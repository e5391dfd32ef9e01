"""Elementary functions as branch-free scalar expressions, for float32 and float64.

They use no table, one or two divisions, and nothing that AVX2 would do lane by lane. Functions
that are often wanted together (tanh and sech2, sin and cos) begin with the same instructions,
which the compiler merges. tests/compiler/test_maths.py holds the bound on each one's error.
"""

from collections.abc import Callable

from functrans.compiler.emit.maths import (
    exponential,
    gamma,
    gaussian,
    logarithm,
    powers,
    trigonometric,
)
from functrans.lowering.scalar import Expr

__all__ = ["FUNCTIONS"]

#: By NumPy's name, where it has one.
FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "logistic": exponential.logistic,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "sech2": exponential.sech2,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "arcsinh": logarithm.arcsinh,
    "arccosh": logarithm.arccosh,
    "arctanh": logarithm.arctanh,
    "power": powers.power,
    "cbrt": powers.cbrt,
    "hypot": powers.hypot,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "arcsin": trigonometric.arcsin,
    "arccos": trigonometric.arccos,
    "arctan": trigonometric.arctan,
    "arctan2": trigonometric.arctan2,
    "erf": gaussian.erf,
    "erfc": gaussian.erfc,
    "erfinv": gaussian.erfinv,
    "ndtri": gaussian.ndtri,
    "gammaln": gamma.gammaln,
    "digamma": gamma.digamma,
}
