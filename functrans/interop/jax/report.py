"""A record of which compiler each JAX function went to, and the table that `--report` prints."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple


class Record(NamedTuple):
    function: str
    seconds: float
    #: Why it was left to XLA. Empty if functrans compiled it.
    reason: str = ""


#: The latest compilations. They are only text, so they keep no program alive.
RECORDS: deque[Record] = deque(maxlen=100_000)


def table() -> str:
    """One row for each function and compiler, with the most expensive first."""
    groups: dict[tuple[str, str], list[float]] = {}
    for function, seconds, reason in [*RECORDS]:
        groups.setdefault((function, reason), []).append(seconds)
    rows = [("function", "ran on", "compilations", "seconds", "")]
    for (function, reason), times in sorted(groups.items(), key=lambda item: -sum(item[1])):
        where = "XLA" if reason else "functrans"
        rows.append((function, where, str(len(times)), f"{sum(times):.2f}", reason))
    width = max(len(row[0]) for row in rows)
    lines = [f"{a:{width}}  {b:9}  {c:>12}  {d:>7}  {e}".rstrip() for a, b, c, d, e in rows]
    left = sum(len(times) for (_, reason), times in groups.items() if reason)
    seconds = sum(map(sum, groups.values()))
    total = f"functrans compiled {len(RECORDS) - left} in {seconds:.2f} s, and left {left} to XLA"
    return "\n".join([*lines, total])
