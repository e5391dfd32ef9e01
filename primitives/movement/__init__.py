"""Primitives that move elements to other places."""
