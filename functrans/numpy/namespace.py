"""What the Array API standard asks of a namespace, besides its functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from functrans.api.devices import on_cpu
from functrans.core.types import DTYPES

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")


class NamespaceInfo:
    def capabilities(self) -> dict[str, Any]:
        # Both work eagerly, but not on the arguments of `jit` or `vmap`.
        return {"boolean indexing": False, "data-dependent shapes": False, "max dimensions": 64}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> list[str]:
        return ["cpu"]

    def default_dtypes(self, *, device: Any = None) -> dict[str, np.dtype]:
        on_cpu("default_dtypes", device)
        kinds = {"real floating": float, "complex floating": complex, "integral": int}
        return {name: np.dtype(kind) for name, kind in {**kinds, "indexing": int}.items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, np.dtype]:
        on_cpu("dtypes", device)
        return {dtype.name: dtype for dtype in DTYPES if kind is None or np.isdtype(dtype, kind)}
