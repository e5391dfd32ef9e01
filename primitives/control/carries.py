"""What `Scan` and `While` share: a body that gives its own next carries."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Self

from functrans.core.interpret import fixpoint, inline, merge, partition, stage
from functrans.core.jaxpr import Jaxpr
from functrans.core.primitive import Pruned
from functrans.core.trace import PartialTrace, Trace, current_trace
from functrans.core.tracer import Tracer
from functrans.core.types import Flags, Value, Values, is_inexact
from functrans.primitives.calls.staging import identity
from functrans.primitives.control.inactive import Control
from functrans.primitives.control.reach import Probe, Reached, tangent_flags


class Loop(Control):
    """Its operands begin with constants, then carries, and its results with the carries."""

    body: Jaxpr

    @property
    def carried(self) -> slice:
        """Where the carries are among the operands."""
        raise NotImplementedError

    def with_jaxprs(self, rewrite: Callable[[Jaxpr], Jaxpr]) -> Self:
        raise NotImplementedError

    def with_constant_carries(self, count: int) -> Self:
        """With so many of the first carries, which its body no longer gives, as constants."""
        return self

    @property
    def reuses(self) -> Mapping[int, int]:
        return dict(enumerate(range(self.carried.start, self.carried.stop)))

    def simplify(self, *operands: Tracer) -> list[Value] | None:
        """A carry that never changes is a constant, which needs neither a copy nor a residual."""
        body, start, stop = self.body, self.carried.start, self.carried.stop
        changes = [new is not old for new, old in zip(body.outvars, body.invars[self.carried])]
        if all(changes) or isinstance(current_trace(), PartialTrace):
            return None
        still, moving = partition(changes, range(start, stop))
        order = [*range(start), *still, *moving, *range(stop, len(operands))]
        gives = changes + [True] * (len(body.outvars) - len(changes))

        def reordered(jaxpr: Jaxpr) -> Jaxpr:
            outvars = partition(gives, jaxpr.outvars)[1] if jaxpr is body else jaxpr.outvars
            return Jaxpr([jaxpr.invars[k] for k in order], jaxpr.eqns, outvars)

        loop = self.with_jaxprs(reordered).with_constant_carries(len(still))
        return merge(gives, (operands[k] for k in still), loop(*(operands[k] for k in order)))

    def prune(self, wanted: Flags) -> Pruned:
        raise NotImplementedError

    def batch_whole(self, size: int, *operands: Value) -> list[Value]:
        """The batching rule with all the examples in one loop."""
        raise NotImplementedError

    def settled(self, probe: Probe, operands: Flags) -> Reached:
        """The `operands` that are reached, and every carry that they reach after some step."""
        flags, variables = list(operands), self.body.invars[self.carried]

        def step(carried: list[bool]) -> Flags:
            flags[self.carried] = carried
            smooth_only = probe is tangent_flags
            if all(
                flag or (smooth_only and not is_inexact(v)) for flag, v in zip(carried, variables)
            ):
                return carried
            return probe(self.body, flags)[: len(carried)]

        flags[self.carried] = fixpoint(flags[self.carried], step)
        return Reached(flags)

    def merging_carries(self, operands: Values) -> list[Value]:
        """Bind it, with one carry for each group that start equal and stay equal.

        Each forward derivative doubles the carries, and all but one of the new ones are repeats.
        """
        if type(current_trace()) is not Trace:
            return self(*operands)
        start, stop = self.carried.start, self.carried.stop
        count = stop - start
        roles = (0 if k < start else 1 if k < stop else 2 for k in range(len(operands)))
        sources, before = _first_equal(zip(roles, map(identity, operands))), None

        def reading_sources(jaxpr: Jaxpr) -> Jaxpr:
            return stage(lambda *xs: inline(jaxpr, [xs[k] for k in sources]), *jaxpr.invars)[
                0
            ].jaxpr

        while sources != before:
            if sources[start:stop] == [*range(start, stop)]:
                return self(*operands)
            before, results = sources[:], reading_sources(self.body).outvars[:count]
            sources[start:stop] = [
                start + k for k in _first_equal(zip(sources[start:stop], results))
            ]
        # The repeats are no longer read, so pruning removes them.
        outputs = self.with_jaxprs(reading_sources)(*operands)
        return [outputs[k - start] for k in sources[start:stop]] + outputs[count:]


def _first_equal(keys: Iterable[Hashable]) -> list[int]:
    seen: dict[Hashable, int] = {}
    return [seen.setdefault(key, position) for position, key in enumerate(keys)]
