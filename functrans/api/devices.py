"""Devices. There is one, the CPU, and every call has finished when it returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from functrans.api.casting import as_array
from functrans.core import tree
from functrans.core.array import Array
from functrans.core.tree import Tree


@dataclass(frozen=True)
class Device:
    id: int = 0
    platform: str = "cpu"
    device_kind: str = "cpu"


def default_backend() -> str:
    return "cpu"


def devices(backend: str | None = None) -> list[Device]:
    """The CPU, as one device. Its cores are shared out by `FUNCTRANS_NUM_THREADS`."""
    if backend not in (None, "cpu"):
        raise RuntimeError(f"there is no backend {backend!r}: functrans runs on the CPU only")
    return [Device()]


def device_count(backend: str | None = None) -> int:
    return len(devices(backend))


local_devices, local_device_count = devices, device_count


def on_cpu(function: str, *places: Any) -> None:
    for place in places:
        # "cpu" is the `device` of a NumPy array.
        if place not in (None, "cpu", Device()):
            raise ValueError(f"{function}: there is no device {place!r}, only the CPU")


def device_put(
    x: Tree, device: Any = None, *, src: Any = None, donate: Any = False, may_alias: Any = None
) -> Tree:
    """`x` with each leaf as an `Array`, which later writes to `x` do not change.

    `donate` and `may_alias` change nothing, since only what is immutable is ever shared.
    """
    on_cpu("device_put", device, src)
    return tree.map_leaves(as_array, x)


def device_get(x: Tree) -> Tree:
    """`x` with each `Array` as a plain NumPy array, not copied and so still read-only."""
    return tree.map_leaves(lambda leaf: np.asarray(leaf) if isinstance(leaf, Array) else leaf, x)


def block_until_ready(x: Tree) -> Tree:
    """`x` itself, since every call finishes before it returns."""
    return x
