"""The type of an array: its shape and its dtype."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

#: An array, a NumPy scalar or a tracer. Rules treat them alike.
Value: TypeAlias = Any
Values: TypeAlias = Sequence[Value]
#: One for each of some operands or results.
Flags: TypeAlias = Sequence[bool]
Shape: TypeAlias = tuple[int, ...]

#: The dtypes that Python's numbers take when nothing else decides.
WEAK_DTYPES: dict[type, np.dtype] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}
PYTHON_TYPES: dict[np.dtype, type] = {dtype: kind for kind, dtype in WEAK_DTYPES.items()}

_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
)
#: Maps each dtype to one object, since NumPy has equal dtypes that are distinct ("l" and "q").
DTYPES: dict[np.dtype, np.dtype] = {np.dtype(name): np.dtype(name) for name in _NAMES.split()}
#: A float32 sum of more terms than this accumulates in float64.
LONG_SUM = 1024


class Shaped(Protocol):
    """A value, or whatever stands for one: a type, a variable, an operand of a rule."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype: ...


class ArrayType(NamedTuple):
    shape: Shape
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def with_shape(self, shape: Iterable[int]) -> ArrayType:
        return ArrayType(tuple(shape), self.dtype)

    def __repr__(self) -> str:
        name = "bool" if self.dtype.kind == "b" else f"{self.dtype.kind}{8 * self.dtype.itemsize}"
        return f"{name}[{','.join(map(str, self.shape))}]"


def type_of(x: Shaped) -> ArrayType:
    return ArrayType(x.shape, x.dtype)


def is_inexact(x: Shaped) -> bool:
    """Whether `x`, a value or a type, is of a kind that has derivatives."""
    return x.dtype.kind in "fc"


def supported_dtype(dtype: Any) -> np.dtype:
    """`dtype` in this machine's byte order, or an error if functrans cannot compute with it."""
    dtype = np.dtype(dtype)
    found = DTYPES.get(dtype if dtype.isnative else dtype.newbyteorder())
    if found is None:
        raise TypeError(f"dtype {dtype} is not supported. Use one of: {_NAMES.replace(' ', ', ')}.")
    return found


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes:
        if not result:
            result = shape
        elif shape and shape != result:
            rank = max(len(shape), len(result))
            pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (result, shape))))
            if any(a != b and a != 1 and b != 1 for a, b in pairs):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"{name}: the shapes {listed} cannot be broadcast together")
            result = tuple(b if a == 1 else a for a, b in pairs)
    return result
