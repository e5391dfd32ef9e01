"""Solvers that need only the products of a matrix with vectors."""

from functrans.scipy.sparse import linalg

__all__ = ["linalg"]
