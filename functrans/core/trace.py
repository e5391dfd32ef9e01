"""Traces: where a primitive goes when it is called. It is evaluated, or it is recorded."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from functrans.core.array import Array, as_operand, freeze, is_frozen, snapshot
from functrans.core.errors import UnexpectedTracerError
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr, Var, literal_key
from functrans.core.pruning import prune, without_effects
from functrans.core.settings import Setting, debug_nans, holding
from functrans.core.source import current_source, quote
from functrans.core.tracer import Tracer, Unknown
from functrans.core.types import ArrayType, Shaped, Value, is_inexact, type_of

if TYPE_CHECKING:
    from functrans.core.primitive import Primitive


class Eager:
    """Outside every transform, primitives are evaluated at once."""

    compiling = conditional = False
    order = 0

    def adopt(self, x: Value) -> Value:
        """`x` as a value of this trace, which later writes to `x` cannot change."""
        if type(x) is Tracer:
            return self.adopt(_stand_in(x))
        return snapshot(x)

    def bind(self, primitive: Primitive, operands: Sequence[Value]) -> Any:
        arrays, types, borrowed = [], [], []
        for x in operands:
            if type(x) is Tracer:
                x = self.adopt(x)
            arrays.append(array := np.asarray(x))
            types.append(ArrayType(array.shape, array.dtype))
            if type(x) is not Array or array.flags.writeable:
                borrowed.append(array)
        primitive.result_type(*types)
        with np.errstate(all="ignore"):
            results = primitive.evaluate(*arrays)
        if Setting.touched and debug_nans.get():
            refuse_new_nans(primitive, arrays, results)
        if primitive.multiple:
            return [_own(result, borrowed) for result in results]
        return _own(results, borrowed)


def has_nan(arrays: Iterable[Value]) -> bool:
    return any(is_inexact(x) and np.isnan(x).any() for x in arrays)


def refuse_new_nans(primitive: Primitive, operands: Sequence[np.ndarray], results: Any) -> None:
    if has_nan(primitive.as_list(results)) and not has_nan(operands):
        types = ", ".join(str(type_of(x)) for x in operands)
        raise FloatingPointError(
            f"{primitive.name}({types}) made a NaN, in this line or in its derivative:\n"
            + quote(current_source())
        )


def _own(result: np.ndarray, borrowed: Sequence[np.ndarray]) -> Array:
    for array in borrowed:
        if result is array or (result.base is not None and np.may_share_memory(result, array)):
            return snapshot(result)
    return freeze(result)


EAGER = Eager()
_current: ContextVar[Eager | Trace] = ContextVar("trace", default=EAGER)
current_trace = _current.get
_stand_ins: ContextVar[Mapping[Var, Value]] = ContextVar("stand_ins", default={})  # noqa: B039


def adopt(x: Value) -> Value:
    return _current.get().adopt(x)


def eagerly() -> AbstractContextManager[None]:
    """Evaluate primitives at once, even inside a transform."""
    return holding(_current, EAGER)


def standing_in(values: Iterable[tuple[Var, Value]]) -> AbstractContextManager[None]:
    """Give new values to tracers that a user's rule closed over, while that rule runs."""
    return holding(_stand_ins, {**_stand_ins.get(), **dict(values)})


def is_usable(x: Tracer) -> bool:
    return x.recorder.active or x.variable in _stand_ins.get()


def _stand_in(x: Tracer) -> Value:
    return x.recorder.stand_in(x.variable)


class Trace:
    """Records a jaxpr. An equation that it has seen before gives the same values again."""

    def __init__(self, owner: Callable[[], str] | None = None, *, compiling: bool = False) -> None:
        self.parent = _current.get()
        #: Names the transform and the function for an error, such as "jit of f (a.py:3)".
        self.owner = owner or (lambda: "a transform")
        #: Whether what is recorded here will be compiled, so that an inner `jit` adds nothing.
        self.compiling: bool = compiling or self.parent.compiling
        #: Whether it is, or is inside, a branch or a loop's body, and so may never run.
        self.conditional: bool = self.parent.conditional
        #: How many derivatives are known to be coming, from this transform and those around it.
        self.order: int = self.parent.order
        self.active = False
        self.inputs: list[Var] = []
        self.producers: dict[Var, Equation] = {}
        #: The inputs whose derivative the owner wants.
        self.differentiated: set[Var] = set()
        #: The inputs that no derivative passes through, because a custom rule stands in for it.
        self.shielded: set[Var] = set()
        #: For an input that is a loop's counter, its least and greatest value.
        self.counters: dict[Var, tuple[int, int]] = {}
        #: Says why an input, given by its position, has no value.
        self.explain: Callable[[int], str] = lambda position: "an input that varies"
        self._equations: dict[Hashable, Equation] = {}
        self._interned: dict[Hashable, Var] = {}
        self._captured: dict[Var, Value] = {}
        #: What inputs and captures stand for: arrays, or the tracers of outer traces.
        self._origins: dict[Var, Value] = {}
        self._values: dict[Var, Value] = {}

    def __enter__(self) -> Self:
        self.active, self._token = True, _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        self.active = False
        # A tracer that outlives its trace must not keep the arrays alive.
        self._captured, self._origins, self._values = {}, {}, {}
        self._equations, self._interned, self.producers = {}, {}, {}

    def input(self, like: Shaped, value: Value = None, *, weak: bool = False) -> Tracer:
        """A new input of the type of `like`. With a `value`, Python may branch on it."""
        var = Var(type_of(like))
        self.inputs.append(var)
        if value is not None:
            self._origins[var] = value
        return Tracer(self, var, weak)

    def finish(self, outputs: Iterable[Value]) -> ClosedJaxpr:
        """The jaxpr that computes `outputs`, without what they do not need."""
        outvars = [self.var_of(x) for x in outputs]
        whole = Jaxpr([*self._captured, *self.inputs], [*self._equations.values()], outvars)
        jaxpr, used = prune(whole)
        captured = {var: x for (var, x), keep in zip(self._captured.items(), used) if keep}
        jaxpr = Jaxpr([*captured, *self.inputs], jaxpr.eqns, outvars)
        return ClosedJaxpr(jaxpr, [*captured.values()])

    def adopt(self, x: Value) -> Value:
        if type(x) is Tracer and x.recorder is self and not x.weak and x.memory is None:
            return x
        return Tracer(self, self.var_of(x))

    def var_of(self, x: Value) -> Var:
        if type(x) is Tracer:
            if x.recorder is self:
                return x.variable
            if x.variable.literal is not None:
                return self.var_of(x.variable.literal)
            if not x.recorder.active:
                return self.var_of(_stand_in(x))
            return self._interned.get(x.variable) or self._capture(x.variable, x.frozen())
        if isinstance(x, np.generic):
            key = literal_key(x)
            return self._interned.get(key) or self._interned.setdefault(key, Var(type_of(x), x))
        if not isinstance(x, np.ndarray):
            return self.var_of(as_operand(x))
        # A writable array may have changed since it was last seen, and its id may be reused.
        var = self._interned.get(id(x))
        if var and (self._captured[var] is x or _same_contents(self._captured[var], x)):
            return var
        return self._capture(id(x), x if is_frozen(x) else snapshot(x))

    def captured_as(self, var: Var) -> Value:
        """The value from outside that `var` stands for, or None."""
        return self._captured.get(var)

    def _capture(self, key: Hashable, x: Value) -> Var:
        var = self._interned[key] = Var(type_of(x))
        self._captured[var] = self._origins[var] = x
        return var

    def bind(self, primitive: Primitive, operands: Sequence[Value]) -> Any:
        invars = tuple(
            [
                x.variable if type(x) is Tracer and x.recorder is self else self.var_of(x)
                for x in operands
            ]
        )
        merges = primitive.mergeable and not (primitive.multiple and primitive.observable)
        key = (primitive, invars) if merges else object()
        eqn = self._equations.get(key)
        if eqn is None and primitive.commutative:
            eqn = self._equations.get((primitive, invars[::-1]))
        if eqn is None:
            types = primitive.result_type(*[var.type for var in invars])
            if (simpler := self._simplified(primitive, invars, types)) is not None:
                return simpler
            source = current_source()
            if primitive.multiple:
                outvars = tuple([Var(type_, None, source) for type_ in types])
            else:
                outvars = (Var(types, None, source),)
            eqn = self._equations[key] = Equation(primitive, invars, outvars, source)
            for var in outvars:
                self.producers[var] = eqn
        if primitive.multiple:
            return [Tracer(self, var) for var in eqn.outvars]
        return Tracer(self, eqn.outvars[0])

    def _simplified(self, primitive: Primitive, invars: Sequence[Var], result: Any) -> Any:
        if primitive.folds and not result.shape and all(v.literal is not None for v in invars):
            with np.errstate(all="ignore"):
                return self.adopt(
                    np.asarray(primitive.evaluate(*[np.asarray(v.literal) for v in invars]))[()]
                )
        return primitive.simplify(*[Tracer(self, var) for var in invars])

    @property
    def computed(self) -> bool:
        """Whether Python has asked for the value of anything inexact."""
        return any(is_inexact(var) and var.literal is None for var in self._values)

    def stand_in(self, var: Var) -> Value:
        """The value that replaces `var` now that this trace has ended."""
        if var.literal is not None:
            return var.literal
        if var not in _stand_ins.get():
            raise UnexpectedTracerError(
                f"A traced {var.type} leaked out of {self.owner()}, and was used outside it.\n"
                + (f"It was made here:\n{quote(var.source)}\n" if var.source else "")
                + "A transformed function must return its results, not keep them in a global, "
                "an attribute or a list that outlives the call."
            )
        return _stand_ins.get()[var]

    def value(self, var: Var) -> Value:
        """Compute `var`. Nothing is computed until Python asks, and nothing twice."""
        if not self.active:
            return _value_of(self.stand_in(var))
        values, pending = self._values, [var]
        while pending:
            wanted = pending.pop()
            if wanted in values:
                continue
            if wanted.literal is not None:
                values[wanted] = wanted.literal
            elif wanted in self._origins:
                values[wanted] = _value_of(self._origins[wanted])
            elif (eqn := self.producers.get(wanted)) is None:
                raise Unknown(f"it depends on {self.explain(self.inputs.index(wanted))}")
            elif missing := [operand for operand in eqn.invars if operand not in values]:
                pending += [wanted, *missing]
            else:
                # Its effects happen once, when the finished jaxpr is run.
                quiet = (
                    without_effects(eqn.primitive) if eqn.primitive.observable else eqn.primitive
                )
                results = EAGER.bind(quiet, [values[operand] for operand in eqn.invars])
                values.update(zip(eqn.outvars, eqn.primitive.as_list(results)))
        return values[var]

    def variation(self, var: Var) -> str | None:
        """Names an input, here or further out, that `var` depends on. A constant has none."""
        seen, pending = set(), [var]
        while pending:
            if (var := pending.pop()) in seen or var.literal is not None:
                continue
            seen.add(var)
            if eqn := self.producers.get(var):
                if not eqn.primitive.is_pure:
                    return f"the result of {eqn.primitive.name}."
                pending += eqn.invars
            elif var not in self._captured:
                return self.explain(self.inputs.index(var))
            elif type(x := self._captured[var]) is Tracer and (
                name := x.recorder.variation(x.variable)
            ):
                return name
        return None

    def differentiator(self, var: Var) -> str | None:
        """The transform whose derivative passes through `var`, if there is one."""
        if not self.active:
            return _differentiator_of(self.stand_in(var))
        seen, pending = set(), [var]
        while pending:
            var = pending.pop()
            if var in seen or var in self.shielded or not is_inexact(var):
                continue
            seen.add(var)
            if var in self.differentiated:
                return self.owner()
            if owner := _differentiator_of(self._origins.get(var)):
                return owner
            if (eqn := self.producers.get(var)) and not eqn.primitive.stops_derivatives:
                pending += eqn.invars
        return None


def _value_of(x: Value) -> Value:
    return x.recorder.value(x.variable) if type(x) is Tracer else x


def _differentiator_of(x: Value) -> str | None:
    return x.recorder.differentiator(x.variable) if type(x) is Tracer else None


def _same_contents(a: np.ndarray, b: np.ndarray) -> bool:
    return type_of(a) == type_of(b) and a.tobytes() == b.tobytes()


class PartialTrace(Trace):
    """Records only what depends on its inputs. The rest goes to the enclosing trace."""

    def owns(self, x: Value) -> bool:
        return type(x) is Tracer and x.recorder is self and x.variable.literal is None

    def _outward(self, x: Value) -> Value:
        """Undo the capture of `x`, which a simplification may hand back."""
        if type(x) is Tracer and x.recorder is self:
            return (
                self._captured.get(x.variable, x)
                if x.variable.literal is None
                else x.variable.literal
            )
        return x

    def adopt(self, x: Value) -> Value:
        x = self._outward(x)
        return super().adopt(x) if self.owns(x) else self.parent.adopt(x)

    def bind(self, primitive: Primitive, operands: Sequence[Value]) -> Any:
        operands = [self._outward(x) for x in operands]
        unknown = [type(x) is Tracer and x.recorder is self for x in operands]
        if not any(unknown):
            return self.parent.bind(primitive, operands)
        return primitive.split(self, operands, unknown)

    def record(self, primitive: Primitive, operands: Sequence[Value]) -> Any:
        """Bind `primitive` here, whole."""
        return super().bind(primitive, operands)
