"""A measurement's tables, with the machine that they come from, as a file in bench/results/."""

from __future__ import annotations

import datetime
import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import functrans
from bench.harness.tables import Table

FOLDER = Path(__file__).parents[1] / "results"
PACKAGES = "numpy scipy numba llvmlite jax jaxlib torch autograd".split()


@dataclass
class Run:
    machine: dict[str, str]
    tables: list[Table]
    #: How long it took to measure.
    seconds: float | None = None

    def save(self, name: str) -> None:
        text = json.dumps(asdict(self), indent=1, ensure_ascii=False)
        (FOLDER / f"{name}.json").write_text(text + "\n", "utf-8")


def recorded() -> dict[str, Run]:
    """The last recorded run of each measurement."""
    saved = {path.stem: json.loads(path.read_bytes()) for path in sorted(FOLDER.glob("*.json"))}
    return {
        name: Run(**run | {"tables": [Table(**table) for table in run["tables"]]})
        for name, run in saved.items()
    }


def describe_machine() -> dict[str, str]:
    from llvmlite import binding

    # Only x86 kernels give a model name.
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    features = binding.get_host_cpu_features()
    vectors = [name for name in ("avx2", "avx512f", "neon", "sve") if features.get(name)]
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    versions = {"functrans": functrans.__version__} | {name: _version(name) for name in PACKAGES}
    return {
        "Processor": ", ".join([*names[:1], binding.get_host_cpu_name(), *vectors]),
        "Cores": str(len(os.sched_getaffinity(0))),
        "Memory": f"{gigabytes:.0f} GB",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
        "Date": datetime.date.today().isoformat(),
    }


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"
