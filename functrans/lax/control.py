"""Loops and branches that are traced once and run as native code."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import functrans.numpy as jnp
from functrans.api.mapping import vmap
from functrans.api.staging import Staged, Subject, flatten_like, results, strong
from functrans.core import tree
from functrans.core.elementwise import convert
from functrans.core.errors import StructureError, describe
from functrans.core.interpret import inline, stage
from functrans.core.jaxpr import ClosedJaxpr
from functrans.core.scalar import BOOL, INDEX
from functrans.core.tracer import Tracer, is_weak
from functrans.core.tree import Tree
from functrans.core.types import PYTHON_TYPES, ArrayType, Value, type_of
from functrans.primitives.control.branches import Cond
from functrans.primitives.control.loops import While
from functrans.primitives.control.scan import Scan, row_of
from functrans.primitives.control.support import share_consts


def _operands(subject: Subject, values: Tree, root: str) -> tuple[list[Value], tree.TreeDef]:
    leaves, structure = tree.flatten(values)
    return subject.operands(leaves, lambda: tree.leaf_names(structure, root)), structure


def _absorbs(dtype: np.dtype, weak: np.dtype) -> bool:
    """Whether a Python number of the dtype `weak` takes `dtype` when the two meet."""
    return np.result_type(dtype, PYTHON_TYPES[weak](0)) == dtype


def _giving(staged: Staged, dtypes: Sequence[np.dtype]) -> ClosedJaxpr:
    """The same function, with its first outputs converted to `dtypes`."""
    jaxpr = staged.jaxpr
    if all(var.dtype == dtype for var, dtype in zip(jaxpr.outvars, dtypes)):
        return staged.closed

    def converted(*inputs: Value) -> list[Value]:
        outputs = inline(jaxpr, inputs)
        return [*builtins.map(convert, outputs, dtypes), *outputs[len(dtypes) :]]

    return ClosedJaxpr(stage(converted, *jaxpr.invars)[0].jaxpr, staged.consts)


def _stage_step(
    subject: Subject,
    step: Callable[[Tree, list[Value]], tuple[Tree, Tree]],
    init: Tree,
    rows: Sequence[Value] = (),
) -> tuple[ClosedJaxpr, list[Value], tree.TreeDef]:
    """Trace `step(carry, rows) -> (carry, y)`, and return the start in the carry's final types.

    A carry that starts as a Python number takes the dtype that the step gives it.
    """
    start, structure = _operands(subject, init, "carry")
    name = lambda position: tree.leaf_names(structure, "carry")[position]

    def call(inputs: list[Value]) -> Tree:
        carry, y = step(structure.unflatten(inputs[: len(start)]), inputs[len(start) :])
        if (found := tree.flatten(carry)[1]) != structure:
            raise StructureError(
                f"{subject} receives the carry as {tree.sketch(structure)} but returns it as "
                f"{tree.sketch(found)}.\nOne traced body runs every step, so this is fixed."
            )
        return carry, y

    def explain(position: int) -> str:
        what = name(position) if position < len(start) else "the scanned value"
        return f"{what} in {subject}, which changes from step to step."

    changed = True
    while changed:
        staged, changed = (
            subject.stage(call, [*start, *rows], explain=explain, compiling=True),
            False,
        )
        for position, (x, after, stays_weak) in enumerate(
            zip(start, staged.jaxpr.out_types, staged.weak)
        ):
            before = type_of(strong(x))
            if before.shape == after.shape and stays_weak and _absorbs(before.dtype, after.dtype):
                continue
            if before.shape == after.shape and is_weak(x) and _absorbs(after.dtype, before.dtype):
                x = convert(jnp.asarray(x), after.dtype)
                start[position], changed = _as_weak(x) if stays_weak else x, True
            elif before != after and not changed:
                raise _carry_error(subject, name(position), before, after)
    start = [strong(x) for x in start]
    return _giving(staged, [x.dtype for x in start]), start, staged.structure


def _as_weak(x: Value) -> Value:
    return Tracer(x.trace, x.var, weak=True) if type(x) is Tracer else x.item()


def _carry_error(subject: Subject, name: str, before: ArrayType, after: ArrayType) -> Exception:
    if before.shape != after.shape:
        advice = f"Start {name} with the shape {after.shape}, or keep its shape in the body."
    else:
        advice = f"Start {name} as {after.dtype}, or return it as {before.dtype}."
    return StructureError(
        f"{subject} receives {name} as {before} but returns it as {after}.\n"
        f"One traced body runs every step, so the carry's type is fixed.\n{advice}"
    )


def _length(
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


def _scan(
    subject: Subject,
    f: Callable[[Tree, Tree], Tree],
    init: Tree,
    xs: Tree,
    length: int | None,
    reverse: bool = False,
) -> Tree:
    arrays, structure = _operands(subject, xs, "xs")
    length = _length(subject, arrays, structure, length)

    def step(carry: Tree, rows: list[Value]) -> tuple[Tree, Tree]:
        result = f(carry, structure.unflatten(rows))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise StructureError(
                f"{subject}: the body must return a pair, (carry, y). y may be None."
            )
        return result[0], result[1]

    (body, consts), start, out_structure = _stage_step(
        subject, step, init, [*builtins.map(row_of, arrays)]
    )
    outputs = Scan(body, len(consts), len(start), length, bool(reverse))(*consts, *start, *arrays)
    return results(out_structure, outputs)


def _check_unroll(unroll: int | bool | None) -> None:
    if unroll is not None and operator.index(unroll) < 0:
        raise ValueError(f"unroll must be a bool or a count, not {unroll}")


def scan(
    f: Callable[[Tree, Tree], tuple[Tree, Tree]],
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Tree, Tree]:
    """Run `carry, y = f(carry, x)` for each row of `xs`. Returns the last carry and the stacked ys.

    `unroll` is a hint that changes no result. A native loop has no overhead for it to remove.
    """
    _check_unroll(unroll)
    return _scan(Subject("scan", f), f, init, xs, length, reverse)


def _while(
    subject: Subject,
    tester: Subject,
    test: Callable[[Tree], Any],
    step: Callable[[Tree], Tree],
    init: Tree,
) -> Tree:
    body, start, structure = _stage_step(subject, lambda carry, _: (step(carry), None), init)
    explain = lambda _: f"the carry in {tester}, which changes from step to step."
    call = lambda inputs: test(structure.unflatten(inputs)[0])
    staged = tester.stage(call, start, explain=explain, compiling=True)
    if staged.jaxpr.out_types != [ArrayType((), BOOL)] or not staged.structure.is_leaf():
        raise StructureError(
            f"{tester} must return one boolean scalar, not {staged.jaxpr.out_types}"
        )
    jaxprs, consts = share_consts([staged.closed, body])
    return results(structure, While(jaxprs[0], jaxprs[1])(*consts, *start))[0]


def while_loop(
    cond_fun: Callable[[Tree], Any], body_fun: Callable[[Tree], Tree], init_val: Tree
) -> Tree:
    """`while cond_fun(x): x = body_fun(x)`. It is differentiable in both modes, to any order."""
    return _while(
        Subject("while_loop", body_fun),
        Subject("while_loop", cond_fun),
        cond_fun,
        body_fun,
        init_val,
    )


def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Tree], Tree],
    init_val: Tree,
    *,
    unroll: int | bool | None = None,
) -> Tree:
    """`for i in range(lower, upper): x = body_fun(i, x)`. The bounds may be traced."""
    _check_unroll(unroll)
    subject = Subject("fori_loop", body_fun)
    bounds = subject.operands([lower, upper], lambda: ["lower", "upper"])
    if any(strong(x).shape or strong(x).dtype.kind not in "iu" for x in bounds):
        found = " and ".join(str(type_of(strong(x))) for x in bounds)
        raise TypeError(f"{subject}: the bounds must be integer scalars, not {found}")
    first = (
        lower
        if all(builtins.map(is_weak, bounds))
        else jnp.asarray(lower, jnp.result_type(*bounds))
    )
    step = lambda state: _Counted(state.count + 1, body_fun(state.count, state.carry))
    if all(type(x) is not Tracer or x.var.literal is not None for x in bounds):
        trips = max(int(upper) - int(lower), 0)
        return _scan(
            subject, lambda state, _: (step(state), None), _Counted(first, init_val), None, trips
        )[0].carry
    return _while(
        subject, subject, lambda state: state.count < upper, step, _Counted(first, init_val)
    ).carry


class _Counted(NamedTuple):
    count: Any
    carry: Tree


def map(f: Callable[[Tree], Tree], xs: Tree, *, batch_size: int | None = None) -> Tree:
    """Apply `f` to each row of `xs` in a loop, or to `batch_size` rows at a time under `vmap`."""
    subject = Subject("map", f)
    each = lambda f, xs: _scan(subject, lambda _, x: (None, f(x)), None, xs, None)[1]
    if batch_size is None:
        return each(f, xs)
    if operator.index(batch_size) < 0:
        raise ValueError(f"{subject}: batch_size is negative")
    length = _length(subject, *_operands(subject, xs, "xs"), None)
    count = length // batch_size if batch_size else 0
    if not count:
        return vmap(f)(xs)
    whole = count * batch_size
    batches = tree.map_leaves(
        lambda x: jnp.reshape(x[:whole], (count, batch_size, *x.shape[1:])), xs
    )
    ys = tree.map_leaves(lambda y: y.reshape(whole, *y.shape[2:]), each(vmap(f), batches))
    if whole == length:
        return ys
    rest = vmap(f)(tree.map_leaves(lambda x: x[whole:], xs))
    return tree.map_leaves(lambda *pieces: jnp.concatenate(pieces), ys, rest)


def _branch(
    transform: str, index: Value, branches: Sequence[Callable[..., Tree]], operands: Sequence[Tree]
) -> Tree:
    subjects = [Subject(transform, branch) for branch in branches]
    leaves, structure = tree.flatten(tuple(operands))
    arrays = subjects[0].operands(leaves, lambda: tree.leaf_names(structure, "operands"))
    cases = [
        subject.stage(
            lambda inputs: subject.function(*structure.unflatten(inputs)),  # noqa: B023
            arrays,
            explain=lambda _: f"an operand of {subject}, which is traced without its values.",  # noqa: B023
            compiling=True,
        )
        for subject in subjects
    ]
    dtypes = _agreed_dtypes(subjects, cases)
    jaxprs, consts = share_consts([_giving(case, dtypes) for case in cases])
    outputs = Cond(tuple(jaxprs))(convert(index, INDEX), *consts, *builtins.map(strong, arrays))
    return results(cases[0].structure, outputs)


def _agreed_dtypes(subjects: Sequence[Subject], cases: Sequence[Staged]) -> list[np.dtype]:
    """The dtype of each result. A Python number takes that of the other branches."""

    def disagreement(name: str, found: Sequence[Any]) -> Exception:
        listed = "; ".join(f"{describe(s.function)} gives {x}" for s, x in zip(subjects, found))
        return StructureError(
            f"{subjects[0].transform}: the branches must agree on {name}, but {listed}"
        )

    if any(case.structure != cases[0].structure for case in cases):
        raise disagreement(
            "the result's structure", [tree.sketch(case.structure) for case in cases]
        )
    dtypes = []
    for position, types in enumerate(zip(*(case.jaxpr.out_types for case in cases))):
        weak = [case.weak[position] for case in cases]
        dtype = np.result_type(
            *(PYTHON_TYPES[t.dtype](0) if w else t.dtype for t, w in zip(types, weak))
        )
        if any(
            t.shape != types[0].shape or not (w or t.dtype == dtype) for t, w in zip(types, weak)
        ):
            raise disagreement(tree.leaf_names(cases[0].structure, "result")[position], types)
        dtypes.append(dtype)
    return dtypes


_NO_OPERAND: Any = object()


def _scalar(transform: str, name: str, x: Any, kinds: str) -> Value:
    x = jnp.asarray(x)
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
    """`true_fun(*operands) if pred else false_fun(*operands)`. Only the chosen branch runs."""
    operands += () if operand is _NO_OPERAND else (operand,)
    return _branch(
        "cond",
        convert(_scalar("cond", "pred", pred, "biuf"), BOOL),
        [false_fun, true_fun],
        operands,
    )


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
    index = jnp.maximum(index, index.dtype.type(0)).astype(np.uint64)
    return _branch("switch", jnp.minimum(index, len(branches) - 1), branches, operands)


def associative_scan(
    fn: Callable[[Tree, Tree], Tree], elems: Tree, reverse: bool = False, axis: int = 0
) -> Tree:
    """Every prefix of `elems` combined by `fn`, which is associative and works on whole batches."""
    subject = Subject("associative_scan", fn)
    arrays, structure = _operands(subject, elems, "elems")
    arrays = [jnp.moveaxis(x, axis, 0)[:: -1 if reverse else 1] for x in arrays]
    _length(subject, arrays, structure, None)

    def combine(left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        sides = (
            structure.unflatten([jnp.moveaxis(x, 0, axis) for x in side]) for side in (left, right)
        )
        combined = flatten_like(fn(*sides), structure, lambda: f"{subject}: the result")
        return [jnp.moveaxis(x, axis, 0) for x in combined]

    def prefixes(xs: list[Value]) -> list[Value]:
        if (length := len(xs[0])) < 2:
            return xs
        odd = prefixes(combine([x[:-1:2] for x in xs], [x[1::2] for x in xs]))
        even = combine([y[: (length - 1) // 2] for y in odd], [x[2::2] for x in xs])
        return [_interleaved(jnp.concatenate([x[:1], e]), o) for x, e, o in zip(xs, even, odd)]

    return structure.unflatten(
        [jnp.moveaxis(x[:: -1 if reverse else 1], 0, axis) for x in prefixes(arrays)]
    )


def _interleaved(even: Value, odd: Value) -> Value:
    pairs = jnp.stack([even[: len(odd)], odd], 1).reshape(2 * len(odd), *odd.shape[1:])
    return pairs if len(even) == len(odd) else jnp.concatenate([pairs, even[-1:]])
