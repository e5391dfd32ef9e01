"""Integrals of sampled functions."""

from functrans.numpy import trapezoid

__all__ = ["trapezoid"]
