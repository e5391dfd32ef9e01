"""`Cond`: one of several jaxprs, chosen by an integer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from functrans.compiler.schedule.expansion import expanded
from functrans.core.interpret import cut, run
from functrans.core.jaxpr import Jaxpr
from functrans.core.primitive import Linear, Mapped, Primitive, Pruned
from functrans.core.pruning import keep_inputs, prune
from functrans.core.trace import PartialTrace
from functrans.core.types import ArrayType, Flags, Value, Values
from functrans.lowering.plans import Branch, Operand, Plan
from functrans.lowering.scalar import INDEX
from functrans.primitives.calls.composite import split_by_recomputing
from functrans.primitives.control import inactive, reach, staging
from functrans.primitives.control.reach import Probe, Reached
from functrans.primitives.control.scan import one_at_a_time
from functrans.primitives.reductions.totals import Max
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import batched, full
from functrans.transforms.reverse import transpose


def switch(index: Value, cases: Sequence[Callable[[], Values]]) -> list[Value]:
    """The results of `cases[index]()`. The index must be in range."""
    jaxprs, consts = staging.stage_together(cases, [])
    return Cond(tuple(jaxprs))(convert(index, INDEX), *consts)


@dataclass(frozen=True)
class Cond(Primitive):
    cases: tuple[Jaxpr, ...] = field(repr=False)
    is_expanded: bool = field(default=False, repr=False)
    multiple = True

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return self.cases

    def result_type(self, index: ArrayType, *operands: ArrayType) -> list[ArrayType]:
        results = self.cases[0].out_types
        if any((case.in_types, case.out_types) != (list(operands), results) for case in self.cases):
            raise TypeError("cond: the branches differ in type")
        return results

    def evaluate(self, index: np.ndarray, *operands: np.ndarray) -> list[np.ndarray]:
        return run(self.cases[int(index)], operands)

    def _in_any_case(self, probe: Probe, flags: Flags) -> Reached:
        return Reached(map(any, zip(*(probe(case, flags) for case in self.cases))))

    def _switch(self, index: Value, rule: Callable[[Jaxpr], Values]) -> list[Value]:
        return switch(index, [partial(rule, case) for case in self.cases])

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        varied = self._in_any_case(reach.tangent_flags, reach.given(tangents[1:]))

        def differentiated(case: Jaxpr) -> Values:
            outputs, slopes = jvp(case, primals[1:], tangents[1:])
            return outputs + varied.tangents(slopes, outputs)

        outputs, slopes = cut(self._switch(primals[0], differentiated), len(varied))
        return outputs, varied.in_place(slopes)

    def split(self, trace: PartialTrace, operands: Values, unknown: Flags) -> list[Value]:
        if unknown[0]:
            return trace.record(self, operands)
        late = self._in_any_case(reach.unknown_flags, unknown[1:])
        return split_by_recomputing(self, trace, operands, unknown, late)

    def transpose(self, cotangents: Values, index: Value, *operands: Value) -> Values:
        if type(index) is Linear:
            return super().transpose(cotangents)
        linear = reach.is_linear(operands)
        pulled = lambda case: linear.tangents(transpose(case, operands, cotangents), operands)
        return [None, *linear.in_place(self._switch(index, pulled))]

    def batch(self, size: int, index: Value, *operands: Value) -> list[Value]:
        flags = reach.is_mapped(operands)
        if type(index) is not Mapped:
            mapped = self._in_any_case(reach.mapped_flags, flags)
            each = lambda case: mapped.with_batch(batch(case, size, operands), size)
            return mapped.marked(self._switch(index, each))
        if self.observable:
            return one_at_a_time(self, size, [index, *operands])

        def merged(case: Jaxpr, active: Value, results: Values, *, borrow: bool) -> list[Value]:
            inputs = inactive.borrow_active_lane(active, operands) if borrow else operands
            fresh = [batched(x, size) for x in batch(case, size, inputs)]
            return [inactive.by_lane(active, new, old) for new, old in zip(fresh, results)]

        results = [full((size, *shape), 0, dtype) for shape, dtype in self.cases[0].out_types]
        for number, case in enumerate(self.cases if size else ()):
            update = partial(merged, case, active := index.value == number, results)
            if inactive.is_harmless(case, flags):
                results = update(borrow=False)
            else:
                results = switch(Max((0,))(active), [results.copy, partial(update, borrow=True)])
        return list(map(Mapped, results))

    def prune(self, wanted: Flags) -> Pruned:
        pruned = [prune(case, wanted) for case in self.cases]
        reads = [any(column) for column in zip(*(used for _, used in pruned))]
        cases = tuple(keep_inputs(case, reads) for case, _ in pruned)
        return Pruned(replace(self, cases=cases), [True, *reads], wanted)

    def expand(self, index: Value, *operands: Value) -> Any:
        if self.is_expanded:
            return None
        cases, consts = staging.share_consts([expanded(case) for case in self.cases])
        return Cond(tuple(cases), is_expanded=True)(index, *consts, *operands)

    def lower(self, index: Operand, *operands: Operand) -> Plan:
        reuses: dict[int, int] = {}
        for case in self.cases:
            updated = {eqn.outvars[0]: eqn.invars[0] for eqn in case.eqns if eqn.primitive.updates}
            positions = {var: position for position, var in enumerate(case.invars)}
            for output, var in enumerate(case.outvars):
                while var in updated:
                    var = updated[var]
                if var in positions and positions[var] not in reuses.values():
                    reuses.setdefault(output, positions[var])
        return Branch(self.cases, reuses)
