"""Primitives that leave the program: for Python, a kernel of the user's, or a cluster."""
