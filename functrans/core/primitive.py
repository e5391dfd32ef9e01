"""`Primitive`: an operation, with every rule that the transforms and the compiler ask of it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from functrans.core import tree
from functrans.core.errors import DifferentiationError
from functrans.core.jaxpr import Jaxpr
from functrans.core.trace import PartialTrace, current_trace
from functrans.core.tracer import Tracer
from functrans.core.types import ArrayType, Flags, Shape, Value, Values

if TYPE_CHECKING:
    from functrans.lowering.plans import Operand, Plan


@dataclass(frozen=True, slots=True)
class Linear:
    """In a transpose rule, an operand that the primitive is linear in. It has no value."""

    shape: Shape
    dtype: np.dtype


@dataclass(frozen=True, slots=True, eq=False)
class Mapped:
    """In a batching rule, an operand with one example for each index of its first axis."""

    value: Value

    @property
    def shape(self) -> Shape:
        """That of one example."""
        return self.value.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype


@dataclass(frozen=True, slots=True, eq=False)
class Masked:
    """A derivative: `value` where `mask`, which broadcasts to it, holds, and zero elsewhere."""

    value: Value
    mask: Value
    #: Whether `value` is already zero outside the mask.
    clean: bool = False

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype


# As trees, so that `interpret.stage` can trace a rule with its operands as they are.
tree.register(Linear, lambda x: ((), (x.shape, x.dtype)), lambda type_, _: Linear(*type_))
tree.register(Mapped, lambda x: ((x.value,), None), lambda _, children: Mapped(*children))
tree.register(
    Masked, lambda x: ((x.value, x.mask), x.clean), lambda clean, xs: Masked(xs[0], xs[1], clean)
)


class Pruned(NamedTuple):
    primitive: Primitive
    #: Which of the old operands it reads, and which of the old results it gives.
    reads: Flags
    gives: Flags


@cache
def _in_snake_case(name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


class Primitive:
    """Calling one binds it in the current trace. Static settings are frozen dataclass fields.

    A tangent or a cotangent of None is a symbolic zero.
    """

    #: Whether it returns a list of results. Its rules then take and return lists too.
    multiple: ClassVar[bool] = False
    commutative: ClassVar[bool] = False
    #: Whether two calls on the same operands may be recorded as one.
    mergeable: ClassVar[bool] = True
    #: Whether a call on literals is evaluated while tracing.
    folds: ClassVar[bool] = False
    stops_derivatives: ClassVar[bool] = False
    #: Whether its rules understand `Masked` derivatives. For the others, masks are applied first.
    takes_masks: ClassVar[bool] = False
    #: Whether the result is some of the first operand's elements, as they are.
    picks: ClassVar[bool] = False
    #: Whether it widens or rounds a running total. Two in a row may cancel when compiled.
    casts_totals: ClassVar[bool] = False
    #: Whether the result is the first operand's elements in their order, in another shape.
    is_view: ClassVar[bool] = False
    #: Whether it solves `A y = b`, where `A` is affine in the other operands, and its `tangent`
    #: solves the same system for `db - dA y`. Taylor mode then needs one solve for each degree.
    inverts: ClassVar[bool] = False

    def __call__(self, *operands: Value) -> Any:
        return current_trace().bind(self, operands)

    def result_type(self, *operands: ArrayType) -> Any:
        raise NotImplementedError

    def evaluate(self, *operands: np.ndarray) -> Any:
        """The result on NumPy arrays, which it must not write to."""
        raise NotImplementedError

    def jvp(self, primals: Values, tangents: Values) -> tuple[Any, Any]:
        """The result and its tangent. At least one operand has a tangent."""
        out = self(*primals)
        return out, self.tangent(out, primals, tangents)

    def tangent(self, out: Any, primals: Values, tangents: Values) -> Any:
        """The usual way to give `jvp`. It must be linear in the tangents."""
        raise DifferentiationError(f"{self.name} has no derivative")

    def transpose(self, cotangent: Any, *operands: Value) -> Values:
        """A cotangent for each operand. Only those of the `Linear` ones are read.

        One that still has the shape that its operand was broadcast to is then summed.
        """
        raise DifferentiationError(f"{self.name} is not linear, so it cannot be transposed")

    def batch(self, size: int, *operands: Value) -> Any:
        """The result for `size` examples, along its first axis. Some operands are `Mapped`.

        With `multiple`, the rule itself marks the results that are `Mapped`.
        """
        raise NotImplementedError(f"{self.name} cannot be batched")

    def lower(self, *operands: Operand) -> Plan:
        raise NotImplementedError(f"{self.name} cannot be compiled")

    # The rules that follow only save work. None means that there is nothing to save.

    def simplify(self, *operands: Tracer) -> Value | None:
        """An exactly equal result, while tracing."""
        return None

    def expand(self, *operands: Value) -> Value | None:
        """The result in other primitives, just before compiling. `lower` is then not needed."""
        return None

    def split(self, trace: PartialTrace, operands: Values, unknown: Flags) -> Value:
        """Bind what the known operands decide, and record the rest."""
        return trace.record(self, operands)

    def prune(self, wanted: Flags) -> Pruned | None:
        """A primitive that has the `wanted` results, and perhaps fewer operands."""
        return None

    def transpose_onto(self, totals: Values, cotangent: Value, *operands: Value) -> Values | None:
        """`transpose`, with each cotangent added in place to its total, which may be None."""
        return None

    @property
    def reuses(self) -> Mapping[int, int]:
        """Maps each result that is an operand with a part changed, in place, to that operand."""
        return {}

    def update_if(self, condition: Value, *operands: Value) -> Value:
        """With one result, which `reuses` the first operand: change that only where `condition`."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return _in_snake_case(type(self).__name__)

    @property
    def settings(self) -> dict[str, Any]:
        """What is printed after the name."""
        fields: Sequence[Any] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {field.name: getattr(self, field.name) for field in fields if field.repr}

    @property
    def jaxprs(self) -> Sequence[Jaxpr]:
        return ()

    @property
    def wants_masks(self) -> bool:
        """Whether its transpose must be told which elements of its result were never picked."""
        return any(jaxpr.wants_masks for jaxpr in self.jaxprs)

    @property
    def effectful(self) -> bool:
        """Whether it must run even if its results are not used."""
        return any(jaxpr.effectful for jaxpr in self.jaxprs)

    @property
    def observable(self) -> bool:
        """Whether it matters how often it runs, as it does for printing but not for a check."""
        return any(jaxpr.observable for jaxpr in self.jaxprs) or (
            self.effectful and not self.mergeable
        )

    @property
    def is_pure(self) -> bool:
        """Whether its operands alone decide its results, and none of a user's code has to run."""
        return all(eqn.primitive.is_pure for jaxpr in self.jaxprs for eqn in jaxpr.eqns)

    def as_list(self, results: Any) -> list[Any]:
        return list(results) if self.multiple else [results]

    def __repr__(self) -> str:
        return self.name


class LinearPrimitive(Primitive):
    """Linear in its first operand. Any others are integers."""

    def tangent(self, out: Value, primals: Values, tangents: Values) -> Value:
        return self(tangents[0], *primals[1:])
