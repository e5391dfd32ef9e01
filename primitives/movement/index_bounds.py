"""Bounds on an integer, from the equations that made it and the counters of the loops around it.

An index such as `clip(i, 0, n - 1)` or `(i + 1) % n` cannot be out of range, so needs no check.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from functrans.core.primitive import Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import Value
from functrans.primitives.movement.counting import Iota
from functrans.primitives.movement.layout import Slice
from functrans.primitives.pointwise import arithmetic, division
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import Convert
from functrans.transforms.primitives.reshaping import Broadcast, Reshape, Transpose

#: The least and the greatest value.
Bounds: TypeAlias = tuple[int, int]

#: How many equations back to look. Every index pays for the look, so it is short.
_DEPTH = 6


def _of_product(x: Bounds, y: Bounds) -> Bounds:
    corners = [a * b for a in x for b in y]
    return min(corners), max(corners)


_RULES: dict[Primitive, Callable[[Bounds, Bounds], Bounds | None]] = {
    masks.add: lambda x, y: (x[0] + y[0], x[1] + y[1]),
    arithmetic.subtract: lambda x, y: (x[0] - y[1], x[1] - y[0]),
    arithmetic.multiply: _of_product,
    arithmetic.maximum: lambda x, y: (max(x[0], y[0]), max(x[1], y[1])),
    arithmetic.minimum: lambda x, y: (min(x[0], y[0]), min(x[1], y[1])),
    division.remainder: lambda x, y: (0, y[1] - 1) if y[0] > 0 else None,
}


def known_bounds(x: Value, depth: int = _DEPTH) -> Bounds:
    """Of a traced integer array, or of an integer."""
    if (number := x.variable.literal if type(x) is Tracer else x) is not None:
        return int(number), int(number)
    if type(outer := x.recorder.captured_as(x.variable)) is Tracer:
        return known_bounds(outer, depth)
    found, limits = x.recorder.counters.get(x.variable), np.iinfo(x.dtype)
    if depth and (eqn := x.producer) and all(var.dtype.kind in "iu" for var in eqn.invars):
        operands = (known_bounds(Tracer(x.recorder, var), depth - 1) for var in eqn.invars)
        if isinstance(eqn.primitive, Iota):
            found = 0, eqn.primitive.size - 1
        elif isinstance(eqn.primitive, Broadcast | Convert | Reshape | Slice | Transpose):
            found = next(operands)
        elif rule := _RULES.get(eqn.primitive):
            found = rule(*operands)
    # What may overflow may be anything.
    fits = found and limits.min <= found[0] and found[1] <= limits.max
    return found if found and fits else (limits.min, limits.max)
