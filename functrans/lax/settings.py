"""The settings that several operations take."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from functrans.core.types import Value
from functrans.numpy.operands import operand, promoted
from functrans.primitives.movement.windows import Window

__all__ = ["Precision", "padtype_to_pads"]


class Precision(enum.Enum):
    """The least precision that a product may have. On a CPU all of them are the dtype's own."""

    DEFAULT = 0
    HIGH = 1
    HIGHEST = 2

    @classmethod
    def _missing_(cls, value: object) -> Precision | None:
        names = (
            (None, "default", "fastest", "bfloat16"),
            ("high", "bfloat16_3x", "tensorfloat32"),
            ("highest", "float32"),
        )
        return next((level for level in cls if value in names[level.value]), None)


def factors(lhs: Any, rhs: Any, precision: Any, preferred_element_type: Any) -> list[Value]:
    """The operands of a product, in the dtype of its result."""
    for level in precision if isinstance(precision, tuple | list) else [precision]:
        Precision(level)
    return [operand(x, preferred_element_type) for x in promoted(lhs, rhs)]


def per_axis(function: str, name: str, given: Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """A positive integer for each of `rank` axes. None is all ones."""
    numbers = (1,) * rank if given is None else tuple(map(operator.index, given))
    if len(numbers) != rank or any(n < 1 for n in numbers):
        raise TypeError(f"{function}: {name} must be {rank} positive integers, not {numbers}")
    return numbers


def dilated(length: int, dilation: int) -> int:
    return max((length - 1) * dilation + 1, 0)


def padtype_to_pads(
    in_shape: Sequence[int],
    window_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: str,
) -> list[tuple[int, int]]:
    """The padding before and after each axis that "VALID", "SAME" or "SAME_LOWER" stands for."""
    if (kind := padding.upper()) not in ("VALID", "SAME", "SAME_LOWER"):
        raise ValueError(f"the padding {padding!r} is none of 'VALID', 'SAME' and 'SAME_LOWER'")
    pads = []
    for length, span, stride in zip(in_shape, window_shape, window_strides, strict=True):
        total = 0 if kind == "VALID" else max(span - 1 - (length - 1) % stride, 0)
        before = (total + (kind == "SAME_LOWER")) // 2
        pads.append((before, total - before))
    return pads


def sliding(
    function: str,
    lengths: Sequence[int],
    taps: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Any,
) -> tuple[tuple[Window, ...], tuple[int, ...]]:
    """The windows that fit along padded axes, and the padding before each axis."""
    spans = list(map(dilated, taps, dilations))
    if isinstance(padding, str):
        padding = padtype_to_pads(lengths, spans, strides, padding)
    try:
        pads = [(operator.index(low), operator.index(high)) for low, high in padding]
        totals = [n + sum(pair) for n, pair in zip(lengths, pads, strict=True)]
    except (TypeError, ValueError):
        raise ValueError(
            f"{function}: padding must be a name or {len(lengths)} (low, high) pairs, not {padding}"
        ) from None
    counts = [max((n - span) // stride + 1, 0) for n, span, stride in zip(totals, spans, strides)]
    return tuple(map(Window, counts, taps, strides, dilations)), tuple(low for low, _ in pads)
