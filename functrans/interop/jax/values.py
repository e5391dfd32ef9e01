"""How JAX's values are held in a translated program.

A key of two words is one uint64, and one of four is the bits of a complex128. So keys have the
shapes that JAX gives them, and whatever moves numbers moves keys. Only at a program's boundary do
they have an axis for their words.
"""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from functrans import lax
from functrans.core.array import freeze
from functrans.core.source import Source, quote
from functrans.core.trace import current_trace, eagerly
from functrans.core.types import DTYPES, ArrayType, Value
from functrans.interop.jax import private
from functrans.primitives.pointwise.arithmetic import Bitcast, imag, make_complex
from functrans.primitives.pointwise.threefry import BLOCK, WORD
from functrans.transforms.primitives.elementwise import convert

_BOOL, _DOUBLE = np.dtype(bool), np.dtype(np.float64)
_KEYS = {(2,): BLOCK, (4,): np.dtype(np.complex128)}
#: Effects happen in the order of the program, so a token need hold nothing.
TOKEN = ArrayType((0,), _BOOL)


class Unsupported(NotImplementedError):
    """Its text completes "functrans cannot compile ..."."""

    source: Source | None = None
    #: Whether the text names the primitive yet.
    is_named = False

    @classmethod
    def caused_by(cls, error: Exception) -> Unsupported:
        """`error` if it is one. Any other is a fault of ours, but XLA can still run the program."""
        if isinstance(error, Unsupported):
            return error
        unsupported = cls(f"{error!r:.300}")
        unsupported.__cause__ = error
        return unsupported

    @property
    def explanation(self) -> str:
        where = f", which comes from:\n{quote(self.source)}" if self.source else ""
        return f"functrans cannot compile {self}{where}"


def is_key(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype) and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def dtype_of(dtype: Any) -> np.dtype:
    if found := DTYPES.get(dtype):
        return found
    if dtype == jax.dtypes.float0:
        return _BOOL
    if is_key(dtype) and (found := _KEYS.get(private.key_implementation(dtype).key_shape)):
        return found
    raise Unsupported(str(dtype))


def type_of(aval: Any) -> ArrayType:
    if aval is private.abstract_token:
        return TOKEN
    if not isinstance(aval, jax.core.ShapedArray):
        raise Unsupported(str(aval))
    return ArrayType(aval.shape, dtype_of(aval.dtype))


def outer_type(aval: Any) -> ArrayType:
    """Its type at a program's boundary."""
    return type_of(private.physical_aval(aval))


def holds_keys(aval: Any) -> bool:
    return is_key(getattr(aval, "dtype", _BOOL))


def joined(high: Value, low: Value) -> Value:
    return (convert(high, BLOCK) << BLOCK.type(32)) | convert(low, BLOCK)


def halves(block: Value) -> list[Value]:
    return [convert(block >> BLOCK.type(32), WORD), convert(block, WORD)]


def packed(words: Value) -> Value:
    """Keys, from their words along the last axis."""
    columns = lax.unstack(words, -1)
    blocks = [*map(joined, columns[::2], columns[1::2])]
    return blocks[0] if len(blocks) == 1 else make_complex(*map(Bitcast(_DOUBLE), blocks))


def blocks_of(keys: Value) -> list[Value]:
    if keys.dtype == BLOCK:
        return [keys]
    return [*map(Bitcast(BLOCK), (convert(keys, _DOUBLE), imag(keys)))]


def unpacked(keys: Value) -> Value:
    return lax.stack([word for block in blocks_of(keys) for word in halves(block)], -1)


def constant(x: Any, aval: Any) -> Value:
    """A literal or a constant of a jaxpr, as a value of the current trace."""
    shape, dtype = type_of(aval)
    if holds_keys(aval):
        with eagerly(), jax.ensure_compile_time_eval():
            x = packed(np.array(jax.random.key_data(x)))
    elif aval is private.abstract_token or aval.dtype == jax.dtypes.float0:
        x = np.zeros(shape, dtype)
    # A copy, since JAX may donate the buffer.
    array = np.array(x).astype(dtype, copy=False)
    return current_trace().adopt(freeze(array) if shape else array[()])
