"""Random index expressions against NumPy: reads, and every update and mode of `.at`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import functrans as ft
import functrans.numpy as jnp
from tests.checks import check, close, same

MORE = settings(max_examples=3 * settings().max_examples)


@st.composite
def selections(draw):
    """An array of distinct values, and any valid index into it."""
    # Hypothesis's own choices lean to the simplest, and the faults are in the mixtures.
    pick = draw(st.randoms(use_true_random=True))
    rng = np.random.default_rng(pick.getrandbits(32))
    shape = pick.choices([0, 1, 2, 3, 5], [1, 3, 6, 6, 4], k=pick.choice([0, 1, 2, 3, 3, 4]))
    masked = pick.random() < 0.25
    batch = [] if masked else pick.choices([1, 2, 3], k=pick.randint(1, 2))
    index, axis, gap = [], 0, False
    while axis < len(shape) and (gap or pick.random() < 0.9):
        size, kind = shape[axis], pick.choice("array array array slice slice int new gap".split())
        if kind == "new":
            index.append(pick.choice([None, None, True]))
        elif kind == "gap" and not gap:
            index.append(...)
            gap, axis = True, pick.randint(axis, len(shape))
        elif kind == "array" and masked:
            index.append(rng.random(shape[axis : axis + pick.randint(1, 2)]) < 0.6)
            axis, masked = axis + index[-1].ndim, False
        elif kind in ("array", "int") and size:
            own = [pick.choice([n, n, 1]) for n in batch[pick.randint(0, 1) :]]
            places = rng.integers(-size, size, own, pick.choice([np.int64, np.int8]))
            index.append(np.asarray(places) if kind == "array" else int(places.flat[0]))
            axis += 1
        else:
            ends = pick.choices([None, None, None, None, *range(-size - 1, size + 2)], k=2)
            index.append(slice(*ends, pick.choice([None, None, 2, -1, -2])))
            axis += 1
    return np.asarray(rng.uniform(1, 3, shape)), tuple(index)


def is_integers(item):
    return isinstance(item, np.ndarray) and item.dtype.kind == "i"


def opened(index):
    """The arrays of integers in `index`, and a function that puts others in their places."""

    def rebuilt(arrays):
        arrays = iter(arrays)
        return tuple(next(arrays) if is_integers(item) else item for item in index)

    return [item for item in index if is_integers(item)], rebuilt


def updated(name, x, index, values):
    """One element at a time, in order."""
    operation = {"set": lambda old, new: new, "min": min, "max": max}.get(name) or getattr(np, name)
    flat, places = np.array(x).ravel(), np.arange(np.size(x)).reshape(np.shape(x))[index]
    for place, value in zip(np.ravel(places), np.broadcast_to(values, np.shape(places)).ravel()):
        flat[place] = operation(flat[place], value)
    return flat.reshape(np.shape(x))


@MORE
@given(selections())
def test_reading(selection):
    x, index = selection
    arrays, rebuilt = opened(index)
    read = lambda x, arrays: jnp.asarray(x).at[rebuilt(arrays)].get()
    same(read(x, arrays), x[index])
    same(ft.jit(lambda x, arrays: x[rebuilt(arrays)])(x, arrays), x[index])

    weights = np.random.default_rng(0).normal(size=x[index].shape)
    gradient = ft.grad(lambda x: jnp.sum(read(x, arrays) * weights))(x)
    close(gradient, updated("add", np.zeros_like(x), index, weights), atol=1e-14)

    mirrored = [np.asarray(~a) for a in arrays]
    pairs = [np.stack(pair) for pair in zip(arrays, mirrored)]
    got = ft.vmap(read)(np.stack([x, -x]), pairs)
    same(got, np.stack([x[index], -x[rebuilt(mirrored)]]))


UPDATES = "set add subtract multiply divide power min max".split()


@pytest.mark.parametrize("name", UPDATES)
@given(selection=selections(), dropped=st.integers(0, 2))
def test_updating(name, selection, dropped):
    x, index = selection
    arrays, rebuilt = opened(index)
    rng = np.random.default_rng(0)
    values = rng.uniform(0.8, 3 if name in ("min", "max") else 1.2, x[index].shape[dropped:])
    write = lambda x, arrays, values: getattr(jnp.asarray(x).at[rebuilt(arrays)], name)(values)
    want = updated(name, x, index, values)
    check(write(x, arrays, values), want)
    check(ft.jit(write)(x, arrays, values), want)

    mirrored = [np.asarray(~a) for a in arrays]
    pairs = [np.stack(pair) for pair in zip(arrays, mirrored)]
    got = ft.vmap(write, (None, 0, 0))(x, pairs, np.stack([values, values + 0.1]))
    check(got, np.stack([want, updated(name, x, rebuilt(mirrored), values + 0.1)]))

    weights, dx, dv = (rng.normal(size=a.shape) for a in (x, x, values))
    moved = lambda h: np.sum(weights * updated(name, x + h * dx, index, values + h * dv))
    gradient = ft.grad(lambda x, v: jnp.sum(weights * write(x, arrays, v)), (0, 1))
    gx, gv = gradient(x, values)
    close(np.sum(gx * dx) + np.sum(gv * dv), (moved(1e-7) - moved(-1e-7)) / 2e-7, 1e-5, 1e-5)


@pytest.mark.parametrize("mode", ["clip", "promise_in_bounds", "drop", "fill"])
@pytest.mark.parametrize("wrap", [True, False])
def test_modes(run, mode, wrap):
    x, values = 1 + np.arange(24.0).reshape(3, 4, 2), 1 + np.arange(28.0).reshape(7, 4) / 16
    rows, layers = np.array([-9, -1, 0, 2, 3, 1, 2**40]), np.array([0, 1, 1, 0, 0, 2, -1])
    options = {"mode": mode, "wrap_negative_indices": wrap}

    def everything(x, rows, layers):
        place = jnp.asarray(x).at[rows, ::-1, layers]
        writes = [getattr(place, name)(values, **options) for name in UPDATES]
        return place.get(**options), place.apply(jnp.sqrt, **options), writes

    read, applied, writes = run(everything)(x, rows, layers)
    i, k = (np.where(wrap & (a < 0), a + n, a) for a, n in [(rows, 3), (layers, 2)])
    kept = (i == i.clip(0, 2)) & (k == k.clip(0, 1)) | (mode in ("clip", "promise_in_bounds"))
    i, k = i.clip(0, 2), k.clip(0, 1)
    same(read, np.where(kept[:, None], x[i, ::-1, k], np.nan))
    index = np.s_[i[kept], ::-1, k[kept]]
    check(applied, updated("power", x, index, 0.5))
    for name, got in zip(UPDATES, writes):
        check(got, updated(name, x, index, values[kept]))


@pytest.mark.parametrize(
    ("dtype", "filler"), [(bool, True), ("int8", -128), ("uint8", 255), ("float32", np.nan)]
)
def test_default_fill_value(dtype, filler):
    same(jnp.zeros(2, dtype).at[5].get(mode="fill"), np.array(filler, dtype))


@pytest.mark.parametrize("index", [3, -4, np.array([0, 3]), np.uint64(2**64 - 1)])
def test_an_index_out_of_range_raises(run, index):
    for function in [lambda i: jnp.ones(3)[i], lambda i: jnp.ones(3).at[i].add(1)]:
        with pytest.raises((IndexError, OverflowError)):
            run(function)(index)


@pytest.mark.parametrize(
    "index", [1.0, "a", (0, 0, 0), (..., ...), np.ones(2, bool), ([0, 1], [0, 1, 2]), np.ones(2)]
)
def test_a_bad_index_raises(index):
    with pytest.raises(IndexError):
        ft.jit(lambda x: x[index])(np.ones((3, 3)))


def test_values_that_do_not_fit_are_refused():
    counts = jnp.arange(3)
    same(counts.at[0].set(2.7), [2, 1, 2])
    for update in (counts.at[0].multiply, counts.at[0].subtract):
        with pytest.raises(TypeError, match="floating values do not fit"):
            update(0.5)
    with pytest.raises(TypeError, match="complex values do not fit"):
        jnp.ones(3).at[0].set(1j)


def test_modes_may_be_given_as_enums():
    same(jnp.arange(3.0).at[9].get(mode=ft.lax.GatherScatterMode.CLIP), 2.0)
    same(jnp.arange(3.0).at[9].get(mode=ft.lax.GatherScatterMode.FILL_OR_DROP), np.nan)


def test_constant_indices_that_differ_need_no_promise(run):
    scaled = lambda x: x.at[jnp.array([0, 1])].multiply(x[2]).sum()
    same(run(ft.grad(scaled))(np.array([2.0, 3.0, 4.0])), [4.0, 4.0, 6.0])


@pytest.mark.parametrize("index", [slice(2), np.array([0, 1])])
def test_apply_gets_each_selected_element_by_itself(index):
    x, table = jnp.array([1.0, 2.0, 999.0]), jnp.arange(3.0) + 5
    assert x.at[index].apply(lambda v: v / jnp.linalg.norm(v)).tolist() == [1, 1, 999]
    assert x.at[index].apply(ft.grad(jnp.square)).tolist() == [2, 4, 999]
    assert x.at[index].apply(lambda v: 0).tolist() == [0, 0, 999]
    assert x.at[index].apply(lambda v: table[v.astype(int)]).tolist() == [6, 7, 999]


@pytest.mark.parametrize("jacobian", [ft.jacfwd, ft.jacrev])
def test_a_dropped_update_does_not_tie_with_minus_infinity(jacobian):
    dropped = lambda x: x.at[np.array([0, 9])].max(np.array([1.0, 2.0]), mode="drop")
    assert jacobian(dropped)(np.array([0, -np.inf])).tolist() == [[0, 0], [0, 1]]
