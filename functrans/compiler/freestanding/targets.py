"""The CPUs that an object can be built for. LLVM ends the process on a name that it lacks."""

from __future__ import annotations

from functrans.compiler.runtime import native
from functrans.compiler.runtime.native import Target

#: By the feature that sets the width of their vectors.
_X86 = {
    "+sse2": "x86-64 x86-64-v2 nehalem silvermont goldmont tremont",
    "+avx": "x86-64-v3 sandybridge haswell broadwell skylake alderlake gracemont "
    "znver1 znver2 znver3",
    "+avx512f": "x86-64-v4 skylake-avx512 cascadelake icelake-client icelake-server tigerlake "
    "sapphirerapids znver4 znver5",
}
_ARM = (
    "cortex-a35 cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a73 cortex-a75 cortex-a76 "
    "cortex-a77 cortex-a78 cortex-a78ae cortex-a510 cortex-a710 cortex-a720 cortex-x1 carmel "
    "neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 ampere1"
)
_APPLE = "apple-m1 apple-m2 apple-m3 apple-m4"


def catalogue() -> dict[str, Target]:
    here = native.host().triple
    x86 = here if here.startswith("x86_64") else "x86_64-unknown-linux-gnu"
    arm, apple = "aarch64-unknown-linux-gnu", "arm64-apple-macosx11.0.0"
    return {
        "native": native.host(),
        **{cpu: Target(x86, cpu, width) for width, cpus in _X86.items() for cpu in cpus.split()},
        "aarch64": Target(arm, "generic", "+neon"),
        **{cpu: Target(arm, cpu, "+neon") for cpu in _ARM.split()},
        **{cpu: Target(apple, cpu, "+neon") for cpu in _APPLE.split()},
    }


def portable() -> str:
    """The level that every machine of this one's kind has, if it can run NumPy's wheels."""
    triple = native.host().triple
    if triple.startswith(("aarch64", "arm64")):
        return "apple-m1" if "apple" in triple else "aarch64"
    return "x86-64-v2" if triple.startswith("x86_64") else "native"


def named(cpu: str) -> Target:
    known = catalogue()
    if not isinstance(cpu, str) or cpu not in known:
        raise ValueError(f"there is no cpu {cpu!r:.60}. Choose from: {', '.join(known)}")
    return known[cpu]
