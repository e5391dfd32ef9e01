"""Runs a test in a process of its own, under caps, since a fault here may hang or kill it."""

import functools
import os
import resource
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

MAX_SECONDS = 180
MAX_BYTES = 6 * 2**30


@contextmanager
def started(function, *arguments, **environment):
    """A new Python that calls a module's `function` on strings. It ends with its children."""
    function = getattr(function, "__wrapped__", function)
    command = [__name__, function.__code__.co_filename, function.__name__, *map(str, arguments)]
    # BLAS reserves memory for each of its threads, so the cap would depend on the machine.
    defaults = {"FUNCTRANS_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, "-m", *command],
        cwd=Path(__file__).parents[2],
        env=os.environ | defaults | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def output_of(process, status=0):
    output, errors = process.communicate(timeout=MAX_SECONDS)
    assert process.returncode == status, errors
    return output


def run_apart(function, *arguments, **environment):
    with started(function, *arguments, **environment) as process:
        return output_of(process)


def isolated(test):
    @functools.wraps(test)
    def launcher():
        run_apart(test)

    return launcher


if __name__ == "__main__":
    import faulthandler

    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    # This holds even if the parent is killed first.
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A shell's background job starts with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    path, name, *given = sys.argv[1:]
    chosen = runpy.run_path(path)[name]
    getattr(chosen, "__wrapped__", chosen)(*given)
