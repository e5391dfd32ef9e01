"""Names for annotating functions that take arrays. Annotate results with `functrans.Array`."""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

__all__ = ["ArrayLike", "DTypeLike"]

#: One array or number. A list is a pytree, not an array.
ArrayLike: TypeAlias = np.ndarray | np.bool_ | np.number | bool | int | float | complex
