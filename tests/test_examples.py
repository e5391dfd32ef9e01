"""Each example passes its own check of its result, and saves a plot."""

import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLES = sorted(x for x in Path(__file__).parents[1].glob("examples/*.py") if x.stem != "demo")
SMALLER = {"topology": ["--height=20"]}


def case_of(example):
    needs = [pytest.mark.needs("cc")] * example.with_suffix(".c").exists()
    return pytest.param(example, id=example.stem, marks=needs)


@pytest.mark.parametrize("example", [*map(case_of, EXAMPLES)])
def test_the_example_runs(example, tmp_path, monkeypatch):
    plot = tmp_path / "plot.png"
    monkeypatch.setattr(sys, "argv", [str(example), str(plot), *SMALLER.get(example.stem, ())])
    runpy.run_path(str(example), run_name="__main__")
    assert imread(plot)[..., :3].std() > 0.05
