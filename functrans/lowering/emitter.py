"""What a `Routine` may ask of the compiler. Each request writes code, and runs nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from functrans.lowering.tasks import Launch

#: The names of an address and of an int64 in the code that is being written.
Pointer: TypeAlias = str
Integer: TypeAlias = str


class Stack(NamedTuple):
    """Items in several arrays at once, with the bytes from one to the next in each array."""

    length: int
    strides: Sequence[int]


class Emitter(Protocol):
    def clear(self, pointer: Pointer, size: int) -> None: ...

    def require(self, pointer: Pointer, allowed: range, error: type[Exception], text: str) -> None:
        """End the program with `error` unless an int64 is `allowed`. It fills the {} in `text`."""

    def launch(self, kernel: Launch, pointers: Sequence[Pointer]) -> None: ...

    def link(self, address: int, owner: object) -> Pointer:
        """A pointer to `address`, which stays out of the IR. The program keeps `owner` alive."""

    def call_python(self, function: Callable[[int], None], pointers: Sequence[Pointer]) -> None:
        """Call `function` with the address of an array of `pointers`. It may raise."""

    def call_native(self, function: Pointer, pointers: Sequence[Pointer], data: Pointer) -> None:
        """Call `int32 function(void **pointers, void *data)`, which is 0 if Python has raised."""

    def each(
        self, pointers: Sequence[Pointer], stack: Stack
    ) -> AbstractContextManager[list[Pointer]]:
        """A loop over the items of `stack`."""

    def on_threads(
        self, pointers: Sequence[Pointer], rows: Stack, items: Stack, group: int, work: float
    ) -> AbstractContextManager[tuple[Emitter, list[Pointer], Integer]]:
        """A loop that threads share, over the items of each row, up to `group` at a time.

        It yields the emitter of its body, the group's first item, and how many it has.
        """

    def blas_for(self, elements: int) -> AbstractContextManager[None]:
        """Around calls of BLAS or LAPACK on matrices of that size. Nothing in it may fail."""

    def fortran(
        self, library: str, name: str, dtype: np.dtype, *args: Pointer | bytes | int | np.generic
    ) -> None:
        """Call "blas" or "lapack". What is not a pointer is passed by reference."""

    def gufunc(
        self,
        path: str,
        types: str,
        pointers: Sequence[Pointer],
        sizes: Sequence[int | Integer],
        steps: Sequence[int],
    ) -> None:
        """Call the inner loop of a generalised ufunc, with NumPy's `dimensions` and `steps`."""
