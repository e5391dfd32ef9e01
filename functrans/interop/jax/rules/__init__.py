"""A rule for each of JAX's primitives, by kind. Importing a module registers its rules."""

from functrans.interop.jax.rules import calls, linalg, movement, pointwise, random, reductions
from functrans.interop.jax.translation import RULES, translate

__all__ = ["RULES", "calls", "linalg", "movement", "pointwise", "random", "reductions", "translate"]
