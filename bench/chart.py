"""The chart of every workload's gain over JAX."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.harness.tables import Table, show
from bench.measurements.compare import FIRST_RATIO, RUN_RATIO

PANELS = {RUN_RATIO: "Run time", FIRST_RATIO: "First call"}
WIN, LOSS = "#2a78b5", "#d9622b"


def save(tables: list[Table], path: Path) -> None:
    # The same figures then give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "functrans"}):
        _draw(tables).savefig(path, metadata={"Date": None})


def _draw(tables: list[Table]) -> Figure:
    """A row of panels for each set of workloads, sorted by the gain in run time."""
    heights = [len(table.rows) + 0.5 for table in tables]
    figure = Figure((10, 0.9 + 0.22 * sum(heights) + 0.3 * len(tables)), layout="constrained")
    grid = figure.subplots(
        len(tables), len(PANELS), sharex=True, sharey="row", squeeze=False, height_ratios=heights
    )
    for table, panels in zip(tables, grid):
        runs = table.figures(RUN_RATIO)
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
