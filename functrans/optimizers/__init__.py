"""Gradient descent over pytrees, with Optax's names and its `init` and `update` shape.

The modules inside this package are internal.
"""

from functrans.core.exports import publish
from functrans.optimizers import schedules, transformations
from functrans.optimizers.schedules import *
from functrans.optimizers.transformations import *

__all__ = [*schedules.__all__, *transformations.__all__]


publish(__name__)
