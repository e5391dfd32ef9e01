"""Differences, integrals, interpolation and windows."""

__all__: list[str] = []
