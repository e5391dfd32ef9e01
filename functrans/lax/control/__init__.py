"""Control flow. Import it from `functrans.lax`."""

from functrans.lax.control.branches import cond, switch
from functrans.lax.control.loops import fori_loop, map, scan, while_loop
from functrans.lax.control.prefixes import associative_scan

__all__ = ["associative_scan", "cond", "fori_loop", "map", "scan", "switch", "while_loop"]
