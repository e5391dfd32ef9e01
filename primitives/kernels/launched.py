"""The base of the primitives that are one launch of a Numba kernel, eager or compiled."""

from __future__ import annotations

import numpy as np

from functrans.compiler.runtime.shared import launch
from functrans.core.primitive import Primitive
from functrans.core.types import ArrayType, type_of
from functrans.lowering.emitter import Emitter, Pointer
from functrans.lowering.plans import Operand, Plan, Routine
from functrans.lowering.tasks import Launch


class Launched(Primitive):
    def kernel(self, x: ArrayType) -> Launch:
        """The launch for a first operand of type `x`, which is not empty."""
        raise NotImplementedError

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        result = self.result_type(*map(type_of, operands))
        if not result.size:
            return np.empty(*result)
        return launch(self.kernel(type_of(operands[0])), operands, result)

    def lower(self, x: Operand, *others: Operand) -> Plan:
        kernel = self.kernel(type_of(x))

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            emitter.launch(kernel, inputs + outputs)

        scratch = ArrayType((kernel.scratch_bytes,), np.dtype(np.uint8))
        return Routine(emit, sum(task.work for task in kernel.tasks), [scratch])
