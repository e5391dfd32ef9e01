"""Primitives that hold a whole function: an inner `jit`, and `checkpoint`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from functrans.compiler.program import compiled
from functrans.core import in_place, tree
from functrans.core.interpret import cut, inline, merge, partition, run, split, stage
from functrans.core.jaxpr import Jaxpr
from functrans.core.primitive import Linear, Mapped, Primitive, Pruned
from functrans.core.pruning import keep_inputs, prune, without_effects
from functrans.core.settings import jit_disabled
from functrans.core.trace import PartialTrace
from functrans.core.tree import Tree
from functrans.core.types import ArrayType, Value, Values, type_of
from functrans.lowering.plans import Alias, Operand, Plan
from functrans.transforms.batching import batch
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import zeros
from functrans.transforms.reverse import transpose


@dataclass(frozen=True)
class Composite(Primitive):
    """Applies `body`. Each rule gives the same primitive around the transformed body."""

    body: Jaxpr = field(repr=False)
    multiple = True
    takes_masks = True

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return (self.body,)

    @property
    def reuses(self) -> Mapping[int, int]:
        return in_place.reuses(self.body)

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        if list(operands) != self.body.in_types:
            raise TypeError(f"{self.name} takes {self.body.in_types}, not {list(operands)}")
        return self.body.out_types

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        return run(self.body, operands)

    def expand(self, *operands: Value) -> list[Value]:
        return inline(self.body, operands)

    def prune(self, wanted: Sequence[bool]) -> Pruned:
        def build() -> tuple[Jaxpr, list[bool]]:
            body, reads = prune(self.body, wanted)
            return keep_inputs(body, reads), reads

        body, reads = self.body.derived(("prune", *wanted), build)
        return Pruned(replace(self, body=body), reads, wanted)

    def around(self, body: Jaxpr, operands: Sequence[Value]) -> list[Value]:
        """Bind this primitive with another body. An output that is an input is passed by."""
        given = dict(zip(body.invars, operands))
        computed = [var not in given and var.literal is None for var in body.outvars]
        passed = [given.get(var, var.literal) for var in partition(computed, body.outvars)[0]]
        smaller, reads, _ = replace(self, body=body).prune(computed)
        results = smaller(*compress(operands, reads)) if smaller.jaxprs[0].eqns else []
        return merge(computed, passed, results)

    def transformed(self, rule: Callable[..., Tree], *settings: Any, operands: Tree) -> Tree:
        leaves, structure = tree.flatten(operands)
        closed, out_structure = self.body.derived(
            (rule, settings, structure, *map(type_of, leaves)),
            lambda: stage(lambda *xs: rule(self.body, *settings, *xs), *operands, compiling=True),
        )
        return out_structure.unflatten(self.around(closed.jaxpr, [*closed.consts, *leaves]))

    def jvp(self, primals: Sequence[Value], tangents: Sequence[Value]) -> tuple[Any, Any]:
        return self.transformed(jvp, operands=(primals, tangents))

    def transpose(self, cotangents: Sequence[Value], *operands: Value) -> Sequence[Value]:
        return self.transformed(transpose, operands=(operands, cotangents))

    def batch(self, size: int, *operands: Value) -> list[Value]:
        return self.transformed(batch, size, operands=(operands,))


class Jit(Composite):
    """A compiled function inside a transform that is not compiled. Its derivatives are cached."""

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        if jit_disabled.get():
            return run(self.body, operands)
        return self.body.derived("compiled", lambda: compiled(self.body))(*operands)

    def split(
        self, trace: PartialTrace, operands: Sequence[Value], unknown: Sequence[bool]
    ) -> list[Value]:
        first, rest, late = split(self.body, unknown)
        known, waiting = partition(unknown, operands)
        results = self.around(first.jaxpr, [*first.consts, *known])
        early, residuals = cut(results, late.count(False))
        return merge(late, early, trace.record(replace(self, body=rest), [*residuals, *waiting]))


def split_by_recomputing(
    primitive: Primitive,
    trace: PartialTrace,
    operands: Sequence[Value],
    unknown: Sequence[bool],
    late: Sequence[bool],
) -> list[Value]:
    """A `split` rule that keeps no residuals: the `late` results come from a second, whole run."""
    pruned = primitive.prune([not flag for flag in late])
    assert pruned
    smaller, reads, gives = pruned
    runs_now = not all(late) or (primitive.effectful and not any(compress(unknown, reads)))
    results = trace.record(without_effects(primitive) if runs_now else primitive, operands)
    if runs_now:
        # The early results do not depend on the unknown operands, so any values will do.
        known = [zeros(x) if flag else x for x, flag in compress(zip(operands, unknown), reads)]
        for position, x in zip(compress(range(len(late)), gives), smaller(*known)):
            results[position] = results[position] if late[position] else x
    return results


class Checkpoint(Composite):
    """Reverse mode keeps its inputs, and recomputes the rest when the cotangents arrive."""

    def split(
        self, trace: PartialTrace, operands: Sequence[Value], unknown: Sequence[bool]
    ) -> list[Value]:
        late = split(self.body, unknown).unknown_outputs
        return split_by_recomputing(self, trace, operands, unknown, late)

    def transpose_onto(self, totals: Values, cotangents: Values, *operands: Value) -> Values:
        first = next(masks.applied(cotangent) for cotangent in cotangents if cotangent is not None)
        onto = [total for total, x in zip(totals, operands) if type(x) is Linear]
        operands = tuple(x if type(x) is Linear else after(x, first)[0] for x in operands)
        return transpose(self.body, operands, cotangents, onto)


class After(Primitive):
    """The first operand, as a new value that nothing can compute before the second.

    What is recomputed from it is therefore neither merged with the first computation nor hoisted.
    """

    # A rule with a list of results may leave one without a batch axis.
    multiple = True

    def result_type(self, x: ArrayType, other: ArrayType) -> list[ArrayType]:
        return [x]

    def evaluate(self, x: np.ndarray, other: np.ndarray) -> list[np.ndarray]:
        return [x]

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        return self(*primals), tangents[:1]

    def transpose(self, cotangents: Values, x: Value, other: Value) -> list[Value]:
        return [cotangents[0], None]

    def split(self, trace: PartialTrace, operands: Values, unknown: Sequence[bool]) -> Values:
        return trace.record(self, operands) if unknown[0] else operands[:1]

    def batch(self, size: int, x: Value, other: Value) -> list[Value]:
        (result,) = self(*(z.value if type(z) is Mapped else z for z in (x, other)))
        return [Mapped(result) if type(x) is Mapped else result]

    def lower(self, x: Operand, other: Operand) -> Plan:
        return Alias(x.__getitem__)


after = After()
