"""Calls of BLAS and LAPACK: by their standard symbols, or for small matrices by our own kernels.

A symbol shows its call, as "lapack:dpotrf:U:6:*:6:*" does. A star is an array or a float.
"""

from __future__ import annotations

from functrans.compiler.emit.ir import Function
from functrans.compiler.emit.tasks import write_words

#: Matrices up to this order are factorised and solved with no library.
BUILT_IN_ORDER = 32

#: Our kernels, each with the positions of the arguments that are its matrix's sizes.
_KERNELS = {
    "getrf": (0, 1),
    "potrf": (1,),
    "geqrf": (0, 1),
    "orgqr": (0, 1),
    "ungqr": (0, 1),
    "laswp": (),
    "trsv": (3,),
    "trmv": (3,),
    "trsm": (8,),
    "trmm": (8,),
}
_DTYPES = {"s": "f", "d": "d", "c": "F", "z": "D"}


def is_built_in(routine: str, *arguments: str) -> bool:
    sizes = _KERNELS.get(routine[1:])
    return sizes is not None and all(int(arguments[k]) <= BUILT_IN_ORDER for k in sizes)


def write_call(f: Function, routine: str, *arguments: str) -> str:
    """Write the body of a routine, and return its parameters."""
    pointers = [f"%p{position}" for position in range(len(arguments))]
    parameters = [f"ptr {pointer}" for pointer in pointers]
    if is_built_in(routine, *arguments):
        kernel = f"kernel:matrices.{routine[1:]}:{_DTYPES[routine[0]]}"
        f.call(kernel, "i32", f"ptr {write_words(f, pointers)}", "i64 0", "i64 1")
    else:
        # Fortran passes the length of each string after the other arguments.
        f.call(f"{routine}_", "void", *parameters, *("i64 1" for x in arguments if x.isalpha()))
    f.do("ret void")
    return ", ".join(parameters)
