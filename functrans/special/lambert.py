"""Lambert's W function."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.core.types import Value
from functrans.lowering import scalar
from functrans.lowering.scalar import Element, Pair
from functrans.numpy.operands import inexact, operand
from functrans.primitives.pointwise.special import UFUNCS
from functrans.transforms.primitives.elementwise import Elementwise, convert

__all__ = ["lambertw"]

_PATH, _BRANCH = f"{UFUNCS}._lambertw", np.dtype("long")
#: Halley's iteration triples the digits, so the step after one this small is exact.
_TOLERANCE = 1e-8


class LambertW(Elementwise):
    """Of `z` and the number of a branch, which is complex like it."""

    kinds = "c"
    cost = 400

    def evaluate(self, z: np.ndarray, k: np.ndarray) -> np.ndarray:
        return pkgutil.resolve_name(_PATH)(z, k.real.astype(_BRANCH), _TOLERANCE)

    def element(self, z: Pair, k: Pair) -> Element:
        tolerance = scalar.constant(_TOLERANCE, scalar.part_dtype(z.dtype))
        return scalar.ufunc(_PATH, [z, scalar.convert(k, _BRANCH), tolerance], z.dtype)

    def partial(self, position: int, out: Value, operands: Sequence[Value], t: Value) -> Value:
        # Unlike W / (z (1 + W)), this is regular at 0.
        return t * (jnp.exp(-out) / (1 + out))


def lambertw(z: Any, k: Any = 0, tol: Any = 1e-8) -> Value:
    """The `w` on branch `k` with `w exp(w) = z`, to full precision, which meets any `tol`.

    It is complex, as SciPy's is. Take `.real` on branch 0 from -1/e up, and on -1 from there to 0.
    """
    if (k := operand(k)).dtype.kind not in "iu":
        raise TypeError(f"lambertw: the branch must be an integer, not {k.dtype}")
    (z,), wide = inexact(z), np.dtype(complex)
    return convert(LambertW()(convert(z, wide), convert(k, wide)), np.promote_types(z.dtype, "F"))
