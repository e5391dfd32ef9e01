"""Einstein summation."""

from __future__ import annotations

import operator
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from functrans.core.trace import adopt
from functrans.core.types import Value, supported_dtype
from functrans.numpy.operands import operand, refuse
from functrans.primitives.movement.counting import Iota
from functrans.primitives.movement.indexing import Gather
from functrans.primitives.products.contraction import contract
from functrans.transforms.primitives import reshaping
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.sums import Sum

__all__ = ["einsum", "einsum_path"]

Labels: TypeAlias = Sequence[Hashable]


class _Term(NamedTuple):
    value: Value
    labels: Labels


def factors(values: Sequence[Any], preferred: Any) -> tuple[list[Value], np.dtype]:
    """Internal: operands in the dtype to multiply them in, and the dtype of the result."""
    arrays = [operand(x) for x in values]
    dtypes = [x.dtype for x in arrays]
    result = supported_dtype(np.result_type(*dtypes) if preferred is None else preferred)
    return [convert(x, np.result_type(result, *dtypes)) for x in arrays], result


def _only(x: Value, labels: Labels, wanted: Labels) -> _Term:
    """Sum over the labels that are not `wanted`."""
    axes = tuple(axis for axis, label in enumerate(labels) if label not in wanted)
    return _Term(Sum(axes)(x) if axes else x, [k for k in labels if k in wanted])


def contract_pair(name: str, x: Value, left: Labels, y: Value, right: Labels, out: Labels) -> Value:
    """An einsum of two operands of one dtype. An axis of size 1 broadcasts against a longer one."""
    extents = dict(zip(left, x.shape)), dict(zip(right, y.shape))
    for label in extents[0].keys() & extents[1].keys():
        a, b = extents[0][label], extents[1][label]
        if a != b and 1 not in (a, b):
            raise ValueError(f"{name}: the shapes {x.shape} and {y.shape} do not match")
        if a != b:
            del extents[b == 1][label]
    x, y = (reshaping.reshape(z, sizes.values()) for z, sizes in zip((x, y), extents))
    x, left = _only(x, [*extents[0]], [*extents[1], *out])
    y, right = _only(y, [*extents[1]], [*left, *out])
    return contract(x, left, y, right, out)


def diagonals(x: Value, labels: Labels) -> _Term:
    """Internal: `x` with one axis for each label. Those of repeated labels come first."""
    for label in dict.fromkeys(labels):
        axes = tuple(axis for axis, other in enumerate(labels) if other == label)
        if len(axes) == 1:
            continue
        if len({x.shape[axis] for axis in axes}) > 1:
            raise ValueError(f"einsum: the axes {label!r} of the shape {x.shape} differ in size")
        length, rest = x.shape[axes[0]], [n for axis, n in enumerate(x.shape) if axis not in axes]
        windows = Gather(axes, (1,) * len(axes))(x, *[Iota(length)()] * len(axes))
        x = reshaping.reshape(windows, (length, *rest))
        labels = [label, *(other for other in labels if other != label)]
    return _Term(x, labels)


def _letters(text: str) -> list[Any]:
    tokens = re.findall(r"\.\.\.|\S", text)
    if bad := [token for token in tokens if token in ".->,"]:
        raise ValueError(f"einsum: the subscripts {text!r} have a stray {bad[0]!r}")
    return [... if token == "..." else token for token in tokens]


def _sublist(labels: Any) -> list[Any]:
    # As text, in their own order, since integers stand for the axes of an ellipsis.
    return [k if k is ... else chr(ord("0") + operator.index(k)) for k in labels]


def _spelled_out(labels: list[Any], count: int) -> list[Any]:
    """`labels`, with the numbers from `-count` to -1 for the ellipsis."""
    if labels.count(...) > 1:
        raise ValueError("einsum: an operand or the result has more than one ellipsis")
    return [k for label in labels for k in (range(-count, 0) if label is ... else [label])]


def _parse(arguments: Sequence[Any]) -> tuple[list[Value], list[Labels], Labels]:
    """The operands, the labels of their axes, and those of the result's."""
    if isinstance(arguments[0], str):
        text, arrow, result = arguments[0].partition("->")
        values, given = arguments[1:], [*map(_letters, text.split(","))]
        out = _letters(result) if arrow else None
    else:
        values, given = arguments[:-1:2], [*map(_sublist, arguments[1::2])]
        out = _sublist(arguments[-1]) if len(arguments) % 2 else None
    if len(values) != len(given) or not values:
        raise ValueError(f"einsum: there are subscripts for {len(given)} of {len(values)} operands")
    arrays = [operand(x) for x in values]
    inputs = [_spelled_out(labels, x.ndim - len(labels) + 1) for x, labels in zip(arrays, given)]
    extents: dict[Any, int] = {}
    for number, (x, labels) in enumerate(zip(arrays, inputs)):
        if len(labels) != x.ndim:
            raise ValueError(f"einsum: the subscripts of operand {number} do not fit {x.shape}")
        for label, extent in zip(labels, x.shape):
            if extents.get(label, 1) == 1:
                extents[label] = extent
            if extent not in (1, extents[label]):
                raise ValueError(f"einsum: the shapes {[x.shape for x in arrays]} do not match")
    if out is None:
        named = [k for labels in inputs for k in labels if type(k) is str]
        out = [..., *sorted(k for k in named if named.count(k) == 1)]
    out = _spelled_out(out, sum(type(k) is int for k in extents))
    if len(set(out)) < len(out) or not set(out) <= set(extents):
        raise ValueError("einsum: each label of the result must be in an operand, and not repeat")
    return arrays, [*inputs], out


def _plan(terms: Sequence[_Term], out: Labels, optimize: Any) -> tuple[Any, Any]:
    import opt_einsum

    if isinstance(optimize, list | tuple) and "einsum_path" in optimize[:1]:
        optimize = optimize[1:]
    labels = dict.fromkeys(label for term in terms for label in term.labels)
    symbols = {label: opt_einsum.get_symbol(number) for number, label in enumerate(labels)}
    spelled = lambda labels: "".join(symbols[label] for label in labels)
    subscripts = ",".join(spelled(term.labels) for term in terms) + "->" + spelled(out)
    sizes = [term.value.shape for term in terms]
    return opt_einsum.contract_path(subscripts, *sizes, shapes=True, optimize=optimize)


def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: None = None,
    optimize: Any = "auto",
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Value:
    """Operands are multiplied two at a time, in the order that `optimize` asks of opt_einsum."""
    refuse("einsum", out=out, out_sharding=out_sharding)
    arrays, inputs, result = _parse((subscripts, *operands))
    arrays, dtype = factors(arrays, preferred_element_type)
    terms = [*map(diagonals, arrays, inputs)]
    path = _plan(terms, result, optimize)[0] if len(terms) > 2 else [range(len(terms))]
    for step in path:
        group = [terms[k] for k in sorted(step)]
        terms = [term for k, term in enumerate(terms) if k not in step]
        while len(group) > 1:
            x, y, *group = group
            later = (label for term in (*group, *terms) for label in term.labels)
            kept = [k for k in dict.fromkeys((*result, *later)) if k in x.labels or k in y.labels]
            group.insert(0, _Term(contract_pair("einsum", *x, *y, kept), kept))
        terms += group
    if len(terms) > 1:
        raise ValueError(f"einsum: the path {path} leaves {len(terms)} operands")
    total, labels = _only(*terms[0], result)
    return adopt(convert(reshaping.transpose(total, map(labels.index, result)), dtype))


def einsum_path(subscripts: Any, /, *operands: Any, optimize: Any = "auto") -> tuple[Any, Any]:
    """The order of `einsum`'s products, to pass as its `optimize`, and a report of their cost."""
    arrays, inputs, result = _parse((subscripts, *operands))
    return _plan([*map(_Term, arrays, inputs)], result, optimize)
