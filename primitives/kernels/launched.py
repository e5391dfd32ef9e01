"""The base of the primitives that are one launch of a Numba kernel, eager or compiled."""

from __future__ import annotations

import numpy as np

from functrans.compiler.runtime.shared import launch
from functrans.core.primitive import Primitive
from functrans.core.types import ArrayType, type_of
from functrans.lowering.emitter import Emitter, Pointer
from functrans.lowering.plans import Blocks, Operand, Plan, Routine
from functrans.lowering.tasks import Launch


class Launched(Primitive):
    def kernel(self, *operands: ArrayType) -> Launch:
        """The launch for operands of these types, whose result is not empty."""
        raise NotImplementedError

    def reads(self, *operands: Operand) -> Blocks | Plan:
        return Blocks()

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        result = self.result_type(*map(type_of, operands))
        if not result.size:
            return np.empty(*result)
        return launch(self.kernel(*map(type_of, operands)), operands, result)

    def lower(self, *operands: Operand) -> Plan:
        kernel = self.kernel(*map(type_of, operands))

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            emitter.launch(kernel, inputs + outputs)

        scratch = ArrayType((kernel.scratch_bytes,), np.dtype(np.uint8))
        work = sum(task.work for task in kernel.tasks)
        return Routine(emit, work, [scratch], reads=self.reads(*operands))
