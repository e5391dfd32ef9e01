"""`Check`: an error that depends on the data, such as an index out of range."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from functrans.core.primitive import Mapped, Primitive
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Value
from functrans.lowering.emitter import Emitter, Pointer
from functrans.lowering.plans import Operand, Plan, Routine
from functrans.primitives.reductions.totals import Max, Min
from functrans.transforms.primitives.masks import select


@dataclass(frozen=True)
class Check(Primitive):
    """Raises `error` unless an int64 scalar is in `allowed`. `message` has a {} for the scalar."""

    allowed: range
    error: type[Exception]
    message: str
    multiple = True
    effectful = True

    def result_type(self, x: ArrayType) -> list[ArrayType]:
        return []

    @property
    def settings(self) -> dict[str, Any]:
        return {"allowed": self.allowed}

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        if int(x) not in self.allowed:
            raise self.error(self.message.format(int(x)))
        return []

    def simplify(self, x: Tracer) -> list[Value] | None:
        literal = x.variable.literal
        return [] if literal is not None and int(literal) in self.allowed else None

    def on_all(self, x: Value) -> list[Value]:
        """Check every element of an array."""
        axes = tuple(range(len(x.shape)))
        if not axes or not math.prod(x.shape):
            return [] if axes else self(x)
        least = Min(axes)(x)
        return self(select(least < self.allowed.start, least, Max(axes)(x)))

    def batch(self, size: int, x: Mapped) -> list[Value]:
        return self.on_all(x.value)

    def lower(self, x: Operand) -> Plan:
        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            emitter.require(inputs[0], self.allowed, self.error, self.message)

        return Routine(emit, work=1)
