"""Loops that are traced once and run as native code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from functrans.api.casting import as_array
from functrans.api.control import bodies
from functrans.api.control.bodies import absorbs, as_arrays, giving, in_python, with_arrays
from functrans.api.mapping import vmap
from functrans.api.staging import Subject, results, strong
from functrans.core import tree
from functrans.core.errors import StructureError
from functrans.core.jaxpr import ClosedJaxpr
from functrans.core.tracer import Tracer, is_weak
from functrans.core.tree import Tree
from functrans.core.types import PYTHON_TYPES, ArrayType, Value, type_of
from functrans.lowering.scalar import BOOL
from functrans.primitives.calls.staging import share_consts
from functrans.primitives.control.loops import While
from functrans.primitives.control.scan import Scan, row_of
from functrans.primitives.movement.index_bounds import known_bounds
from functrans.primitives.movement.layout import Concatenate


def _stage_step(
    subject: Subject,
    step: Callable[[Tree, list[Value]], tuple[Tree, Tree]],
    init: Tree,
    rows: Sequence[Value] = (),
) -> tuple[ClosedJaxpr, list[Value], tree.TreeDef]:
    """Trace `step(carry, rows) -> (carry, y)`, and return the start in the carry's final types.

    A carry that starts as a Python number takes the dtype that the step gives it.
    """
    start, structure = subject.flatten(init, "carry")
    # The user of `fori_loop` knows nothing of its counter.
    counted = type(init) is _Counted
    shown = lambda structure: structure.child(1) if counted else structure
    name = lambda position: (["i"] * counted + tree.leaf_names(shown(structure), "carry"))[position]

    def call(inputs: list[Value]) -> Tree:
        carry, y = step(structure.unflatten(inputs[: len(start)]), inputs[len(start) :])
        if (found := tree.flatten(carry)[1]) != structure:
            before, after = (tree.sketch(shown(x)) for x in (structure, found))
            raise StructureError(
                f"{subject} receives the carry as {before} but returns it as {after}.\n"
                "One traced body runs every step, so this is fixed."
            )
        return carry, y

    def explain(position: int) -> str:
        what = name(position) if position < len(start) else "the scanned value"
        return f"{what} in {subject}, which changes from step to step."

    changed = True
    while changed:
        staged = subject.stage(
            call, [*start, *rows], explain=explain, compiling=True, conditional=True
        )
        changed = False
        returned = zip(start, staged.jaxpr.out_types, staged.weak)
        for position, (x, after, stays_weak) in enumerate(returned):
            before = type_of(strong(x))
            if before.shape == after.shape and stays_weak and absorbs(before.dtype, after.dtype):
                continue
            if before.shape == after.shape and is_weak(x) and absorbs(after.dtype, before.dtype):
                x = as_array(x, after.dtype)
                start[position], changed = _as_weak(x) if stays_weak else x, True
            elif before != after and not changed:
                raise _carry_error(subject, name(position), before, after)
    return giving(staged, [strong(x).dtype for x in start]), start, staged.structure


def _as_weak(x: Value) -> Value:
    return Tracer(x.recorder, x.variable, weak=True) if type(x) is Tracer else x.item()


def _carry_error(subject: Subject, name: str, before: ArrayType, after: ArrayType) -> Exception:
    if before.shape != after.shape:
        advice = f"Start {name} with the shape {after.shape}, or keep its shape in the body."
    else:
        advice = f"Start {name} as {after.dtype}, or return it as {before.dtype}."
    return StructureError(
        f"{subject} receives {name} as {before} but returns it as {after}.\n"
        f"One traced body runs every step, so the carry's type is fixed.\n{advice}"
    )


def _scan(
    subject: Subject,
    f: Callable[[Tree, Tree], Tree],
    init: Tree,
    xs: Tree,
    length: int | None,
    reverse: bool = False,
) -> Tree:
    arrays, structure = subject.flatten(xs, "xs")
    length = bodies.common_length(subject, arrays, structure, length)

    def step(carry: Tree, rows: list[Value]) -> tuple[Tree, Tree]:
        result = f(carry, structure.unflatten(rows))
        return subject.pair(result, "the body must return a pair, (carry, y). y may be None.")

    if in_python() and length:
        carry, ys = with_arrays(init), []
        for position in range(length)[:: -1 if reverse else 1]:
            carry, y = step(carry, [as_array(x[position]) for x in arrays])
            ys.append(y)
        stack = lambda *rows: as_array(np.stack(rows))
        return as_arrays(carry), tree.map_leaves(stack, *ys[:: -1 if reverse else 1])
    rows = [row_of(x) for x in arrays]
    (body, consts), start, out_structure = _stage_step(subject, step, init, rows)
    loop = Scan(body, len(consts), len(start), length, bool(reverse))
    return results(out_structure, loop(*consts, *(strong(x) for x in start), *arrays))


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
    _split_transpose: bool = False,
) -> tuple[Tree, Tree]:
    """Run `carry, y = f(carry, x)` for each row of `xs`. Returns the last carry and the stacked ys.

    `unroll` and `_split_transpose` are hints that change nothing in a native loop.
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
    if in_python():
        carry = with_arrays(init)
        while test(carry):
            carry = step(carry)
        return as_arrays(carry)
    body, start, structure = _stage_step(subject, lambda carry, _: (step(carry), None), init)
    explain = lambda _: f"the carry in {tester}, which changes from step to step."
    call = lambda inputs: test(structure.unflatten(inputs)[0])
    staged = tester.stage(call, start, explain=explain, compiling=True)
    if staged.jaxpr.out_types != [ArrayType((), BOOL)] or not staged.structure.is_leaf():
        raise StructureError(
            f"{tester} must return one boolean scalar, not {staged.jaxpr.out_types}"
        )
    jaxprs, consts = share_consts([staged.closed, body])
    return results(structure, While(jaxprs[0], jaxprs[1])(*consts, *(strong(x) for x in start)))[0]


def while_loop(
    cond_fun: Callable[[Tree], Any], body_fun: Callable[[Tree], Tree], init_val: Tree
) -> Tree:
    """`while cond_fun(x): x = body_fun(x)`. It is differentiable in both modes, to any order."""
    subject, tester = Subject("while_loop", body_fun), Subject("while_loop", cond_fun)
    return _while(subject, tester, cond_fun, body_fun, init_val)


def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Tree], Tree],
    init_val: Tree,
    *,
    unroll: int | bool | None = None,
) -> Tree:
    """`for i in range(lower, upper): x = body_fun(i, x)`. The bounds may be traced.

    As in JAX, float bounds are truncated unless one is traced.
    """
    _check_unroll(unroll)
    subject = Subject("fori_loop", body_fun)
    bounds = subject.operands([lower, upper], lambda: ["lower", "upper"])
    if any(strong(x).shape or strong(x).dtype.kind not in "iuf" for x in bounds):
        found = " and ".join(str(type_of(strong(x))) for x in bounds)
        raise TypeError(f"{subject}: the bounds must be real scalars, not {found}")
    is_traced = any(type(x) is Tracer and x.variable.literal is None for x in (lower, upper))
    is_real = any(strong(x).dtype.kind == "f" for x in bounds)
    if is_real and not is_traced:
        bounds = [int(lower), int(upper)]
    elif is_real or not all(is_weak(x) for x in bounds):
        dtype = np.result_type(
            *(PYTHON_TYPES[strong(x).dtype](0) if is_weak(x) else x.dtype for x in bounds)
        )
        bounds = [as_array(x, dtype) for x in bounds]
    start = _Counted(bounds[0], init_val)

    def step(state: _Counted) -> _Counted:
        if type(i := state.count) is Tracer and i.dtype.kind != "f":
            (first, _), (_, stop) = (known_bounds(x) for x in bounds)
            i.recorder.counters[i.variable] = first, stop - 1
        return _Counted(i + 1, body_fun(i, state.carry))

    if is_traced:
        return _while(subject, subject, lambda state: state.count < bounds[1], step, start).carry
    trips = max(int(upper) - int(lower), 0)
    return _scan(subject, lambda state, _: (step(state), None), start, None, trips)[0].carry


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
    length = bodies.common_length(subject, *subject.flatten(xs, "xs"), None)
    count = length // batch_size if batch_size else 0
    if not count:
        return vmap(f)(xs)
    whole = count * batch_size
    batches = tree.map_leaves(
        lambda x: as_array(x)[:whole].reshape(count, batch_size, *x.shape[1:]), xs
    )
    ys = tree.map_leaves(lambda y: y.reshape(whole, *y.shape[2:]), each(vmap(f), batches))
    if whole == length:
        return ys
    rest = vmap(f)(tree.map_leaves(lambda x: x[whole:], xs))
    return tree.map_leaves(Concatenate(0), ys, rest)
