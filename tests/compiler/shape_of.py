"""What the compiler makes of a function, for tests that count steps and bytes, not seconds."""

import numpy as np

import functrans as ft
from functrans.compiler.program import Program
from functrans.compiler.runtime import native
from functrans.compiler.schedule.steps import Copy, Loop, Nest

#: One fixed CPU, so that the counts are the same everywhere.
AVX2 = native.Target("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx,+avx2,+fma")


def array(*shape, dtype=np.float64):
    return ft.ShapeDtypeStruct(shape, dtype)


def program(f, *args):
    return Program(*ft.make_jaxpr(f)(*args), AVX2)


def steps(block, kind):
    return [step for step in block.walk() if isinstance(step, kind)]


def nests(block, points=1):
    """The loop nests with more than that many points."""
    return [nest for nest in steps(block, Nest) if np.prod(nest.extents) > points]


def bodies(block):
    return [loop.body for loop in steps(block, Loop)]


def copied_bytes(block):
    return sum(copy.target.type.nbytes for copy in steps(block, Copy))
