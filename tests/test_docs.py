"""The code in the documentation runs, and its assertions hold."""

import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^( *)```(?:python|py)\b.*?\n(.*?)^\1```", re.M | re.S)
#: A page whose code runs a system program says so, as in `<!-- needs: dot -->`.
NEEDS = re.compile(r"<!-- needs: (\S+) -->")
#: A path from the top of the repository, in backticks.
PATH = re.compile(r"`((?:\.ci|bench|docs|examples|functrans|primitives|tests|tools)/[\w./-]*)`")


def script_of(page):
    """A page's Python blocks, each on the lines that it has there, so tracebacks point to them."""
    text, script = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
        script += dedent(block[2])
    return script


def run_page(page, folder):
    # In a process of its own, a page can neither lean on the other tests nor change their state.
    script = folder / "page.py"
    script.write_text(script_of(page), "utf-8")
    return subprocess.run(
        [sys.executable, script], cwd=folder, capture_output=True, text=True, timeout=300
    )


def case_of(page):
    programs = NEEDS.findall(page.read_text("utf-8"))
    return pytest.param(page, id=page.name, marks=[*map(pytest.mark.needs, programs)])


@pytest.mark.parametrize("page", [case_of(page) for page in PAGES if script_of(page)])
def test_the_examples_run(page, tmp_path):
    process = run_page(page, tmp_path)
    assert process.returncode == 0, process.stderr


def test_a_wrong_example_fails_at_its_line(tmp_path):
    page = tmp_path / "wrong.md"
    page.write_text("```python\nx = 1\n```\n\n- An item\n\n  ```python\n  assert x == 2\n  ```\n")
    assert "line 8, in <module>\n    assert x == 2" in run_page(page, tmp_path).stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_paths_that_a_page_names_exist(page):
    named = PATH.findall(page.read_text("utf-8"))
    assert not [path for path in named if not (ROOT / path).exists()]
