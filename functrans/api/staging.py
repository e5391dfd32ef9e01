"""Tracing a user's function: from pytrees to operands and back, with errors in its terms."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from functrans.api.transformed import transformation
from functrans.compiler.program import Program
from functrans.compiler.runtime.native import Target
from functrans.core import tree
from functrans.core.array import as_operand, is_array_like
from functrans.core.errors import ConcretizationTypeError, StructureError, describe
from functrans.core.interpret import inline
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr, Var
from functrans.core.trace import Trace, adopt
from functrans.core.tracer import Tracer, is_weak
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import ArrayType, Value, supported_dtype
from functrans.primitives.control.rolling import rolled

_NO_STORE = (
    "a NumPy array cannot hold a traced value. For d[i] = x, make d from a traced array, as in "
    "d = np.zeros_like(y), or write d = jnp.zeros(n) and then d = d.at[i].set(x)."
)


@dataclass(frozen=True, init=False)
class ShapeDtypeStruct:
    """The shape and dtype of an array, without its data."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __init__(self, shape: Iterable[int], dtype: Any) -> None:
        object.__setattr__(self, "shape", tuple(map(int, shape)))
        object.__setattr__(self, "dtype", supported_dtype(dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return ArrayType(self.shape, self.dtype).size


class Staged(NamedTuple):
    jaxpr: Jaxpr
    consts: list[Value]
    structure: TreeDef
    #: Which outputs the plain call would have given as Python numbers.
    weak: list[bool]

    @property
    def closed(self) -> ClosedJaxpr:
        return ClosedJaxpr(self.jaxpr, self.consts)

    def operands(self, arguments: Iterable[Value]) -> list[Value]:
        return [*map(adopt, self.consts), *arguments]

    def program(self, target: Target | None = None) -> Program:
        jaxpr, tables = rolled(self.jaxpr)
        return Program(jaxpr, [*tables, *self.consts], target)


@dataclass(frozen=True)
class Subject:
    """A function under a transform. It knows what the user calls things."""

    transform: str
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"{self.transform} takes a function, not {self.function!r:.60}")

    def __str__(self) -> str:
        return f"{self.transform} of {describe(self.function)}"

    def parameter(self, key: int | str) -> str:
        if isinstance(key, str):
            return key
        names = [p.name for p in parameters(self.function) if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return names[key] if key < len(names) else f"args[{key}]"

    def names(self, arguments: dict[Any, Tree]) -> list[str]:
        """What the user calls each leaf, in the order of `arguments`."""
        return [
            name
            for key, value in arguments.items()
            for name in tree.leaf_names(tree.flatten(value)[1], self.parameter(key))
        ]

    def operands(
        self, leaves: Sequence[Any], names: Callable[[], Sequence[str]], advice: str = ""
    ) -> list[Value]:
        """Admit leaves as arrays. Python's numbers stay as they are, and so stay weak."""
        operands = []
        for position, leaf in enumerate(leaves):
            try:
                operand = leaf if type(leaf) is ShapeDtypeStruct else as_operand(leaf)
            except (TypeError, OverflowError) as error:
                advice = "" if is_array_like(leaf) or hasattr(leaf, "shape") else advice
                raise type(error)(f"{self}, in {names()[position]}: {error}{advice}") from None
            operands.append(leaf if is_weak(leaf) else operand)
        return operands

    def flatten(self, values: Tree, root: str) -> tuple[list[Value], TreeDef]:
        """The `operands` and the structure of a tree that the user knows as `root`."""
        leaves, structure = tree.flatten(values)
        return self.operands(leaves, lambda: tree.leaf_names(structure, root)), structure

    def pair(self, result: Any, rule: str) -> tuple[Any, Any]:
        """What a user's function returned, which by the `rule` must be two things."""
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise StructureError(f"{self}: {rule}")
        return result[0], result[1]

    def stage(
        self,
        call: Callable[[list[Tracer]], Tree],
        examples: Sequence[Value],
        *,
        explain: Callable[[int], str] | None = None,
        differentiated: bool = False,
        opaque: bool = False,
        compiling: bool = False,
        conditional: bool = False,
    ) -> Staged:
        """Trace `call`. Python may read the `examples`, unless `explain` says why one varies.

        If it is `opaque`, no derivative will be taken through its inputs.
        """
        with Trace(self.__str__, compiling=compiling) as trace:
            trace.conditional |= conditional
            inputs = []
            for x in examples:
                value = strong(x)
                inputs.append(trace.input(value, None if explain else value, weak=is_weak(x)))
            if explain:
                trace.explain = explain
            if differentiated:
                trace.differentiated.update(trace.inputs)
                trace.order += 1
            if opaque:
                trace.shielded.update(trace.inputs)
            try:
                leaves, structure = tree.flatten(call(inputs))
            except ValueError as error:
                # NumPy hides why `array[i] = tracer` failed, and blames "a sequence".
                is_ours = isinstance(error.__cause__, ConcretizationTypeError)
                if is_ours and "setting an array element" in str(error):
                    refusal = ConcretizationTypeError(f"{self}: {_NO_STORE}")
                    raise refusal.with_traceback(error.__traceback__) from None
                raise
            outputs = self.operands(leaves, lambda: tree.leaf_names(structure, "result"))
            return Staged(*trace.finish(outputs), structure, [*map(is_weak, outputs)])


def strong(x: Value) -> Value:
    """An operand with a shape and a dtype, where `x` may be a Python number."""
    return x if type(x) is ShapeDtypeStruct or type(x) is Var or not is_weak(x) else as_operand(x)


def parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Many builtins do not say.
        return []


def as_tuple(setting: Any) -> tuple[Any, ...]:
    if setting is None:
        return ()
    is_several = isinstance(setting, Collection) and not isinstance(setting, str)
    return tuple(setting) if is_several else (setting,)


def results(structure: TreeDef, leaves: Iterable[Value]) -> Tree:
    """What a transform returns: strong values of the current trace, or frozen Arrays."""
    return structure.unflatten([adopt(x) for x in leaves])


def flatten_like(given: Tree, structure: TreeDef, what: Callable[[], str]) -> list[Any]:
    leaves, found = tree.flatten(given)
    if found != structure:
        raise StructureError(
            f"{what()} must have the structure {tree.sketch(structure)}, not {tree.sketch(found)}"
        )
    return leaves


def conform(x: Any, like: Value, what: Callable[[], str]) -> Value:
    """`x` with the type of `like`. A Python number takes any dtype that can hold it."""
    if not is_array_like(x):
        raise StructureError(f"{what()} must be an array, not {x!r:.60}")
    operand = as_operand(x)
    if is_weak(x) and np.can_cast(operand.dtype, like.dtype, "same_kind"):
        operand = operand.astype(like.dtype)
    found, expected = (ArrayType(z.shape, z.dtype) for z in (operand, like))
    if found != expected:
        raise StructureError(f"{what()} must be {expected}, not {found}")
    return adopt(operand)


def _without_data(x: Any) -> Any:
    """What has a shape and a dtype, but is no array, is taken for its type."""
    is_type = hasattr(x, "shape") and hasattr(x, "dtype") and not is_array_like(x)
    has_data = not is_type or hasattr(x, "__jax_array__")
    return x if has_data else ShapeDtypeStruct(x.shape, x.dtype)


def stage_abstractly(
    transform: str,
    function: Callable[..., Any],
    static: Collection[int | str],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> tuple[Staged, list[Value]]:
    """Trace on the types of the arguments that are not `static`, and return those as operands."""
    subject = Subject(transform, function)
    dynamic = {key: x for key, x in (*enumerate(args), *kwargs.items()) if key not in static}
    leaves, structure = tree.flatten(list(dynamic.values()))
    names = lambda: subject.names(dynamic)

    def call(inputs: list[Tracer]) -> Tree:
        replaced = dict(zip(dynamic, structure.unflatten(inputs)))
        return call_with_replaced(function, args, kwargs, replaced)

    explain = lambda position: f"the argument {names()[position]} of {subject}."
    operands = subject.operands([*map(_without_data, leaves)], names)
    return subject.stage(call, operands, explain=explain), operands


def call_with_replaced(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    replaced: dict[Any, Any],
) -> Any:
    """Call `function`, with the arguments that `replaced` has by position or by name."""
    return function(
        *[replaced.get(position, x) for position, x in enumerate(args)],
        **{name: replaced.get(name, x) for name, x in kwargs.items()},
    )


@transformation
def make_jaxpr(
    fun: Callable[..., Any], static_argnums: int | Sequence[int] = (), return_shape: bool = False
) -> Callable[..., Any]:
    """A function that returns the jaxpr of `fun` for arguments of the types that it is given."""

    def maker(*args: Any, **kwargs: Any) -> Any:
        static = {position % len(args) for position in as_tuple(static_argnums)}
        staged, _ = stage_abstractly("make_jaxpr", fun, static, args, kwargs)
        return (staged.closed, shapes_of(staged)) if return_shape else staged.closed

    return maker


def shapes_of(staged: Staged) -> Tree:
    return staged.structure.unflatten([ShapeDtypeStruct(*t) for t in staged.jaxpr.out_types])


def eval_shape(fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Tree:
    """The shapes and dtypes of `fun(*args, **kwargs)`, found without computing anything."""
    return shapes_of(stage_abstractly("eval_shape", fun, (), args, kwargs)[0])


def eval_jaxpr(jaxpr: Jaxpr, consts: Sequence[Value], *args: Value) -> list[Value]:
    """Apply a jaxpr, such as `closed.jaxpr` with `closed.consts`. Transforms see through this."""
    given = [*consts, *args]
    if len(given) != len(jaxpr.invars):
        raise StructureError(
            f"eval_jaxpr: the jaxpr takes {len(jaxpr.invars)} values, not {len(given)}"
        )
    operands = [
        conform(x, var, lambda k=position: f"eval_jaxpr: input {k}")  # type: ignore[misc]
        for position, (x, var) in enumerate(zip(given, jaxpr.invars))
    ]
    return [adopt(x) for x in inline(jaxpr, operands)]
