"""Calls an exported function from a C program in which every array touches an unreadable page.

To try another machine's code, set TO_C_CPU, a compiler for it in CC, and its emulator in EMULATOR.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import functrans as ft
from functrans import interop

CC, CPU = os.environ.get("CC", "cc"), os.environ.get("TO_C_CPU")
EMULATOR = os.environ.get("EMULATOR", "").split()

_MAIN = """
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "model.h"

static const size_t sizes[] = {SIZES MODEL_WORKSPACE_BYTES};
enum { COUNT = sizeof sizes / sizeof *sizes };

/* It starts where a guard ends, or ends where one starts. What is not written reads as NaN. */
static char *guarded(size_t size, int at_end, int is_input) {
    size_t page = sysconf(_SC_PAGESIZE), room = (size / page + 1) * page, guard = 1 << 20;
    char *whole = mmap(0, room + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    char *start = whole + guard, *array = start + at_end * (room - size);
    if (mprotect(start, room, PROT_READ | PROT_WRITE)) _exit(3);
    memset(start, 0xff, room);
    if (is_input && fread(array, 1, size, stdin) != size) _exit(3);
    if (is_input && mprotect(start, room, PROT_READ)) _exit(3);
    return array;
}

int main(void) {
    for (int at_end = 0; at_end < 2; at_end++) {
        void *p[COUNT];
        for (int k = 0; k < COUNT; k++) p[k] = guarded(sizes[k], at_end, k < INPUTS);
        int status = model(POINTERS);
        if (status) return fputs(model_error(status), stderr), 2;
        for (int k = INPUTS; k < COUNT - 1; k++) fwrite(p[k], 1, sizes[k], stdout);
    }
    return 0;
}
"""


class Failed(Exception):
    """The function returned a status, and this is its explanation."""


class Outcome(NamedTuple):
    results: list[np.ndarray]
    link_flags: tuple[str, ...]


def run(folder, *command, **options):
    """Run a program that `CC` has built."""
    command = [*EMULATOR, folder / command[0], *command[1:]]
    return subprocess.run(command, capture_output=True, timeout=120, **options)


def call_from_c(f, *args, cpu=CPU, libraries=None):
    """The leaves of `f(*args)`. `libraries` replace the flags that `to_c` asks for."""
    inputs = [np.asarray(x, order="C") for x in ft.tree.leaves(args)]
    outputs = [np.empty(y.shape, y.dtype) for y in ft.tree.leaves(ft.eval_shape(f, *args))]
    sizes = [x.nbytes for x in inputs + outputs]
    main = _MAIN.replace("SIZES", "".join(f"{size}, " for size in sizes))
    main = main.replace("POINTERS", ", ".join(f"p[{k}]" for k in range(len(sizes) + 1)))
    with tempfile.TemporaryDirectory() as folder:
        flags = interop.to_c(f, *args, name="model", folder=folder, cpu=cpu).link_flags
        Path(folder, "main.c").write_text(main.replace("INPUTS", str(len(inputs))))
        build = [CC, "-Wall", "-Werror", "main.c", "model.o", *(libraries or flags)]
        subprocess.run(build, cwd=folder, check=True)
        done = run(Path(folder), "a.out", input=2 * b"".join(x.tobytes() for x in inputs))
    if done.returncode == 2:
        raise Failed(done.stderr.decode())
    done.check_returncode()
    half = len(done.stdout) // 2
    assert done.stdout[:half] == done.stdout[half:], "the results depend on where the arrays lie"
    starts = np.cumsum([0, *sizes[len(inputs) :]])
    read = lambda y, start: np.frombuffer(done.stdout, y.dtype, y.size, start).reshape(y.shape)
    return Outcome([*map(read, outputs, starts)], flags)
