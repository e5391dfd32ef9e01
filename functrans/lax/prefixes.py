"""`associative_scan`: every prefix of a sequence, in logarithmic depth."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import functrans.numpy as jnp
from functrans.api.control.bodies import common_length
from functrans.api.staging import Subject, flatten_like
from functrans.core.tree import Tree
from functrans.core.types import Value


def associative_scan(
    fn: Callable[[Tree, Tree], Tree], elems: Tree, reverse: bool = False, axis: int = 0
) -> Tree:
    """Every prefix of `elems` combined by `fn`, which is associative and works on whole batches."""
    subject = Subject("associative_scan", fn)
    arrays, structure = subject.flatten(elems, "elems")
    arrays = [jnp.moveaxis(x, axis, 0)[:: -1 if reverse else 1] for x in arrays]
    common_length(subject, arrays, structure, None)

    def combine(left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        sides = (
            structure.unflatten([jnp.moveaxis(x, 0, axis) for x in side]) for side in (left, right)
        )
        combined = flatten_like(fn(*sides), structure, lambda: f"{subject}: the result")
        return [jnp.moveaxis(x, axis, 0) for x in combined]

    def prefixes(xs: list[Value]) -> list[Value]:
        if (length := len(xs[0])) < 2:
            return xs
        odd = prefixes(combine([x[:-1:2] for x in xs], [x[1::2] for x in xs]))
        even = combine([y[: (length - 1) // 2] for y in odd], [x[2::2] for x in xs])
        return [_interleaved(jnp.concatenate([x[:1], e]), o) for x, e, o in zip(xs, even, odd)]

    scanned = (x[:: -1 if reverse else 1] for x in prefixes(arrays))
    return structure.unflatten([jnp.moveaxis(x, 0, axis) for x in scanned])


def _interleaved(even: Value, odd: Value) -> Value:
    pairs = jnp.stack([even[: len(odd)], odd], 1).reshape(2 * len(odd), *odd.shape[1:])
    return pairs if len(even) == len(odd) else jnp.concatenate([pairs, even[-1:]])
