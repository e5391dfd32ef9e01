"""Finds a kernel on disk, or has it built. A process that finds them all never imports Numba."""

import hashlib
import os
import pkgutil
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from functrans.compiler.emit import instructions, ir, maths
from functrans.compiler.runtime import cache as disk
from functrans.compiler.runtime import native
from functrans.lowering import scalar

# Reentrant, because one kernel may call another.
_lock = threading.RLock()
_libraries: dict[tuple[str, ...], Any] = {}


@cache
def _fingerprint() -> str:
    """Everything but its name and its target that decides a kernel's IR."""
    folders = Path(__file__).parent, Path(maths.__file__).parent
    sources = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    sources += [Path(str(module.__file__)) for module in (instructions, ir, scalar)]
    # `importlib.metadata` would take longer to import than a kernel takes to load.
    packages = filter(None, map(find_spec, ("numba", "llvmlite")))
    sources += [Path(str(package.origin)).with_name("_version.py") for package in packages]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{digest} {native.host()} {os.environ.get('NUMBA_CPU_NAME')}"


def source(target: native.Target, factory: str, *arguments: str) -> str:
    """IR for `target` that defines a task as "kernel"."""

    def build() -> bytes:
        from functrans.primitives.kernels.building import compile_task

        with native.writing_for(target):
            task = pkgutil.resolve_name(f"{__package__}.{factory}")(*arguments)
            return compile_task(task).encode()

    with _lock:
        # Numba optimises for this machine, but in portable IR, so only the width is the target's.
        key = f"{_fingerprint()} {target.vector_bytes} {(factory, *arguments)}"
        text = disk.fetch(disk.kernel_folder(), key, build).decode()
    if "vscale" in text and target != native.host():
        raise RuntimeError(
            f"Numba compiled the kernel {factory} with scalable vectors, which the chosen CPU may "
            "lack. Export with NUMBA_CPU_NAME=generic in the environment."
        )
    return text


def load(*name: str) -> Any:
    """The library that exports a task as "kernel". It lives as long as the process."""
    with _lock:
        if name not in _libraries:
            text = source(native.host(), *name)
            _libraries[name] = native.load([text], ["kernel"], disk.kernel_folder())
        return _libraries[name]
