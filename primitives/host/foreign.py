"""`Foreign`: a user's native kernel, which compiled code calls with no Python in between."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from functrans.core.types import type_of
from functrans.lowering.emitter import Emitter, Pointer
from functrans.lowering.plans import Operand, Plan, Routine
from functrans.primitives.host.callbacks import Opaque

#: Its real cost is unknown. This much lets other threads run, and keeps Ctrl-C prompt in a loop.
_WORK = 10_000


@dataclass(frozen=True)
class Foreign(Opaque):
    """`kernel(*inputs, *outputs)` fills the outputs, which start as zeros."""

    kernel: Callable[..., None] = field(repr=False)
    #: The same as C, at its `address`: `int32 (void **arrays, int64 *all_their_extents)`.
    #: It returns 0 if it has set a Python exception.
    entry: Any = field(repr=False)

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        inputs = [np.require(x, requirements=["C", "A"]).view() for x in operands]
        for x in inputs:
            x.setflags(write=False)
        outputs = [np.zeros(*type_) for type_ in self.out_types]
        self.kernel(*inputs, *outputs)
        return outputs

    def lower(self, *operands: Operand) -> Plan:
        types = [*map(type_of, operands), *self.out_types]
        extents = np.array([extent for type_ in types for extent in type_.shape], np.int64)

        def emit(emitter: Emitter, inputs: list[Pointer], outputs: list[Pointer]) -> None:
            for pointer, type_ in zip(outputs, self.out_types):
                emitter.clear(pointer, type_.nbytes)
            callee = emitter.link(self.entry.address, self.entry)
            data = emitter.link(extents.ctypes.data, extents)
            emitter.call_native(callee, inputs + outputs, data)

        return Routine(emit, _WORK + sum(type_.size for type_ in types))
