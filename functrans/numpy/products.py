"""Dot products, matrix products and einsum."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from functrans.core import shapes
from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.numpy import ufuncs
from functrans.numpy.manipulation import ravel
from functrans.numpy.operands import operand, promoted
from functrans.primitives.contraction import contract

__all__ = ["dot", "einsum", "matmul", "vdot"]

Labels = Sequence[Hashable]


def _only(x: Value, labels: Labels, wanted: Labels) -> tuple[Value, list[Hashable]]:
    """Sum over the labels that are not `wanted`."""
    axes = tuple(axis for axis, label in enumerate(labels) if label not in wanted)
    return shapes.Sum(axes)(x) if axes else x, [label for label in labels if label in wanted]


def contract_pair(name: str, x: Value, left: Labels, y: Value, right: Labels, out: Labels) -> Value:
    """An einsum of two operands of one dtype. An axis of size 1 broadcasts against a longer one."""
    extents = dict(zip(left, x.shape)), dict(zip(right, y.shape))
    for label in extents[0].keys() & extents[1].keys():
        a, b = extents[0][label], extents[1][label]
        if a != b and 1 not in (a, b):
            raise ValueError(f"{name}: the shapes {x.shape} and {y.shape} do not match")
        if a != b:
            del extents[b == 1][label]
    x, y = (shapes.reshape(z, sizes.values()) for z, sizes in zip((x, y), extents))
    x, left = _only(x, [*extents[0]], [*extents[1], *out])
    y, right = _only(y, [*extents[1]], [*left, *out])
    return contract(x, left, y, right, out)


def matmul(a: Any, b: Any) -> Value:
    a, b = promoted(operand(a), operand(b))
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} do not match")
    batch = lambda rank: range(2 - rank, 0)
    rows, columns = "i" * (a.ndim > 1), "j" * (b.ndim > 1)
    left, right = [*batch(a.ndim), *rows, "k"], [*batch(b.ndim), "k", *columns]
    return contract_pair(
        "matmul", a, left, b, right, [*batch(max(a.ndim, b.ndim)), *rows, *columns]
    )


def dot(a: Any, b: Any) -> Value:
    a, b = promoted(operand(a), operand(b))
    if not a.shape or not b.shape:
        return ufuncs.multiply(a, b)
    if a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"dot: the shapes {a.shape} and {b.shape} do not match")
    rows, columns = [*range(a.ndim - 1)], [*range(a.ndim, a.ndim + b.ndim - 1)]
    return contract(a, [*rows, "k"], b, [*columns[:-1], "k", *columns[-1:]], rows + columns)


def vdot(a: Any, b: Any) -> Value:
    return dot(ufuncs.conj(ravel(a)), ravel(b))


def einsum(subscripts: str, /, *operands: Any) -> Value:
    inputs, out = subscripts.replace(" ", "").split("->")
    terms: list[Any] = list(zip(promoted(*operands), inputs.split(","), strict=True))
    x, labels = terms.pop(0)
    while terms:
        y, right = terms.pop(0)
        needed = out + "".join(later for _, later in terms)
        kept = [k for k in dict.fromkeys(needed) if k in labels or k in right]
        x, labels = contract_pair("einsum", x, labels, y, right, kept), kept
    x, labels = _only(x, labels, out)
    return adopt(shapes.transpose(x, map(labels.index, out)))
