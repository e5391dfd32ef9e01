"""Primitives that hold a function: a jaxpr, a rule in Python, or native code of the user's."""
