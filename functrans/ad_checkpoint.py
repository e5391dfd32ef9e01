"""`checkpoint_name`, under JAX's path."""

from typing import TypeVar

from functrans import checkpoint_policies

__all__ = ["checkpoint_name", "checkpoint_policies"]

T = TypeVar("T")


def checkpoint_name(x: T, name: str) -> T:
    """`x`. The name is for a policy of `checkpoint`, which is a hint."""
    return x
