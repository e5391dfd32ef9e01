"""Branches, of which only the chosen one runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from functrans.api.casting import as_array
from functrans.api.control.bodies import as_arrays, giving, in_python, with_arrays
from functrans.api.staging import Staged, Subject, results, strong
from functrans.core import tree
from functrans.core.errors import StructureError, describe
from functrans.core.jaxpr import Jaxpr
from functrans.core.tree import Tree
from functrans.core.types import PYTHON_TYPES, Value, type_of
from functrans.lowering.scalar import BOOL, INDEX
from functrans.primitives.calls.staging import share_consts
from functrans.primitives.control.branches import Cond
from functrans.primitives.pointwise.arithmetic import maximum, minimum
from functrans.transforms.primitives.elementwise import convert


def _branch(
    transform: str, index: Value, branches: Sequence[Callable[..., Tree]], operands: Sequence[Tree]
) -> Tree:
    subjects = [Subject(transform, branch) for branch in branches]
    if in_python():
        return as_arrays(branches[int(index)](*with_arrays(operands)))
    arrays, structure = subjects[0].flatten(tuple(operands), "operands")

    def traced(subject: Subject) -> Staged:
        call = lambda inputs: subject.function(*structure.unflatten(inputs))
        explain = lambda _: f"an operand of {subject}, which is traced without its values."
        return subject.stage(call, arrays, explain=explain, compiling=True, conditional=True)

    cases = [traced(subject) for subject in subjects]
    dtypes = _agreed_dtypes(subjects, cases)
    jaxprs, consts = share_consts([giving(case, dtypes) for case in cases])
    inputs = [*consts, *map(strong, arrays)]
    outputs = Cond(tuple(jaxprs))(convert(index, INDEX), *inputs)
    # What every branch passes through does not depend on the index, even under `vmap`.
    for position, (source, *others) in enumerate(zip(*map(_passed_through, jaxprs))):
        if source is not None and all(other == source for other in others):
            outputs[position] = inputs[source]
    return results(cases[0].structure, outputs)


def _passed_through(jaxpr: Jaxpr) -> list[int | None]:
    """For each output, the position of the input that it is."""
    positions = {var: position for position, var in enumerate(jaxpr.invars)}
    return [positions.get(var) for var in jaxpr.outvars]


def _agreed_dtypes(subjects: Sequence[Subject], cases: Sequence[Staged]) -> list[np.dtype]:
    """The dtype of each result. A Python number takes that of the other branches."""

    def disagreement(name: str, found: Sequence[Any]) -> Exception:
        listed = "; ".join(f"{describe(s.function)} gives {x}" for s, x in zip(subjects, found))
        return StructureError(
            f"{subjects[0].transform}: the branches must agree on {name}, but {listed}"
        )

    if any(case.structure != cases[0].structure for case in cases):
        sketches = [tree.sketch(case.structure) for case in cases]
        raise disagreement("the result's structure", sketches)
    dtypes = []
    for position, types in enumerate(zip(*(case.jaxpr.out_types for case in cases))):
        kinds = [(t, case.weak[position]) for t, case in zip(types, cases)]
        dtype = np.result_type(*(PYTHON_TYPES[t.dtype](0) if w else t.dtype for t, w in kinds))
        if any(t.shape != types[0].shape or not (w or t.dtype == dtype) for t, w in kinds):
            raise disagreement(tree.leaf_names(cases[0].structure, "result")[position], types)
        dtypes.append(dtype)
    return dtypes


_NO_OPERAND: Any = object()


def _scalar(transform: str, name: str, x: Any, kinds: str) -> Value:
    x = as_array(x)
    if x.shape or x.dtype.kind not in kinds:
        advice = " To choose element by element, use jnp.where or vmap." if x.shape else ""
        wanted = "truth value" if "f" in kinds else "integer"
        raise TypeError(f"{transform}: {name} must be one {wanted}, not {type_of(x)}.{advice}")
    return x


def cond(
    pred: Any,
    true_fun: Callable[..., Tree],
    false_fun: Callable[..., Tree],
    *operands: Tree,
    operand: Tree = _NO_OPERAND,
) -> Tree:
    """`true_fun(*operands) if pred else false_fun(*operands)`. Only the chosen branch runs.

    The older form `cond(pred, x, true_fun, y, false_fun)` gives each branch its own operand.
    """
    if not callable(true_fun) and len(operands) == 2 and callable(operands[1]):
        x, on_true, y, on_false = true_fun, false_fun, *operands
        return cond(pred, lambda x, _: on_true(x), lambda _, y: on_false(y), x, y)
    operands += () if operand is _NO_OPERAND else (operand,)
    index = convert(_scalar("cond", "pred", pred, "biuf"), BOOL)
    return _branch("cond", index, [false_fun, true_fun], operands)


def switch(
    index: Any,
    branches: Sequence[Callable[..., Tree]],
    *operands: Tree,
    operand: Tree = _NO_OPERAND,
) -> Tree:
    """`branches[index](*operands)`, with `index` clamped into range."""
    if not (branches := list(branches)):
        raise ValueError("switch needs at least one branch")
    operands += () if operand is _NO_OPERAND else (operand,)
    index = _scalar("switch", "index", index, "biu")
    index = maximum(index, index.dtype.type(0)).astype(np.uint64)
    return _branch("switch", minimum(index, np.uint64(len(branches) - 1)), branches, operands)
