import pickle

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax, random
from functrans.primitives.pointwise.threefry import Threefry

KEY = random.key(42)


def test_the_published_threefry_vectors(run):
    """The known answers for Threefry-2x32 with 20 rounds, from D. E. Shaw Research's Random123."""
    keys, counters, blocks = np.array(
        [
            (0, 0, 0x6B200159_99BA4EFE),
            (2**64 - 1, 2**64 - 1, 0x1CB996FC_BB002BE7),
            (0x13198A2E_03707344, 0x243F6A88_85A308D3, 0xC4923A9C_483DF7A0),
        ],
        np.uint64,
    ).T
    np.testing.assert_array_equal(run(Threefry())(keys, counters), blocks)


@pytest.mark.parametrize("make", [random.key, random.PRNGKey])
def test_keys_are_those_recorded_from_jax(make, run):
    def keys(seed, negative, narrow):
        made = random.split(make(seed)), random.fold_in(make(seed), 7), make(negative), make(narrow)
        assert all(isinstance(key, ft.Array) == (make is random.PRNGKey) for key in made)
        return [random.key_data(key) for key in made]

    assert [words.tolist() for words in run(keys)(42, -5, np.int32(-5))] == [
        [[1832780943, 270669613], [64467757, 2916123636]],
        [2547012911, 1371500959],
        [4294967295, 4294967291],
        [0, 4294967291],
    ]


def test_an_array_of_keys_has_its_own_shape():
    keys = random.split(KEY, (2, 3))
    words = np.asarray(random.key_data(keys))
    assert (keys.shape, keys.ndim, keys.size, len(keys), words.shape) == (
        (2, 3),
        2,
        6,
        2,
        (2, 3, 2),
    )
    _, second = keys
    for got, want in [
        (second, words[1]),
        (keys[..., -1], words[:, -1]),
        (keys.reshape(3, 2), words.reshape(3, 2, 2)),
        (keys.T, words.swapaxes(0, 1)),
        (keys[None].squeeze().ravel(), words.reshape(6, 2)),
        (ft.vmap(lambda column: column[0], -1)(keys), words[0]),
        (ft.jit(lambda keys, i: keys[i])(keys, 1), words[1]),
        (random.clone(random.wrap_key_data(words)), words),
        (pickle.loads(pickle.dumps(keys)), words),
    ]:
        np.testing.assert_array_equal(random.key_data(got), want, strict=True)
    assert (keys == keys[0]).tolist() == [[True] * 3, [False] * 3]
    assert random.key_impl(keys) == "threefry2x32"


def test_keys_pass_through_scan():
    def step(key, other):
        key, own = random.split(key)
        return key, random.bits(own) ^ random.bits(other)

    key, others, want = KEY, random.split(random.key(1), 3), []
    for other in others:
        key, bits = step(key, other)
        want.append(bits)
    last, got = lax.scan(step, KEY, others)
    assert last == key
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: random.key(0.5), TypeError, "one integer"),
        (lambda: random.key(0, impl="rbg"), NotImplementedError, "impl"),
        (lambda: random.fold_in(KEY, -1), OverflowError, "uint32"),
        (lambda: random.split(np.zeros(2, int)), TypeError, r"int64\[2\]"),
        (lambda: np.asarray(KEY), TypeError, "key_data"),
        (lambda: list(KEY), TypeError, "random.split"),
    ],
)
def test_bad_keys(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "move",
    [
        lambda xp, x: xp.stack([x[2], x[0]]),
        lambda xp, x: xp.array([x[2], x[0]]),
        lambda xp, x: xp.concatenate((x, x[:1])),
        lambda xp, x: xp.reshape(xp.tile(x, 2), (3, 2)),
        lambda xp, x: xp.broadcast_to(xp.expand_dims(xp.repeat(x, 2), 1), (6, 2)),
    ],
)
def test_keys_are_moved_about_as_numbers_are(run, move):
    seeds = np.array([5, 6, 7])
    moved = run(lambda keys: move(jnp, keys))(ft.vmap(random.key)(seeds))
    assert jnp.shape(moved) == move(np, seeds).shape
    np.testing.assert_array_equal(random.key_data(moved)[..., 1], move(np, seeds))


def test_keys_are_not_joined_with_numbers():
    with pytest.raises(TypeError, match="not an array of numbers"):
        jnp.stack([KEY, np.uint64(1)])
