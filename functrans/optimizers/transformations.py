"""Transformations of gradients into updates, and the optimisers that are chains of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import functrans.numpy as jnp
from functrans import lax
from functrans.core import tree
from functrans.core.tree import Tree, map_leaves
from functrans.core.types import Value
from functrans.optimizers.schedules import Schedule

__all__ = [
    "EmptyState", "GradientTransformation", "ScaleByAdamState", "ScaleByScheduleState",
    "TraceState", "adam", "adamw", "add_decayed_weights", "apply_updates", "chain", "clip",
    "clip_by_global_norm", "global_norm", "identity", "scale", "scale_by_adam",
    "scale_by_learning_rate", "scale_by_schedule", "sgd", "trace",
]  # fmt: skip


class GradientTransformation(NamedTuple):
    """`init(params)` gives a state. `update(grads, state, params)` gives updates and the next."""

    init: Callable[[Tree], Tree]
    update: Callable[..., tuple[Tree, Tree]]


class EmptyState(NamedTuple):
    """The state of a transformation that remembers nothing."""


class TraceState(NamedTuple):
    """The momentum."""

    trace: Tree


class ScaleByAdamState(NamedTuple):
    """The steps taken, and the moving averages of the gradient and of its squared magnitude."""

    count: Value
    mu: Tree
    nu: Tree


class ScaleByScheduleState(NamedTuple):
    """The steps taken."""

    count: Value


def _times(factor: Any, x: Any) -> Value:
    """In the precision of `x`, so that a float64 rate leaves float32 parameters as they are."""
    x = jnp.asarray(x)
    return jnp.multiply(jnp.asarray(factor, jnp.result_type(jnp.real(x), 1.0)), x)


def _squared(x: Value) -> Value:
    return jnp.real(jnp.multiply(x, jnp.conj(x)))


def _zeros(params: Tree) -> Tree:
    return map_leaves(lambda x: jnp.zeros(jnp.shape(x), jnp.result_type(x, 1.0)), params)


def _stateless(function: Callable[[Tree, Tree], Tree]) -> GradientTransformation:
    update = lambda updates, state, params=None: (function(updates, params), state)
    return GradientTransformation(lambda params: EmptyState(), update)


def apply_updates(params: Tree, updates: Tree) -> Tree:
    """`params + updates`, leaf by leaf. Each parameter keeps its dtype."""
    return map_leaves(lambda x, u: jnp.asarray(jnp.add(x, u), jnp.result_type(x)), params, updates)


def chain(*transformations: GradientTransformation) -> GradientTransformation:
    """Each transformation in turn, on the updates of the one before."""

    def update(updates: Tree, state: Tree, params: Tree = None) -> tuple[Tree, Tree]:
        if len(state) != len(transformations):
            raise ValueError("this state is not from the init of this optimiser")
        states = []
        for transformation, own in zip(transformations, state):
            updates, own = transformation.update(updates, own, params)
            states.append(own)
        return updates, tuple(states)

    return GradientTransformation(lambda x: tuple(t.init(x) for t in transformations), update)


def identity() -> GradientTransformation:
    """Leaves the updates as they are."""
    return _stateless(lambda updates, _: updates)


def scale(step_size: float) -> GradientTransformation:
    """Multiplies the updates by `step_size`."""
    return _stateless(lambda updates, _: map_leaves(lambda g: _times(step_size, g), updates))


def scale_by_schedule(step_size_fn: Schedule) -> GradientTransformation:
    """Multiplies the updates by `step_size_fn(steps taken so far)`."""

    def update(updates: Tree, state: Any, params: Tree = None) -> tuple[Tree, Tree]:
        size = step_size_fn(state.count)
        return map_leaves(lambda g: _times(size, g), updates), ScaleByScheduleState(state.count + 1)

    return GradientTransformation(lambda _: ScaleByScheduleState(jnp.asarray(0)), update)


def scale_by_learning_rate(
    learning_rate: float | Schedule, *, flip_sign: bool = True
) -> GradientTransformation:
    """Multiplies the updates by a rate or by a schedule, and by -1 so that they go downhill."""
    sign = -1 if flip_sign else 1
    if callable(learning_rate):
        return scale_by_schedule(lambda count: sign * learning_rate(count))
    return scale(sign * learning_rate)


def global_norm(updates: Tree) -> Value:
    """The Euclidean norm of all the leaves together. It is right where squares overflow."""
    leaves = tree.leaves(updates)
    peak = reduce(jnp.maximum, (jnp.max(jnp.abs(x), initial=0) for x in leaves), 0.0)
    unit = lax.stop_gradient(jnp.where((peak > 0) & jnp.isfinite(peak), peak, 1))
    return unit * jnp.sqrt(sum(jnp.sum(_squared(jnp.divide(x, unit))) for x in leaves))


def clip(max_delta: float) -> GradientTransformation:
    """Holds each element of the updates to `[-max_delta, max_delta]`."""

    def clipped(g: Value) -> Value:
        limit = _times(max_delta, jnp.ones_like(g, shape=()))
        return jnp.clip(g, -limit, limit)

    return _stateless(lambda updates, _: map_leaves(clipped, updates))


def clip_by_global_norm(max_norm: float) -> GradientTransformation:
    """Shrinks the updates, all by one factor, until their `global_norm` is at most `max_norm`."""

    def clipped(updates: Tree, _: Tree) -> Tree:
        norm = global_norm(updates)
        factor = jnp.where(norm <= max_norm, 1, jnp.divide(max_norm, norm))
        return map_leaves(lambda g: _times(factor, g), updates)

    return _stateless(clipped)


def add_decayed_weights(weight_decay: float = 0.0, mask: Tree = None) -> GradientTransformation:
    """Adds `weight_decay * params` to the updates.

    `mask` says which leaves decay. It is a tree of booleans in which one may stand for a whole
    subtree, or a function that makes such a tree from the parameters.
    """

    def decayed(updates: Tree, params: Tree) -> Tree:
        if params is None:
            raise ValueError("weight decay needs the parameters: call update(grads, state, params)")
        structure = tree.flatten(params)[1]
        chosen = True if mask is None else mask(params) if callable(mask) else mask
        flags = structure.unflatten(tree.spread_prefix(chosen, structure))
        each = lambda g, x, flag: jnp.add(g, _times(weight_decay, x)) if flag else g
        return map_leaves(each, updates, params, flags)

    return _stateless(decayed)


def trace(decay: float, nesterov: bool = False) -> GradientTransformation:
    """Momentum: `trace = gradient + decay * trace`. With `nesterov`, it looks one step ahead."""

    def update(updates: Tree, state: Any, params: Tree = None) -> tuple[Tree, Tree]:
        step = lambda g, past: jnp.add(g, _times(decay, past))
        momentum = map_leaves(step, updates, state.trace)
        return map_leaves(step, updates, momentum) if nesterov else momentum, TraceState(momentum)

    return GradientTransformation(lambda params: TraceState(_zeros(params)), update)


def scale_by_adam(
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    eps_root: float = 0.0,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """`mean / (sqrt(mean square + eps_root) + eps)`, from moving averages with their bias removed.

    To differentiate through an update where a gradient is 0, give a positive `eps_root`.
    """

    def init(params: Tree) -> Tree:
        zeros = _zeros(params)
        return ScaleByAdamState(jnp.asarray(0), zeros, map_leaves(jnp.real, zeros))

    def update(updates: Tree, state: Any, params: Tree = None) -> tuple[Tree, Tree]:
        count = state.count + 1
        blend = lambda decay, old, new: _times(decay, old) + _times(1 - decay, new)
        unbiased = lambda x, decay, steps: _times(1 / (1 - jnp.power(decay, steps)), x)
        mu = map_leaves(lambda m, g: blend(b1, m, g), state.mu, updates)
        nu = map_leaves(lambda v, g: blend(b2, v, _squared(g)), state.nu, updates)

        def direction(g: Value, m: Value, v: Value) -> Value:
            if nesterov:
                mean = blend(b1, unbiased(m, b1, count + 1), unbiased(g, b1, count))
            else:
                mean = unbiased(m, b1, count)
            spread = jnp.sqrt(unbiased(v, b2, count) + eps_root) + eps
            return jnp.asarray(jnp.divide(mean, spread), mean.dtype)

        return map_leaves(direction, updates, mu, nu), ScaleByAdamState(count, mu, nu)

    return GradientTransformation(init, update)


def sgd(
    learning_rate: float | Schedule, momentum: float | None = None, nesterov: bool = False
) -> GradientTransformation:
    """Gradient descent, with Polyak's or Nesterov's momentum if one is given."""
    first = identity() if momentum is None else trace(momentum, nesterov)
    return chain(first, scale_by_learning_rate(learning_rate))


def adam(
    learning_rate: float | Schedule,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    eps_root: float = 0.0,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam (Kingma and Ba, 2015), or with `nesterov`, NAdam (Dozat, 2016)."""
    direction = scale_by_adam(b1, b2, eps, eps_root, nesterov=nesterov)
    return chain(direction, scale_by_learning_rate(learning_rate))


def adamw(
    learning_rate: float | Schedule,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    eps_root: float = 0.0,
    *,
    weight_decay: float = 1e-4,
    mask: Tree = None,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019), scaled by the rate."""
    return chain(
        scale_by_adam(b1, b2, eps, eps_root, nesterov=nesterov),
        add_decayed_weights(weight_decay, mask),
        scale_by_learning_rate(learning_rate),
    )
