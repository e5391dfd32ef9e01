"""Solutions that are differentiated through the equation they solve, not through the solver."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.interpret import cut, inline, run, stage
from functrans.core.jaxpr import Jaxpr, Var
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.types import ArrayType, Value, Values
from functrans.primitives.calls.staging import share_consts
from functrans.primitives.pointwise.arithmetic import difference
from functrans.transforms.batching import batch_function
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import batched

#: A function of a list of arrays, and examples of those arrays.
Part: TypeAlias = tuple[Callable[[Values], Values], Values]


@dataclass(frozen=True)
class Implicit(Primitive):
    """Its `parts` are an equation, a solver, and whatever the derivative needs besides.

    Each part takes the `parameters` operands that any of them closed over, and then vectors. The
    solver's results are the solution and then any others, which have no derivative.
    """

    parts: tuple[Jaxpr, ...] = field(repr=False)
    parameters: int = field(repr=False)
    multiple = True

    @classmethod
    def of(cls, parts: Sequence[Part], vector: Values) -> list[Value]:
        """Trace the `parts`, and run the solver on `vector`."""
        # A symmetric operator is listed twice, and traced once.
        staged = {f: stage(f, examples, compiling=True)[0] for f, examples in dict(parts).items()}
        jaxprs, parameters = share_consts([staged[f] for f, _ in parts])
        return cls(tuple(jaxprs), len(parameters))(*parameters, *vector)

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return self.parts

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        return self.parts[1].out_types

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        return run(self.parts[1], operands)

    def expand(self, *operands: Value) -> list[Value]:
        return inline(self.parts[1], operands)

    def tangent(self, out: Values, primals: Values, tangents: Values) -> Values:
        parameters, vector = cut(primals, self.parameters)
        solution, others = cut(out, len(vector))
        moved, given = cut(tangents, self.parameters)
        # How the equation drifts when the parameters move and the solution does not.
        _, drift = jvp(self.parts[0], parameters + solution, moved + [None] * len(solution))
        load = self.load(given, drift)
        if all(t is None for t in load):
            return [None] * len(out)
        slopes = self.respond(parameters, solution, list(map(masks.instantiated, load, solution)))
        return [*slopes, *(None for _ in others)]

    def load(self, given: Values, drift: Values) -> Values:
        """The right-hand side of the linear system for the solution's tangent."""
        raise NotImplementedError

    def respond(self, parameters: Values, solution: Values, load: Values) -> Values:
        """The solution of that system."""
        raise NotImplementedError

    def batch(self, size: int, *operands: Value) -> list[Value]:
        parameters, vector = cut(operands, self.parameters)

        def over_batch(part: Jaxpr) -> Part:
            def function(xs: Values) -> Values:
                return batch_function(partial(inline, part), size, [*parameters, *map(Mapped, xs)])

            types = part.in_types[self.parameters :]
            return function, [Var(type_.with_shape((size, *type_.shape))) for type_ in types]

        results = self.of([*map(over_batch, self.parts)], [batched(x, size) for x in vector])
        return list(map(Mapped, results))


class LinearSolve(Implicit):
    """Solves `matvec(x) = b`. The parts are `matvec` and its solver, then both for the transpose.

    Without the last two it has no reverse derivative.
    """

    def load(self, given: Values, drift: Values) -> Values:
        return list(map(difference, given, drift))

    def respond(self, parameters: Values, solution: Values, load: Values) -> Values:
        return self(*parameters, *load)[: len(load)]

    def transpose(self, cotangents: Values, *operands: Value) -> list[Any]:
        parameters, vector = cut(operands, self.parameters)
        if Linear in map(type, parameters):
            raise DifferentiationError("a linear solve is linear only in its right-hand side")
        if len(self.parts) == 2:
            raise DifferentiationError(
                "custom_linear_solve needs transpose_solve, or symmetric=True, for reverse mode"
            )
        transposed = LinearSolve(self.parts[2:] + self.parts[:2], self.parameters)
        load = map(masks.instantiated, cotangents, vector)
        return [None] * self.parameters + transposed(*parameters, *load)[: len(vector)]


class Root(Implicit):
    """Solves `f(x) = 0` from a guess. The parts are `f`, its solver, and a tangent solver.

    That takes the root and a vector, and applies the inverse of the Jacobian at the root.
    """

    def load(self, given: Values, drift: Values) -> Values:
        return [difference(None, t) for t in drift]

    def respond(self, parameters: Values, solution: Values, load: Values) -> Values:
        return inline(self.parts[2], [*parameters, *solution, *load])
