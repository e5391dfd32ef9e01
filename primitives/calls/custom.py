"""Functions with a derivative rule of the user's."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.interpret import cut, inline, run, stage
from functrans.core.jaxpr import Jaxpr
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.trace import eagerly
from functrans.core.types import ArrayType, Value, Values, is_inexact, type_of
from functrans.transforms.batching import batch_function
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import batched
from functrans.transforms.reverse import transpose


def _like(x: Value, value: Value) -> Value:
    """`value`, marked as `Mapped` if `x` is."""
    return Mapped(value) if type(x) is Mapped and value is not None else value


@dataclass(frozen=True, eq=False)
class CustomCall(Primitive):
    """Applies `body`, whose JVP is `rule`. Every tracer that the rule can reach is an operand."""

    function: str
    body: Jaxpr = field(repr=False)
    rule: Callable[[Values, Values], tuple[Values, Values]] = field(repr=False)
    #: Whether the user gave the transposed rule, which need not be linear.
    reverse: bool = field(repr=False)
    #: Equal for calls of one function with the same settings.
    origin: Hashable = field(repr=False)
    multiple = True

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return (self.body,)

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        return self.body.out_types

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        return run(self.body, operands)

    def expand(self, *operands: Value) -> list[Value]:
        return inline(self.body, operands)

    def split(self, trace: Any, operands: Values, unknown: Sequence[bool]) -> list[Value]:
        # A rule has applied this function to tangents. Only its body can be transposed.
        return inline(self.body, operands)

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        return self.rule(primals, tangents)

    def batch(self, size: int, *operands: Value) -> list[Value]:
        # The rule outlives this call, so it must not hold the operands.
        marks = [Mapped(None) if type(x) is Mapped else None for x in operands]

        def marked(values: Values) -> list[Value]:
            """Any constants of the batched body come first, and are left out."""
            return list(map(_like, marks, values[len(values) - len(marks) :]))

        def rule(primals: Values, tangents: Values) -> tuple[Values, Values]:
            return batch_function(self.rule, size, marked(primals), marked(tangents))

        values = [x.value if type(x) is Mapped else x for x in operands]
        body = lambda xs: batch_function(lambda ys: inline(self.body, ys), size, marked(xs))
        closed, _ = stage(body, values)
        return [*map(Mapped, replace(self, body=closed.jaxpr, rule=rule)(*closed.consts, *values))]


@dataclass(frozen=True, eq=False)
class CustomLinear(Primitive):
    """A linear map from tangents to tangents that is known only by its transpose, `backward`.

    The first operands are the residuals. Forward mode transposes `backward` back again.
    """

    function: str
    backward: Callable[[Values, Values], Values] = field(repr=False)
    residuals: int = field(repr=False)
    out_types: tuple[ArrayType, ...] = field(repr=False)
    multiple = True

    def result_type(self, *operands: ArrayType) -> list[ArrayType]:
        return list(self.out_types)

    def expand(self, *operands: Value) -> list[Value]:
        residuals, tangents = cut(operands, self.residuals)
        outputs = [Linear(*type_) for type_ in self.out_types]

        def backward(residuals: Values, cotangents: Values) -> Values:
            return list(map(masks.instantiated, self.backward(residuals, cotangents), tangents))

        # Any array of the right type serves as an example.
        examples = [masks.instantiated(None, output) for output in outputs]
        closed, _ = stage(backward, residuals, examples)
        try:
            results = transpose(closed.jaxpr, [*closed.consts, *residuals, *outputs], tangents)
        except DifferentiationError as error:
            raise DifferentiationError(
                f"forward mode cannot pass through {self.function}, because its backward rule is "
                f"not linear in the cotangents ({error}). Use reverse mode, or custom_jvp."
            ) from None
        return list(map(masks.instantiated, results[len(results) - len(outputs) :], outputs))

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        with eagerly():
            return [np.asarray(x) for x in self.expand(*operands)]

    def jvp(self, primals: Values, tangents: Values) -> tuple[Values, Values]:
        (jaxpr, consts), _ = stage(self.expand, *primals)
        return jvp(jaxpr, [*consts, *primals], [*(None for _ in consts), *tangents])

    def transpose(self, cotangents: Values, *operands: Value) -> Values:
        return [None] * self.residuals + list(self.backward(operands[: self.residuals], cotangents))

    def batch(self, size: int, *operands: Value) -> list[Value]:
        residuals, tangents = cut(operands, self.residuals)
        marks = [Mapped(None) if type(x) is Mapped else None for x in residuals]

        def backward(residuals: Values, cotangents: Values) -> Values:
            mapped = [None if cotangent is None else Mapped(cotangent) for cotangent in cotangents]
            return batch_function(self.backward, size, list(map(_like, marks, residuals)), mapped)

        out_types = tuple(type_.with_shape((size, *type_.shape)) for type_ in self.out_types)
        results = replace(self, backward=backward, out_types=out_types)(
            *(x.value if type(x) is Mapped else x for x in residuals),
            *(batched(t, size) for t in tangents),
        )
        return list(map(Mapped, results))


def custom_tangents(
    function: str,
    backward: Callable[[Values, Values], Values],
    residuals: Values,
    tangents: Values,
    outputs: Values,
) -> list[Value]:
    """The tangents of `outputs` under the transpose of `backward`, which sees None for zeros."""
    varied = [position for position, t in enumerate(tangents) if t is not None]
    smooth = [position for position, x in enumerate(outputs) if x is not None and is_inexact(x)]
    count = len(outputs)

    def compact(residuals: Values, cotangents: Values) -> Values:
        given = dict(zip(smooth, cotangents))
        results = backward(residuals, [given.get(position) for position in range(count)])
        return [results[position] for position in varied]

    out_types = tuple(type_of(outputs[position]) for position in smooth)
    linear = CustomLinear(function, compact, len(residuals), out_types)
    results = dict(zip(smooth, linear(*residuals, *(tangents[position] for position in varied))))
    return [results.get(position) for position in range(count)]
