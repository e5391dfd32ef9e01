"""Write the recorded figures into the README and docs/performance.md, and draw the chart.

Only the text between a pair of markers, `<!-- NAME -->` and `<!-- end of NAME -->`, is replaced.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from bench.harness.results import Run, recorded
from bench.harness.tables import Table, show
from bench.measurements import NAMES
from bench.measurements.compare import FIRST_RATIO, RUN_RATIO

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
SECTION = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end of \2 -->)", re.S)


def headline(runs: dict[str, Run]) -> str:
    machine, tables = runs["compare"].machine, runs["compare"].tables
    columns = [RUN_RATIO, FIRST_RATIO]
    summary = Table("", "", ["Warm call", "First call, with compiling"])
    for table in tables:
        label = f"{table.title}: geometric mean of {len(table.figures(RUN_RATIO))}"
        summary.rows[label] = [f"{show(table.mean(column))}×" for column in columns]
    rows = {name: table for table in tables for name in table.figures(RUN_RATIO)}
    for label, pick in [("Best", max), ("Worst", min)]:
        name = pick(rows, key=lambda name: rows[name].figures(RUN_RATIO)[name])
        cells = [f"{show(rows[name].figures(column)[name])}×" for column in columns]
        summary.rows[f"{label}: `{name}`"] = cells
    memory = runs["memory"].tables[0].mean("peak ratio")
    return (
        f"JAX's time over functrans's, measured side by side on {machine['Cores']} cores "
        f"({machine['Processor'].partition(',')[0]}):\n\n{summary.grid()}\n\n"
        f"JAX's peak memory is {memory:.1f} times functrans's, in the geometric mean.\n"
    )


def accelerated(runs: dict[str, Run]) -> str:
    (table,) = runs["jax_programs"].tables
    ratios = table.figures(RUN_RATIO).values()
    return (
        f"On {len(ratios)} such programs it runs {table.mean(RUN_RATIO):.1f} times as fast as XLA "
        f"in the geometric mean, from {min(ratios):.1f} to {max(ratios):.0f} times.\n"
        f"First calls, with compiling, are {table.mean(FIRST_RATIO):.1f} times as fast.\n"
    )


def losses(runs: dict[str, Run]) -> str:
    found = sorted(
        (ratio, f"| {row} | {table.title}: {column} | {show(ratio)} |\n")
        for run in runs.values()
        for table in run.tables
        for column in table.ratios
        for row, ratio in table.figures(column).items()
        if ratio < 1
    )
    return "| Row | Table and column | Ratio |\n|---|---|--:|\n" + "".join(row for _, row in found)


def tables(runs: dict[str, Run]) -> Iterator[str]:
    """A method that several tables share stands once, as does the machine."""
    usual = runs["compare"].machine
    for name in filter(runs.__contains__, NAMES):
        run, method = runs[name], None
        for table in run.tables:
            yield table.markdown(with_method=table.method != method)
            method = table.method
        unusual = [f" {key}: {x}." for key, x in run.machine.items() if usual.get(key) != x]
        took = f", in {run.seconds:.0f} s" if run.seconds else ""
        yield f"From `make bench ARGS={name}`{took}.{''.join(unusual)}\n"


def pages(runs: dict[str, Run]) -> dict[Path, str]:
    """What each page should say."""
    sections = {
        "headline": headline(runs),
        "accelerated": accelerated(runs),
        "losses": losses(runs),
        "machine": "".join(f"- {key}: {value}\n" for key, value in runs["compare"].machine.items()),
        "tables": "\n".join(tables(runs)),
    }

    def fill(match: re.Match[str]) -> str:
        opening, name, closing = match.groups()
        return f"{opening}\n{sections[name]}\n{closing}" if name in sections else match[0]

    return {page: SECTION.sub(fill, page.read_text("utf-8")) for page in (ROOT / "README.md", PAGE)}


def write() -> None:
    from bench import chart  # Matplotlib is slow to import, and every worker imports this module.

    runs = recorded()
    chart.save(runs["compare"].tables, PAGE.with_suffix(".svg"))
    for page, text in pages(runs).items():
        page.write_text(text, "utf-8")


if __name__ == "__main__":
    write()
