"""Sparse products and solves."""

import numpy as np

from functrans import sparse
from tests.primitives.cases import Case, complex_, real

ROWS, COLUMNS = [0, 0, 1, 3, 3, 0], [0, 2, 1, 2, 0, 2]


def products(values, x, y):
    a = sparse.from_triplets(values, ROWS, COLUMNS, (4, 3))
    return a @ x, y @ a


def solved(values, b):
    diagonal = sparse.from_triplets(9.0, *np.diag_indices(4), (4, 4))
    return sparse.solve(sparse.from_triplets(values, ROWS, COLUMNS, (4, 4)) + diagonal, b)


CASES = [
    Case("products", products, real(6), real(3, 2), real(4)),
    Case("solve", solved, real(6), real(4, 2)),
    Case("complex_solve", solved, complex_(6), complex_(4)),
]
