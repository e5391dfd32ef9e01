"""Whole Jacobians and Hessians: a derivative in every direction at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from functrans.api.derivatives import Point
from functrans.api.staging import Subject, results
from functrans.api.transformed import transformation
from functrans.core.interpret import stage
from functrans.core.jaxpr import Var
from functrans.core.primitive import Mapped
from functrans.core.trace import adopt
from functrans.core.types import Value, type_of
from functrans.primitives.movement.counting import iota
from functrans.primitives.movement.layout import take_range
from functrans.transforms.batching import batch
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import batched, move_axis, reshape
from functrans.transforms.reverse import pull_back


def unit_vectors(x: Value, count: int, first: int) -> Value:
    """The part that `x` has of `count` unit vectors, from that numbered `first`."""
    shape = (count, type_of(x).size)
    return reshape(convert(iota(shape, 0) == iota(shape, 1) + first, x.dtype), (count, *x.shape))


def _over_a_basis(
    linear: Callable[[list[Value]], tuple[list[Value], list[Value]]], spaces: Sequence[Value]
) -> tuple[list[Value], list[list[Value]]]:
    """Apply `linear`, which gives `(other results, images)`, to each unit vector of `spaces`.

    Each image is cut into a block for each space, with that space flattened as its first axis.
    """
    ends = list(itertools.accumulate((type_of(x).size for x in spaces), initial=0))
    spans, size = [range(*pair) for pair in itertools.pairwise(ends)], ends[-1]
    basis = (Mapped(unit_vectors(x, size, first)) for x, first in zip(spaces, ends))
    closed, structure = stage(linear, [Var(type_of(x)) for x in spaces])
    operands = [*map(adopt, closed.consts), *basis]
    others, images = structure.unflatten(batch(closed.jaxpr, size, operands))
    return others, [[take_range(batched(y, size), 0, span) for span in spans] for y in images]


def _forward(point: Point) -> tuple[list[Value], list[list[Value]]]:
    outputs, blocks = _over_a_basis(point.push, point.inputs)
    return outputs, [[move_axis(block, 0, -1) for block in row] for row in blocks]


def _reverse(point: Point) -> tuple[list[Value], list[list[Value]]]:
    outputs, linear = point.linearize()

    def pull(cotangents: list[Value]) -> tuple[list[Value], list[Value]]:
        return [], list(map(masks.instantiated, pull_back(linear, cotangents), point.inputs))

    columns = _over_a_basis(pull, point.outputs)[1]
    return outputs, [[column[k] for column in columns] for k in range(len(point.outputs))]


def _jacobian(
    transform: str,
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool = False,
) -> Callable[..., Any]:
    Subject(transform, fun)
    sweep, real = (_forward, "input") if transform == "jacfwd" else (_reverse, "output")

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        point = Point(transform, fun, args, kwargs, argnums, has_aux)
        point.require(holomorphic, real=real, allow_int=allow_int)
        outputs, blocks = sweep(point)
        rows = []
        for row, y in zip(blocks, point.outputs):
            shaped = [reshape(b, y.shape + x.shape) for b, x in zip(row, point.inputs)]
            arguments = results(point.in_structure, shaped)
            rows.append(arguments if isinstance(argnums, Sequence) else arguments[0])
        matrix = point.out_structure.unflatten(rows)
        return (matrix, point.answer(outputs)[1]) if has_aux else matrix

    return jacobian


@transformation
def jacfwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The Jacobian by forward mode, which suits functions with more outputs than inputs."""
    return _jacobian("jacfwd", fun, argnums, has_aux, holomorphic)


@transformation
def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """The Jacobian by reverse mode, which suits functions with more inputs than outputs."""
    return _jacobian("jacrev", fun, argnums, has_aux, holomorphic, allow_int)


jacobian = jacrev


@transformation
def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The second derivatives, by forward mode over reverse mode."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
