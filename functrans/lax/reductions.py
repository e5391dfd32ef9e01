"""Reductions over axes and over sliding windows. They keep the dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import functrans.numpy as jnp
from functrans.api.mapping import vmap
from functrans.api.staging import conform, flatten_like, results
from functrans.core import tree
from functrans.core.interpret import stage
from functrans.core.primitive import Primitive
from functrans.core.tracer import Tracer
from functrans.core.tree import Tree
from functrans.core.types import Value
from functrans.lax.settings import dilated, padtype_to_pads, per_axis, sliding
from functrans.lowering.plans import identity
from functrans.numpy import operands as admit
from functrans.primitives.movement.layout import take_range
from functrans.primitives.movement.windows import Patches, Window, placed
from functrans.primitives.pointwise import arithmetic
from functrans.primitives.reductions.pooling import FirstMax, FirstMin
from functrans.primitives.reductions.totals import ArgExtreme, Max, Min, Prod
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import broadcast_to, full, reshape, transpose
from functrans.transforms.primitives.sums import Reduce, Sum

__all__ = [
    "argmax", "argmin", "reduce", "reduce_and", "reduce_max", "reduce_min", "reduce_or",
    "reduce_prod", "reduce_sum", "reduce_window", "reduce_xor",
]  # fmt: skip

_Reducers = dict[Primitive, type[Reduce]]
_OVER_AXES: _Reducers = {
    masks.add: Sum,
    arithmetic.multiply: Prod,
    arithmetic.maximum: Max,
    arithmetic.minimum: Min,
}
_OVER_WINDOWS: _Reducers = {
    **_OVER_AXES,
    arithmetic.maximum: FirstMax,
    arithmetic.minimum: FirstMin,
}
_OVER_BOOLS: _Reducers = {masks.bitwise_or: Sum, masks.bitwise_and: Prod}


def _reduced(kind: type[Reduce], x: Value, axes: tuple[int, ...]) -> Value:
    if any(x.shape[axis] == 0 for axis in axes):
        kept = [n for axis, n in enumerate(x.shape) if axis not in axes]
        return admit.owned(full(kept, identity(kind.combine, x.dtype), x.dtype))
    return kind(axes)(x) if axes else admit.owned(x)


class _Monoid:
    """A user's associative function of two trees of scalars, and the tree that it starts from."""

    def __init__(self, name: str, arrays: Tree, start: Tree, function: Callable[..., Tree]) -> None:
        self.name, self.function = name, function
        leaves, self.structure = tree.flatten(arrays)
        self.arrays = [admit.owned(x) for x in leaves]
        starts = flatten_like(start, self.structure, lambda: f"{name}: the initial value")
        self.starts = [admit.operand(x, like.dtype) for x, like in zip(starts, self.arrays)]
        shapes = [x.shape for x in self.arrays]
        if len(set(shapes)) != 1 or any(x.shape for x in self.starts):
            raise ValueError(
                f"{name} needs operands of one shape and scalar initial values, not {shapes} and "
                f"{[x.shape for x in self.starts]}"
            )
        self.shape = shapes[0]

    def on_scalars(self, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        what = lambda: f"{self.name}: the result of its computation"
        answer = self.function(*map(self.structure.unflatten, (left, right)))
        leaves = flatten_like(answer, self.structure, what)
        return [conform(x, like, what) for x, like in zip(leaves, self.starts)]

    def on_arrays(self, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        shape = right[0].shape
        flat = lambda xs: [reshape(broadcast_to(x, shape), [math.prod(shape)]) for x in xs]
        return [reshape(x, shape) for x in vmap(self.on_scalars)(flat(left), flat(right))]

    def primitive(self) -> Primitive | None:
        """What the function is, if it is one primitive of its two arguments."""
        (jaxpr, _), _ = stage(self.on_scalars, self.starts, self.starts)
        if len(jaxpr.eqns) != 1 or len(jaxpr.invars) != 2:
            return None
        primitive, invars, outvars, _ = jaxpr.eqns[0]
        is_whole = set(invars) == set(jaxpr.invars) and list(outvars) == list(jaxpr.outvars)
        return primitive if is_whole else None

    def fold(self, arrays: Sequence[Value], axes: tuple[int, ...], known: _Reducers) -> Tree:
        primitive, x, start = self.primitive(), arrays[0], self.starts[0]
        known = {**known, **_OVER_BOOLS} if x.dtype == bool else known
        if primitive not in known:
            return results(self.structure, self._by_pairs(arrays, axes))
        total = _reduced(known[primitive], x, axes)
        literal = start.variable.literal if type(start) is Tracer else start
        if literal is None or literal != identity(known[primitive].combine, x.dtype):
            total = primitive(start, total)
        return results(self.structure, [total])

    def _by_pairs(self, arrays: Sequence[Value], axes: tuple[int, ...]) -> list[Value]:
        """Combine neighbours until one is left, so that the program grows as the logarithm."""
        shape = arrays[0].shape
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        length, rest = math.prod(shape[axis] for axis in axes), [shape[axis] for axis in kept]
        rows = [reshape(transpose(x, (*axes, *kept)), (length, *rest)) for x in arrays]
        pick = lambda span: [take_range(x, 0, span) for x in rows]
        spares = []
        while length:
            if length % 2:
                spares.append([reshape(x, rest) for x in pick(range(length - 1, length))])
            length //= 2
            if length:
                rows = self.on_arrays(pick(range(0, 2 * length, 2)), pick(range(1, 2 * length, 2)))
        total = [broadcast_to(start, rest) for start in self.starts]
        for spare in reversed(spares):
            total = self.on_arrays(total, spare)
        return total


def reduce(
    operands: Tree,
    init_values: Tree,
    computation: Callable[[Tree, Tree], Tree],
    dimensions: Sequence[int],
    out_sharding: None = None,
) -> Tree:
    """Combine the elements along `dimensions`, in order, by an associative function of scalars."""
    admit.refuse("reduce", out_sharding=out_sharding)
    monoid = _Monoid("reduce", operands, init_values, computation)
    axes = admit.as_axes(tuple(dimensions), len(monoid.shape))
    return monoid.fold(monoid.arrays, axes, _OVER_AXES)


def reduce_window(
    operand: Tree,
    init_value: Tree,
    computation: Callable[[Tree, Tree], Tree],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: str | Sequence[tuple[int, int]] = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Tree:
    """Combine the elements of each window. Padding and dilation fill with `init_value`.

    That should be the identity of `computation`. Where a maximum or a minimum ties, the first
    element of the window has all of the derivative.
    """
    name = "reduce_window"
    monoid = _Monoid(name, operand, init_value, computation)
    rank = len(monoid.shape)
    taps = per_axis(name, "window_dimensions", window_dimensions, rank)
    strides = per_axis(name, "window_strides", window_strides, rank)
    spread = per_axis(name, "base_dilation", base_dilation, rank)
    dilations = per_axis(name, "window_dilation", window_dilation, rank)
    lengths = list(map(dilated, monoid.shape, spread))
    # A named padding is that of the array before it is dilated.
    if isinstance(padding, str):
        spans = list(map(dilated, taps, dilations))
        padding = padtype_to_pads(monoid.shape, spans, strides, padding)
    windows, lows = sliding(name, lengths, taps, strides, dilations, padding)
    moving = [axis for axis, window in enumerate(windows) if window != Window(window.count, 1)]
    first, stop = min(moving, default=0), max(moving, default=-1) + 1
    shape, view = tuple(w.reach for w in windows), Patches(first, windows[first:stop])
    padded = [placed(x, fill, shape, lows, spread) for x, fill in zip(monoid.arrays, monoid.starts)]
    patches = [view(x) for x in padded] if moving else padded
    return monoid.fold(patches, tuple(range(stop, 2 * stop - first)), _OVER_WINDOWS)


def _over_axes(kind: type[Reduce], x: Any, axes: Sequence[int]) -> Value:
    x = admit.operand(x)
    return _reduced(kind, x, admit.as_axes(tuple(axes), x.ndim))


def reduce_sum(operand: Any, axes: Sequence[int], *, out_sharding: None = None) -> Value:
    admit.refuse("reduce_sum", out_sharding=out_sharding)
    return _over_axes(Sum, operand, axes)


def reduce_prod(operand: Any, axes: Sequence[int]) -> Value:
    return _over_axes(Prod, operand, axes)


def reduce_max(operand: Any, axes: Sequence[int]) -> Value:
    return _over_axes(Max, operand, axes)


def reduce_min(operand: Any, axes: Sequence[int]) -> Value:
    return _over_axes(Min, operand, axes)


def reduce_and(operand: Any, axes: Sequence[int]) -> Value:
    x = admit.operand(operand)
    return reduce(x, np.invert(x.dtype.type(0)), jnp.bitwise_and, axes)


def reduce_or(operand: Any, axes: Sequence[int]) -> Value:
    return reduce(admit.operand(operand), 0, jnp.bitwise_or, axes)


def reduce_xor(operand: Any, axes: Sequence[int]) -> Value:
    return reduce(admit.operand(operand), 0, jnp.bitwise_xor, axes)


def _arg_extreme(x: Any, axis: int, index_dtype: Any, greatest: bool) -> Value:
    x = admit.operand(x)
    return admit.owned(ArgExtreme(normalize_axis_index(axis, x.ndim), greatest)(x), index_dtype)


def argmax(operand: Any, axis: int, index_dtype: Any) -> Value:
    return _arg_extreme(operand, axis, index_dtype, greatest=True)


def argmin(operand: Any, axis: int, index_dtype: Any) -> Value:
    return _arg_extreme(operand, axis, index_dtype, greatest=False)
