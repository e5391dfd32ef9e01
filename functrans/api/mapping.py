"""`vmap`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from functrans.api.staging import Subject, results, strong
from functrans.api.transformed import transformation
from functrans.core import tree
from functrans.core.errors import StructureError
from functrans.core.interpret import merge, partition
from functrans.core.jaxpr import Var
from functrans.core.primitive import Mapped
from functrans.core.trace import adopt
from functrans.core.tree import Tree, TreeDef
from functrans.core.types import ArrayType, Value
from functrans.primitives.calls.collective import naming
from functrans.primitives.movement.counting import iota
from functrans.transforms.batching import batch
from functrans.transforms.primitives.reshaping import batched, move_axis


def _axes(subject: Subject, setting: str, axes: Tree, structure: TreeDef) -> list[int | None]:
    try:
        entries = tree.spread_prefix(axes, structure)
    except ValueError:
        raise StructureError(
            f"{subject}: {setting}={axes} does not fit the structure {tree.sketch(structure)}"
        ) from None
    return [None if axis is None else operator.index(axis) for axis in entries]


def _checked(subject: Subject, axis: int, rank: int, name: Callable[[], str]) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"{subject}: {name()} has {rank} axes, so it has no axis {axis} to map")
    return axis


@transformation
def vmap(
    fun: Callable[..., Any],
    in_axes: Tree = 0,
    out_axes: Tree = 0,
    axis_name: Hashable = None,
    axis_size: int | None = None,
) -> Callable[..., Any]:
    """Apply `fun` to each slice along `in_axes`, and stack its results along `out_axes`.

    An axis of None stands for a value that all slices share. Keywords are mapped along axis 0.
    With an `axis_name`, `fun` may combine the slices, by `lax.psum` and the other collectives.
    """
    subject = Subject("vmap", fun)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        axes = _axes(subject, "in_axes", in_axes, structure.child(0))
        axes += [0] * (len(leaves) - len(axes))
        flags = [axis is not None for axis in axes]
        shared, varying = partition(flags, leaves)
        arguments = dict([*enumerate(args), *sorted(kwargs.items())])
        names = lambda: partition(flags, subject.names(arguments))[1]

        stacks: list[Value] = []
        for x, axis in zip(subject.operands(varying, names), partition(flags, axes)[1]):
            x = adopt(strong(x))
            assert axis is not None
            axis = _checked(subject, axis, x.ndim, lambda: names()[len(stacks)])
            stacks.append(move_axis(x, axis, 0))
        size = _batch_size(subject, stacks, axis_size, names)

        if axis_name is not None:
            stacks.append(iota((size,), 0, np.dtype(np.int32)))

        def call(inputs: list[Value]) -> Tree:
            args, kwargs = structure.unflatten(merge(flags, shared, inputs))
            if axis_name is None:
                return fun(*args, **kwargs)
            with naming(axis_name, size, inputs[-1]):
                return fun(*args, **kwargs)

        labels = lambda: [*names(), f"the axis {axis_name!r}"]
        explain = lambda position: f"{labels()[position]}, which {subject} maps over."
        examples = [Var(ArrayType(x.shape[1:], x.dtype)) for x in stacks]
        staged = subject.stage(call, examples, explain=explain)
        outputs = batch(staged.jaxpr, size, staged.operands(map(Mapped, stacks)))
        placed = _placed(subject, outputs, size, out_axes, staged.structure)
        return results(staged.structure, placed)

    return mapped


def _batch_size(
    subject: Subject, stacks: list[Value], axis_size: int | None, names: Callable[[], list[str]]
) -> int:
    given = () if axis_size is None else (operator.index(axis_size),)
    sizes = {*map(len, stacks), *given}
    if not sizes:
        raise ValueError(f"{subject}: no argument is mapped. Map one, or give axis_size.")
    if len(sizes) > 1:
        found = [f"{name} has {len(x)}" for name, x in zip(names(), stacks)]
        found += [] if axis_size is None else [f"axis_size is {axis_size}"]
        raise StructureError(f"{subject}: the mapped axes differ in size: {', '.join(found)}")
    return sizes.pop()


def _placed(
    subject: Subject, outputs: list[Value], size: int, out_axes: Tree, structure: TreeDef
) -> list[Value]:
    placed: list[Value] = []
    name = lambda: tree.leaf_names(structure, "result")[len(placed)]
    for x, axis in zip(outputs, _axes(subject, "out_axes", out_axes, structure)):
        if axis is not None:
            x = move_axis(batched(x, size), 0, _checked(subject, axis, len(x.shape) + 1, name))
        elif type(x) is Mapped:
            raise ValueError(
                f"{subject}: out_axes is None for {name()}, but it differs between examples"
            )
        placed.append(x)
    return placed
