"""Count which of JAX's public functions functrans has, and list the rest in docs/from-jax.md."""

from __future__ import annotations

import inspect
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, get_origin

import jax

PAGE = Path(__file__).parent.parent / "docs" / "from-jax.md"
SECTION = re.compile(r"(?<=<!-- surface -->\n).*(?=<!-- end of surface -->)", re.S)

#: Each module, and the least percentage of its functions that functrans promises.
FLOORS = {
    "": 0,
    "numpy": 95,
    "numpy.linalg": 95,
    "numpy.fft": 100,
    "lax": 0,
    "lax.linalg": 0,
    "nn": 85,
    "nn.initializers": 0,
    "random": 0,
    "scipy.special": 60,
    "scipy.linalg": 40,
    "scipy.stats": 0,
    "scipy.signal": 0,
    "scipy.sparse.linalg": 0,
    "scipy.optimize": 0,
    "scipy.fft": 0,
    "scipy.integrate": 0,
    "scipy.ndimage": 0,
    "ops": 0,
    "tree": 0,
    "tree_util": 0,
    "flatten_util": 0,
    "test_util": 0,
    "debug": 0,
}


class Share(NamedTuple):
    module: str
    total: int
    missing: list[str]

    @property
    def present(self) -> int:
        return self.total - len(self.missing)

    @property
    def percent(self) -> int:
        return 100 * self.present // self.total

    def row(self) -> str:
        name = f"`{self.module}`" if self.module else "Top level"
        missing = ", ".join(f"`{name}`" for name in self.missing)
        return f"| {name} | {self.present} of {self.total} | {self.percent}% | {missing} |\n"


def public_functions(path: str) -> set[str]:
    try:
        module = import_module(path)
    except ModuleNotFoundError as error:
        if error.name != path:
            raise
        return set()
    names = set()
    for name in dir(module):
        if name.startswith("_"):
            continue
        value = getattr(module, name)
        if callable(value) and not inspect.isclass(value) and get_origin(value) is None:
            names.add(name)
        elif path.endswith(".stats") and not inspect.isclass(value):
            # A distribution is a namespace of functions.
            members = vars(value).items()
            names |= {f"{name}.{key}" for key, x in members if callable(x) and key[0] != "_"}
    return names


def share_of(module: str) -> Share:
    theirs, ours = (public_functions(f"{top}.{module}".rstrip(".")) for top in ("jax", "functrans"))
    return Share(module, len(theirs), sorted(theirs - ours))


def main() -> None:
    shares = [share_of(module) for module in FLOORS]
    table = (
        f"\nCounted against JAX {jax.__version__}.\n\n"
        "| Module | Functions | Share | Missing |\n|---|--:|--:|---|\n"
        f"{''.join(share.row() for share in shares)}\n"
    )
    page, found = SECTION.subn(table, PAGE.read_text("utf-8"))
    if not found:
        sys.exit(f"{PAGE} has lost the markers around its table")
    PAGE.write_text(page, "utf-8")
    print(table)
    if short := [share for share in shares if share.percent < FLOORS[share.module]]:
        sys.exit(
            "\n".join(f"{s.module} has {s.percent}%, under {FLOORS[s.module]}%" for s in short)
        )


if __name__ == "__main__":
    main()
