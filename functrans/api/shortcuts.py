"""The way into a compiled program for calls whose arguments are shaped like an earlier call's.

Flattening a tree costs several times what a small program does. So the walk over one structure is
written out as Python. For `f({"w": w}, t)`, which returns a pair, it is:

    def shortcut(*v0):
        if len(v0) != 2: return NotImplemented
        [v1, v2] = v0
        if type(v1) is not dict: return NotImplemented
        if v1.keys() != {"w"}: return NotImplemented
        v3 = v1["w"]
        v4 = entry(v3, v2)
        if v4 is NotImplemented: return NotImplemented
        [v5, v6] = v4
        return (v5, v6)

The entry checks the leaves itself. Keys and classes go in as named constants, never as text.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, TypeAlias

import numpy as np
from optree import PyTreeKind

from functrans.core import tree
from functrans.core.tree import TreeDef

#: It takes the positional arguments and then the keywords' values, and may return NotImplemented.
Shortcut: TypeAlias = Callable[..., Any]
#: For a dynamic argument its structure, and for a static one a test of its value.
Expected: TypeAlias = TreeDef | Callable[[Any], bool]

_SEQUENCES = (PyTreeKind.TUPLE, PyTreeKind.LIST, PyTreeKind.NAMEDTUPLE)


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}
        self._variables = map("v{}".format, count(1))

    def constant(self, value: Any) -> str:
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def let(self, expression: str) -> str:
        self.lines.append(f"{(name := next(self._variables))} = {expression}")
        return name

    def unpack(self, expression: str, length: int) -> list[str]:
        names = [*islice(self._variables, length)]
        self.lines.append(f"[{', '.join(names)}] = {expression}")
        return names

    def decline_if(self, condition: str) -> None:
        self.lines.append(f"if {condition}: return NotImplemented")

    def take_apart(self, x: str, structure: TreeDef) -> Iterator[str]:
        """The names of the leaves of `x`."""
        if structure.kind == PyTreeKind.LEAF:
            yield x
            return
        self.decline_if(f"type({x}) is not {self.constant(structure.type)}")
        if structure.kind in _SEQUENCES:
            self.decline_if(f"len({x}) != {structure.num_children}")
            children = self.unpack(x, structure.num_children)
        elif structure.kind == PyTreeKind.DICT:
            self.decline_if(f"{x}.keys() != {self.constant({*structure.entries()})}")
            children = [self.let(f"{x}[{self.constant(key)}]") for key in structure.entries()]
        elif structure.kind == PyTreeKind.NONE:
            children = []
        else:
            leaves, found = self.unpack(f"{self.constant(tree.flatten_as_is)}({x})", 2)
            self.decline_if(f"{found} != {self.constant(structure)}")
            yield from self.unpack(leaves, structure.num_leaves)
            return
        for child, below in zip(children, structure.children()):
            yield from self.take_apart(child, below)

    def put_together(self, leaves: Iterator[str], structure: TreeDef) -> str:
        kind = structure.kind
        if kind == PyTreeKind.LEAF:
            return next(leaves)
        if kind == PyTreeKind.NONE:
            return "None"
        if kind not in (*_SEQUENCES, PyTreeKind.DICT):
            own = _listed(islice(leaves, structure.num_leaves))
            return self.let(f"{self.constant(structure.unflatten)}([{own}])")
        children = [self.put_together(leaves, below) for below in structure.children()]
        if kind == PyTreeKind.DICT:
            keys = map(self.constant, structure.entries())
            return self.let(f"{{{_listed(map('{}: {}'.format, keys, children))}}}")
        if kind == PyTreeKind.LIST:
            return self.let(f"[{_listed(children)}]")
        maker = self.constant(structure.type) if kind == PyTreeKind.NAMEDTUPLE else ""
        return self.let(f"{maker}({_listed(children)})")


def _listed(names: Iterable[str]) -> str:
    return "".join(f"{name}, " for name in names)


def shortcut(
    entry: Callable[..., Any],
    arguments: Sequence[Expected],
    scalars: Sequence[type | None],
    result: TreeDef,
) -> Shortcut:
    """`scalars` has the class of each leaf that is a NumPy scalar, which an entry does not take."""
    is_bare = lambda x: not callable(x) and x.kind == PyTreeKind.LEAF
    if all(map(is_bare, [*arguments, result])) and not any(scalars):
        return entry
    f = _Writer()
    leaves: list[str] = []
    f.decline_if(f"len(v0) != {len(arguments)}")
    for x, expected in zip(f.unpack("v0", len(arguments)), arguments):
        if callable(expected):
            f.decline_if(f"not {f.constant(expected)}({x})")
        else:
            leaves += f.take_apart(x, expected)
    for position, scalar in enumerate(scalars):
        if scalar:
            f.decline_if(f"type({leaves[position]}) is not {f.constant(scalar)}")
            leaves[position] = f.let(f"{f.constant(np.asarray)}({leaves[position]})")
    outputs = f.let(f"{f.constant(entry)}({_listed(leaves)})")
    if not is_bare(result):
        f.decline_if(f"{outputs} is NotImplemented")
        outputs = f.put_together(iter(f.unpack(outputs, result.num_leaves)), result)
    source = "\n    ".join(["def shortcut(*v0):", *f.lines, f"return {outputs}"])
    exec(compile(source, __file__, "exec"), f.constants)
    # Left among its own globals, it would keep the program alive until a collection.
    return f.constants.pop("shortcut")
