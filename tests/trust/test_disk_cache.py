"""Whatever is wrong with the disk cache costs a recompile, and nothing else."""

import dataclasses
import os
import resource
import signal
from contextlib import ExitStack

import numpy as np
import pytest

import functrans as ft
from functrans.compiler.runtime import cache, native
from tests.trust.isolation import output_of, run_apart, started


def work(factor=3.0):
    """A new function each time, so only the disk can save compiling it."""
    assert ft.jit(lambda x: x * factor)(np.arange(3.0)).tolist() == [0, factor, 2 * factor]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    work()  # Loads the runtime, whose compilation is not to be counted.
    monkeypatch.setenv("FUNCTRANS_CACHE_DIR", str(tmp_path))
    return tmp_path / "programs"


@pytest.fixture
def builds(folder, monkeypatch):
    made, real = [], native.object_code
    monkeypatch.setattr(native, "object_code", lambda *args: made.append(args) or real(*args))
    return made


def test_an_entry_is_private_and_is_used_again(folder, builds):
    umask = os.umask(0)
    try:
        work()
    finally:
        os.umask(umask)
    work()
    assert len(builds) == 1
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]


DAMAGE = {
    "empty": lambda entry: b"",
    "only the digest": lambda entry: entry[:32],
    "truncated": lambda entry: entry[:-1],
    "extended": lambda entry: entry + b"\0",
    "one bit": lambda entry: entry[:99] + bytes([entry[99] ^ 1]) + entry[100:],
    "zeros": lambda entry: bytes(len(entry)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_replaced(damage, folder, builds):
    work()
    (path,) = folder.iterdir()
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    work()
    work()
    assert len(builds) == 2


def test_another_programs_entry_is_not_run(folder):
    work(2.0)
    (other,) = folder.iterdir()
    work()
    (path,) = set(folder.iterdir()) - {other}
    other.replace(path)
    work()


@pytest.mark.parametrize("change", [{"cpu": "generic"}, {"features": ""}])
def test_another_cpus_entry_is_not_run(change, builds, monkeypatch):
    other = dataclasses.replace(native.host(), **change)
    with monkeypatch.context() as patch:
        patch.setattr(native, "host", lambda: other)
        native.cached_object_code(cache.program_folder(), [""])
    native.cached_object_code(cache.program_folder(), [""])
    assert [target for _, target in builds] == [other, native.host()]


def test_another_llvms_entry_is_not_run(builds, monkeypatch):
    work()
    monkeypatch.setattr("llvmlite.binding.llvm_version_info", (1, 0, 0))
    work()
    assert len(builds) == 2


@pytest.mark.parametrize("exposed", ["folder", "entry", "owner"])
def test_what_others_could_have_written_is_not_run(exposed, folder, builds, monkeypatch):
    work()
    if exposed == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    else:
        (folder if exposed == "folder" else next(folder.iterdir())).chmod(0o777)
    work()
    assert len(builds) == 2


def test_nothing_is_written_to_a_shared_folder(folder):
    folder.mkdir()
    folder.chmod(0o777)
    work()
    assert not list(folder.iterdir())


def test_a_read_only_folder_is_still_read(folder, builds, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    work()
    with monkeypatch.context() as patch:
        # Permission bits would not stop root.
        patch.setattr(os, "open", refuse)
        patch.setattr(os, "utime", refuse)
        work()
        work(2.0)
    assert (len(builds), len(list(folder.iterdir()))) == (2, 1)


def test_a_file_in_the_folders_place_is_left_alone(folder):
    folder.write_text("notes")
    work()
    assert folder.read_text() == "notes"


def work_on_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    work()


def test_a_full_disk_leaves_nothing_behind(folder):
    run_apart(work_on_a_full_disk, PYTHONDONTWRITEBYTECODE=1)
    assert not list(folder.iterdir())


def die_while_writing():
    work(2.0)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    work_on_a_full_disk()


def test_a_kill_during_a_write(folder, builds):
    with started(die_while_writing, PYTHONDONTWRITEBYTECODE=1) as process:
        output_of(process, -signal.SIGXFSZ)
    assert 100 in [path.stat().st_size for path in folder.iterdir()]
    work()
    assert len(builds) == 1
    cache.evict(folder, 0)
    assert not list(folder.iterdir())


def write_read_and_evict():
    cache.MAX_BYTES = 8000
    for step in range(60):
        work(2.0 + step % 12)


def test_processes_share_a_folder_that_is_always_full(folder, tmp_path):
    with ExitStack() as stack:
        start = lambda: started(write_read_and_evict, FUNCTRANS_KERNEL_DIR=tmp_path)
        for process in [stack.enter_context(start()) for _ in range(2)]:
            output_of(process)
    assert 0 < len(list(folder.iterdir())) < 12


@pytest.mark.parametrize("size", [1000, 30_000])
def test_the_size_is_bounded_and_what_is_in_use_stays(size, folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    cache.fetch(folder, "in use", lambda: b"kept")
    (used,) = folder.iterdir()
    (folder / "users_own.o").write_text("")
    os.utime(folder / "users_own.o", (0, 0))
    for number in range(300_000 // size):
        cache.fetch(folder, str(number), lambda: bytes(size))
        assert sum(path.stat().st_size for path in folder.iterdir()) < 115_000
        # File times are coarse, so age the others by hand.
        for path in folder.iterdir():
            os.utime(path, (0, 0))
        assert cache.fetch(folder, "in use", lambda: b"rebuilt") == b"kept"
    assert used.exists()
    assert (folder / "users_own.o").exists()
