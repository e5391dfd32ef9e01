"""Arrays that many tests share. They are writable, so that `conftest.py` can catch a write."""

import numpy as np

X = np.array([0.5, -1.5, 2.0])
Y = np.array([3.0, 0.25, -4.0])
W = np.array([1.0, 10.0, 100.0])
