"""Internal: makes a distribution's public functions from the formulas for its standard form.

Location, scale, the support and invalid parameters are handled here once, as SciPy does.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.eager.repeats import compile_repeats
from functrans.core.types import Value
from functrans.numpy.operands import inexact
from functrans.special.operands import in_double

#: `(z, *shapes)`, where z is the standardised point, or a probability.
Formula = Callable[..., Value]

#: Each function's summary, and its values below and above the support.
_FUNCTIONS = {
    "logpdf": ("The logarithm of the density.", -jnp.inf, -jnp.inf),
    "pdf": ("The density.", 0, 0),
    "logpmf": ("The logarithm of the probability.", -jnp.inf, -jnp.inf),
    "pmf": ("The probability.", 0, 0),
    "cdf": ("The probability of at most this value.", 0, 1),
    "sf": ("The probability of more than this value.", 1, 0),
    "logcdf": ("The logarithm of `cdf`.", -jnp.inf, 0),
    "logsf": ("The logarithm of `sf`.", 0, -jnp.inf),
    "ppf": ("The inverse of `cdf`.", jnp.nan, jnp.nan),
    "isf": ("The inverse of `sf`.", jnp.nan, jnp.nan),
}


def floats(*values: Any) -> list[Value]:
    """In one floating dtype, which is float64 if all are integers."""
    return inexact(*values, 0.0)[:-1]


def nan_unless(valid: Value, x: Value) -> Value:
    """A factor rather than a selection, so that the derivatives are NaN as well."""
    return x * jnp.where(valid, x.dtype.type(1), x.dtype.type(jnp.nan))


def namespace(name: str, doc: str, **functions: Callable[..., Value]) -> Any:
    """A module of this package, so that `from functrans.scipy.stats.norm import cdf` works."""
    module = ModuleType(f"{__package__}.{name}", doc)
    # Both sides of each selection are computed, so NumPy's warnings would be about nothing.
    functions = {key: np.errstate(all="ignore")(function) for key, function in functions.items()}
    for key, function in functions.items():
        function.__module__, function.__name__, function.__qualname__ = module.__name__, key, key
    vars(module).update(functions, __all__=sorted(functions))
    sys.modules[module.__name__] = module
    compile_repeats(module.__name__)
    return module


def _public(kind: str, body: Formula, required: Sequence[str], **defaults: int) -> Formula:
    anyhow = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(name, anyhow) for name in required]
        + [inspect.Parameter(name, anyhow, default=value) for name, value in defaults.items()]
    )

    def function(*args: Any, **kwargs: Any) -> Value:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = floats(*bound.args)
        # The formulas with a shape have terms that are far larger than their sum.
        return in_double(body, *values) if len(required) > 1 else body(*values)

    vars(function)["__signature__"], function.__doc__ = signature, _FUNCTIONS[kind][0]
    return function


def _log_of(tail: Formula, other: Formula) -> Formula:
    def formula(*args: Value) -> Value:
        p = tail(*args)
        return jnp.where(p < 0.5, jnp.log(p), jnp.log1p(-other(*args)))

    return formula


def _completed(formulas: dict[str, Formula], density: str) -> dict[str, Formula]:
    derived = {density: lambda *args: jnp.exp(formulas[f"log{density}"](*args))}
    if "cdf" in formulas:
        cdf, sf = formulas["cdf"], formulas["sf"]
        derived |= {"logcdf": _log_of(cdf, sf), "logsf": _log_of(sf, cdf)}
    return derived | formulas


def _all_positive(*shapes: Value) -> Value:
    return reduce(jnp.logical_and, [x > 0 for x in shapes], True)


def continuous(
    name: str,
    doc: str,
    shapes: str = "",
    *,
    support: Callable[..., tuple[Any, Any]] | None = None,
    valid: Formula = _all_positive,
    probability: str = "q",
    **formulas: Formula,
) -> Any:
    """`support` gives the ends of the range of z. `probability` names the argument of `ppf`."""

    def function(kind: str, formula: Formula) -> Formula:
        inverse, density = kind in ("ppf", "isf"), kind.endswith("pdf")

        def body(x: Value, *parameters: Value) -> Value:
            *shapes, loc, scale = parameters
            scale = nan_unless(valid(*shapes) & (scale > 0), scale)
            if inverse:
                return loc + scale * nan_unless((x >= 0) & (x <= 1), formula(x, *shapes))
            z = jnp.where(jnp.isinf(x) & (scale > 0), x - loc, (x - loc) / scale)
            result = formula(z, *shapes)
            if density:
                result = result / scale if kind == "pdf" else result - jnp.log(scale)
            if support is None:
                return result
            low, high = support(*shapes)
            _, below, above = _FUNCTIONS[kind]
            result = jnp.where(z < low, below, result)
            result = jnp.where((z > high) | (z == jnp.inf), above, result)
            return nan_unless(z == z, result)

        first = probability if inverse else "x"
        return _public(kind, body, [first, *shapes.split()], loc=0, scale=1)

    completed = _completed(formulas, "pdf")
    return namespace(name, doc, **{kind: function(kind, f) for kind, f in completed.items()})


def discrete(
    name: str,
    doc: str,
    shapes: str,
    *,
    support: Callable[..., tuple[Any, Any]],
    valid: Formula,
    **formulas: Formula,
) -> Any:
    """`support` gives the least and the greatest value."""

    def function(kind: str, formula: Formula) -> Formula:
        def body(k: Value, *parameters: Value) -> Value:
            *shapes, loc = parameters
            if kind == "ppf":
                return nan_unless(valid(*shapes) & (k >= 0) & (k <= 1), formula(k, *shapes) + loc)
            k, (low, high), (_, below, above) = k - loc, support(*shapes), _FUNCTIONS[kind]
            whole = jnp.floor(k)
            if kind.endswith("pmf"):
                before, after = (k < low) | (whole < k), (k > high) | (k == jnp.inf)
            else:
                before, after = k < low, k >= high
            result = jnp.where(before, below, jnp.where(after, above, formula(whole, *shapes)))
            return nan_unless(valid(*shapes) & (k == k), result)

        return _public(kind, body, ["q" if kind == "ppf" else "k", *shapes.split()], loc=0)

    completed = _completed(formulas, "pmf")
    return namespace(name, doc, **{kind: function(kind, f) for kind, f in completed.items()})
