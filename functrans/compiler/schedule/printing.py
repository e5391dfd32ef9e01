"""The loop IR as text."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from functrans.compiler.schedule.steps import Block, Buffer, Call, Copy, Loop, Nest, Parts, Step
from functrans.lowering.index import Affine, Counter, Index, Lookup
from functrans.lowering.scalar import Expr


def format_block(block: Block) -> str:
    return "\n".join(_Printer().block("program", block))


def _names(stem: str) -> dict[object, str]:
    return defaultdict(map(f"{stem}{{}}".format, itertools.count()).__next__)


def _indented(lines: Iterable[str], depth: int = 1) -> Iterator[str]:
    return ("  " * depth + line for line in lines)


class _Printer:
    def __init__(self) -> None:
        self.buffers, self.counters, self.values = _names("b"), _names("i"), _names("v")

    def listed(self, buffers: Iterable[Buffer]) -> str:
        return ", ".join(self.buffers[buffer.root] for buffer in buffers)

    def block(self, title: str, block: Block) -> Iterator[str]:
        inputs = ", ".join(f"{self.buffers[buffer]}: {buffer.type}" for buffer in block.inputs)
        yield f"{title}({inputs}) -> ({self.listed(block.outputs)}):"
        roots = dict.fromkeys(buffer.root for step in block.steps for buffer in step.buffers)
        for buffer in roots:
            if not buffer.external and buffer.type.size:
                place = f"arena + {block.offsets[buffer]}" if buffer in block.offsets else "stack"
                yield f"  {self.buffers[buffer]}: {buffer.type} at {place}"
        yield from _indented(line for step in block.steps for line in self.step(step))

    def step(self, step: Step) -> Iterator[str]:
        if isinstance(step, Nest):
            yield from self.nest(step)
        elif isinstance(step, Copy):
            yield f"{self.listed([step.target])} = copy {self.listed([step.source])}"
        elif isinstance(step, Call):
            name = next((eqn.primitive.name for eqn in step.equations.values()), "clear")
            yield f"{self.listed(step.outputs) or '_'} = call {name}({self.listed(step.inputs)})"
        elif isinstance(step, Loop):
            yield f"{'hot ' * step.is_hot}loop on ({self.listed(step.inputs)}):"
            yield from _indented([*self.block("while", step.test), *self.block("do", step.body)])
        elif isinstance(step, Parts):
            yield f"{step.count} parts of ({self.listed(step.buffers[:-1])}), {step.pieces} pieces:"
            yield from _indented(self.block("part", step.body))
        else:
            operands = f"{self.listed([step.index])} on ({self.listed(step.inputs)})"
            yield f"{self.listed(step.outputs) or '_'} = switch {operands}:"
            for number, case in enumerate(step.cases):
                yield from _indented(self.block(f"case {number}", case))

    def nest(self, nest: Nest) -> Iterator[str]:
        strategy = nest.strategy
        for depth, loop in enumerate(strategy.order if strategy else ()):
            assert strategy
            notes = [f"{cuts} pieces" for cuts in nest.cuts[depth : depth + 1] if cuts > 1]
            notes += [f"{strategy.lanes} lanes"] * (loop == strategy.vector)
            notes += [f"{strategy.copies} copies"] * (loop == strategy.jammed)
            head = f"for {self.counters[nest.counters[loop]]} in 0..{nest.extents[loop]}"
            yield "  " * depth + ", ".join([head, *notes]) + ":"
        lines = [f"{self.value(n)} = {self.node(n)}" for n in nest.nodes if n.op != "const"]
        for buffer, offset, value, combine, _ in nest.sinks:
            place = f"{self.listed([buffer])}[{self.index(offset)}]"
            lines.append(f"{place} {combine or ''}= {self.value(value)}")
        yield from _indented(lines, len(nest.counters))

    def value(self, node: Expr) -> str:
        return str(node.info) if node.op == "const" else self.values[node]

    def node(self, node: Expr) -> str:
        if node.op == "load":
            return f"{self.listed([node.info.buffer])}[{self.index(node.info.offset)}]"
        if node.op == "index":
            return self.index(node.info)
        if node.op == "within":
            return f"0 <= {self.index(node.info[0])} < {node.info[1]}"
        details = {"maths": node.info, "cast": node.dtype, "bitcast": f"bitcast_{node.dtype}"}
        name = node.info[0] if node.op == "ufunc" else details.get(node.op, node.op)
        return f"{name}({', '.join(map(self.value, node.args))})"

    def term(self, term: Counter | Lookup) -> str:
        if isinstance(term, Counter):
            return self.counters[term]
        return f"clamp({self.value(term.value)}, {term.extent})"

    def index(self, index: Index) -> str:
        if not isinstance(index, Affine):
            return str(index)
        terms = [f"{f} " * (f != 1) + self.term(term) for term, f in index.terms.items()]
        return " + ".join(terms + [str(index.start)] * bool(index.start)).replace("+ -", "- ")
