"""Learning rates as functions of the step, which counts from 0."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import functrans.numpy as jnp
from functrans.core.types import Value

__all__ = [
    "Schedule",
    "constant_schedule",
    "cosine_decay_schedule",
    "exponential_decay",
    "join_schedules",
    "linear_schedule",
    "piecewise_constant_schedule",
    "polynomial_schedule",
    "warmup_cosine_decay_schedule",
]

Schedule: TypeAlias = Callable[[Any], Value]


def constant_schedule(value: float) -> Schedule:
    """`value` at every step."""
    return lambda count: jnp.full(jnp.shape(count), value)


def _steps_since(begin: Any, count: Any) -> Value:
    """As in Optax, a negative `begin` counts as 0. It may be traced."""
    return jnp.maximum(count - begin * (begin > 0), 0)


def polynomial_schedule(
    init_value: float,
    end_value: float,
    power: float,
    transition_steps: int,
    transition_begin: int = 0,
) -> Schedule:
    """The distance from `end_value` shrinks as a power of the steps that remain.

    With no steps to take, it stays at `init_value`.
    """
    if transition_steps <= 0:
        return constant_schedule(init_value)

    def schedule(count: Any) -> Value:
        done = jnp.clip(_steps_since(transition_begin, count) / transition_steps, 0, 1)
        return end_value + (init_value - end_value) * (1 - done) ** power

    return schedule


def linear_schedule(
    init_value: float, end_value: float, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """A straight line from `init_value` to `end_value`, and level on both sides."""
    return polynomial_schedule(init_value, end_value, 1, transition_steps, transition_begin)


def exponential_decay(
    init_value: float,
    transition_steps: int,
    decay_rate: float,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: float | None = None,
) -> Schedule:
    """Multiplied by `decay_rate` every `transition_steps`, and never past `end_value`.

    As in Optax, a `decay_rate` of 0 means no decay.
    """
    if transition_steps <= 0:
        return constant_schedule(init_value)

    def schedule(count: Any) -> Value:
        periods = _steps_since(transition_begin, count) / transition_steps
        value = init_value * jnp.power(decay_rate, jnp.floor(periods) if staircase else periods)
        if end_value is not None:
            bounded = jnp.maximum(value, end_value), jnp.minimum(value, end_value)
            value = jnp.where(decay_rate < 1, *bounded)
        return jnp.where(decay_rate == 0, init_value, value)

    return schedule


def cosine_decay_schedule(
    init_value: float, decay_steps: int, alpha: float = 0.0, exponent: float = 1.0
) -> Schedule:
    """Half a cosine wave, from `init_value` down to `alpha * init_value`."""
    return _cosine(init_value, alpha * init_value, decay_steps, exponent)


def _cosine(start: float, end: float, steps: int, exponent: float) -> Schedule:
    if steps <= 0:
        raise ValueError(f"a cosine decay needs decay_steps to leave it some steps, not {steps}")

    def schedule(count: Any) -> Value:
        wave = (1 + jnp.cos(jnp.pi * jnp.clip(count / steps, 0, 1))) / 2
        return end + (start - end) * wave**exponent

    return schedule


def warmup_cosine_decay_schedule(
    init_value: float,
    peak_value: float,
    warmup_steps: int,
    decay_steps: int,
    end_value: float = 0.0,
    exponent: float = 1.0,
) -> Schedule:
    """A line up to `peak_value`, then a cosine decay. `decay_steps` includes the warm-up."""
    rise = linear_schedule(init_value, peak_value, warmup_steps)
    fall = _cosine(peak_value, end_value, decay_steps - warmup_steps, exponent)
    return join_schedules([rise, fall], [warmup_steps])


def piecewise_constant_schedule(
    init_value: float, boundaries_and_scales: Mapping[int, float] | None = None
) -> Schedule:
    """From each boundary on, the value is multiplied by that boundary's scale."""
    changes = sorted((boundaries_and_scales or {}).items())

    def schedule(count: Any) -> Value:
        value = constant_schedule(init_value)(count)
        for boundary, factor in changes:
            value = jnp.where(count < boundary, value, value * factor)
        return value

    return schedule


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Schedule:
    """One schedule after another. Each counts its steps from the boundary where it starts."""
    if len(boundaries) != len(schedules) - 1:
        raise ValueError(
            f"{len(schedules)} schedules need {len(schedules) - 1} boundaries, "
            f"not {len(boundaries)}"
        )

    def schedule(count: Any) -> Value:
        value = jnp.asarray(schedules[0](count))
        for boundary, following in zip(boundaries, schedules[1:]):
            value = jnp.where(count < boundary, value, following(count - boundary))
        return value

    return schedule
