"""Finds a kernel on disk, or has it built. A process that finds them all never imports Numba."""

import hashlib
import pkgutil
import threading
from functools import cache
from importlib.metadata import version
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
    """Everything but its name that decides a kernel's IR."""
    folders = Path(__file__).parent, Path(maths.__file__).parent
    sources = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    sources += [Path(str(module.__file__)) for module in (instructions, ir, scalar)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{digest} {version('numba')} {version('llvmlite')} {native.host()}"


def load(factory: str, *arguments: str) -> Any:
    """The library that exports a task as "kernel". It lives as long as the process."""

    def build() -> bytes:
        from functrans.primitives.kernels.building import compile_task

        return compile_task(pkgutil.resolve_name(f"{__package__}.{factory}")(*arguments)).encode()

    name, folder = (factory, *arguments), disk.kernel_folder()
    with _lock:
        if name not in _libraries:
            text = disk.fetch(folder, f"{_fingerprint()} {name}", build).decode()
            _libraries[name] = native.load([text], ["kernel"], folder)
        return _libraries[name]
