"""Object code on disk. An entry that cannot be read or written costs a recompile, nothing else."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

MAX_BYTES = 256 * 2**20
_DIGEST_BYTES = 32


def program_folder() -> Path:
    return _folder("FUNCTRANS_CACHE_DIR", "programs")


def kernel_folder() -> Path:
    """Holds what does not depend on the user's program: the Numba kernels and the runtime."""
    return _folder("FUNCTRANS_KERNEL_DIR", "kernels")


def _folder(variable: str, name: str) -> Path:
    return Path(os.environ.get(variable) or platformdirs.user_cache_path("functrans")) / name


def fetch(folder: Path, key: str, build: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`, which `build` makes if there are none."""
    name = hashlib.sha256(key.encode()).hexdigest()
    path = folder / f"{name}.o"
    with suppress(OSError):
        _require_private(folder)
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _digest(name, entry[_DIGEST_BYTES:]):
            with suppress(OSError):
                path.touch()
            return entry[_DIGEST_BYTES:]
    code = build()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _require_private(folder)
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".o", delete=False) as file:
            file.write(_digest(name, code) + code)
        os.replace(file.name, path)
        # Listing the folder is slow, so only one write in 256 checks its size.
        if name.startswith("00"):
            evict(folder, MAX_BYTES)
    return code


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _require_private(folder: Path) -> None:
    """Entries are run as code, so nobody else may be able to write them."""
    status = folder.stat()
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"others can write to {folder}")


def evict(folder: Path, limit: int) -> None:
    """Delete the entries that were used longest ago, until the rest fit in `limit` bytes."""
    entries = [(path.stat(), path) for path in folder.glob("*.o")]
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)
