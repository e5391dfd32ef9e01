"""Leaves as arrays, for the functions that lie under `functrans.numpy`."""

import numpy as np

from functrans.core.array import as_operand
from functrans.core.trace import adopt
from functrans.core.tracer import Tracer
from functrans.core.types import WEAK_DTYPES, Value
from functrans.primitives.calls.checks import Check
from functrans.transforms.primitives.elementwise import convert


def as_array(x: Value, dtype: np.dtype | None = None) -> Value:
    """A number or an array as a tracer or a frozen Array."""
    if dtype is None:
        return adopt(as_operand(x))
    if type(x) is Tracer and x.weak and x.dtype.kind == "i":
        require_to_fit(x, dtype)
    return adopt(dtype.type(x) if type(x) in WEAK_DTYPES else convert(as_operand(x), dtype))


def require_to_fit(number: Tracer, dtype: np.dtype) -> None:
    """NumPy refuses a Python integer that `dtype` cannot hold, where it would wrap an array."""
    if dtype.kind in "iu" and dtype != number.dtype:
        allowed = range(np.iinfo(dtype).min, min(np.iinfo(dtype).max + 1, 2**63))
        Check(allowed, OverflowError, f"Python integer {{}} out of bounds for {dtype}")(number)
