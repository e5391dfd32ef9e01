"""Special functions. SciPy evaluates them, and is imported only then."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from functrans.core.types import Value
from functrans.primitives.elementary import Function, exp

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def from_scipy(name: str, *partials: Callable[..., Value] | None, **options: Any) -> Function:
    # SciPy's public names are wrappers, without native loops, if SCIPY_ARRAY_API is set.
    return Function(f"scipy.special._ufuncs.{name}", *partials, **{"kinds": "f", **options})


erf = from_scipy("erf", lambda t, out, x: t * (_ERF_SLOPE * exp(-x * x)), kinds="fc", inlined="erf")
erfc = from_scipy(
    "erfc", lambda t, out, x: t * (-_ERF_SLOPE * exp(-x * x)), kinds="fc", inlined="erfc", cost=50
)
erfinv = from_scipy("erfinv", lambda t, out, x: t * (exp(out * out) / _ERF_SLOPE))

hurwitz_zeta: Function = from_scipy(
    "_zeta", None, lambda t, out, s, q: t * (-s * hurwitz_zeta(s + 1, q))
)
digamma = from_scipy("psi", lambda t, out, x: t * hurwitz_zeta(x.dtype.type(2), x))
gammaln = from_scipy("gammaln", lambda t, out, x: t * digamma(x))
