"""Elementary functions as branch-free scalar expressions, for float32 and float64."""

from collections.abc import Callable

from functrans.core.scalar import Expr

FUNCTIONS: dict[str, Callable[..., Expr]] = {}
