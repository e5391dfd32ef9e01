"""Seeing inside a transformed function: its values, its progress, its time and its graph.

The modules inside this package are internal.
"""

from functrans.core.exports import publish
from functrans.debug.callbacks import callback, print
from functrans.debug.graph import draw
from functrans.debug.profiling import Profile, profile
from functrans.debug.progress import fori_loop, scan

__all__ = ["Profile", "callback", "draw", "fori_loop", "print", "profile", "scan"]


publish(__name__)
