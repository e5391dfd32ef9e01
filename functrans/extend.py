"""What it takes to add a primitive, or to write an interpreter of jaxprs.

A `Primitive` subclass gives the rules that it needs: `result_type` and `evaluate` always, `tangent`
for derivatives, `transpose` if it is linear, `batch` for `vmap`, and `expand` for `jit`. These,
with `multiple`, `name`, `settings`, `jaxprs` and `as_list`, are its public members. Its other
members are internal. CONTRIBUTING.md has a worked example of each use.
"""

from functrans.core.exports import publish
from functrans.core.interpret import interpret
from functrans.core.jaxpr import ClosedJaxpr, Equation, Jaxpr, Var
from functrans.core.primitive import Linear, Mapped, Primitive
from functrans.core.types import ArrayType
from functrans.transforms.primitives.reshaping import batched

__all__ = [
    "ArrayType",
    "ClosedJaxpr",
    "Equation",
    "Jaxpr",
    "Linear",
    "Mapped",
    "Primitive",
    "Var",
    "batched",
    "interpret",
]


publish(__name__)
