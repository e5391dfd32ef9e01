"""JAX's names for what `checkpoint` may keep. They are hints: it keeps its arguments alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

__all__ = [
    "checkpoint_dots",
    "checkpoint_dots_with_no_batch_dims",
    "dots_saveable",
    "dots_with_no_batch_dims_saveable",
    "everything_saveable",
    "nothing_saveable",
    "offload_dot_with_no_batch_dims",
    "save_and_offload_only_these_names",
    "save_any_names_but_these",
    "save_anything_except_these_names",
    "save_from_both_policies",
    "save_only_these_names",
]


@dataclass(frozen=True)
class Policy:
    may_keep: str


everything_saveable, nothing_saveable = Policy("everything"), Policy("nothing")
dots_saveable = checkpoint_dots = Policy("products")
dots_with_no_batch_dims_saveable = Policy("products without batch axes")
checkpoint_dots_with_no_batch_dims = dots_with_no_batch_dims_saveable


def save_only_these_names(*names: str) -> Policy:
    return Policy(f"the values named {names}")


def save_any_names_but_these(*names: str) -> Policy:
    return Policy(f"named values but {names}")


def save_anything_except_these_names(*names: str) -> Policy:
    return Policy(f"everything but {names}")


def save_from_both_policies(policy_1: object, policy_2: object) -> Policy:
    return Policy(f"{policy_1} and {policy_2}")


def offload_dot_with_no_batch_dims(offload_src: str, offload_dst: str) -> Policy:
    return dots_with_no_batch_dims_saveable


def save_and_offload_only_these_names(
    *,
    names_which_can_be_saved: Sequence[str],
    names_which_can_be_offloaded: Sequence[str],
    offload_src: str,
    offload_dst: str,
) -> Policy:
    return save_only_these_names(*names_which_can_be_saved, *names_which_can_be_offloaded)
