"""Lets pickles load that name modules of commit cafc941 which have since moved or been split.

Today's pickles name public paths (`core/exports.py`), so only closures that cloudpickle stores
by value can make this table grow.
"""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

#: On each line, an old module and then the modules that now hold what it defined.
_HOMES = """
    api.compiling               api.checkpointing api.switches
    core.elementwise            transforms.primitives.elementwise transforms.primitives.masks
    core.masks                  transforms.primitives.masks core.primitive
    core.scalar                 lowering.scalar
    core.shapes                 transforms.primitives.reshaping transforms.primitives.sums
    habits                      api.devices debug.scopes
    lax.control                 lax
    lax.control.branches        api.control.branches
    lax.control.loops           api.control.loops
    lax.control.prefixes        lax.prefixes
    numpy.reductions            numpy.cumulative numpy.moments numpy.nans
    numpy.summation             numpy.einsums
    numpy.ufuncs                numpy.searching
    primitives.calls            primitives.calls.composite
    primitives.reductions       primitives.reductions.totals
    primitives.scans            primitives.reductions.cumulative
    primitives.tanh             primitives.pointwise.saturating
"""
#: Modules that kept their names, by their old package and their new one.
_REGROUPED = {
    ("primitives", "primitives.calls"): "custom implicit",
    ("primitives", "primitives.host"): "callbacks foreign",
    ("primitives", "primitives.movement"): "indexing layout windows",
    ("primitives", "primitives.ordering"): "searching sorting",
    ("primitives", "primitives.pointwise"): (
        "arithmetic complex_maths division elementary numbers special threefry weighted"
    ),
    ("primitives", "primitives.products"): "contraction convolution fourier",
    ("scipy.special", "special"): "gammas gaussian hypergeometric incomplete logarithmic operands",
}


def _find(old: str, homes: list[str], name: str) -> Any:
    # Tools ask every loaded module for `__file__` and its kin.
    for home in () if name.startswith("__") else homes:
        if name in (members := vars(import_module(f"functrans.{home}"))):
            return members[name]
    raise AttributeError(f"module {old!r} has no attribute {name!r}")


def forward_old_names() -> None:
    """Call this once functrans is imported, so that the modules which still exist are loaded."""
    rows = [line.split() for line in _HOMES.strip().splitlines()]
    for (old, new), names in _REGROUPED.items():
        rows += [[f"{old}.{name}", f"{new}.{name}"] for name in names.split()]
    for old, *homes in rows:
        path = f"functrans.{old}"
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module)["__getattr__"] = partial(_find, path, homes)
