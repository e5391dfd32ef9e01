"""Sparse matrices and solves, and Jacobians and Hessians whose patterns are found for you."""

from functrans.sparse.matrix import Matrix, Pattern, from_scipy, from_triplets
from functrans.sparse.solving import factorize, solve

__all__ = ["Matrix", "Pattern", "factorize", "from_scipy", "from_triplets", "solve"]
