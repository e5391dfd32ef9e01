"""How the special functions take their arguments, and how those with a formula are declared."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.numpy.operands import common_dtype, inexact_dtype, operand
from functrans.primitives.pointwise.elementary import Composed, Function
from functrans.primitives.pointwise.special import from_scipy
from functrans.transforms.primitives.elementwise import convert


def in_double(function: Callable[..., Value], *values: Any) -> Value:
    """Call `function` in double precision, and round its result to that of the arguments."""
    dtype = inexact_dtype(common_dtype(*values))
    wide = np.promote_types(dtype, np.float64)
    result = function(*(convert(operand(x, dtype), wide) for x in values))
    return convert(result, np.promote_types(dtype, "F" if result.dtype.kind == "c" else "f"))


def apply(function: Callable[..., Value], *values: Any) -> Value:
    """SciPy's own loops work in double precision anyway, so their derivatives may as well."""
    if not (isinstance(function, Function) and function.inlined):
        return in_double(function, *values)
    dtype = inexact_dtype(common_dtype(*values))
    return function(*(operand(x, dtype) for x in values))


def patched(usual: Value, where: Value, instead: Callable[[], Value]) -> Value:
    """`usual`, or `instead()` at `where`. That is not called if it is known not to be needed."""
    if type(where) is not Tracer and not where.any():
        return usual
    return jnp.where(where, instead(), usual)


class Formula(Composed):
    """A primitive with the value `formula(*operands)`, and `partials` like a `Function`'s."""

    def __init__(
        self,
        name: str,
        formula: Callable[..., Value],
        *partials: Callable[..., Value] | None,
        kinds: str = "f",
    ) -> None:
        self._name, self.formula, self.partials, self.kinds = name, formula, partials, kinds

    @property
    def name(self) -> str:
        return self._name

    def expand(self, *operands: Value) -> Value:
        return self.formula(*operands)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        rule = self.partials[position]
        return rule(t, out, *operands) if rule else super().partial(position, out, operands, t)


def mended(
    name: str,
    *partials: Callable[..., Value] | None,
    fails: Callable[..., Value],
    instead: Callable[..., Value],
) -> Formula:
    """One of SciPy's functions, with the value `instead` for the arguments where it `fails`."""
    function = from_scipy(name, *partials)
    formula = lambda *xs: patched(function(*xs), fails(*xs), lambda: instead(*xs))
    return Formula(name, formula, *partials)
