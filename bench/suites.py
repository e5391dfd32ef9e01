"""The sets of workloads, and the choice among them by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bench import functions, workloads
from bench.further import first, second, third

FURTHER = {"first": first, "second": second, "third": third}
SUITES: dict[str, dict[str, Callable]] = {
    suite: {
        name: workload
        for name, workload in vars(module).items()
        if name.startswith(("core_", "loop_", "linalg_", "function_"))
    }
    for suite, module in {"main": workloads, "functions": functions, **FURTHER}.items()
}


def is_chosen(name: str, prefixes: Sequence[str]) -> bool:
    """No prefixes at all choose everything."""
    return not prefixes or name.startswith(tuple(prefixes))


def choose(suite: str, prefixes: Sequence[str]) -> list[Callable]:
    """The workloads of a suite whose names start with a prefix, or all if no prefix is given."""
    return [workload for name, workload in SUITES[suite].items() if is_chosen(name, prefixes)]
