"""Coefficients by nested `jvp`, for a primitive whose rule gives no recurrence.

That is right for any rule, but the program grows with the order.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from functrans.core.errors import DifferentiationError
from functrans.core.interpret import merge, partition
from functrans.core.primitive import Mapped, Primitive
from functrans.core.types import Value, Values, is_inexact
from functrans.primitives.movement.layout import Concatenate
from functrans.series.bases import Basis, Laplacian, Monomials, Series, rows_of
from functrans.series.rules import traced
from functrans.transforms.batching import batch_function
from functrans.transforms.forward import jvp
from functrans.transforms.primitives import masks
from functrans.transforms.primitives.reshaping import batched, zeros
from functrans.transforms.primitives.sums import Sum

Powers: TypeAlias = tuple[int, ...]
Function: TypeAlias = Callable[..., Values]

HIGHEST_ORDER = 12


def by_nesting(primitive: Primitive, basis: Basis, operands: Values) -> list[Value]:
    if basis.order > HIGHEST_ORDER:
        raise DifferentiationError(
            f"Taylor mode passes through {getattr(primitive, 'function', primitive.name)} only up "
            f"to order {HIGHEST_ORDER}, and not {basis.order}. Its derivative rule has to be "
            "nested, because it tests a tangent, hides one in a callback, or calls itself in a "
            "loop. Write the rule as slopes that multiply the tangents, or use custom_root."
        )
    varied = [type(x) is Series for x in operands]
    fixed, series = partition(varied, operands)
    whole = lambda *xs: primitive.as_list(primitive(*merge(varied, fixed, xs)))
    results = whole(*(x.value for x in series))
    smooth = list(map(is_inexact, results))
    others, values = partition(smooth, results)
    function = lambda *xs: partition(smooth, whole(*xs))[1]
    if isinstance(basis, Monomials):
        stacks = _by_monomial(function, basis, series)
        return merge(smooth, others, map(basis.from_stack, values, stacks))
    assert isinstance(basis, Laplacian)
    return merge(smooth, others, map(Series, values, _laplacian(function, basis, series)))


def _divisors(powers: Powers) -> list[Powers]:
    return list(itertools.product(*(range(power + 1) for power in powers)))


def _coefficient(function: Function, powers: Powers, *given: Value) -> Values:
    """That of one monomial. It is `given` those of the operands, for each divisor in turn."""
    if not any(powers):
        return function(*given)
    axis = next(k for k, power in enumerate(powers) if power)
    raised = lambda each, by: (*each[:axis], each[axis] + by, *each[axis + 1 :])
    count, lower = len(given) // len(_divisors(powers)), raised(powers, -1)
    of = {each: given[k * count : (k + 1) * count] for k, each in enumerate(_divisors(powers))}
    # As the point moves along that axis, each coefficient changes by a multiple of the next.
    primals = [x for each in _divisors(lower) for x in of[each]]
    tangents = [x * (each[axis] + 1) for each in _divisors(lower) for x in of[raised(each, 1)]]
    jaxpr, consts = traced(partial(_coefficient, function, lower), primals)
    results, slopes = jvp(jaxpr, [*consts, *primals], [*(None for _ in consts), *tangents])
    return [masks.instantiated(t, y) / powers[axis] for t, y in zip(slopes, results)]


def _by_monomial(function: Function, basis: Monomials, series: list[Series]) -> list[Value]:
    """Monomials such as `x y²` and `x z²` take the same steps, and so go in one batch."""
    position = {factors: k for k, factors in enumerate([(), *basis.factors])}
    groups: dict[Powers, list[list[int]]] = defaultdict(list)
    for factors in basis.factors:
        variables, powers = zip(*Counter(factors).most_common())
        divisors = (sorted(np.repeat(variables, each).tolist()) for each in _divisors(powers))
        groups[powers].append([position[tuple(each)] for each in divisors])
    stacks, found = [basis.stacked(x) for x in series], []
    for powers, members in groups.items():
        coefficient = partial(_coefficient, function, powers, *(x.value for x in series))
        columns = np.array(members).T[1:]
        if len(members) == 1:
            given = [rows_of(stack, column[0]) for column in columns for stack in stacks]
            found.append([batched(y, 1) for y in coefficient(*given)])
        else:
            given = [Mapped(rows_of(stack, column)) for column in columns for stack in stacks]
            found.append(batch_function(coefficient, len(members), *given))
    order = np.argsort([divisors[-1] for members in groups.values() for divisors in members])
    return [rows_of(Concatenate(0)(*parts), order) for parts in zip(*found)]


def _laplacian(function: Function, basis: Laplacian, series: list[Series]) -> list[tuple]:
    values = [x.value for x in series]
    slopes, seconds = zip(*(basis.filled(x).terms for x in series))
    first = partial(_coefficient, function, (1,), *values)
    both = lambda *ts: (first(*ts), _coefficient(function, (2,), *values, *ts, *map(zeros, ts)))
    gradients, squares = batch_function(both, basis.count, *slopes)
    return [
        (Mapped(gradient), Sum((0,))(square) + rest)
        for gradient, square, rest in zip(gradients, squares, first(*seconds))
    ]
