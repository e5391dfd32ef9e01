"""What loops and branches share, in taking operands and agreeing on dtypes."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from functrans.api.casting import as_array
from functrans.api.custom import weakened
from functrans.api.staging import Staged, Subject, strong
from functrans.core import tree
from functrans.core.errors import StructureError
from functrans.core.interpret import inline, stage
from functrans.core.jaxpr import ClosedJaxpr
from functrans.core.settings import jit_disabled
from functrans.core.trace import EAGER, adopt, current_trace
from functrans.core.tracer import is_weak
from functrans.core.tree import Tree
from functrans.core.types import PYTHON_TYPES, Value


def in_python() -> bool:
    """Under `disable_jit` alone, the user's functions run on plain values, and can be debugged."""
    return jit_disabled.get() and current_trace() is EAGER


def as_arrays(values: Tree) -> Tree:
    return tree.map_leaves(as_array, values)


def with_arrays(values: Tree) -> Tree:
    """As a traced body would see them: Python's numbers stay weak."""
    return tree.map_leaves(lambda x: x if is_weak(x) else as_array(x), values)


def absorbs(dtype: np.dtype, weak: np.dtype) -> bool:
    """Whether a Python number of the dtype `weak` takes `dtype` when the two meet."""
    return np.result_type(dtype, PYTHON_TYPES[weak](0)) == dtype


def giving(staged: Staged, dtypes: Sequence[np.dtype]) -> ClosedJaxpr:
    """The same function, with its first outputs converted to `dtypes`."""
    jaxpr = staged.jaxpr
    if all(var.dtype == dtype for var, dtype in zip(jaxpr.outvars, dtypes)):
        return staged.closed

    def converted(*inputs: Value) -> list[Value]:
        outputs = [adopt(x) for x in inline(jaxpr, inputs)]
        firsts = (as_array(weakened(x, w), d) for x, w, d in zip(outputs, staged.weak, dtypes))
        return [*firsts, *outputs[len(dtypes) :]]

    return ClosedJaxpr(stage(converted, *jaxpr.invars)[0].jaxpr, staged.consts)


def common_length(
    subject: Subject, xs: Sequence[Value], structure: tree.TreeDef, length: int | None
) -> int:
    names = tree.leaf_names(structure, "xs")
    sizes = {name: strong(x).shape[0] if strong(x).shape else None for name, x in zip(names, xs)}
    if length is not None:
        sizes["length"] = operator.index(length)
    for name, size in sizes.items():
        if size is None or size < 0:
            raise ValueError(f"{subject}: {name} is {'a scalar' if size is None else 'negative'}")
    if not sizes:
        raise ValueError(f"{subject}: with no arrays to scan, give length")
    if len(set(sizes.values())) > 1:
        found = ", ".join(f"{size} for {name}" for name, size in sizes.items())
        raise StructureError(f"{subject}: the lengths differ: {found}")
    return next(iter(sizes.values())) or 0
