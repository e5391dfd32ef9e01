"""`python -m functrans`, and what happens in a new process."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import os, sys
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
import jax, neighbour

@jax.jit
def step(x):
    return x * neighbour.FACTOR

mesh = jax.make_mesh((2,), ("x",))
spread = jax.device_put(jax.numpy.ones(2), jax.NamedSharding(mesh, jax.P("x")))
print(__name__, sys.argv[1:], step(2.0), step(spread))
sys.exit(3)
"""


def python(*arguments, folder=None):
    root = str(Path(__file__).parents[2])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([root, str(folder or root)])}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def test_a_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").write_text("FACTOR = 4")
    ran = python("-m", "functrans", "--report", str(tmp_path / "script.py"), "--strict", "-m")
    assert (ran.returncode, ran.stdout) == (3, "__main__ ['--strict', '-m'] 8.0 [4. 4.]\n")
    rows = [line.split() for line in ran.stderr.splitlines() if line.startswith("step (script.py")]
    assert sorted(row[2] for row in rows) == ["XLA", "functrans"]
    assert "sharding over 2 devices" in ran.stderr


def test_a_module_runs_and_jax_is_loaded_only_if_it_is_wanted(tmp_path):
    (tmp_path / "tool.py").write_text("import sys; print(sys.argv[1:], 'jax' in sys.modules)")
    assert python("-m", "functrans", "-m", "tool", "-x", folder=tmp_path).stdout == "['-x'] False\n"


def test_a_library_that_came_first_is_named(tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "solver.py").write_text("import jax")
    code = "import solver, functrans.interop as i; i.accelerate_jax()"
    assert "solver came before accelerate_jax()" in python("-c", code, folder=folder).stderr
