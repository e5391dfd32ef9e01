"""Jacobians and Hessians as sparse matrices: find the pattern, colour it, sweep, and pick."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

import functrans.numpy as jnp
from functrans.api.derivatives import Point, grad
from functrans.api.staging import Subject
from functrans.api.transformed import Wrapper
from functrans.core import tree
from functrans.core.array import as_operand
from functrans.core.errors import DifferentiationError, FunctransError
from functrans.core.interpret import inline, stage
from functrans.core.jaxpr import ClosedJaxpr, Var
from functrans.core.primitive import Mapped
from functrans.core.trace import Trace, adopt
from functrans.core.tracer import Tracer, is_weak
from functrans.core.types import Value, Values, is_inexact, type_of
from functrans.primitives.calls.collective import innermost_axis
from functrans.primitives.movement.counting import iota
from functrans.sparse.colouring import Colouring, colouring, symmetric_colouring
from functrans.sparse.detection.patterns import TooDense, pattern_of
from functrans.sparse.matrix import Matrix, Pattern, take
from functrans.transforms.batching import batch
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import batched, reshape
from functrans.transforms.reverse import pull_back

__all__ = ["Derivative", "TooDenseError", "hessian", "jacobian"]

#: The entries that any pattern may have, that it may have for each row and column, and at most.
_FEW, _PER_LINE, _MOST = 2**25, 256, 2**27


class TooDenseError(FunctransError, ValueError):
    """A derivative has too many entries that may be other than zero."""

    __module__ = "functrans.sparse"


class Derivative(Wrapper):
    """What `jacobian` and `hessian` return: a function whose result is a `Matrix`."""

    __module__ = "functrans.sparse"

    def __init__(
        self, order: int, fun: Callable[..., Any], *settings: Any, limit: int | None = None
    ) -> None:
        self._subject = Subject(f"sparse.{('jacobian', 'hessian')[order - 1]}", fun)
        super().__init__(fun)
        self._order, self._settings, self._limit = order, settings, limit

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with Trace(self._subject.__str__) as trace:
            sweeps, operands = self._traced(trace, args, kwargs)
            jaxpr, consts = trace.finish(sweeps.run())
        data, *outputs = inline(jaxpr, [*map(adopt, consts), *operands])
        matrix = Matrix(data, sweeps.colouring.pattern)
        return (matrix, sweeps.point.answer(outputs)[1]) if sweeps.point.has_aux else matrix

    def colouring(self, /, *args: Any, **kwargs: Any) -> Colouring:
        """The `pattern` and the number of `sweeps` for such arguments, with no entry computed."""
        with Trace(self._subject.__str__) as trace:
            return self._traced(trace, args, kwargs)[0].colouring

    def _traced(
        self, trace: Trace, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[_Sweeps, list[Value]]:
        """Real arguments become inputs of `trace`, so that their zeros are not taken as fixed."""
        given: dict[Any, Any] = dict(enumerate(args), **kwargs)
        argnums, has_aux, holomorphic = self._settings
        operands, names = [], []

        def admitted(x: Any, name: str) -> Any:
            if not isinstance(x, Tracer | float | complex) and not (
                isinstance(x, np.ndarray | np.generic) and is_inexact(x)
            ):
                return x
            (operand,) = self._subject.operands([x], lambda: [name])
            operands.append(trace.parent.adopt(as_operand(operand)))
            names.append(name)
            return trace.input(operands[-1], operands[-1], weak=is_weak(x))

        for key, value in given.items():
            leaves, structure = tree.flatten(value)
            inputs = [*map(admitted, leaves, self._subject.names({key: value}))]
            if any(x is not leaf for x, leaf in zip(inputs, leaves)):
                given[key] = structure.unflatten(inputs)
        trace.explain = lambda position: f"the argument {names[position]}."
        args, kwargs = [given[k] for k in range(len(args))], {key: given[key] for key in kwargs}
        fun = self.__wrapped__
        if self._order == 2:
            fun = grad(fun, argnums, has_aux, holomorphic)
        point = Point(self._subject.transform, fun, args, kwargs, argnums, has_aux)
        point.require(holomorphic, real="input")
        if innermost_axis(point.staged.jaxpr):
            raise NotImplementedError(
                f"{self._subject}: a collective ties it to the other examples of a vmap outside "
                "it. Take the derivative of the whole vmap instead."
            )
        limit = self._limit or min(max(_FEW, _PER_LINE * sum(_shape(point))), _MOST)
        return _Sweeps(point, limit, holomorphic, is_hessian=self._order == 2), operands

    def __reduce__(self) -> tuple[Any, ...]:
        return (jacobian, hessian)[self._order - 1], (self.undecorated, *self._settings)

    def __repr__(self) -> str:
        return f"<{self._subject}>"


@lru_cache(maxsize=8)
def _coloured(pattern: Pattern, forward: bool, reverse: bool, is_hessian: bool) -> Colouring:
    if is_hessian and forward and pattern.is_symmetric:
        return symmetric_colouring(pattern)
    return colouring(pattern, forward=forward, reverse=reverse)


class _Sweeps:
    """A function's derivative at a point, and the cheapest way that its rules allow to get it."""

    def __init__(self, point: Point, limit: int, holomorphic: bool, is_hessian: bool) -> None:
        self.point, self.limit = point, limit
        try:
            pattern, forward = self._pattern(lambda ts: point.push(ts)[1], point.inputs), True
        except DifferentiationError:
            # A custom backward rule need not have a transpose.
            pattern, forward = self._pattern(self._pull, point.outputs).transposed[0], False
        # One reverse sweep gives only the real part of a complex row.
        reverse = holomorphic or not forward or all(y.dtype.kind != "c" for y in point.outputs)
        self.colouring = _coloured(pattern, forward, reverse, is_hessian)
        if forward and self.colouring.reverse:
            try:
                _staged(self._pull, point.outputs)
            except DifferentiationError:
                # Nor need a custom forward rule.
                self.colouring = _coloured(pattern, True, False, is_hessian)

    def _pull(self, cotangents: Values, linear: ClosedJaxpr | None = None) -> list[Value]:
        arriving = [x if is_inexact(x) else None for x in cotangents]
        leaving = pull_back(linear or self.point.linearize()[1], arriving)
        return [*map(masks.instantiated, leaving, self.point.inputs)]

    def _pattern(self, apply: Callable[[Values], Values], spaces: Values) -> Pattern:
        try:
            return pattern_of(_staged(apply, spaces), self.limit)
        except TooDense as error:
            raise _too_dense_error(self.point, *error.args) from None

    def run(self) -> list[Value]:
        """The entries, and then the function's own outputs."""
        point, plan = self.point, self.colouring
        forward = point.inputs, plan.column_colours, plan.forward
        if plan.forward and not plan.reverse:
            outputs, *images = _swept(point.push, *forward)
        else:
            outputs, linear = point.linearize()
            push = lambda tangents: ((), inline(linear.jaxpr, [*linear.consts, *tangents]))
            pull = lambda cotangents: ((), self._pull(cotangents, linear))
            sweeps = (push, *forward), (pull, point.outputs, plan.row_colours, plan.reverse)
            images = [_swept(*sweep)[1] for sweep in sweeps if sweep[-1]]
        dtypes = [x.dtype for x in (*point.inputs, *point.outputs) if is_inexact(x)]
        dtype = np.result_type(*dtypes or [float])
        tables = [jnp.ravel(_joined([convert(y, dtype) for y in ys])) for ys in images]
        sums = _joined(tables) if tables else jnp.zeros(0, dtype)
        return [take(sums, plan.places), *outputs]


def _shape(point: Point) -> list[int]:
    return [sum(type_of(x).size for x in side) for side in (point.outputs, point.inputs)]


def _joined(pieces: Values) -> Value:
    return pieces[0] if len(pieces) == 1 else jnp.concatenate(pieces, -1)


def _staged(apply: Callable[[Values], Any], spaces: Values) -> ClosedJaxpr:
    return stage(apply, [Var(type_of(x)) for x in spaces])[0]


def _swept(
    linear: Callable[[Values], tuple[Values, Values]],
    spaces: Values,
    colours: np.ndarray,
    count: int,
) -> tuple[list[Value], list[Value]]:
    """Apply `linear`, which gives `(other results, images)`, to the indicator of each colour."""
    ends = itertools.pairwise(itertools.accumulate((type_of(x).size for x in spaces), initial=0))

    def seeds(x: Value, span: tuple[int, int]) -> Mapped:
        own = adopt(colours[slice(*span)])
        chosen = iota((count, own.size), 0, colours.dtype) == own
        return Mapped(reshape(convert(chosen, x.dtype), (count, *x.shape)))

    closed, structure = stage(linear, [Var(type_of(x)) for x in spaces])
    operands = [*map(adopt, closed.consts), *map(seeds, spaces, ends)]
    others, images = structure.unflatten(batch(closed.jaxpr, count, operands))
    return others, [reshape(batched(y, count), (count, math.prod(y.shape))) for y in images]


def _too_dense_error(point: Point, indices: Sequence[Tracer] | None) -> TooDenseError:
    m, n = _shape(point)
    problem = (
        f"{point.subject}: the matrix of {m:,} by {n:,} has too many entries that may not be 0"
    )
    if indices is None:
        return TooDenseError(
            f"{problem}.\nA sum, a solve or a long loop may tie each result to most of the inputs. "
            "Use jvp or vjp for products with the matrix, and cg or gmres to solve with it."
        )
    integers = [x for x in indices if not is_inexact(x)]
    names = dict.fromkeys(x.recorder.variation(x.variable) for x in integers or indices)
    cause = " It also depends on ".join(map(str, names)) or "what a loop or a branch computes."
    return TooDenseError(
        f"{problem}, because an index depends on {cause}\nThe pattern has to hold for every value "
        "of that index. Make the index a NumPy array that the function closes over."
    )


def jacobian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Derivative:
    """The Jacobian as a `Matrix`, whose pattern is found from `fun` itself.

    It has a row for each element of the result, and a column for each element of the arguments
    that `argnums` gives. Pytrees are ravelled in the order of their leaves. With `has_aux`, `fun`
    returns `(value, aux)` and the new function returns `(matrix, aux)`.
    """
    return Derivative(1, fun, argnums, has_aux, holomorphic)


def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Derivative:
    """The second derivatives of a scalar as a `Matrix`. The arguments are those of `jacobian`."""
    return Derivative(2, fun, argnums, has_aux, holomorphic)
