"""Jaxprs as pictures, drawn by Graphviz."""

from __future__ import annotations

import collections
import itertools
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from functrans.compiler.runtime import native
from functrans.compiler.schedule.expansion import expanded
from functrans.compiler.schedule.passes import schedule
from functrans.compiler.schedule.steps import Nest
from functrans.core.jaxpr import DRAWERS, ClosedJaxpr, Equation, Jaxpr, Var
from functrans.core.source import line_of
from functrans.core.trace import eagerly
from functrans.debug.extras import from_extra
from functrans.debug.profiling import describe_nest
from functrans.primitives.control.branches import Cond
from functrans.primitives.control.loops import While
from functrans.primitives.control.scan import Scan

#: The most equations that are drawn when asked for, and unasked in a notebook.
MAX_EQUATIONS, NOTEBOOK_EQUATIONS = 1000, 150
_LINE_LENGTH = 48

_FONT = {"fontname": "Helvetica", "fontsize": "10"}
_OPERATION = {"shape": "box", "style": "filled,rounded", "fillcolor": "white", "height": "0.3"}
_INPUT = {"shape": "box", "style": "filled", "fillcolor": "#d9ead3"}
_OUTPUT = {"shape": "box", "style": "filled", "fillcolor": "#f4cccc"}
_FUSED = {"style": "filled,rounded", "fillcolor": "#fff2cc", "color": "#d6b656", "penwidth": "1"}
_BOX = {"style": "filled", "fillcolor": "#eef4fb", "color": "#3d6fa5", "penwidth": "2"}
_PART = {**_BOX, "style": "dashed", "penwidth": "1"}
_CARRY = {"style": "dashed", "color": "#3d6fa5", "constraint": "false"}


def _label(*lines: str) -> str:
    """Text that Graphviz shows as it is: no HTML, no entities and no backslash escapes."""
    graphviz = from_extra("graph", "graphviz")

    def inert(line: str) -> str:
        line = "".join(c if c.isprintable() else "�" for c in line)
        line = line if len(line) <= _LINE_LENGTH else line[: _LINE_LENGTH - 1] + "…"
        return graphviz.escape(line.replace("&", "&amp;"))

    return graphviz.nohtml("\\n".join(inert(line) for line in lines if line))


def _place(eqn: Equation) -> str:
    if source := eqn.source:
        return f"{Path(source[0].co_filename).name}:{line_of(source)}"
    return ""


def _settings(eqn: Equation) -> str:
    return " ".join(f"{key}={value}" for key, value in eqn.primitive.settings.items())


def _size(jaxpr: Jaxpr) -> int:
    return sum(1 + sum(map(_size, eqn.primitive.jaxprs)) for eqn in jaxpr.eqns)


def _fused_groups(jaxpr: Jaxpr) -> dict[int, Nest]:
    """By an equation's id, the largest nest that computes it."""
    block = schedule(jaxpr, vector_bytes=native.host().vector_bytes)
    nests = [step for step in block.walk() if isinstance(step, Nest)]
    nests.sort(key=lambda nest: math.prod(nest.extents))
    return {key: nest for nest in nests for key in nest.equations}


class _Drawing:
    def __init__(self, groups: dict[int, Nest]) -> None:
        self.groups, self.numbers = groups, itertools.count()
        self.root = from_extra("graph", "graphviz").Digraph(
            graph_attr={**_FONT, "labeljust": "l", "nodesep": "0.2", "ranksep": "0.3"},
            node_attr={**_FONT, **_OPERATION},
            edge_attr={"color": "#555555", "arrowsize": "0.6"},
        )

    def cluster(self, parent: Any, style: dict[str, str], *lines: str) -> Any:
        attributes = {**style, "label": _label(*lines)}
        return parent.subgraph(name=f"cluster{next(self.numbers)}", graph_attr=attributes)

    def node(self, graph: Any, lines: Sequence[str], style: Mapping[str, str] = {}) -> str:
        graph.node(name := f"n{next(self.numbers)}", _label(*lines), **style)
        return name

    def body(self, graph: Any, jaxpr: Jaxpr, inputs: Sequence[str | None]) -> list[str | None]:
        """Draw the equations, given the node of each input. Returns that of each output."""
        nodes = dict(zip(jaxpr.invars, inputs))
        grouped = collections.defaultdict(list)
        # Every result gets its name first, because groups are not drawn in program order.
        for eqn in jaxpr.eqns:
            name = f"n{next(self.numbers)}"
            nodes.update(dict.fromkeys(eqn.outvars, name))
            if eqn.primitive.jaxprs:
                nodes.update(zip(eqn.outvars, self.box(graph, eqn, [*map(nodes.get, eqn.invars)])))
            else:
                grouped[self.groups.get(id(eqn))].append((name, eqn))
        for nest, members in grouped.items():
            if nest is None:
                self.operations(graph, members, nodes)
            else:
                with self.cluster(graph, _FUSED, describe_nest(nest)) as group:
                    self.operations(group, members, nodes)
        return [*map(nodes.get, jaxpr.outvars)]

    def operations(
        self, graph: Any, members: Sequence[tuple[str, Equation]], nodes: dict[Var, str | None]
    ) -> None:
        for name, eqn in members:
            head = eqn.primitive.name
            if any(var.literal is not None for var in eqn.invars):
                head += f"({', '.join(map(_literal, eqn.invars))})"
            types = " ".join(str(var.type) for var in eqn.outvars)
            graph.node(name, _label(f"{head}  {types}".rstrip(), _settings(eqn), _place(eqn)))
            self.edges([*map(nodes.get, eqn.invars)], name)

    def edges(self, sources: Sequence[str | None], target: str, **style: str) -> None:
        # An edge that is written inside a cluster would pull both its ends into it.
        for source in dict.fromkeys(filter(None, sources)):
            self.root.edge(source, target, **style)

    def port(self, graph: Any, role: str, var: Var, source: str | None, style: Any) -> str:
        value = "" if var.literal is None else f" = {var.literal}"
        self.edges([source], name := self.node(graph, [f"{role}  {var.type}{value}"], style))
        return name

    def box(self, graph: Any, eqn: Equation, operands: list[str | None]) -> Sequence[str | None]:
        """A loop, a branch or a call, with what it holds inside it."""
        primitive = eqn.primitive
        with self.cluster(graph, _BOX, f"{primitive.name}  {_place(eqn)}", _settings(eqn)) as box:
            if isinstance(primitive, While | Scan):
                return self.loop(box, eqn, primitive, operands)
            if isinstance(primitive, Cond):
                self.port(box, "index", eqn.invars[0], operands.pop(0), _INPUT)
            results = [self.port(box, "result", var, None, _OUTPUT) for var in eqn.outvars]
            for number, jaxpr in enumerate(primitive.jaxprs):
                title = f"case {number}" if isinstance(primitive, Cond) else ""
                with self.cluster(box, _PART, title) as part:
                    given = eqn.invars[len(eqn.invars) - len(operands) :]
                    inputs = self.with_literals(part, given, operands)
                    outputs = self.body(part, jaxpr, inputs)
                    for var, x, result in zip(jaxpr.outvars, outputs, results):
                        # A value that is merely passed on needs a node, to show in this case.
                        if x is None or x in inputs:
                            x = self.port(part, "give", var, x, {})
                        self.edges([x], result)
            return results

    def with_literals(
        self, graph: Any, variables: Sequence[Var], nodes: Sequence[str | None]
    ) -> list[str | None]:
        return [x or self.node(graph, [_literal(var)]) for var, x in zip(variables, nodes)]

    def loop(
        self, box: Any, eqn: Equation, loop: While | Scan, operands: list[str | None]
    ) -> Sequence[str | None]:
        first = loop.consts
        count = loop.carries if isinstance(loop, Scan) else len(eqn.outvars)
        inputs = self.with_literals(box, eqn.invars[:first], operands[:first])
        for k in range(first, len(operands)):
            is_carry = k < first + count
            role, var = ("carry", eqn.invars[k]) if is_carry else ("row", loop.body.invars[k])
            inputs.append(self.port(box, role, var, operands[k], _INPUT))
        if isinstance(loop, While):
            (verdict,) = self.body(box, loop.test, inputs)
            self.port(box, "go on?", loop.test.outvars[0], verdict, _OUTPUT)
        results = [
            self.port(box, "next" if k < count else "stacked", var, x, _OUTPUT)
            for k, (var, x) in enumerate(zip(eqn.outvars, self.body(box, loop.body, inputs)))
        ]
        for result, carry in zip(results[:count], inputs[first:]):
            self.root.edge(result, carry, **_CARRY)
        return results


def _literal(var: Var) -> str:
    if var.literal is None:
        return "·"
    return format(var.literal, ".6g" if var.dtype.kind in "fc" else "")


def draw(
    jaxpr: Jaxpr | ClosedJaxpr, path: str | os.PathLike[str] | None = None, *, fused: bool = True
) -> Any:
    """A `graphviz.Digraph` of `jaxpr`, which is also written to `path`, such as "f.svg".

    It shows what the compiler runs, with a group around the equations that share a loop. With
    `fused=False` it shows the equations as they were traced.
    """
    if not isinstance(jaxpr, Jaxpr | ClosedJaxpr):
        raise TypeError(f"draw takes a jaxpr, such as make_jaxpr(f)(x), not {jaxpr!r:.60}")
    jaxpr, consts = jaxpr if isinstance(jaxpr, ClosedJaxpr) else (jaxpr, [])
    if (size := _size(jaxpr)) > MAX_EQUATIONS:
        raise ValueError(f"this jaxpr has {size} equations, and at most {MAX_EQUATIONS} are drawn")
    arguments = len(jaxpr.invars) - len(consts)
    if fused:
        with eagerly():
            jaxpr = expanded(jaxpr).jaxpr
    drawing = _Drawing(_fused_groups(jaxpr) if fused else {})
    graph = drawing.root
    inputs = [
        drawing.port(graph, f"input {k}" if k >= 0 else "constant", var, None, _INPUT)
        for k, var in enumerate(jaxpr.invars, arguments - len(jaxpr.invars))
    ]
    for k, (var, x) in enumerate(zip(jaxpr.outvars, drawing.body(graph, jaxpr, inputs))):
        drawing.port(graph, f"output {k}", var, x, _OUTPUT)
    if path is not None:
        if not (suffix := Path(path).suffix):
            raise ValueError(f"{str(path)!r} needs a suffix for its format, such as .svg or .png")
        Path(path).write_bytes(graph.pipe(format=suffix[1:].lower()))
    return graph


def notebook_picture(jaxpr: Jaxpr | ClosedJaxpr) -> str | None:
    """SVG, or None where a notebook is to show the text."""
    if _size(jaxpr.jaxpr if isinstance(jaxpr, ClosedJaxpr) else jaxpr) > NOTEBOOK_EQUATIONS:
        return None
    try:
        graphviz = from_extra("graph", "graphviz")
    except ModuleNotFoundError as error:
        warnings.warn(f"To draw a jaxpr, {error}", stacklevel=3)
        return None
    try:
        return draw(jaxpr).pipe(format="svg", encoding="utf-8")
    except graphviz.ExecutableNotFound:
        warnings.warn("To draw a jaxpr, put Graphviz's `dot` program on the PATH", stacklevel=3)
        return None


DRAWERS["svg"] = notebook_picture
