"""Primitives that hold jaxprs or Python functions, and those that only annotate a value."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from functrans import lax
from functrans.core.interpret import cut, stage
from functrans.core.types import ArrayType, Value, Values
from functrans.interop.jax import private
from functrans.interop.jax.translation import RULES, call, rule
from functrans.interop.jax.values import Unsupported, holds_keys, type_of, unpacked
from functrans.primitives.control.branches import switch
from functrans.primitives.control.loops import repeat
from functrans.primitives.control.scan import Scan, row_of
from functrans.primitives.host.callbacks import Callback, DebugCallback
from functrans.transforms.primitives.masks import select
from functrans.transforms.primitives.reshaping import reshape


@rule("call", "closed_call", "composite", "custom_jvp_call", "custom_vjp_call", "jit", "remat2")
def _inline(eqn: JaxprEqn, *xs: Value, **params: Any) -> list[Value]:
    return call(params.get("jaxpr") or params["call_jaxpr"], xs)


@rule(
    *("copy", "device_put", "layout_constraint", "name", "optimization_barrier", "random_clone"),
    *("reshard", "sharding_constraint", "stop_gradient"),
)
def _identity(eqn: JaxprEqn, *xs: Value, **params: Any) -> Values:
    return xs


RULES["dce_sink"] = lambda eqn, x, **params: []


def _for_cpu(platforms: Sequence[Sequence[str] | None]) -> int:
    """The position of the CPU's own entry, or else of the default."""
    own = [k for k, names in enumerate(platforms) if names and "cpu" in names]
    return own[0] if own else platforms.index(None)


RULES["platform_index"] = lambda eqn, platforms: np.int32(_for_cpu(platforms))


@rule("cond")
def _cond(
    eqn: JaxprEqn, index: Value, *xs: Value, branches: Any, branches_platforms: Any = None
) -> list[Value]:
    if branches_platforms:
        return call(branches[_for_cpu(branches_platforms)], xs)
    if index.variable.literal is not None:
        return call(branches[int(index.variable.literal)], xs)
    return switch(index, [partial(call, branch, xs) for branch in branches])


@rule("while")
def _while(
    eqn: JaxprEqn,
    *xs: Value,
    cond_jaxpr: ClosedJaxpr,
    body_jaxpr: ClosedJaxpr,
    cond_nconsts: int,
    body_nconsts: int,
) -> Values:
    test_consts, body_consts, start = cut(xs, cond_nconsts, body_nconsts)
    test = lambda carries: call(cond_jaxpr, test_consts + carries)[0]
    body = lambda carries: call(body_jaxpr, body_consts + carries)
    if not (lanes := cond_jaxpr.out_avals[0].shape):
        return repeat(test, lambda carries: [body(carries)], start)[0]

    # After `vmap`, each example stops in its own time, and keeps its carries from then on.
    def step(active: Value, carries: list[Value]) -> tuple[Value, Values]:
        mask = lambda x: reshape(active, lanes + (1,) * (x.ndim - len(lanes)))
        carries = [select(mask(new), new, old) for new, old in zip(body(carries), carries)]
        return test(carries), carries

    is_running = lambda active, _: lax.reduce_max(active, range(len(lanes)))
    return repeat(is_running, step, test(start), start)[1]


@rule("scan")
def _scan(
    eqn: JaxprEqn,
    *xs: Value,
    jaxpr: ClosedJaxpr,
    num_consts: int,
    num_carry: int,
    length: int,
    reverse: bool,
    **params: Any,
) -> Values:
    consts, start, stacks = cut(xs, num_consts, num_carry)
    step = lambda *varying: call(jaxpr, [*consts, *varying])
    (body, used), _ = stage(step, *start, *map(row_of, stacks), compiling=True)
    return Scan(body, len(used), num_carry, length, reverse)(*used, *start, *stacks)


def _call_back(eqn: JaxprEqn, types: Sequence[ArrayType], *arrays: np.ndarray) -> list[np.ndarray]:
    """Run JAX's own implementation of a callback, and hold it to its declared types."""
    avals = [var.aval for var in eqn.invars]
    given = [
        np.zeros(x.shape, aval.dtype) if aval.dtype == jax.dtypes.float0 else np.asarray(x)
        for x, aval in zip(arrays, avals)
    ]
    call_back = private.callback_implementation(eqn.primitive)
    results = [*map(np.asarray, call_back(*given, **eqn.params) or ())]
    if len(results) != len(types):
        raise RuntimeError(
            f"Mismatched number of outputs from callback. Expected: {len(types)}, "
            f"Actual: {len(results)}"
        )
    for position, (x, var) in enumerate(zip(results, eqn.outvars)):
        found = {"shape": x.shape, "dtype": jax.dtypes.canonicalize_dtype(x.dtype)}
        for name, actual in found.items():
            if actual != (expected := getattr(var.aval, name)):
                raise RuntimeError(
                    f"Incorrect output {name} for return value #{position}: "
                    f"Expected: {expected}, Actual: {actual}"
                )
    return [np.zeros(*t) if x.dtype == jax.dtypes.float0 else x for x, t in zip(results, types)]


@rule("debug_callback", "debug_print", "io_callback", "pure_callback")
def _callback(eqn: JaxprEqn, *xs: Value, **params: Any) -> Values:
    """As on XLA, the callback is given the words of a key."""
    xs = tuple(unpacked(x) if holds_keys(var.aval) else x for x, var in zip(xs, eqn.invars))
    types = tuple(type_of(var.aval) for var in eqn.outvars)
    kind = DebugCallback if eqn.effects else Callback
    return kind(eqn.primitive.name, types, partial(_call_back, eqn))(*xs)


@rule("check")
def _check(eqn: JaxprEqn, *xs: Value, debug: bool, **params: Any) -> Values:
    """`checkify.debug_check` does nothing unless it is checkified, and JAX refuses `check`."""
    if not debug:
        raise Unsupported
    return []
