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
    "matrices.getrf": (0, 1),
    "matrices.potrf": (1,),
    "matrices.geqrf": (0, 1),
    "matrices.orgqr": (0, 1),
    "matrices.ungqr": (0, 1),
    "matrices.laswp": (),
    "matrices.trsv": (3,),
    "matrices.trmv": (3,),
    "matrices.trsm": (8,),
    "matrices.trmm": (8,),
    "spectra.syevd": (2,),
    "spectra.heevd": (2,),
    "spectra.gesdd": (1, 2),
    "spectra.gesvd": (2, 3),
}
_BY_ROUTINE = {path.partition(".")[2]: path for path in _KERNELS}
_DTYPES = {"s": "f", "d": "d", "c": "F", "z": "D"}


def is_built_in(routine: str, *arguments: str) -> bool:
    path = _BY_ROUTINE.get(routine[1:])
    return path is not None and all(int(arguments[k]) <= BUILT_IN_ORDER for k in _KERNELS[path])


def write_call(f: Function, routine: str, *arguments: str) -> str:
    """Write the body of a routine, and return its parameters."""
    pointers = [f"%p{position}" for position in range(len(arguments))]
    parameters = [f"ptr {pointer}" for pointer in pointers]
    if is_built_in(routine, *arguments):
        kernel = f"kernel:{_BY_ROUTINE[routine[1:]]}:{_DTYPES[routine[0]]}"
        f.call(kernel, "i32", f"ptr {write_words(f, pointers)}", "i64 0", "i64 1")
    else:
        # Fortran passes the length of each string after the other arguments.
        f.call(f"{routine}_", "void", *parameters, *("i64 1" for x in arguments if x.isalpha()))
    f.do("ret void")
    return ", ".join(parameters)
