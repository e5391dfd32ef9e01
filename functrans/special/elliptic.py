"""The complete elliptic integrals, which are `π/2 hyp2f1(±1/2, 1/2, 1, m)`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.primitives.pointwise.elementary import Composed, Function
from functrans.primitives.pointwise.special import from_scipy
from functrans.special.hypergeometric import unchecked_hyp2f1
from functrans.special.operands import apply

__all__ = ["ellipe", "ellipk"]


@dataclass(frozen=True)
class EllipticSlope(Composed):
    """The `n`th derivative of K if `a` is 1/2, and of E if it is -1/2."""

    a: float
    n: int
    kinds = "f"

    def expand(self, m: Value) -> Value:
        a, n, k, e = self.a, self.n, _ellipk(m), _ellipe(m)
        before, far = (k, (e / (1 - m) - k) / m / 2) if a > 0 else (e, (e - k) / m / 2)
        for j in range(n - 1):
            # The hypergeometric equation, differentiated j times.
            total = (a + j) * (0.5 + j) * before - (1 + j - (a + 1.5 + 2 * j) * m) * far
            before, far = far, total / m / (1 - m)
        # Those forms are 0 / 0 at 0, around which the series converges quickly.
        is_near = (m > -2) & (m < 0.7)
        factor = math.pi / 2 * math.prod((a + j) * (0.5 + j) / (1 + j) for j in range(n))
        parameters = map(m.dtype.type, (a + n, 0.5 + n, 1 + n))
        near = factor * unchecked_hyp2f1(*parameters, jnp.where(is_near, m, 0))
        return jnp.where(is_near, near, far)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        return t * EllipticSlope(self.a, self.n + 1)(*operands)


_ellipk: Function = from_scipy("ellipk", lambda t, out, m: t * EllipticSlope(0.5, 1)(m))
_ellipe: Function = from_scipy("ellipe", lambda t, out, m: t * EllipticSlope(-0.5, 1)(m))


def ellipk(m: Any) -> Value:
    """The complete elliptic integral of the first kind, of the parameter `m = k²`."""
    return apply(_ellipk, m)


def ellipe(m: Any) -> Value:
    """The complete elliptic integral of the second kind, of the parameter `m = k²`."""
    return apply(_ellipe, m)
