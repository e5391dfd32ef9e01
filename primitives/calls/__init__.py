"""Primitives that hold a function: a jaxpr, or a rule in Python."""
