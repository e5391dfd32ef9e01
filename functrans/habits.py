"""Internal: the calls that a JAX script makes out of habit, which `functrans` exports.

There is one device, the CPU, and every call has finished when it returns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from functrans.core import tree
from functrans.core.array import Array
from functrans.core.tree import Tree
from functrans.numpy.operands import owned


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


def device_put(x: Tree, device: Any = None) -> Tree:
    """`x` with each leaf as an `Array`, which later writes to `x` do not change."""
    # "cpu" is the `device` of a NumPy array.
    if device not in (None, "cpu", Device()):
        raise ValueError(f"device_put: there is no device {device!r}, only the CPU")
    return tree.map_leaves(owned, x)


def device_get(x: Tree) -> Tree:
    """`x` with each `Array` as a plain NumPy array, not copied and so still read-only."""
    return tree.map_leaves(lambda leaf: np.asarray(leaf) if isinstance(leaf, Array) else leaf, x)


def block_until_ready(x: Tree) -> Tree:
    """`x` itself, since every call finishes before it returns."""
    return x


@contextmanager
def named_scope(name: str) -> Iterator[None]:
    """A block, or a decorated function, whose name is added to any error raised while it is traced.

    The name does not appear in jaxprs or in native code, where operations are fused across blocks.
    """
    try:
        yield
    except Exception as error:
        error.add_note(f"in the scope {name!r}")
        raise


def named_call(fun: Callable[..., Any], *, name: str | None = None) -> Callable[..., Any]:
    """`fun` inside a `named_scope`, which by default has its name."""
    return named_scope(name or getattr(fun, "__name__", repr(fun)))(fun)
