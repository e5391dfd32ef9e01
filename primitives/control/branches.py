"""`Cond`: one of several jaxprs, chosen by an integer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress
from typing import Any

import numpy as np

from functrans.compiler.schedule.expansion import expanded
from functrans.core import in_place
from functrans.core.in_place import is_large
from functrans.core.interpret import cut, inline, merge, partition, run, split
from functrans.core.jaxpr import Jaxpr
from functrans.core.primitive import Linear, Mapped, Pruned
from functrans.core.pruning import keep_inputs, prune
from functrans.core.trace import PartialTrace, current_trace
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Flags, Value, Values
from functrans.lowering.plans import Branch, Operand, Plan
from functrans.lowering.scalar import INDEX
from functrans.primitives.calls import staging
from functrans.primitives.calls.collective import innermost_axis
from functrans.primitives.calls.composite import split_by_recomputing
from functrans.primitives.control import inactive, reach
from functrans.primitives.control.invariants import with_patterns_inside
from functrans.primitives.control.reach import Probe, Reached
from functrans.primitives.control.scan import one_at_a_time
from functrans.primitives.reductions.totals import Max
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.masks import bitwise_and
from functrans.transforms.primitives.reshaping import batched, full, zeros
from functrans.transforms.reverse import transpose


def switch(index: Value, cases: Sequence[Callable[[], Values]]) -> list[Value]:
    """The results of `cases[index]()`. The index must be in range."""
    jaxprs, consts = staging.stage_together(cases, [])
    return Cond(tuple(jaxprs))(convert(index, INDEX), *consts)


@dataclass(frozen=True)
class Cond(inactive.Control):
    cases: tuple[Jaxpr, ...] = field(repr=False)
    is_expanded: bool = field(default=False, repr=False)

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return self.cases

    @property
    def reuses(self) -> Mapping[int, int]:
        found: dict[int, int] = {}
        for case in self.cases:
            for output, position in in_place.reuses(case).items():
                if position + 1 not in found.values():
                    found.setdefault(output, position + 1)
        return found

    def simplify(self, index: Tracer, *operands: Tracer) -> list[Value] | None:
        """A result that is one operand in every case needs no branch."""
        given = [dict(zip(case.invars, (x.variable for x in operands))) for case in self.cases]
        columns = zip(*(map(own.get, case.outvars) for own, case in zip(given, self.cases)))
        passed = [column[0] if len(set(column)) == 1 else None for column in columns]
        if not any(passed) or isinstance(current_trace(), PartialTrace):
            return None
        smaller, reads, computed = self.prune([var is None for var in passed])
        results = smaller(*compress([index, *operands], reads))
        return merge(computed, (Tracer(index.recorder, var) for var in passed if var), results)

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
        known, waiting = partition(unknown[1:], operands[1:])
        halves = [split(case, unknown[1:], force=late) for case in self.cases]
        count = late.count(False)
        # Each residual, with the operand that it is, if it is one.
        given = [dict(zip(first.jaxpr.invars, [*first.consts, *known])) for first, *_ in halves]
        residuals = [
            [(var, own.get(var)) for var in first.jaxpr.outvars[count:]]
            for own, (first, *_) in zip(given, halves)
        ]
        kept = [pair for pairs in residuals for pair in pairs]
        spared = max((x.size for x in known if not any(x is y for _, y in kept)), default=0)
        # Recomputing keeps the operands, which is too much if the cases touch little of one.
        if spared <= 64 + 8 * sum(var.type.size for var, x in kept if x is None):
            return split_by_recomputing(self, trace, operands, unknown, late)

        def forward(number: int) -> list[Value]:
            first = halves[number].known
            results, own = cut(inline(first.jaxpr, [*first.consts, *known]), count)
            for k, pairs in enumerate(residuals):
                values = own if k == number else [zeros(var) for var, _ in pairs]
                results += [value for value, (_, x) in zip(values, pairs) if x is None]
            return results

        forwards = [partial(forward, number) for number in range(len(halves))]
        early, made = cut(switch(operands[0], forwards), count)
        saved = merge([x is None for _, x in kept], (x for _, x in kept if x is not None), made)
        heads = [half.rest.invars[: len(pairs)] for half, pairs in zip(halves, residuals)]
        cases = [
            Jaxpr([*chain(*heads), *rest.invars[len(head) :]], rest.eqns, rest.outvars)
            for head, (_, rest, _) in zip(heads, halves)
        ]
        return merge(late, early, trace.record(Cond(tuple(cases)), [operands[0], *saved, *waiting]))

    def transpose_onto(
        self, totals: Values, cotangents: Values, index: Value, *operands: Value
    ) -> Values | None:
        if type(index) is Linear:
            return None
        linear = reach.is_linear(operands)
        onto = [*compress(totals[1:], linear)]
        pulled = lambda case: linear.tangents(transpose(case, operands, cotangents, onto), operands)
        return [None, *linear.in_place(self._switch(index, pulled))]

    def batch(self, size: int, index: Value, *operands: Value) -> list[Value]:
        if type(index) is not Mapped:
            mapped = self._in_any_case(reach.mapped_flags, reach.is_mapped(operands))
            each = lambda case: mapped.with_batch(batch(case, size, operands), size)
            return mapped.marked(self._switch(index, each))
        if self.observable:
            return one_at_a_time(self, size, [index, *operands])
        return list(map(Mapped, self.batch_active(size, np.True_, index, *operands)))

    def batch_active(self, size: int, active: Value, index: Value, *operands: Value) -> list[Value]:
        results = [full((size, *shape), 0, dtype) for shape, dtype in self.cases[0].out_types]
        # An array that is updated passes from case to case, and each changes its own lanes.
        passed = {
            k - 1: out for out, k in self.reuses.items() if is_large(self.cases[0].outvars[out])
        }
        for position, output in passed.items():
            results[output] = batched(operands[position], size)

        def merged(case: Jaxpr, chosen: Value, results: Values) -> list[Value]:
            inputs = list(operands)
            for position, output in () if innermost_axis(case) else passed.items():
                inputs[position] = Mapped(results[output])
            return inactive.on_active_lanes(case, size, chosen, inputs, results)

        for number, case in enumerate(self.cases if size else ()):
            chosen = bitwise_and(batched(index, size) == number, active)
            update = partial(merged, case, chosen, results)
            flags = [type(x) is Mapped or k in passed for k, x in enumerate(operands)]
            if inactive.is_harmless(case, flags):
                results = update()
            else:
                results = switch(Max((0,))(chosen), [results.copy, update])
        return results

    def prune(self, wanted: Flags) -> Pruned:
        pruned = [prune(case, wanted) for case in self.cases]
        reads = [any(column) for column in zip(*(used for _, used in pruned))]
        cases = tuple(keep_inputs(case, reads) for case, _ in pruned)
        return Pruned(replace(self, cases=cases), [True, *reads], wanted)

    def expand(self, index: Value, *operands: Value) -> Any:
        if self.is_expanded:
            return None
        cases, consts = staging.share_consts(
            [expanded(with_patterns_inside(case, operands)) for case in self.cases]
        )
        # The patterns are no longer read, and would be stored for nothing.
        cond, reads, _ = Cond(tuple(cases), is_expanded=True).prune([True] * len(cases[0].outvars))
        return cond(*compress([index, *consts, *operands], reads))

    def lower(self, index: Operand, *operands: Operand) -> Plan:
        return Branch(self.cases, {output: k - 1 for output, k in self.reuses.items()})
