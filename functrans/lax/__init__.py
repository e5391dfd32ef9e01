"""Control flow, and operations that are closer to the primitives than NumPy's are."""

from functrans.lax.control import associative_scan, cond, fori_loop, map, scan, switch, while_loop
from functrans.lax.cumulative import cummax, cummin, cumprod, cumsum
from functrans.lax.gradients import stop_gradient
from functrans.lax.implicit import custom_linear_solve, custom_root

__all__ = [
    "associative_scan",
    "cond",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "custom_linear_solve",
    "custom_root",
    "fori_loop",
    "map",
    "scan",
    "stop_gradient",
    "switch",
    "while_loop",
]
