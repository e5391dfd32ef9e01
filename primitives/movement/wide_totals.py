"""A scatter-add that keeps its running totals in a wider dtype than the array's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from functrans.core.types import Value
from functrans.lowering.scalar import INDEX
from functrans.primitives.movement.counting import Iota
from functrans.transforms.primitives.elementwise import Convert, convert
from functrans.transforms.primitives.reshaping import Stored, full, reshape

if TYPE_CHECKING:
    from functrans.primitives.movement.indexing import Gather, Scatter


class TotalsCast(Convert):
    """Running totals, to or from the wider dtype."""

    casts_totals = True


def added(
    wide: np.dtype,
    scatter: Scatter,
    gather: Gather,
    x: Value,
    updates: Value,
    starts: Sequence[Value],
) -> Value:
    """`scatter(x, updates, *starts)`, at a cost that follows the updates however large `x` is."""
    window = scatter.window(x.shape)
    batch = updates.shape[: updates.ndim - x.ndim]
    count = math.prod(batch)
    straddles = any(size > 1 and start.size > 1 for size, start in zip(scatter.sizes, starts))
    if x.size <= 4 * updates.size or straddles or count > 2 ** np.finfo(x.dtype).nmant:
        return TotalsCast(x.dtype)(scatter(TotalsCast(wide)(x), convert(updates, wide), *starts))
    # Each update writes its number in a corner of its window. Those that share the window then
    # read back the same number, under which they are added up.
    before = Stored()(gather(x, *starts))
    axes, ones, moving = tuple(range(x.ndim)), (1,) * x.ndim, dict(zip(scatter.axes, starts))
    corners = [moving.get(axis, INDEX.type(0)) for axis in axes]
    numbers = reshape(convert(Iota(count)(), x.dtype), batch + ones)
    x = replace(scatter, axes=axes, sizes=ones, steps=(), combine="set")(x, numbers, *corners)
    owners = replace(gather, axes=axes, sizes=ones, steps=())(x, *corners)
    owners = Stored()(reshape(convert(owners, INDEX), batch))
    terms = reshape(convert(updates, wide), (*batch, 1, *window))
    blank = full((count, *window), -0.0, wide)
    totals = replace(scatter, axes=(0,), sizes=(1,), steps=())(blank, terms, owners)
    gains = reshape(replace(gather, axes=(0,), sizes=(1,), steps=())(totals, owners), updates.shape)
    after = convert(convert(before, wide) + gains, x.dtype)
    return replace(scatter, combine="set")(x, after, *starts)
