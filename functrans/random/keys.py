"""Keys: how they are made, split and turned into bits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

import functrans.numpy as jnp
from functrans.api.compiling import jit
from functrans.core import tree
from functrans.core.array import is_array_like
from functrans.core.types import Shape, Value
from functrans.numpy.opaque import Opaque
from functrans.numpy.operands import as_shape, operand, owned
from functrans.primitives.pointwise.threefry import BLOCK, WORD, Threefry
from functrans.transforms.primitives.elementwise import convert

__all__ = [
    "Key",
    "PRNGKey",
    "clone",
    "fold_in",
    "key",
    "key_data",
    "key_impl",
    "split",
    "wrap_key_data",
]

_IMPLEMENTATION = "threefry2x32"


@dataclass(frozen=True)
class KeyDtype:
    def __repr__(self) -> str:
        return "key<fry>"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (Key, "dtype")


class Key(Opaque):
    """An array of keys. As a pytree it has one leaf of its own shape, with a uint64 for each."""

    __slots__ = ()
    __array_ufunc__ = None
    dtype = KeyDtype()

    @property
    def shape(self) -> Shape:
        return self.block.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Key:
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single key has no length. random.split makes several of it.")
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("a key is neither true nor false. Write `key is None`, for instance.")

    def __iter__(self) -> Iterator[Key]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, index: Any) -> Key:
        return Key(owned(self.block)[index])

    def reshape(self, *shape: Any) -> Key:
        return Key(jnp.reshape(self.block, shape[0] if len(shape) == 1 else shape))

    def ravel(self) -> Key:
        return self.reshape(-1)

    flatten = ravel

    def squeeze(self, axis: int | Sequence[int] | None = None) -> Key:
        return Key(jnp.squeeze(self.block, axis))

    def transpose(self, *axes: Any) -> Key:
        return Key(jnp.transpose(self.block, axes[0] if len(axes) == 1 else axes or None))

    def block_until_ready(self) -> Key:
        return self

    def __eq__(self, other: Any) -> Value:
        return jnp.equal(self.block, other.block) if type(other) is Key else NotImplemented

    def __ne__(self, other: Any) -> Value:
        return jnp.not_equal(self.block, other.block) if type(other) is Key else NotImplemented

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise TypeError(
            "a key is not an array of numbers. random.key_data(key) gives its words, and "
            "random.wrap_key_data turns those back into a key."
        )

    def __repr__(self) -> str:
        return f"Key({self.block!r})"


tree.register(Key, lambda key: ((key.block,), None), lambda _, leaves: Key(*leaves))

#: A `Key`, or the uint32 words of one along a last axis of 2.
AnyKey: TypeAlias = Any


def checked(function: str, keys: AnyKey, *, single: bool = True) -> AnyKey:
    """`keys`, of either kind, if that is what they are."""
    if type(keys) is not Key:
        keys = operand(keys) if is_array_like(keys) else keys
        if getattr(keys, "dtype", None) != WORD or keys.shape[-1:] != (2,):
            found = f"{keys.dtype}{list(keys.shape)}" if is_array_like(keys) else repr(keys)
            raise TypeError(
                f"{function} needs a key, or the two uint32 words of one, but got {found:.60}. "
                "Make one with random.key(seed)."
            )
    if single and (shape := keys.shape if type(keys) is Key else keys.shape[:-1]):
        raise ValueError(
            f"{function} takes a single key, but got an array of them with the shape {shape}. "
            "Map over them with vmap."
        )
    return keys


def typed(keys: AnyKey) -> Key:
    if type(keys) is Key:
        return keys
    words = owned(keys, BLOCK)
    return Key(words[..., 0] << 32 | words[..., 1])


def _words(keys: Key) -> Value:
    return jnp.stack([operand(owned(keys.block) >> shift, WORD) for shift in (32, 0)], -1)


def _like(given: AnyKey, keys: Key) -> AnyKey:
    return keys if type(given) is Key else _words(keys)


def encrypted_counters(key: Key, shape: Shape, dtype: np.dtype = BLOCK) -> Value:
    """Each element's bits depend only on its flat position, so any part can be made alone."""
    return Threefry(dtype)(key.block, jnp.arange(math.prod(shape), dtype=BLOCK).reshape(shape))


def _check_implementation(function: str, impl: str | None, dtype: Any = None) -> None:
    for name, given, only in (("impl", impl, _IMPLEMENTATION), ("dtype", dtype, Key.dtype)):
        if given is not None and given != only:
            raise NotImplementedError(f"{function}: the only {name} is {only!r}, not {given!r}")


def _integer(function: str, name: str, x: Any) -> Value:
    x = operand(x)
    if x.shape or x.dtype.kind not in "iu":
        raise TypeError(f"{function}: {name} must be one integer, not {x.dtype}{list(x.shape)}")
    return x


def key(seed: Any, *, impl: str | None = None, dtype: Any = None) -> Key:
    """A key with the bits of the integer `seed`."""
    _check_implementation("key", impl, dtype)
    seed = _integer("key", "the seed", seed)
    return Key(owned(convert(convert(seed, WORD) if seed.dtype.itemsize < 8 else seed, BLOCK)))


def PRNGKey(seed: Any, *, impl: str | None = None) -> Value:
    """The same key as `key(seed)`, as a plain array of two uint32 words."""
    return _words(key(seed, impl=impl))


def key_data(keys: AnyKey) -> Value:
    """The two uint32 words of each key, along a new last axis."""
    keys = checked("key_data", keys, single=False)
    return _words(keys) if type(keys) is Key else owned(keys)


def wrap_key_data(key_bits_array: Any, *, impl: str | None = None, dtype: Any = None) -> Key:
    """The inverse of `key_data`."""
    _check_implementation("wrap_key_data", impl, dtype)
    return typed(checked("wrap_key_data", key_bits_array, single=False))


def key_impl(keys: AnyKey) -> str:
    """The name of the generator."""
    checked("key_impl", keys, single=False)
    return _IMPLEMENTATION


def clone(key: AnyKey) -> AnyKey:
    """An equal key, which marks a reuse as deliberate."""
    return tree.map_leaves(owned, checked("clone", key, single=False))


@partial(jit, static_argnums=1)
def _split(key: AnyKey, shape: Shape) -> AnyKey:
    return _like(key, Key(encrypted_counters(typed(key), shape)))


def split(key: AnyKey, num: int | Sequence[int] = 2) -> AnyKey:
    """Independent keys of the same kind as `key`: `num` of them, or an array of that shape."""
    return _split(checked("split", key), as_shape(num))


@jit
def _fold_in(key: AnyKey, data: Value) -> AnyKey:
    return _like(key, Key(Threefry()(typed(key).block, operand(operand(data, WORD), BLOCK))))


def fold_in(key: AnyKey, data: Any) -> AnyKey:
    """A new key for each value of the 32-bit integer `data`."""
    if type(data) is int and not 0 <= data < 2**32:
        raise OverflowError(f"fold_in: the integer {data} does not fit in uint32")
    return _fold_in(checked("fold_in", key), _integer("fold_in", "data", data))
