"""A compiled program that can stand in for an eager call, since it gives the same bits.

`faithful` makes it round as NumPy does. That cannot know everything: a function may treat a plain
number otherwise than a traced one, and NumPy's sums follow the order of an array in memory. So a
program must also match the eager call in trials, on data near the user's and on special numbers.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from functrans.api.eager.faithful import faithful
from functrans.api.staging import Staged, Subject
from functrans.compiler.program import Program
from functrans.compiler.runtime.builtin import call_with
from functrans.core import tree
from functrans.core.array import freeze, is_frozen
from functrans.core.errors import describe
from functrans.core.tracer import is_weak
from functrans.core.tree import Tree
from functrans.core.types import DTYPES, Value, is_inexact

#: Beyond so many elements in any value, or bytes that one spans, Python's share no longer counts.
MAX_ELEMENTS, MAX_SPAN = 2**15, 2**22
TRIALS = 16
#: Numbers at which eager code is apt to take a short cut, or to raise.
_SPECIAL_INTEGERS = (0, 1, -1, 2, 3)
_SPECIAL_FLOATS = (*_SPECIAL_INTEGERS, 0.5, np.inf, -np.inf, np.nan)


class NeedsValues(Exception):
    """No one program serves for all values of the numbers at these positions."""

    def __init__(self, positions: Collection[int]) -> None:
        self.positions = sorted(positions)


class Replica:
    """It raises where the eager call might raise or warn, which is then to be made instead."""

    def __init__(self, staged: Staged, operands: Sequence[Value], result: Tree) -> None:
        exact, more = faithful(staged.jaxpr)
        self._structure = staged.structure
        # Later sums follow a result's layout, so it has to be that of the eager `result`.
        self._strides = [*map(_odd_strides, tree.leaves(result))]
        self._is_single = self._structure.is_leaf() and self._strides == [None]
        self._has_scalars = any(isinstance(x, np.generic) for x in operands)
        #: Whether `entry` takes these operands as they are, and gives the finished result.
        self.is_direct = (
            self._is_single
            and not self._has_scalars
            and all(_is_number(x) or x.flags.c_contiguous for x in operands)
        )
        program = Program(exact, [*more, *staged.consts])
        self.entry = program.load([*map(is_weak, operands)], single=self._is_single)

    def __call__(self, operands: Sequence[Value]) -> Tree:
        if self._has_scalars:
            operands = [np.asarray(x) if isinstance(x, np.generic) else x for x in operands]
        results = call_with(self.entry, *operands)
        if self._is_single:
            return results
        return self._structure.unflatten(
            [freeze(_laid_out(x, s)) if s else x for x, s in zip(results, self._strides)]
        )


def _is_number(x: Value) -> bool:
    return not isinstance(x, np.ndarray)


def _odd_strides(x: np.ndarray) -> tuple[int, ...] | None:
    return None if x.flags.c_contiguous else x.strides


def _laid_out(values: np.ndarray, strides: Sequence[int]) -> np.ndarray:
    """A copy of `values` with those strides."""
    reaches = [(n - 1) * stride for n, stride in zip(values.shape, strides) if n]
    start, span = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches))
    if span > MAX_SPAN:
        raise ValueError("a small array is spread too widely to copy its layout")
    memory = np.empty(span + values.itemsize, np.uint8)
    copy: np.ndarray = np.ndarray(values.shape, values.dtype, memory, start, tuple(strides))
    copy[...] = values
    return copy


def _stage(call: Callable[..., Tree], operands: Sequence[Value], fixed: Collection[int]) -> Staged:
    """Raises if the function asked for a value, even if it went on without one."""
    asked: list[int] = []

    def with_fixed(inputs: Sequence[Value]) -> Tree:
        return call(*[operands[k] if k in fixed else x for k, x in enumerate(inputs)])

    def explain(position: int) -> str:
        asked.append(position)
        return "an operand"

    try:
        staged = Subject("a repeated call", call).stage(with_fixed, operands, explain=explain)
    except Exception:
        if not asked:
            raise
    if not asked:
        return staged
    if not all(_is_number(operands[k]) for k in asked):
        raise ValueError("the program depends on the data")
    _stage(call, operands, needed := {*fixed, *asked})
    raise NeedsValues(needed)


def _trials(operands: Sequence[Value], fixed: Collection[int]) -> Iterator[list[Value]]:
    noise = np.random.default_rng(0)

    def like(x: Value, values: np.ndarray, *, frozen: bool = False) -> Value:
        values = values.astype(np.asarray(x).dtype)
        if _is_number(x):
            return type(x)(values)
        return (freeze if frozen else np.asarray)(_laid_out(values, x.strides))

    def near(x: np.ndarray, *, in_order: bool) -> np.ndarray:
        if not is_inexact(x):
            return x
        stretch, shift = noise.uniform(1e-4, 1e-3, (2, *(() if in_order else x.shape)))
        return np.asarray(x * (1 + stretch) + shift * 1e-3)

    yield [*operands]
    varied = {k: np.asarray(x) for k, x in enumerate(operands) if k not in fixed}
    for trial in range(TRIALS):
        moved = [
            like(x, near(varied[k], in_order=trial % 4 < 2), frozen=trial % 2 == 0)
            if k in varied
            else x
            for k, x in enumerate(operands)
        ]
        yield moved
    for k, x in varied.items():
        for number in _SPECIAL_FLOATS if is_inexact(x) else _SPECIAL_INTEGERS:
            every_other = np.arange(x.size).reshape(x.shape) % 2 == 0
            special = np.where(every_other, np.array(number).astype(x.dtype), x)
            yield [*moved[:k], like(operands[k], special), *moved[k + 1 :]]


def _are_identical(got: Tree, want: Tree) -> bool:
    def all_of(x: np.ndarray) -> Any:
        return x.shape, x.dtype, _odd_strides(x), x.tobytes()

    (ours, structure), (theirs, expected) = tree.flatten(got), tree.flatten(want)
    return structure == expected and all(
        is_frozen(y) and all_of(x) == all_of(y) for x, y in zip(ours, theirs)
    )


def _build(call: Callable[..., Tree], operands: Sequence[Value], fixed: Collection[int]) -> Replica:
    if any(np.asarray(x).dtype not in DTYPES for x in operands):
        raise TypeError("an operand has to be converted first")
    staged = _stage(call, operands, fixed)
    sizes = [var.type.size for eqn in staged.jaxpr.eqns for var in eqn.outvars]
    if not sizes or max(sizes) > MAX_ELEMENTS or staged.jaxpr.observable:
        raise ValueError("there is nothing to gain")
    replica, wins = Replica(staged, operands, call(*operands)), []
    for trial in _trials(operands, fixed):
        start = perf_counter()
        try:
            got = replica(trial)
        except Exception:
            continue
        middle, want = perf_counter(), call(*trial)
        wins.append(perf_counter() - middle > middle - start)
        if not _are_identical(got, want):
            raise ValueError("the program rounds differently")
    if len(wins) <= TRIALS // 2:
        raise ValueError("the program would leave such data to the plain call")
    if 2 * sum(wins) <= len(wins):
        raise ValueError("the program is no faster")
    return replica


def replicate(
    function: Callable[..., Tree],
    call: Callable[..., Tree],
    operands: Sequence[Value],
    fixed: Collection[int],
) -> Replica | None:
    """A program for a `call` of `function` on such operands. Those `fixed` keep their values."""
    try:
        with np.errstate(all="ignore"):
            return _build(call, operands, fixed)
    except NeedsValues:
        raise
    except Exception as reason:
        numbers = [k for k, x in enumerate(operands) if _is_number(x)]
        if len(numbers) > len(fixed):
            raise NeedsValues(numbers) from None
        logging.getLogger("functrans").debug("%s stays on NumPy: %s", describe(function), reason)
        return None
