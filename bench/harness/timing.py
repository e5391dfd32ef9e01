"""Time a call, and check that two libraries computed the same thing."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

SAMPLE_SECONDS = 0.1
#: Quick calls are timed in batches this long, so that reading the clock costs nothing.
BATCH_SECONDS = 0.002
#: A call this long averages out its own noise, and is timed once.
LONG_SECONDS = 0.5


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(call: Callable[[], object]) -> float:
    deadline = time.perf_counter() + SAMPLE_SECONDS
    if (once := seconds(call)) > LONG_SECONDS:
        return once
    batch = max(1, int(BATCH_SECONDS / once))
    samples: list[float] = []
    while len(samples) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - start) / batch)
    return statistics.median(samples)


def require_agreement(
    got: Sequence[np.ndarray], want: Sequence[np.ndarray], who: str, relative: float = 1e-8
) -> None:
    """Each leaf is held to its own scale, so that a large one cannot hide a wrong small one."""
    got_types, want_types = ([f"{x.dtype}{list(x.shape)}" for x in xs] for xs in (got, want))
    if got_types != want_types:
        raise ValueError(f"{who} gives {got_types}, not {want_types}")
    for index, (a, b) in enumerate(zip(got, want)):
        tolerance = max(relative, 1e-3) if b.dtype == np.float32 else relative
        if not np.allclose(a, b, tolerance, tolerance * np.abs(b).max()):
            raise ValueError(f"{who} differs in leaf {index} by {np.abs(a - b).max():.3g}")
