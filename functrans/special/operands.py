"""Internal: how the special functions take their arguments."""

from __future__ import annotations

from typing import Any

from functrans.core.types import Value
from functrans.numpy.operands import common_dtype, inexact_dtype, operand
from functrans.primitives.pointwise.elementary import Function


def apply(function: Function, *values: Any) -> Value:
    dtype = inexact_dtype(common_dtype(*values))
    return function(*(operand(x, dtype) for x in values))
