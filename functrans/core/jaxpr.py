"""Jaxprs: typed programs in which every value is assigned once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from functrans.core.printing import format_jaxpr
from functrans.core.source import Source
from functrans.core.types import ArrayType, Shape, Value

if TYPE_CHECKING:
    from functrans.core.primitive import Primitive

T = TypeVar("T")
#: What a notebook shows, by format. Drawing needs the compiler, so `debug` registers it.
DRAWERS: dict[str, Callable[[Jaxpr | ClosedJaxpr], str | None]] = {}


class Var:
    """A value in a jaxpr. It is a literal if it has a `literal`, which is a NumPy scalar."""

    __slots__ = ("literal", "source", "type")

    def __init__(
        self, type_: ArrayType, literal: np.generic | None = None, source: Source | None = None
    ) -> None:
        self.type, self.literal, self.source = type_, literal, source

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype


def literal_key(value: np.generic) -> Hashable:
    """Tells 0.0 from -0.0, and finds a NaN equal to itself."""
    return value.dtype, value.tobytes()


class Equation(NamedTuple):
    primitive: Primitive
    invars: tuple[Var, ...]
    outvars: tuple[Var, ...]
    source: Source | None = None


class Jaxpr:
    """A function of its `invars` alone. Jaxprs that differ only in their names are equal."""

    def __init__(
        self, invars: Sequence[Var], eqns: Sequence[Equation], outvars: Sequence[Var]
    ) -> None:
        self.invars, self.eqns, self.outvars = tuple(invars), tuple(eqns), tuple(outvars)
        self._derived: dict[Hashable, Any] = {}

    @property
    def in_types(self) -> list[ArrayType]:
        return [var.type for var in self.invars]

    @property
    def out_types(self) -> list[ArrayType]:
        return [var.type for var in self.outvars]

    @cached_property
    def effectful(self) -> bool:
        return any(eqn.primitive.effectful for eqn in self.eqns)

    @cached_property
    def observable(self) -> bool:
        return self.effectful and any(eqn.primitive.observable for eqn in self.eqns)

    @cached_property
    def wants_masks(self) -> bool:
        return any(eqn.primitive.wants_masks for eqn in self.eqns)

    @cached_property
    def last_uses(self) -> list[list[Var]]:
        """For each equation, the values that nothing after it needs."""
        needed = set(self.outvars)
        result = []
        for eqn in reversed(self.eqns):
            dead = []
            for var in eqn.invars + eqn.outvars:
                if var not in needed and var.literal is None:
                    needed.add(var)
                    dead.append(var)
            result.append(dead)
        return result[::-1]

    def contains(self, test: Callable[[Primitive], bool]) -> bool:
        """Whether a primitive here, or in a jaxpr that one of them holds, passes `test`."""
        return any(
            test(primitive) or any(inner.contains(test) for inner in primitive.jaxprs)
            for primitive, *_ in self.eqns
        )

    def derived(self, key: Hashable, build: Callable[[], T]) -> T:
        """Something made from this jaxpr, built once and kept as long as the jaxpr lives."""
        if key not in self._derived:
            self._derived[key] = build()
        return self._derived[key]

    @cached_property
    def _structure(self) -> tuple[Hashable, ...]:
        names: dict[Var, Hashable] = {var: number for number, var in enumerate(self.invars)}
        parts: list[Hashable] = [*self.in_types]
        for primitive, invars, outvars, _ in (*self.eqns, (None, self.outvars, (), None)):
            parts.append(primitive)
            for var in invars:
                parts.append(names[var] if var.literal is None else literal_key(var.literal))
            for var in outvars:
                names[var] = len(names)
        return tuple(parts)

    @cached_property
    def _hash(self) -> int:
        return hash(self._structure)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Jaxpr) and self._structure == other._structure)

    def __repr__(self) -> str:
        return format_jaxpr(self)

    def _repr_svg_(self) -> str | None:
        return DRAWERS["svg"](self)


class ClosedJaxpr(NamedTuple):
    """A jaxpr with the values of its first inputs: what the traced function closed over."""

    jaxpr: Jaxpr
    consts: list[Value]

    @property
    def eqns(self) -> tuple[Equation, ...]:
        return self.jaxpr.eqns

    def __repr__(self) -> str:
        return format_jaxpr(self.jaxpr, len(self.consts))

    def _repr_svg_(self) -> str | None:
        return DRAWERS["svg"](self)


def check_jaxpr(jaxpr: Jaxpr) -> None:
    """Raise TypeError unless each value is defined once, before its uses, with the right type."""
    defined: set[Var] = set()

    def define(variables: Sequence[Var], where: str) -> None:
        for var in variables:
            if var in defined or var.literal is not None:
                raise TypeError(f"{where} defines a value that already has one")
            defined.add(var)

    def use(variables: Sequence[Var], where: str) -> None:
        if any(var.literal is None and var not in defined for var in variables):
            raise TypeError(f"{where} uses a value that is not defined")

    define(jaxpr.invars, "the list of inputs")
    for number, (primitive, invars, outvars, _) in enumerate(jaxpr.eqns):
        where = f"equation {number} ({primitive.name})"
        use(invars, where)
        for inner in primitive.jaxprs:
            check_jaxpr(inner)
        expected = primitive.as_list(primitive.result_type(*(var.type for var in invars)))
        if expected != (declared := [var.type for var in outvars]):
            raise TypeError(f"{where} gives {expected}, but is declared to give {declared}")
        define(outvars, where)
    use(jaxpr.outvars, "the list of outputs")
