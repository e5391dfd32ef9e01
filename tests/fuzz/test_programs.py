import os
import platform
import random
import subprocess
import sys

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import functrans as ft
from functrans.compiler.program import Program
from functrans.compiler.runtime import native
from tests.fuzz import rows
from tests.fuzz.oracle import check_one
from tests.fuzz.programs import NAMESPACE, random_program


@settings(max_examples=60)
@given(st.randoms(use_true_random=False))
def test_compiled_equals_interpreted(choices):
    """Hypothesis makes every choice, so a failure shrinks to a short program."""
    check_one(choices, note)


@pytest.mark.parametrize("first", range(0, 240, 80))
def test_compiled_equals_interpreted_on_uniform_choices(first):
    """Hypothesis favours simple programs. These are of every size."""
    for seed in range(first, first + 80):
        check_one(random.Random(seed), print)


def test_rows_of_small_vectors():
    for seed in range(60):
        rows.check_one(random.Random(seed), print)


@pytest.mark.needs("cc")
def test_exported_programs_give_from_c_what_jit_gives():
    for seed in range(2000, 2012):
        check_one(random.Random(seed), print, from_c=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code")
@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3"])
def test_older_cpus_agree_too(cpu):
    command = [sys.executable, "-m", "tests.fuzz", "--seed=1001", "--programs=23"]
    subprocess.run(command, env={**os.environ, "FUNCTRANS_CPU": cpu}, check=True)


@pytest.mark.parametrize(
    "target",
    [
        native.Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
        native.Target("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512f"),
    ],
    ids=lambda target: target.features,
)
def test_code_is_generated_for_other_cpus(target):
    for seed in range(25):
        source, arguments, _ = random_program(random.Random(seed))
        exec(source, scope := dict(NAMESPACE))
        program = Program(*ft.make_jaxpr(scope["f"])(*arguments), target)
        assert native.object_code([program.text], target)[0].startswith(b"\x7fELF")
