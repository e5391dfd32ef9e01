"""Sparse matrices and solves, and Jacobians and Hessians whose patterns are found for you."""

from functrans.sparse.colouring import Colouring
from functrans.sparse.derivatives import Derivative, TooDenseError, hessian, jacobian
from functrans.sparse.matrix import Matrix, Pattern, from_scipy, from_triplets
from functrans.sparse.solving import factorize, solve

__all__ = [
    "Colouring",
    "Derivative",
    "Matrix",
    "Pattern",
    "TooDenseError",
    "factorize",
    "from_scipy",
    "from_triplets",
    "hessian",
    "jacobian",
    "solve",
]
