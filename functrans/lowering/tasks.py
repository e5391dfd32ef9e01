"""Calls of native kernels, described so that eager and compiled code can both make them."""

from typing import NamedTuple


class Task(NamedTuple):
    """`int32 symbol(int64 *words, int64 begin, int64 end)`, which is nonzero on success.

    Threads may split its `units` in any way. `work` is roughly its nanoseconds on one core.
    """

    symbol: str
    units: int
    work: int


class Launch(NamedTuple):
    """Tasks to run in turn. Their words are the inputs, the outputs, scratch and `integers`."""

    tasks: tuple[Task, ...]
    integers: tuple[int, ...]
    scratch_bytes: int = 0
