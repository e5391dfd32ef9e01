"""What every measurement yields: a table of figures, and what went wrong."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

Cell = float | str | None


@dataclass
class Table:
    title: str
    #: Exactly what was measured.
    method: str
    columns: list[str]
    #: None stands for "does not apply".
    rows: dict[str, list[Cell]] = field(default_factory=dict)
    #: The columns whose geometric mean is shown.
    averaged: list[str] = field(default_factory=list)
    #: The columns in which a figure under 1 is a loss for functrans.
    ratios: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Record an error against one row, so that the other rows are still measured."""
        try:
            yield
        except Exception as error:
            self.rows[name] = ["failed"] * len(self.columns)
            summary = str(error).strip().partition("\n")[0]
            self.failures.append(f"{name}: {type(error).__name__}: {summary}")

    def claim(self, holds: bool, text: str) -> None:
        if not holds:
            self.failures.append(text)

    def figures(self, column: str) -> dict[str, float]:
        index = self.columns.index(column)
        return {name: row[index] for name, row in self.rows.items() if _is_figure(row[index])}

    def markdown(self, with_method: bool = True) -> str:
        method = self.method if with_method else ""
        failures = "\n".join(f"- **Failed:** {failure}" for failure in self.failures)
        return (
            "\n\n".join(filter(None, [f"### {self.title}", method, self.grid(), failures])) + "\n"
        )

    def grid(self) -> str:
        lines = [["", *self.columns]]
        lines += [[name, *map(show, row)] for name, row in self.rows.items()]
        if self.averaged:
            lines.append(["**geometric mean**", *(show(self.mean(c)) for c in self.columns)])
        first, *widths = (max(3, *map(len, column)) for column in zip(*lines))
        lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
        return "\n".join(
            "| " + " | ".join([name.ljust(first), *map(str.rjust, cells, widths)]) + " |"
            for name, *cells in lines
        )

    def mean(self, column: str) -> Cell:
        figures = self.figures(column).values()
        return statistics.geometric_mean(figures) if figures and column in self.averaged else None


def _is_figure(cell: Cell) -> bool:
    return isinstance(cell, int | float)


def show(cell: Cell) -> str:
    """A figure to three significant digits, or to the unit if it has more."""
    if not _is_figure(cell):
        return cell or ""
    return f"{cell:,.0f}" if abs(cell) >= 99.95 else f"{cell:#.3g}"
