"""`jvp`, `vjp`, `grad` and their relatives."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from functrans.api import staging
from functrans.api.staging import Staged, Subject, call_with_replaced, conform, results, strong
from functrans.api.transformed import transformation
from functrans.core import tree
from functrans.core.array import freeze, is_array_like
from functrans.core.errors import DifferentiationError
from functrans.core.interpret import cut, inline, run, stage
from functrans.core.jaxpr import ClosedJaxpr, Jaxpr, Var
from functrans.core.primitive import Linear
from functrans.core.trace import EAGER, adopt, current_trace
from functrans.core.tracer import is_weak
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import Value, is_inexact, type_of
from functrans.primitives.calls.collective import open_axes
from functrans.primitives.calls.custom import CustomCall
from functrans.transforms import forward, reverse
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert


class Point:
    """A function traced at the arguments that it will be differentiated in."""

    def __init__(
        self,
        transform: str,
        function: Callable[..., Any],
        args: Sequence[Tree],
        kwargs: dict[str, Any] | None = None,
        argnums: int | Sequence[int] | None = None,
        has_aux: bool = False,
    ) -> None:
        self.subject, self.has_aux = Subject(transform, function), has_aux
        positions = range(len(args)) if argnums is None else self._positions(argnums, len(args))
        self.arguments = {position: args[position] for position in positions}
        leaves, self.in_structure = tree.flatten(tuple(self.arguments.values()))
        operands = self.subject.operands(leaves, self.names)
        examples = [x if is_weak(x) else adopt(x) for x in operands]

        def call(inputs: list[Value]) -> Tree:
            replaced = dict(zip(positions, self.in_structure.unflatten(inputs)))
            return self._set_aux_aside(call_with_replaced(function, args, kwargs or {}, replaced))

        self.staged: Staged = self.subject.stage(call, examples, differentiated=True)
        self.inputs = [adopt(strong(x)) for x in examples]
        self.out_structure: TreeDef = self.staged.structure.child(0)
        self.outputs = self.staged.jaxpr.outvars[: self.out_structure.num_leaves]

    def names(self) -> list[str]:
        return self.subject.names(self.arguments)

    def _positions(self, argnums: int | Sequence[int], count: int) -> list[int]:
        wanted = [operator.index(position) for position in staging.as_tuple(argnums)]
        if not all(-count <= position < count for position in wanted):
            raise TypeError(
                f"{self.subject}: argnums={argnums}, but the call has {count} positional arguments"
            )
        if len({position % count for position in wanted}) < len(wanted):
            raise ValueError(f"{self.subject}: argnums={argnums} names an argument twice")
        return [position % count for position in wanted]

    def _set_aux_aside(self, result: Any) -> Tree:
        """Auxiliary arrays are outputs like any other. The rest of the tree may hold anything."""
        rule = "with has_aux, the function must return a pair"
        result, aux = self.subject.pair(result, rule) if self.has_aux else (result, None)
        leaves, self._aux_structure = tree.flatten(aux)
        self._aux = [None if is_array_like(x) else x for x in leaves]
        return result, [x for x in leaves if is_array_like(x)]

    def answer(self, outputs: Sequence[Value], *rest: Any) -> tuple[Any, ...]:
        """The function's result, then `rest`, then the auxiliary data if there are any."""
        result, arrays = results(self.staged.structure, outputs)
        aux = [arrays.pop(0) if x is None else x for x in self._aux]
        return result, *rest, *([self._aux_structure.unflatten(aux)] if self.has_aux else [])

    def tangents(self, what: str, given: Tree) -> list[Value]:
        """The leaves of a tree like the arguments, with None for those of integers."""
        return _derivative_leaves(what, given, self.in_structure, self.inputs)

    def push(self, tangents: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        slopes = [*(None for _ in self.staged.consts), *tangents]
        outputs, slopes = forward.jvp(self.staged.jaxpr, self.staged.operands(self.inputs), slopes)
        return outputs, list(map(masks.instantiated, slopes, self.outputs))

    def linearize(self) -> tuple[list[Value], Any]:
        varied = [False] * len(self.staged.consts) + [True] * len(self.inputs)
        operands = self.staged.operands(self.inputs)
        return forward.linearize(self.staged.jaxpr, operands, varied, len(self.outputs))

    def require(self, holomorphic: bool, *, real: str, allow_int: bool = False) -> None:
        """Refuse dtypes that give the derivative no meaning. Only one side must be `real`."""
        for position, x in enumerate(self.inputs):
            if not is_inexact(x) and not allow_int:
                raise DifferentiationError(
                    f"{self.subject}: {self.names()[position]} is {x.dtype}, and only floats have "
                    "derivatives. Pass 2.0 rather than 2, or leave the argument out of argnums."
                )
        sides = {"input": self.inputs, "output": self.outputs}
        if holomorphic and any(x.dtype.kind != "c" for side in sides.values() for x in side):
            raise DifferentiationError(
                f"{self.subject}: holomorphic=True needs complex inputs and outputs"
            )
        for x in () if holomorphic else sides[real]:
            if x.dtype.kind != "f":
                advice = " If it is holomorphic, pass holomorphic=True." * (x.dtype.kind == "c")
                raise DifferentiationError(
                    f"{self.subject} needs a real floating {real}, not {x.dtype}.{advice}"
                )


def _derivative_leaves(
    what: str, given: Tree, structure: TreeDef, types: Sequence[Value], kinds: str = "fc"
) -> list[Value]:
    """Tangents or cotangents, checked against `types`. Only those of these `kinds` are read."""
    leaves = staging.flatten_like(given, structure, lambda: what)
    name = lambda position: tree.leaf_names(structure, what)[position]
    return [
        conform(x, like, partial(name, position)) if like.dtype.kind in kinds else None
        for position, (x, like) in enumerate(zip(leaves, types))
    ]


def jvp(
    fun: Callable[..., Any],
    primals: Sequence[Tree],
    tangents: Sequence[Tree],
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`fun(*primals)`, and its derivative in the direction `tangents`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError(
            "jvp takes the primals and the tangents as tuples, such as jvp(f, (x,), (t,))"
        )
    point = Point("jvp", fun, primals, has_aux=has_aux)
    outputs, slopes = point.push(point.tangents("jvp: tangents", tuple(tangents)))
    return point.answer(outputs, results(point.out_structure, slopes))


def _as_tree(function: Callable[..., Any], residuals: Sequence[Value]) -> tree.Partial:
    """A linear map whose residuals are leaves, so that it can pass in and out of transforms."""
    return tree.Partial(function, list(residuals))


def linearize(fun: Callable[..., Any], *primals: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function that maps tangents to its derivative, as often as needed."""
    point = Point("linearize", fun, primals, has_aux=has_aux)
    outputs, (linear, residuals) = point.linearize()
    in_structure, out_structure = point.in_structure, point.out_structure

    def push(residuals: Sequence[Value], *tangents: Tree) -> Tree:
        inputs = linear.invars[len(residuals) :]
        slopes = _derivative_leaves("linearize: tangents", tangents, in_structure, inputs)
        operands = [*map(adopt, residuals), *map(masks.instantiated, slopes, inputs)]
        return results(out_structure, inline(linear, operands))

    return point.answer(outputs, _as_tree(push, residuals))


def vjp(fun: Callable[..., Any], *primals: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and its pullback: a function from a cotangent to one for each primal."""
    point = Point("vjp", fun, primals, has_aux=has_aux)
    outputs, pull = pullback(point)
    return point.answer(outputs, pull)


def pullback(point: Point) -> tuple[list[Value], Callable[[Tree], Tree]]:
    outputs, linear = point.linearize()
    jaxpr, in_structure, out_structure = linear.jaxpr, point.in_structure, point.out_structure

    def pull(residuals: Sequence[Value], cotangent: Tree) -> Tree:
        arriving = _derivative_leaves("vjp: cotangent", cotangent, out_structure, jaxpr.outvars)
        leaving = reverse.pull_back(ClosedJaxpr(jaxpr, list(residuals)), arriving)
        inputs = jaxpr.invars[len(residuals) :]
        return results(in_structure, map(masks.instantiated, leaving, inputs))

    return outputs, _as_tree(pull, linear.consts)


def linear_transpose(fun: Callable[..., Any], *primals: Tree) -> Callable[[Tree], Tree]:
    """The transpose of a linear function. `primals` give only the shapes and dtypes."""
    subject = Subject("linear_transpose", fun)
    leaves, structure = tree.flatten(primals)
    examples = subject.operands(leaves, lambda: subject.names(dict(enumerate(primals))))
    inputs = [Linear(*type_of(strong(x))) for x in examples]
    explain = lambda _: f"an argument of {subject}."
    call = lambda xs: fun(*structure.unflatten(xs))
    staged = subject.stage(call, [Var(type_of(x)) for x in inputs], explain=explain)
    jaxpr = staged.jaxpr
    kinds = "fc" if any(map(is_inexact, inputs)) else "iu"
    if kinds == "iu" and any(v.dtype.kind not in kinds for v in jaxpr.outvars):
        found = f"{[*map(type_of, inputs)]} to {jaxpr.out_types}"
        raise TypeError(f"{subject}: a map of integers must give integers, but this takes {found}")

    def transposed(cotangent: Tree) -> Tree:
        what = "linear_transpose: cotangent"
        arriving = _derivative_leaves(what, cotangent, staged.structure, jaxpr.outvars, kinds)
        leaving = reverse.transpose(jaxpr, staged.operands(inputs), arriving)[len(staged.consts) :]
        return results(structure, map(masks.instantiated, leaving, inputs))

    return transposed


def _sweep(jaxpr: Jaxpr, consts: Sequence[Value], inputs: Sequence[Value]) -> list[Value]:
    """The outputs, then the gradient of the first of them in each of `inputs`."""
    operands, first = [*consts, *inputs], jaxpr.outvars[0]
    is_scalar = len(inputs) == 1 and not inputs[0].shape and inputs[0].dtype.kind == "f"
    # For one real input a forward sweep gives the same number, and nests with polynomial growth.
    # It does not if a collective brings in the other examples' inputs.
    is_alone = is_scalar and not open_axes()
    if is_alone and not jaxpr.contains(lambda p: isinstance(p, CustomCall) and p.reverse):
        dtype = inputs[0].dtype
        outputs, slopes = forward.jvp(jaxpr, operands, [*(None for _ in consts), dtype.type(1)])
        return [*outputs, convert(masks.instantiated(slopes[0], first), dtype)]
    varied = [False] * len(consts) + [True] * len(inputs)
    outputs, linear = forward.linearize(jaxpr, operands, varied, 1)
    slopes = reverse.pull_back(linear, [first.dtype.type(1)])
    return [*outputs, *map(masks.instantiated, slopes, inputs)]


@lru_cache(maxsize=64)
def _sweeps_of(jaxpr: Jaxpr, consts: int) -> list[ClosedJaxpr | None]:
    """Empty for a program that is new. It holds None once seen, and then its traced sweep."""
    return []


def _gradient(point: Point) -> list[Value]:
    jaxpr, consts = point.staged.jaxpr, point.staged.operands(())
    # Evaluating the sweep's jaxpr is several times quicker than applying the rules again. A
    # user's own rules are always applied, since they may compute with plain arrays.
    if current_trace() is EAGER and not jaxpr.contains(lambda p: isinstance(p, CustomCall)):
        if sweeps := _sweeps_of(jaxpr, len(consts)):
            sweeps[0] = sweep = sweeps[0] or stage(partial(_sweep, jaxpr), consts, point.inputs)[0]
            return [*map(freeze, run(sweep.jaxpr, [*sweep.consts, *consts, *point.inputs]))]
        _sweeps_of(jaxpr, len(consts)).append(None)
    return _sweep(jaxpr, consts, point.inputs)


def _value_and_grad(
    transform: str,
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool,
) -> Callable[..., tuple[Any, ...]]:
    Subject(transform, fun)

    def differentiate(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        point = Point(transform, fun, args, kwargs, argnums, has_aux)
        is_array = point.out_structure.is_leaf() and point.outputs
        if not is_array or point.outputs[0].shape:
            found = point.outputs[0].type if is_array else tree.sketch(point.out_structure)
            raise DifferentiationError(
                f"{point.subject} needs a scalar result, but the function returns {found}.\n"
                "Sum it, return the rest with has_aux=True, or use jacobian, vjp or vmap(grad(f))."
            )
        point.require(holomorphic, real="output", allow_int=allow_int)
        outputs, slopes = cut(_gradient(point), len(point.staged.jaxpr.outvars))
        gradients = results(point.in_structure, slopes)
        return point.answer(outputs, gradients if isinstance(argnums, Sequence) else gradients[0])

    return differentiate


@transformation
def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the result is `(value, gradient)`, or `((value, aux), gradient)`."""
    differentiate = _value_and_grad("value_and_grad", fun, argnums, has_aux, holomorphic, allow_int)

    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, gradient, *aux = differentiate(*args, **kwargs)
        return (value, *aux) if has_aux else value, gradient

    return value_and_gradient


@transformation
def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """The gradient of a function with a scalar result, in the arguments that `argnums` gives.

    With `has_aux`, `fun` returns `(value, aux)` and the new function returns `(gradient, aux)`.
    """
    differentiate = _value_and_grad("grad", fun, argnums, has_aux, holomorphic, allow_int)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        answer = differentiate(*args, **kwargs)
        return answer[1:] if has_aux else answer[1]

    return gradient
