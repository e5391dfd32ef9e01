"""Where a compiled function spends its time, loop by loop."""

from __future__ import annotations

import collections
import linecache
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from functrans.api.staging import ShapeDtypeStruct, stage_abstractly, strong
from functrans.compiler.runtime.builtin import call_with
from functrans.compiler.schedule.steps import Block, Call, Copy, Loop, Nest, Parts, Step, Switch
from functrans.core.source import line_of

#: A profile repeats the function for about this long, but no more than so many times.
_SECONDS, _MAX_RUNS = 0.2, 200


class Row(NamedTuple):
    """One step of a program. Its time includes that of the deeper rows that follow it."""

    what: str
    #: How many loops and branches it is inside.
    depth: int
    #: Over all its `runs` in one call of the function.
    seconds: float
    runs: int
    #: The file and number of each line that it computes a part of, most arithmetic first.
    lines: tuple[tuple[str, int], ...]


@dataclass(frozen=True, repr=False)
class Profile:
    """The `rows` in program order, and the `seconds` of a plain call. It prints as a table."""

    rows: tuple[Row, ...]
    seconds: float

    def __repr__(self) -> str:
        total = sum(row.seconds for row in self.rows if not row.depth) or 1
        table = [("time", "share", "runs", "step", "lines", "main line")]
        for what, depth, seconds, runs, lines in self.rows:
            text = linecache.getline(*lines[0]).strip() if lines else ""
            numbers = _duration(seconds), f"{seconds / total:.0%}", str(runs)
            table.append((*numbers, "  " * depth + what, _places(lines), text))
        widths = [max(map(len, column)) for column in zip(*table)]
        layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(">>><<<", widths))
        body = [layout.format(*cells).rstrip() for cells in table]
        return "\n".join([*body, f"One call takes {_duration(self.seconds)} without the clocks."])


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.1f} {unit}"


def _places(lines: tuple[tuple[str, int], ...]) -> str:
    files = collections.defaultdict(list)
    for file, number in sorted(lines):
        files[Path(file).name].append(str(number))
    return " ".join(f"{name}:{','.join(numbers)}" for name, numbers in files.items())


def describe_nest(nest: Nest) -> str:
    loops = " × ".join(map(str, nest.extents))
    return f"fused loop {loops}" if loops else "fused, no loop"


def _describe(step: Step) -> str:
    match step:
        case Nest():
            return describe_nest(step) + (", threaded" if step.pieces > 1 else "")
        case Copy():
            return f"copy {step.target.type}"
        case Call(inputs=[], outputs=[cleared]) if len(step.equations) != 1:
            return f"clear {cleared.type}"
        case Call():
            return ", ".join(eqn.primitive.name for eqn in step.equations.values())
        case Parts():
            return f"{step.count} parts, threaded"
    return "loop" if isinstance(step, Loop) else "branch"


def _lines(step: Step) -> tuple[tuple[str, int], ...]:
    costs: dict[tuple[str, int], float] = collections.defaultdict(float)
    for eqn in step.equations.values():
        if source := eqn.source:
            # What is not elementwise has no estimate, and mostly just moves data.
            costs[source[0].co_filename, line_of(source)] += getattr(eqn.primitive, "cost", 0.25)
    return tuple(sorted(costs, key=costs.__getitem__, reverse=True))


def _with_depths(block: Block, depth: int = 0) -> Iterator[tuple[Step, int]]:
    for step in block.steps:
        yield step, depth
        if isinstance(step, Loop | Switch):
            for inner in (step.test, step.body) if isinstance(step, Loop) else step.cases:
                yield from _with_depths(inner, depth + 1)


def profile(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Compile `f`, and time each loop and library call in it. It runs `f` at least three times."""
    staged, operands = stage_abstractly("profile", f, (), args, kwargs)
    if ShapeDtypeStruct in map(type, operands):
        raise TypeError("profile runs the function, so it needs arrays, not a ShapeDtypeStruct")
    program, arguments = staged.program(), [*map(strong, operands)]
    entry = program.load()
    times: list[float] = []
    while sum(times) < _SECONDS and len(times) < _MAX_RUNS:
        start = time.perf_counter()
        call_with(entry, *arguments)
        times.append(time.perf_counter() - start)
    depths = dict(_with_depths(program.block))
    rows = (
        Row(_describe(step), depths[step], float(seconds), int(runs), _lines(step))
        for step, seconds, runs in program.profile(arguments, len(times))
    )
    return Profile(tuple(rows), sorted(times)[(len(times) - 1) // 2])
