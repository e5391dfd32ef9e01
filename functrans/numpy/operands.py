"""Internal: how the functions of this package take their arguments, by NumPy 2's rules."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from functrans.api.casting import require_to_fit
from functrans.core import tree
from functrans.core.array import as_operand
from functrans.core.trace import adopt
from functrans.core.tracer import Tracer
from functrans.core.types import PYTHON_TYPES, WEAK_DTYPES, Shape, Value, supported_dtype
from functrans.primitives.movement.layout import Concatenate
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import reshape

Axes: TypeAlias = int | Sequence[int] | None


def operand(x: Any, dtype: Any = None) -> Value:
    """`x` ready to give to a primitive. It may still be the caller's array, so never return it."""
    dtype = None if dtype is None else supported_dtype(dtype)
    if dtype is not None and type(x) in WEAK_DTYPES:
        return dtype.type(x)
    if isinstance(x, list | tuple | range):
        # NumPy cannot take a tracer, and would drop a mask without a word.
        kinds = set(map(type, tree.leaves(x)))
        is_ours = any(
            k is Tracer or hasattr(k, "mask") or hasattr(k, "__jax_array__") for k in kinds
        )
        x = _assembled(x, dtype) if is_ours else np.array(x, dtype)
    elif dtype is not None and isinstance(x, np.ndarray | np.generic) and x.dtype.char in "egG":
        x = x.astype(dtype)
    elif dtype is not None and type(x) is Tracer and x.weak and x.dtype.kind == "i":
        require_to_fit(x, dtype)
    x = as_operand(x)
    return x if dtype is None else convert(x, dtype)


def _assembled(items: Sequence[Any], dtype: np.dtype | None) -> Value:
    rows = [operand(item, dtype) for item in items]
    if len({row.shape for row in rows}) > 1:
        raise ValueError(f"array: the items have different shapes: {[row.shape for row in rows]}")
    dtype = np.result_type(*(row.dtype for row in rows))
    return Concatenate(0)(*(reshape(convert(row, dtype), (1, *row.shape)) for row in rows))


def owned(x: Any, dtype: Any = None) -> Value:
    """`x` as a tracer or a frozen Array: safe to return, and with every operator and method."""
    return adopt(operand(x, dtype))


def kind_of(x: Any) -> np.dtype | type:
    """What promotion sees: a dtype, or `int`, `float` or `complex` for a Python number."""
    if type(x) is Tracer:
        return PYTHON_TYPES[x.dtype] if x.weak and x.dtype.kind != "b" else x.dtype
    return type(x) if type(x) in (int, float, complex) else operand(x).dtype


@cache
def _common(*kinds: tuple[bool, Any]) -> np.dtype:
    return supported_dtype(np.result_type(*(kind(0) if weak else kind for weak, kind in kinds)))


def common_dtype(*values: Any) -> np.dtype:
    # A dtype compares equal to the Python type that it is the default for, so the key marks those.
    return _common(*[(isinstance(kind, type), kind) for kind in map(kind_of, values)])


def promoted(*values: Any) -> list[Value]:
    """Operands of one dtype. Like `operand`'s, they must not be returned as they are."""
    dtype = common_dtype(*values)
    return [operand(x, dtype) for x in values]


def inexact_dtype(dtype: np.dtype) -> np.dtype:
    """What NumPy's `sin` gives for `dtype`, except that float16 becomes float32."""
    return np.promote_types(dtype, np.float32)


def inexact(*values: Any) -> list[Value]:
    """Like `promoted`, but to a floating or complex dtype, and `owned`."""
    dtype = inexact_dtype(common_dtype(*values))
    return [owned(x, dtype) for x in values]


def as_shape(shape: Any) -> Shape:
    extents = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"the shape {extents} has a negative size")
    return extents


def as_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """Axes in order. None is all of them."""
    return tuple(range(ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, ndim)))


def refuse(function: str, **arguments: Any) -> None:
    """Refuse by name the arguments that are in JAX's signature but not supported, unless None."""
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"{function} does not support the argument {name!r}")


def refuse_in_place(function: str, inplace: bool) -> None:
    if inplace:
        raise ValueError(
            f"{function} cannot change an immutable array. Pass inplace=False, and use the result."
        )


def described(x: Any) -> Any:
    """Something with the shape and dtype of `x`, which need not have a value."""
    return x if hasattr(x, "shape") and isinstance(getattr(x, "dtype", 0), np.dtype) else operand(x)


def known(use: str, x: Any) -> np.ndarray:
    """The value of an argument that decides a shape, so cannot vary under `jit` or `vmap`."""
    x = operand(x)
    return x.concrete(use) if type(x) is Tracer else np.asarray(x)


def along(x: Any, axis: int | None) -> tuple[Value, int]:
    """`x`, owned, and its axis. An axis of None flattens it."""
    x = owned(x)
    if axis is None or not x.shape:
        x = reshape(x, (x.size,))
    return x, normalize_axis_index(0 if axis is None else axis, x.ndim)
