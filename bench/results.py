"""One run's tables, with the machine that they were measured on, as a JSON file."""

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
from bench.tables import Table

ROOT = Path(__file__).parents[1]
DEFAULT_PATH = ROOT / "build/bench.json"
PACKAGES = "numpy scipy numba llvmlite jax jaxlib torch autograd".split()


@dataclass
class Run:
    machine: dict[str, str]
    tables: list[Table]

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, path: Path) -> Run:
        saved = json.loads(path.read_text())
        return cls(saved["machine"], [Table(**table) for table in saved["tables"]])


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
