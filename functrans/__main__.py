"""`python -m functrans script.py`: run a JAX program, with functrans as its compiler."""

from __future__ import annotations

import argparse
import atexit
import importlib.util
import os
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from functrans.interop import accelerate_jax
from functrans.interop.jax import report


class _AfterImport:
    """Acts as soon as a module is imported. A script may set JAX's environment variables first."""

    def __init__(self, name: str, act: Callable[[], object]) -> None:
        self.name, self.act, self.is_searching = name, act, False

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self.act()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m functrans",
        usage="%(prog)s [--report] [--strict] (script.py | -m module) [argument ...]",
        description="Run a program written for JAX, with functrans in place of XLA.",
        allow_abbrev=False,
    )
    parser.add_argument("--report", action="store_true", help="end with a table of what ran where")
    parser.add_argument("--strict", action="store_true", help="raise, rather than fall back on XLA")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if not options.command:
        parser.error("name a script, or a module after -m")
    target, sys.argv = options.command[0], options.command
    if not options.is_module and not os.path.exists(target):
        parser.error(f"there is no file {target!r}")
    if "jax" in sys.modules:
        accelerate_jax(options.strict)
    else:
        sys.meta_path.insert(0, _AfterImport("jax", lambda: accelerate_jax(options.strict)))
    if options.report:
        atexit.register(lambda: print(report.table(), file=sys.stderr))
    if options.is_module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(target))
    runpy.run_path(target, run_name="__main__")


if __name__ == "__main__":
    main()
