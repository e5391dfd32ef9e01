"""The base of the primitives that are one launch of a Numba kernel, eager or compiled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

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
        types, reads = [*map(type_of, operands)], self.reads(*operands)
        routine = replace(self._routine(types), reads=reads)
        if not isinstance(reads, Blocks) or reads.shared or reads.outer == 1:
            return routine
        # The first axis is one of the outer ones.
        part = lambda n: self._routine(
            [x.with_shape((x.shape[0] // n, *x.shape[1:])) for x in types]
        )
        return replace(routine, rows=types[0].shape[0], for_part=part)

    def _routine(self, types: Sequence[ArrayType]) -> Routine:
        kernel = self.kernel(*types)

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            emitter.launch(kernel, inputs + outputs)

        scratch = ArrayType((kernel.scratch_bytes,), np.dtype(np.uint8))
        return Routine(emit, sum(task.work for task in kernel.tasks), [scratch])
