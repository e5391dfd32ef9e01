"""Functions that apply a user's function across an array."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from functrans.api import mapping
from functrans.core import tree
from functrans.core.types import Shape, Value, broadcast_shapes, supported_dtype
from functrans.lowering.scalar import BOOL
from functrans.numpy.manipulation import expand_dims, moveaxis
from functrans.numpy.operands import as_shape, operand, owned
from functrans.primitives.movement.counting import Iota
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.masks import select

__all__ = ["apply_along_axis", "apply_over_axes", "fromfunction", "piecewise", "vectorize"]

_CORE = r"\((?:\w+(?:,\w+)*)?\)"
_SIGNATURE = re.compile(rf"({_CORE}(?:,{_CORE})*)->({_CORE}(?:,{_CORE})*)")


def _core_axes(signature: str) -> list[list[list[str]]]:
    """The names of the core axes of each input, and of each output."""
    if not (match := _SIGNATURE.fullmatch(re.sub(r"\s", "", signature))):
        raise ValueError(f"vectorize: {signature!r} is not a signature such as '(m,n),(n)->(m)'")
    return [
        [re.findall(r"\w+", core) for core in re.findall(_CORE, side)] for side in match.groups()
    ]


def _loop_shape(shape: Shape, core: Sequence[str], sizes: dict[str, int]) -> Shape:
    """What `shape` has before its core axes, whose sizes must agree with those seen so far."""
    if (rank := len(shape) - len(core)) < 0:
        raise ValueError(f"vectorize: the shape {shape} lacks the core axes {tuple(core)}")
    for name, size in zip(core, shape[rank:]):
        if sizes.setdefault(name, size) != size:
            raise ValueError(f"vectorize: the core axis {name} is both {sizes[name]} and {size}")
    return shape[:rank]


def _over_loops(function: Callable[..., Any], arrays: Sequence[Value], loops: list[Shape]) -> Any:
    """Map over the leading axes `loops`, broadcasting them without copying any argument."""
    whole = broadcast_shapes("vectorize", (), *loops)
    padded = [(1,) * (len(whole) - len(loop)) + loop for loop in loops]
    for axis in reversed(range(len(whole))):
        in_axes = tuple(0 if loop[axis] == whole[axis] else None for loop in padded)
        function = mapping.vmap(function, in_axes)
    mapped = [[n for n, size in zip(loop, whole) if n == size] for loop in padded]
    shapes = [(*m, *x.shape[len(loop) :]) for x, m, loop in zip(arrays, mapped, loops)]
    return function(*map(reshaping.reshape, arrays, shapes))


def vectorize(
    pyfunc: Callable[..., Any],
    *,
    excluded: Collection[int | str] = frozenset(),
    signature: str | None = None,
) -> Callable[..., Any]:
    """Broadcast `pyfunc` over its arguments with `vmap`. None and `excluded` ones stay whole."""
    inputs, outputs = (None, None) if signature is None else _core_axes(signature)

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        keys = [key for key in given if key not in excluded]
        if inputs is not None and len(inputs) != len(keys):
            raise TypeError(f"vectorize: {signature} takes {len(inputs)} arrays, not {len(keys)}")
        wanted = zip(keys, inputs or [[]] * len(keys))
        cores = {k: core for k, core in wanted if given[k] is not None}
        arrays, sizes = [owned(given[key]) for key in cores], {}  # type: ignore[var-annotated]
        loops = [_loop_shape(x.shape, core, sizes) for x, core in zip(arrays, cores.values())]

        def on_cores(*values: Value) -> Any:
            merged = {**given, **dict(zip(cores, values))}
            result = pyfunc(
                *(merged[k] for k in range(len(args))), **{k: merged[k] for k in kwargs}
            )
            results = result if isinstance(result, tuple) else (result,)
            if outputs is not None and len(outputs) != len(results):
                raise TypeError(f"vectorize: {len(results)} results do not match {signature}")
            for x, core in zip(results, outputs or [[]] * len(results)):
                if _loop_shape(shape := operand(x).shape, core, sizes):
                    raise ValueError(
                        f"vectorize: the result {shape} must have just the axes {tuple(core)}"
                    )
            return tree.map_leaves(owned, result)

        return _over_loops(on_cores, arrays, loops)

    return vectorized


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Value:
    x = owned(arr)
    axis, rank = normalize_axis_index(axis, x.ndim), x.ndim - 1
    rows = moveaxis(x, axis, -1)
    result = _over_loops(lambda row: owned(func1d(row, *args, **kwargs)), [rows], [rows.shape[:-1]])
    return moveaxis(result, range(rank, result.ndim), range(axis, axis + result.ndim - rank))


def apply_over_axes(func: Callable[..., Any], a: Any, axes: int | Sequence[int]) -> Value:
    x = owned(a)
    for axis in np.atleast_1d(axes).tolist():
        result = owned(func(x, normalize_axis_index(axis, x.ndim)))
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError(
                f"apply_over_axes: func turned the shape {x.shape} into {result.shape}"
            )
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any
) -> Any:
    """`function` receives one scalar index for each axis, and its own axes come last."""
    shape = as_shape(shape)
    indices = [Iota(n, supported_dtype(dtype))() for n in shape]
    loops = [(n,) + (1,) * (len(shape) - 1 - axis) for axis, n in enumerate(shape)]
    at = lambda *index: tree.map_leaves(owned, function(*index, **kwargs))
    return _over_loops(at, [*map(reshaping.reshape, indices, loops)], loops)


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Value:
    """Each function sees all of `x`, but has no part in the result or derivative off its piece."""
    x = owned(x)
    conditions = condlist if isinstance(condlist, list | tuple) else owned(condlist)
    if not isinstance(conditions, list | tuple):
        conditions = [conditions] if conditions.ndim <= x.ndim else list(conditions)
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError(
            f"piecewise: {len(conditions)} conditions need as many functions or one more, "
            f"not {len(funclist)}"
        )
    pieces = [owned(f(x, *args, **kw) if callable(f) else f, x.dtype) for f in funclist]
    result = pieces[-1] if len(pieces) > len(conditions) else x.dtype.type(0)
    for condition, piece in zip(conditions, pieces):
        result = select(operand(condition, BOOL), piece, result)
    return owned(reshaping.broadcast_to(result, x.shape))
