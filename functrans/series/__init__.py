"""Taylor mode: carry a truncated power series beside each value.

`bases` says which coefficients a series has, `recurrences` derives a primitive's coefficients
from its JVP rule, and `propagation` is the interpreter of jaxprs.
"""
