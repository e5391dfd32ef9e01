"""Write a saved run's chart and tables into docs/performance.md.

The page's prose stays. Whatever follows the marker is replaced.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench import compare
from bench.results import DEFAULT_PATH, ROOT, Run
from bench.tables import show

MARKER = "<!-- `python -m bench.report` writes everything below this line. -->"
PANELS = {compare.RUN_RATIO: "Run time", compare.FIRST_RATIO: "First call"}
WIN, LOSS = "#2a78b5", "#d9622b"


def draw(run: Run) -> Figure:
    """A row of panels for each set of workloads, sorted by the gain in run time."""
    tables = [table for table in run.tables if table.title in compare.TITLES.values()]
    if not tables:
        raise SystemExit("the run has no table to chart: include the part `compare`")
    heights = [len(table.rows) + 0.5 for table in tables]
    figure = Figure((10, 0.9 + 0.22 * sum(heights) + 0.3 * len(tables)), layout="constrained")
    grid = figure.subplots(
        len(tables), len(PANELS), sharex=True, sharey="row", squeeze=False, height_ratios=heights
    )
    for table, panels in zip(tables, grid):
        runs = table.figures(compare.RUN_RATIO)
        names = sorted(table.rows, key=lambda name: runs.get(name, 0))
        for axes, (column, title) in zip(panels, PANELS.items()):
            _bars(axes, names, table.figures(column))
            axes.set_title(f"{table.title}: {title.lower()}", loc="left", fontsize=10)
    figure.supxlabel("JAX's time over functrans's. Right of 1, functrans is faster.", fontsize=10)
    return figure


def _bars(axes: Axes, names: list[str], ratios: dict[str, float]) -> None:
    values = [ratios.get(name, 1.0) for name in names]
    colours = [WIN if value >= 1 else LOSS for value in values]
    bars = axes.barh(names, [value - 1 for value in values], 0.7, left=1, color=colours)
    for bar in bars:
        bar.sticky_edges.x.clear()  # Leaves a margin left of 1 even when nothing loses.
    axes.bar_label(bars, [show(ratios.get(name, "failed")) for name in names], padding=3, size=8)
    axes.axvline(1, color="0.2", linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    axes.margins(x=0.12)
    axes.set_ylim(-0.75, len(names) - 0.25)
    axes.tick_params(labelsize=8)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)


def write(run: Run, page: Path) -> None:
    chart = page.with_suffix(".svg")
    # The same run then gives the same file.
    with matplotlib.rc_context({"svg.hashsalt": "functrans"}):
        draw(run).savefig(chart, metadata={"Date": None})
    prose = page.read_text().partition(MARKER)[0] if page.exists() else "# Performance"
    sections = [
        f"{prose.rstrip()}\n\n{MARKER}\n\n## Results\n",
        f"![JAX's time over functrans's for each workload, as in the tables.]({chart.name})\n",
        "".join(f"- {key}: {value}\n" for key, value in run.machine.items()),
        *(table.markdown() for table in run.tables),
    ]
    page.write_text("\n".join(sections))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=DEFAULT_PATH)
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    options = parser.parse_args()
    if not options.results.exists():
        parser.error(f"{options.results} does not exist: run `python -m bench` first")
    write(Run.load(options.results), options.page)
