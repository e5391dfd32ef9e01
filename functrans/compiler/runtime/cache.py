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
#: Matches entries, and the drafts that killed processes left, but no file of the user's.
_ENTRIES = "[0-9a-f]" * 64 + "*.o"


def program_folder() -> Path:
    return _folder("FUNCTRANS_CACHE_DIR", "programs")


def kernel_folder() -> Path:
    """Holds what does not depend on the user's program: the Numba kernels and the runtime."""
    return _folder("FUNCTRANS_KERNEL_DIR", "kernels")


def _folder(variable: str, name: str) -> Path:
    return Path(os.environ.get(variable) or platformdirs.user_cache_path("functrans")) / name


def fetch(folder: Path, key: str, build: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`, which `build` makes if there are none."""
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.o"
    with suppress(OSError), path.open("rb") as file:
        _require_private(folder.stat())
        # Whoever can write to the folder's parent could have swapped it since it was opened.
        _require_private(os.fstat(file.fileno()))
        digest, code = file.read(_DIGEST_BYTES), file.read()
        if digest == _digest(path, code):
            with suppress(OSError):
                os.utime(path)
            return code
    code = build()
    with suppress(OSError):
        _store(path, _digest(path, code) + code)
    return code


def _store(path: Path, entry: bytes) -> None:
    folder = path.parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(folder.stat())
    # Listing the folder is slow, so names draw lots: about once for each 1/64 of it written.
    if int(path.name[:8], 16) / 16**8 < 64 * len(entry) / MAX_BYTES:
        evict(folder, MAX_BYTES - len(entry))
    descriptor, draft = tempfile.mkstemp(".o", path.stem, folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(entry)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _digest(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.stem.encode() + code).digest()


def _require_private(status: os.stat_result) -> None:
    """Entries are run as code, so nobody else may be able to write them."""
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError("others can write to the cache")


def evict(folder: Path, limit: int) -> None:
    """Delete the entries that were used longest ago, until the rest fit in `limit` bytes."""
    entries = []
    for path in folder.glob(_ENTRIES):
        with suppress(FileNotFoundError):  # Another process was quicker.
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)
