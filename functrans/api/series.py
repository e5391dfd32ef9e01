"""`taylor`, `jet`, `partials` and `laplacian`: derivatives from one sweep of truncated series."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from functrans.api.derivatives import Point
from functrans.api.jacobians import unit_vectors
from functrans.api.staging import Subject, results
from functrans.api.transformed import transformation
from functrans.core.errors import DifferentiationError
from functrans.core.interpret import inline
from functrans.core.primitive import Mapped
from functrans.core.trace import adopt
from functrans.core.tracer import Tracer
from functrans.core.tree import Tree
from functrans.core.types import Value, Values, is_inexact, type_of
from functrans.series.bases import Basis, Laplacian, Monomials, Series, split_rows
from functrans.series.propagation import propagate
from functrans.series.rules import traced
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert

HIGHEST_ORDER, MOST_PARTIALS = 1_000_000, 20_000
#: Beyond it, the factorial that turns a coefficient into a derivative is no float64.
HIGHEST_DERIVATIVE = 170


def _whole_order(subject: Subject, order: Any) -> int:
    if type(order) is Tracer:
        raise TypeError(
            f"{subject}: the order is traced, but it sets the size of the result. "
            "Pass a Python int, or list the order in jit's static_argnums."
        )
    is_flag = isinstance(order, bool | np.bool_)
    if is_flag or np.ndim(order) or np.asarray(order).dtype.kind not in "iu":
        raise TypeError(f"{subject}: the order must be an integer, not {order!r}")
    if order < 0:
        raise ValueError(f"{subject}: the order must not be negative, but it is {order}")
    if order > HIGHEST_ORDER:
        raise ValueError(f"{subject}: the order is {order:,}, and the limit is {HIGHEST_ORDER:,}")
    return operator.index(order)


def _require_factorial(subject: Subject, order: int) -> None:
    if order > HIGHEST_DERIVATIVE:
        raise ValueError(
            f"{subject}: derivatives stop at order {HIGHEST_DERIVATIVE}, since {order}! overflows. "
            "taylor gives coefficients of any order, and so does jet with factorial_scaled=False."
        )


def _only_input(point: Point, rank: int, advice: str) -> Value:
    _require_floats(point)
    if not point.in_structure.child(0).is_leaf() or len(point.inputs[0].shape) != rank:
        found = ", ".join(str(type_of(x)) for x in point.inputs)
        raise TypeError(
            f"{point.subject}: the first argument must be one {('scalar', 'vector')[rank]}, "
            f"but it holds {found or 'nothing'}. {advice}"
        )
    return point.inputs[0]


def _require_floats(point: Point) -> None:
    for position, x in enumerate(point.inputs):
        if not is_inexact(x):
            raise DifferentiationError(
                f"{point.subject}: {point.names()[position]} is {x.dtype}, and only floats have "
                "derivatives. Pass 2.0 rather than 2."
            )


def _sweep(
    point: Point, basis: Basis, seed: Callable[..., Values], read: Callable[[Value], Value]
) -> list[Value]:
    """Run the function on the series that `seed` makes of its inputs, and `read` each result."""

    def swept(*inputs: Value) -> list[Value]:
        operands = point.staged.operands(seed(*inputs) if basis.sizes else inputs)
        return [read(y) for y in propagate(point.staged.jaxpr, basis, operands)]

    # Tracing it whole drops the terms that nothing reads, and merges those that are the same.
    jaxpr, consts = traced(swept, point.inputs)
    return inline(jaxpr, [*consts, *point.inputs])


def _scaled(stack: Value, factors: Sequence[float]) -> Value:
    """Each row times its factor. That is done in float64, in which the factorials fit."""
    if not is_inexact(stack):
        return stack
    wide = np.promote_types(stack.dtype, np.float64)
    column = np.array(factors, wide).reshape(-1, *(1 for _ in stack.shape[1:]))
    return convert(convert(stack, wide) * column, stack.dtype)


@transformation
def taylor(fun: Callable[..., Any], order: int) -> Callable[..., Any]:
    """The Taylor coefficients of `fun` in its first argument, which is a scalar.

    Each result gets a new first axis, with `f⁽ᵏ⁾(x) / k!` at each k from 0 to `order`. The work
    grows with the square of the order, and the time to compile stops growing at order 17.
    """
    basis = Monomials(1, _whole_order(Subject("taylor", fun), order))

    def coefficients(*args: Any, **kwargs: Any) -> Any:
        point = Point("taylor", fun, args, kwargs, 0)
        _only_input(point, 0, "Use vmap for many points, jet for a direction, or partials.")
        seed = lambda x: [basis.series(x, [x.dtype.type(1)])]
        return results(point.out_structure, _sweep(point, basis, seed, basis.stacked))

    return coefficients


def jet(
    fun: Callable[..., Any],
    primals: Sequence[Tree],
    series: Sequence[Sequence[Tree]],
    factorial_scaled: bool = True,
) -> tuple[Any, Any]:
    """`fun` along a curve: its value, and the list of its first derivatives, second, and so on.

    The curve passes through `primals`, and `series` lists the derivatives of each of them. Without
    `factorial_scaled`, both sides are Taylor coefficients instead.
    """
    is_listed = lambda x: isinstance(x, tuple | list) or np.ndim(x) > 0
    is_paired = (
        isinstance(primals, tuple | list) and is_listed(series) and len(series) == len(primals)
    )
    if not (is_paired and primals and all(map(is_listed, series))):
        raise TypeError(
            "jet takes a tuple of primals and a list of derivatives for each of them, "
            "such as jet(f, (x,), ([dx, ddx],))"
        )
    point = Point("jet", fun, primals)
    if len(lengths := {len(terms) for terms in series}) > 1:
        raise ValueError(f"{point.subject}: the series differ in length: {sorted(lengths)}")
    basis = Monomials(1, *lengths)
    if factorial_scaled:
        _require_factorial(point.subject, basis.order)
    factors = [float(math.factorial(k * factorial_scaled)) for k in range(basis.order + 1)]
    by_degree = [
        point.tangents(f"jet: term {k} of the series", terms)
        for k, terms in enumerate(zip(*series))
    ]

    def curve(x: Value, terms: Values) -> Value:
        if not is_inexact(x):
            return x
        wide = np.promote_types(x.dtype, np.float64)
        scaled = [convert(convert(adopt(t), wide) / n, x.dtype) for t, n in zip(terms, factors[1:])]
        return basis.series(x, scaled)

    seed = lambda *inputs: list(map(curve, inputs, zip(*by_degree)))
    stacks = _sweep(point, basis, seed, lambda y: _scaled(basis.stacked(y), factors))
    rows = [[*map(adopt, split_rows(stack))] for stack in stacks]
    unflatten = point.out_structure.unflatten
    return unflatten([row[0] for row in rows]), unflatten([row[1:] for row in rows])


@transformation
def partials(fun: Callable[..., Any], order: int) -> Callable[..., Any]:
    """Every distinct partial derivative of `fun` in its first argument, a vector, up to `order`.

    The result is a dict. The key `(2, 0, 1)` is twice in `x[0]` and once in `x[2]`, and its value
    is shaped like the result of `fun`. There may be 20,000 keys at most.
    """
    subject = Subject("partials", fun)
    _require_factorial(subject, order := _whole_order(subject, order))

    def derivatives(*args: Any, **kwargs: Any) -> dict[tuple[int, ...], Any]:
        point = Point("partials", fun, args, kwargs, 0)
        (size,) = _only_input(point, 1, "Flatten it, and reshape it inside the function.").shape
        if (count := math.comb(size + order, order)) > MOST_PARTIALS:
            raise ValueError(
                f"{subject}: {size} variables have {count:,} partials up to order {order}, and the "
                f"limit is {MOST_PARTIALS:,}. Use jet for a few directions, or laplacian."
            )
        basis = Monomials(size, order)
        powers = [Counter(factors) for factors in [(), *basis.factors]]
        factors = [float(math.prod(map(math.factorial, each.values()))) for each in powers]
        seed = lambda x: [basis.from_stack(x, unit_vectors(x, size, 0))]
        stacks = _sweep(point, basis, seed, lambda y: _scaled(basis.stacked(y), factors))
        rows = [split_rows(stack) for stack in stacks]
        return {
            tuple(each[k] for k in range(size)): results(point.out_structure, found)
            for each, *found in zip(powers, *rows)
        }

    return derivatives


@transformation
def laplacian(fun: Callable[..., Any]) -> Callable[..., Any]:
    """The trace of the Hessian of each result of `fun` in its first argument, an array or a tree.

    One forward sweep carries the gradient and the sum of the second derivatives.
    """
    Subject("laplacian", fun)

    def trace(*args: Any, **kwargs: Any) -> Any:
        point = Point("laplacian", fun, args, kwargs, 0)
        _require_floats(point)
        *starts, count = itertools.accumulate((type_of(x).size for x in point.inputs), initial=0)
        basis = Laplacian(count)
        along = lambda x, first: Series(x, (Mapped(unit_vectors(x, count, first)), None))
        seed = lambda *inputs: list(map(along, inputs, starts))
        doubled = lambda y: masks.add(*[basis.filled(y).terms[1]] * 2)
        return results(point.out_structure, _sweep(point, basis, seed, doubled))

    return trace
