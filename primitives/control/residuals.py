"""What a scan keeps for its backward pass: the residuals, or less from which to make them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from functrans.core.jaxpr import Equation, Jaxpr, Var
from functrans.primitives.movement.layout import Concatenate, Pad, Slice
from functrans.transforms.primitives.broadcasting import Broadcasting
from functrans.transforms.primitives.reshaping import Broadcast, Reshape, Transpose

#: Stacks up to this size stay in cache, so storing them is as quick as anything.
CACHED_BYTES = 2**18
#: The instructions that are worth running again to save writing a byte and reading it back.
INSTRUCTIONS_PER_BYTE = 2
_MOVES = (Broadcast, Reshape, Transpose, Slice, Pad, Concatenate)


class Kept(NamedTuple):
    saved: list[Var]
    #: These make the residuals from what is saved.
    again: list[Equation]


def choose_saved(forward: Jaxpr, residuals: Sequence[Var], stacked: set[Var], length: int) -> Kept:
    """Only values in `stacked` cost memory. The others are constants, or rows that exist anyway."""

    def nbytes(variables: Sequence[Var]) -> int:
        return sum(var.type.nbytes for var in variables if var in stacked)

    # Walk back through cheap operations, and remember the best place to have stopped.
    frontier, again, work = dict.fromkeys(residuals), [], 0.0
    size = nbytes(residuals)
    lowest: float = size
    best, count = list(residuals), 0
    for eqn in reversed(forward.eqns) if size * length > CACHED_BYTES else ():
        primitive, is_cheap = eqn.primitive, isinstance(eqn.primitive, (Broadcasting, *_MOVES))
        if not is_cheap or (out := eqn.outvars[0]) not in frontier or out not in stacked:
            continue
        if (cost := primitive.cost if isinstance(primitive, Broadcasting) else 0) > 8:
            continue
        del frontier[out]
        new = [
            var for var in dict.fromkeys(eqn.invars) if var.literal is None and var not in frontier
        ]
        frontier.update(dict.fromkeys(new))
        again.append(eqn)
        size, work = size + nbytes(new) - out.type.nbytes, work + cost * out.type.size
        if (price := size + work / INSTRUCTIONS_PER_BYTE) < lowest:
            lowest, best, count = price, list(frontier), len(again)
    return Kept(best, again[:count][::-1])
