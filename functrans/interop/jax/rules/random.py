"""Keys and random bits. They are JAX's to the bit."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

import functrans.numpy as jnp
from functrans import lax
from functrans.core.types import Shape, Value
from functrans.interop.jax import private
from functrans.interop.jax.translation import plain, rule, through_jax
from functrans.interop.jax.values import Unsupported, halves, joined, packed, type_of, unpacked
from functrans.primitives.host.callbacks import Callback
from functrans.primitives.movement.counting import iota
from functrans.primitives.pointwise.threefry import BLOCK, WORD, Threefry
from functrans.transforms.primitives.elementwise import convert
from functrans.transforms.primitives.reshaping import broadcast_to, reshape

plain("random_wrap", packed)
plain("random_unwrap", unpacked)


def _counters(shape: Shape) -> Value:
    return reshape(iota((math.prod(shape),), 0, BLOCK), shape)


plain("iota_2x32_shape", lambda shape: halves(_counters(shape)), "shape")


@rule("threefry2x32")
def _threefry(eqn: JaxprEqn, *words: Value) -> list[Value]:
    block = Threefry()(joined(*words[:2]), joined(*words[2:]))
    return halves(broadcast_to(block, eqn.outvars[0].aval.shape))


def _is_default(aval: Any) -> bool:
    """Whether these keys are of the kind that functrans's own are."""
    name = private.key_implementation(aval.dtype).name
    return name == "threefry2x32" and jax.config.jax_threefry_partitionable


def _each(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    return jax.vmap(_each(function, rank - 1)) if rank else function


def _encrypted(keys: Value, shape: Shape, dtype: np.dtype) -> Value:
    return Threefry(dtype)(reshape(keys, keys.shape + (1,) * len(shape)), _counters(shape))


@rule("random_seed")
def _seed(eqn: JaxprEqn, seeds: Value, *, impl: Any) -> Value:
    if impl.name == "threefry2x32" and seeds.dtype.itemsize >= 4:
        return convert(convert(seeds, np.dtype(f"u{seeds.dtype.itemsize}")), BLOCK)
    seed = lambda seeds, impl: _each(impl.seed, seeds.ndim)(seeds)
    return packed(*through_jax(seed, eqn, seeds, impl=impl))


@rule("random_split")
def _split(eqn: JaxprEqn, keys: Value, *, shape: Shape) -> Value:
    if _is_default(eqn.invars[0].aval):
        return _encrypted(keys, shape, BLOCK)

    def split(keys: Any, shape: Shape) -> Any:
        one = lambda key: private.key_implementation(keys.dtype).split(key, shape)
        return _each(one, keys.ndim)(jax.random.key_data(keys))

    return packed(*through_jax(split, eqn, keys, shape=shape))


@rule("random_fold_in")
def _fold_in(eqn: JaxprEqn, keys: Value, data: Value) -> Value:
    if _is_default(eqn.invars[0].aval):
        return Threefry()(keys, convert(data, BLOCK))

    def fold_in(keys: Any, data: Any) -> Any:
        shape = eqn.outvars[0].aval.shape
        keys, data = (jax.numpy.broadcast_to(x, shape) for x in (keys, data))
        one = private.key_implementation(keys.dtype).fold_in
        return _each(one, len(shape))(jax.random.key_data(keys), data)

    return packed(*through_jax(fold_in, eqn, keys, data))


@rule("random_bits")
def _bits(eqn: JaxprEqn, keys: Value, *, bit_width: int, shape: Shape) -> Any:
    if _is_default(eqn.invars[0].aval):
        bits = _encrypted(keys, shape, BLOCK if bit_width == 64 else WORD)
        return convert(bits, np.dtype(f"uint{bit_width}"))

    def draw(keys: Any, bit_width: int, shape: Shape) -> Any:
        one = lambda key: private.key_implementation(keys.dtype).random_bits(key, bit_width, shape)
        return _each(one, keys.ndim)(jax.random.key_data(keys))

    return through_jax(draw, eqn, keys, bit_width=bit_width, shape=shape)


def _philox(key: Value, low: Value, high: Value) -> list[Value]:
    """Philox-4x32 with 10 rounds (Salmon and others, 2011), of a counter in two uint64."""
    (k1, k0), (x1, x0), (x3, x2) = map(halves, (key, low, high))
    for _ in range(10):
        high0, low0 = halves(convert(x0, BLOCK) * 0xD2511F53)
        high1, low1 = halves(convert(x2, BLOCK) * 0xCD9E8D57)
        x0, x1, x2, x3 = high1 ^ x1 ^ k0, low1, high0 ^ x3 ^ k1, low0
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return [x0, x1, x2, x3]


@rule("rng_bit_generator")
def _generate(eqn: JaxprEqn, state: Value, *, shape: Shape, algorithm: Any, **_: Any) -> Any:
    dtype, size = type_of(eqn.outvars[1].aval).dtype, math.prod(shape)
    if algorithm.name == "RNG_THREE_FRY":
        raise Unsupported("its Threefry algorithm")
    is_in_words = state.dtype == WORD
    key, first = lax.unstack(
        lax.bitcast_convert_type(state.reshape(2, 2), BLOCK) if is_in_words else state
    )
    count = -(-size // (2 if dtype.itemsize == 8 else 4))
    low = first + _counters((count,))
    words = _philox(key, low, key + convert(low < first, BLOCK))
    if dtype.itemsize == 8:
        words = [joined(words[1], words[0]), joined(words[3], words[2])]
    bits = jnp.stack(words, -1).ravel()[:size].reshape(shape)
    after = jnp.stack([key, first + count])
    return [
        lax.bitcast_convert_type(after, WORD).ravel() if is_in_words else after,
        convert(bits, dtype),
    ]


@rule("rng_uniform")
def _uniform(eqn: JaxprEqn, low: Value, high: Value, *, shape: Shape) -> Any:
    """It has no key, and JAX promises nothing about its bits."""
    generator = np.random.default_rng()

    def draw(types: Any, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
        if low.dtype.kind != "f":
            return [generator.integers(low, high, shape, low.dtype)]
        return [low + (high - low) * generator.random(shape, low.dtype)]

    return Callback("rng_uniform", (type_of(eqn.outvars[0].aval),), draw)(low, high)
