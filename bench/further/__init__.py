"""Sets of workloads from other fields, which show whether gains on `workloads.py` carry over.

Each set was written without regard to the compiler, and before functrans was timed on any of it.
"""
