"""Primitives that put elements in order, or rely on their order."""
