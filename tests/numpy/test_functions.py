"""Making, shaping and editing arrays, against NumPy.

A row is an expression. It runs in NumPy's namespace for the expected value, and then in ours:
eagerly, compiled, mapped and differentiated. It also runs in NumPy's own on tracers.
"""

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans.numpy import (
    bits,
    creation,
    functional,
    grids,
    joining,
    manipulation,
    mathematics,
    matrices,
    padding,
)

_rng = np.random.default_rng(0)
INPUTS = {
    "s": np.array(0.7),
    "v": _rng.normal(size=5),
    "w": _rng.normal(size=3),
    "m": _rng.normal(size=(3, 4)),
    "q": _rng.normal(size=(4, 4)),
    "t": _rng.normal(size=(2, 3, 4)),
    "none": np.zeros((0, 4)),
    "f": _rng.normal(size=4).astype(np.float32),
    "z": _rng.normal(size=4) + 1j * _rng.normal(size=4),
    "odd": np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, -2.5, 1e300]),
    "k": np.array(2),
    "i": np.array([2, 0, 1]),
    "n": _rng.integers(-50, 50, (3, 4)).astype(np.int32),
    "u": _rng.integers(0, 256, (3, 8)).astype(np.uint8),
    "b": _rng.random((3, 11)) < 0.5,
}
SMOOTH = {"s", "v", "w", "m", "q", "t", "none", "z"}


def rows(text):
    return [row.strip() for row in text.replace("\n", ";").split(";") if row.strip()]


#: NumPy hands these to us when they are given tracers.
DISPATCHED = rows("""
reshape(t, (4, -1)); reshape(t, (6, 4), order='F'); reshape(s, 1); reshape(none, (2, 0))
ravel(m, 'F'); transpose(t); transpose(t, (1, -1, 0)); permute_dims(t, (2, 0, 1))
matrix_transpose(t); swapaxes(t, 0, -1); moveaxis(t, (0, 1), (-1, 0)); rollaxis(t, 2)
rollaxis(t, 0, 3); rollaxis(t, 0, -1); expand_dims(m, (0, -1)); squeeze(t[:1, :, :1], axis=0)
flip(t); flip(t, (0, 2)); flip(s); flip(none); fliplr(m); flipud(m)
[rot90(t, turns, (2, 0)) for turns in range(-1, 4)]; broadcast_to(w, shape=(2, 3))
broadcast_arrays(s, m, t); atleast_1d(s); atleast_2d(s, v); atleast_3d(s, v, m, t)
concatenate([m, none, q]); concatenate([m, n], axis=-1); concatenate((s, m), None)
concatenate(t, 1); concatenate([n, n], dtype=float); concat([v, w]); stack([m, m * m], -1)
stack(t, 1); stack([s, 1.0]); vstack([m[0], m]); hstack([s, v]); hstack([m, m]); dstack([m, m])
column_stack([w, m]); block([[m, w[:, None]], [v]]); block([s, 1, v]); append(m, 1.0)
append(m, q, 0); unstack(t, axis=1); split(q, 2, 1); split(v, [1, -1, 9]); split(v, [3, 1])
array_split(v, 3); array_split(w, 5); hsplit(m, 2); hsplit(v, [2]); vsplit(m, 3); dsplit(t, [1])
tile(m, 2); tile(w, (2, 1, 2)); tile(s, 3); tile(m, (0, 1)); resize(m, (5, 3)); resize(none, 2)
repeat(m, 2); repeat(m, 3, 0); repeat(m, [1, 0, 2, 3], -1); repeat(s, 2); repeat(none, 2, 1)
roll(m, 5); roll(m, (1, -2), (0, 1)); roll(m, (1, 2), 1); roll(m, 1, (0, 1)); roll(v, k)
roll(m, -7 * k, 1); roll(none, 1, 0); delete(m, 1, 0); delete(m, [0, -1, 0]); delete(v, k)
delete(v, slice(1, None, 2)); delete(w, [True, False, True]); delete(v, [])
insert(v, 1, s); insert(v, k, w); insert(v, i, w); insert(m, 1, w, 1); insert(m, [1], w[:, None], 1)
insert(v, 0, w); insert(v, -2, s); insert(v, uint8(5), s); insert(m, -1, s, 0)
insert(v, [5, -5, 2, 2], 0); insert(v, slice(0, 4, 2), s); insert(n, 2, 7.5, axis=0)
diag(v); diag(w, 2); diag(w, -1); diag(m, 1); diag(m, -9); diag(i); diagflat(m[:2, :2], 1)
diagonal(t, -1, 2, 0); diagonal(none); tril(t, 1); triu(m, -1); triu(w); tril(b)
vander(w); vander(v, 3, True); vander(i, 4); vander(w, 0)
diag_indices_from(q); tril_indices_from(m, 1); triu_indices_from(m, -1)
pad(m, 1); pad(m, ((0, 2), (1, 0)), constant_values=-1); pad(none, 1); pad(s, 1)
pad(m, (1, 2), constant_values=((1, 2), (3, 4))); pad(n, (2, 1), 'edge')
[pad(m, ((9, 1), (2, 14)), mode) for mode in ('edge', 'wrap', 'reflect', 'symmetric')]
[pad(m, ((9, 1), (2, 14)), mode, reflect_type='odd') for mode in ('reflect', 'symmetric')]
[pad(m[:1], 2, mode) for mode in ('reflect', 'symmetric', 'wrap')]
[pad(m, (1, 2), mode, stat_length=(2, 3)) for mode in ('maximum', 'minimum', 'mean', 'median')]
pad(n, 1, 'mean'); pad(m, (3, 2), 'linear_ramp', end_values=(1, -2)); pad(n, 3, 'linear_ramp')
copy(m); astype(m, 'int8'); zeros_like(n); ones_like(m, dtype='int8', shape=(2,))
full_like(n, 2.5); full_like(m, s); empty_like(m) * 0 == 1
linspace(s, 3, 7); linspace(w, s, 4, False, axis=-1); linspace(s, 2, 4, retstep=True)
linspace(f, 1, 3); linspace(s, 2, 1); linspace(s, 2, 0); linspace(-k, 5, 6, dtype=int)
logspace(s, 2, 4); logspace(s, 1, 3, base=1 + w * w, axis=1); geomspace(s, 100, 5)
geomspace(-s, -9, 3, endpoint=False); geomspace(z, 1j, 3)
meshgrid(v, w); meshgrid(v, w, i, sparse=True); meshgrid(v, w, indexing='ij'); meshgrid(m)
ix_(i, [0, 1], [True, False]); unravel_index(i + 9, (2, 3, 2)); unravel_index(k, 5)
ravel_multi_index((i, k), (3, 4), order='F'); ravel_multi_index((n, n), (3, 4), ('wrap', 'clip'))
apply_along_axis(lambda r, c: r[:2, None] * r * c, 1, t, 2.0); apply_along_axis(sum, 0, m)
apply_over_axes(sum, t, (0, -1)); piecewise(v, [v < 0, v < -1], [lambda x: x * x, 2, sin])
piecewise(v, v > 0, [exp]); where(m > 0, m, s); where(n, 1, 2.0); clip(m, -0.5, s)
clip(m, None, 0.1); clip(u, -5, 300); clip(n, min=0); real(z); imag(z); imag(m)
round(v * 100); round(v, 2); around(v * 1000, -2); round(n, -1); round(z, 1); round(odd, 3)
angle(z); angle(v, deg=True); sinc(v); sinc(i); sinc(z); sinc(f); i0(3 * v); i0(i)
nan_to_num(odd); nan_to_num(odd, nan=1, posinf=2, neginf=3); nan_to_num(z); nan_to_num(n)
isposinf(odd); isneginf(odd); isreal(z); iscomplex(z); iscomplex(v)
isclose(odd, odd[:, None]); isclose(odd, odd, equal_nan=True); isclose(n, n + 1, 0.1, atol=0)
allclose(v, v + 1e-9); allclose(u, u + 1); array_equal(m, m); array_equal(m, q)
array_equal(odd, odd); array_equal(odd, odd, True); array_equiv(m, m[None]); array_equiv(v, w)
packbits(b); packbits(n, 0, bitorder='little'); unpackbits(u); unpackbits(u, 0, -3, 'little')
unpackbits(u, 1, count=70); ldexp(v, k); ldexp(odd, 1030 * (i[:, None] - 1)); ldexp(f, 3)
frexp(odd); frexp(v); frexp(f * 1e-40); modf(odd); modf(v); divmod(n, 7); divmod(v, s)
m.T; t.mT; z.real; z.imag; z.conj(); t.reshape(4, 6); t.reshape((-1,)); t.transpose(1, 0, 2)
t.transpose(); t.flatten(); t.swapaxes(0, 1); m.diagonal(1); m.repeat(2, axis=0); m.round(1)
m.clip(max=0.2); m.astype('int16', copy=False); m.copy(); m[None].squeeze(); m.flat[5]
m.compress([True, False, True], axis=0); m.nbytes + m.itemsize + n; n.byteswap()
[odd.view(d) for d in ('i8', 'u4', 'u1')]; u.view('i2'); u.view('u8'); n.view('u4'); b.view('i1')
z.view(float); m.view(complex); (i + 1).view(float); (u % 2).view(bool); k.view('u8')
add.reduce(t, (0, 2), keepdims=True); add.reduce(u); add.reduce(b, 1); add.reduce(s)
add.reduce(m, None, where=m > 0, initial=1); multiply.reduce(m); maximum.reduce(none, initial=1)
minimum.reduce(m, 1); logical_and.reduce(n); logical_or.reduce(b, initial=False)
logical_xor.reduce(b, 1); bitwise_and.reduce(u, None); bitwise_or.reduce(n); bitwise_xor.reduce(u)
subtract.reduce(t, 1); subtract.reduce(m, where=m > 0, initial=2); subtract.reduce(m[:1])
logaddexp.reduce(t, None); logaddexp2.reduce(m); bitwise_or.reduce(n[:0])
add.reduce(n, dtype='int8')
add.accumulate(u, 1); multiply.accumulate(z); maximum.accumulate(m); subtract.accumulate(t, -1)
logaddexp.accumulate(v); logical_or.accumulate(b, 1); add.accumulate(none)
add.reduceat(v, [0, 3, 1, 1]); maximum.reduceat(m, i, 1); subtract.reduceat(m, [0, 2])
multiply.outer(m, w); subtract.outer(s, w)
""")

#: These use what only NumPy's own functions take, or are of other modules.
NUMPY_ONLY = rows("""
ones_like(m, 'int8', 'C', shape=2); clip(m, a_min=None, a_max=0.1); dot(m, q, out=None)
argsort(v, kind='stable'); add(n, n, dtype=float); less(v, 0, dtype=bool); hypot.reduce(m)
fmax.accumulate(m, 1); sum(m, axis=0, out=None); mean(m, 1, None, None, True); cumsum(a=m, axis=1)
take(m, i, 1, None, 'raise'); einsum('ij,jk', m, q); linalg.norm(m, axis=1); real(val=z)
concatenate([v, w], 0, None, casting='same_kind'); copy(m, 'F'); gcd.reduce(n); fft.rfft(v)
linalg.solve(q, m.T); sort(m, 0, 'quicksort'); std(m, ddof=1); outer(v, w)
ndim(m) + size(m, 0) * shape(m)[1] * s
""")

#: NumPy has no way to hand these over.
DIRECT = rows("""
array([[s, 1], [2, s * s]]); array(m, ndmin=4); array([v, v], dtype='complex128'); array([])
asarray(n, float); asarray(range(3)); zeros((2, 0)); ones(3, bool); empty(2, int).shape[0]
full((2, 3), w); full(2, True); full((), 3, 'uint8'); eye(3); eye(2, 4, 1, int); eye(0)
identity(2, bool); tri(3, 4, -1); tri(2, dtype=int); indices((2, 3)); indices((2, 1), float, True)
indices(()); diag_indices(2, 3); tril_indices(3, 1, 4); triu_indices(3); broadcast_shapes(3, (2, 1))
arange(5); arange(-1); arange(9, -4, -3); arange(0.1, 2, 0.3); arange(4.0); arange(1, 0, -0.1)
arange(2, 7, dtype='float32'); arange(0, 1, 0.1, 'float32'); arange(5, 0, -1, 'uint8')
arange(0.5, 5, dtype=int); arange(2**60, 2**60 + 4); arange(0, -5.0, -1); arange(7, step=2)
mgrid[:3]; mgrid[:2, 0:1:3j]; ogrid[1:3, :2]; r_[s, 1:4, v, 0:1:3j]; r_[f, 1.0]; r_['1,2,0', w, w]
r_['0,2', w, w]; r_['-1', m, m]; r_['c', 1:3]; c_[w, m]; c_[1, 2]; m[s_[::2, 1]]; m[index_exp[1]]
fromfunction(lambda r, c: r * 10 + c, (2, 3)); fromfunction(lambda r: r, (3,), dtype=int)
frombuffer(b'abcd', 'uint8', 2, 1); fromiter(range(3), float); fromstring('1 2', int, sep=' ')
from_dlpack(ONES)
vectorize(lambda x, y: (x * y, x + y))(w[:, None], v); vectorize(lambda x, y: x - y)(s, y=v)
vectorize(lambda a, x: a @ x, signature='(m,n),(n)->(m)')(t, q[:, None])
vectorize(lambda x, p: x * p[0], excluded={1})(v, (2, 3)); float32(n); int8(3); bool_(v)
""")

#: The result's shape depends on data, so there is nothing to trace.
EAGER = rows("where(b); mask_indices(3, triu, 1); delete(v, i); repeat(w, i); split(v, i[1:])")

#: Ours on the left, where it takes other arguments than NumPy's on the right.
DIFFERENT = {
    "pad(m, {-1: 2})": "pad(m, ((0, 0), (2, 2)))",  # NumPy takes a dict from 2.4.
    "repeat(w, i, total_repeat_length=5)": "w[[0, 0, 2, 2, 2]]",
    "repeat(m, k, 0, total_repeat_length=3)": "m[[0, 0, 1]]",
    "delete(v, i[:2], assume_unique_indices=True)": "v[[1, 3, 4]]",
    "where(i, size=3, fill_value=9)": "(array([0, 2, 9]),)",
    "fill_diagonal(m, w[:2], inplace=False)": "filled(fill_diagonal, m, w[:2])",
    "fill_diagonal(t.reshape(8, 3), s, True, inplace=False)": (
        "filled(fill_diagonal, t.reshape(8, 3), s, True)"
    ),
    "add.at(v, i // 2, w, inplace=False)": "filled(add.at, v, i // 2, w)",
    "multiply.at(v, i // 2, w, inplace=False)": "filled(multiply.at, v, i // 2, w)",
    "subtract.at(m, (i // 2, 1), s, inplace=False)": "filled(subtract.at, m, (i // 2, 1), s)",
    "negative.at(v, i // 2, inplace=False)": "filled(negative.at, v, i // 2)",
    "frompyfunc(lambda x, y: x * y + 1, 2, 1).accumulate(w)": (
        "array([w[0], w[0] * w[1] + 1, (w[0] * w[1] + 1) * w[2] + 1])"
    ),
    "ufunc(lambda x, y: x + y, 2, 1, identity=0).reduce(m, None, where=m > 0)": "m[m > 0].sum()",
    "pad(w, 1, lambda row, widths, axis, options: row.at[0].set(s))": "r_[s, w, 0]",
    "pad(w, 1, constant_values=s)": "r_[s, w, s]",
    "pad(w, 1, 'empty')": "r_[0, w, 0]",
    "eye(3, 4, k)": "eye(3, 4, int(k))",
    "unravel_index(-k, (2, 3))": "unravel_index(4, (2, 3))",
    "round(odd, 20)[-1]": "odd[-1]",
}


def filled(function, x, *args):
    function(x := x.copy(), *args)
    return x


def as_function(row, module):
    """The row as a function of the inputs that it names, and their names."""
    words = compile(row, row, "eval")
    names = sorted(INPUTS.keys() & names_in(words))
    scope = {name: getattr(module, name) for name in names_in(words) if name in dir(module)}
    scope |= {"linalg": np.linalg, "fft": np.fft, "filled": filled, "ONES": np.ones(2)}
    scope = {name: value for name, value in scope.items() if name != "bool"}
    return lambda *args: eval(words, scope | dict(zip(names, args))), names


def names_in(code):
    inner = [names_in(item) for item in code.co_consts if isinstance(item, type(code))]
    return set(code.co_names).union(*inner)


def leaves(result):
    return [np.asarray(x) for x in ft.tree.leaves(result)]


def agree(got, want):
    for x, y in zip(leaves(got), leaves(want), strict=True):
        tolerance = 50 * np.finfo(y.dtype).eps if y.dtype.kind in "fc" else 0
        if tolerance:
            np.testing.assert_allclose(x, y, tolerance, 0, strict=True)
        else:
            np.testing.assert_array_equal(x, y, strict=True)


def check_derivative(ours, theirs, names):
    moving = [name for name in names if name in SMOOTH]
    if not moving or "f" in names:
        return

    def smooth_part(function):
        def part(*args):
            given = INPUTS | dict(zip(moving, args))
            results = ft.tree.leaves(function(*(given[name] for name in names)))
            return [x for x in results if np.result_type(x).kind in "fc"]

        return part

    rng, points = np.random.default_rng(1), [INPUTS[name] for name in moving]
    steps = [rng.normal(size=x.shape) * np.ones_like(x) for x in points]
    moved = lambda h: smooth_part(theirs)(*(np.asarray(x + h * d) for x, d in zip(points, steps)))
    slopes = [(a - b) / 2e-6 for a, b in zip(moved(1e-6), moved(-1e-6))]
    traced = smooth_part(lambda *args: ours(*map(jnp.asarray, args)))
    for got, want in zip(ft.jvp(traced, points, steps)[1], slopes, strict=True):
        np.testing.assert_allclose(got, want, 1e-6, 1e-7)
    weights = [rng.normal(size=np.shape(x)) * np.ones_like(x) for x in slopes]
    pairing = lambda xs, ys: sum(np.sum(x * y).real for x, y in zip(xs, ys))
    pulled = ft.vjp(traced, *points)[1](weights)
    np.testing.assert_allclose(pairing(pulled, steps), pairing(weights, slopes), 1e-5, 1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("row", [*DISPATCHED, *DIRECT, *DIFFERENT, *EAGER])
def test_row(row):
    ours, names = as_function(row, jnp)
    plain, plain_names = as_function(DIFFERENT.get(row, row), np)
    theirs = lambda *args: plain(*((INPUTS | dict(zip(names, args)))[k] for k in plain_names))
    args = [INPUTS[name] for name in names]
    want = theirs(*args)
    agree(ours(*map(jnp.asarray, args)), want)
    if row in EAGER:
        return
    agree(ft.jit(ours)(*args), want)
    if args:
        other = [x * 1.25 if name in SMOOTH else x for name, x in zip(names, args)]
        other = [*map(np.asarray, other)]
        both = [np.stack(pair) for pair in zip(leaves(want), leaves(theirs(*other)))]
        agree(
            ft.vmap(theirs if row in DISPATCHED else ours)(*map(np.stack, zip(args, other))), both
        )
    check_derivative(ours, theirs, names)


@pytest.mark.parametrize("row", NUMPY_ONLY)
def test_numpy_spelling(row):
    function, names = as_function(row, np)
    args = [INPUTS[name] for name in names]
    agree(ft.jit(function)(*args), function(*args))
    check_derivative(function, function, names)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("row", [row for row in DISPATCHED if row.partition("(")[0].isidentifier()])
def test_results_are_frozen_and_share_nothing_with_the_inputs(row):
    function, names = as_function(row, jnp)
    args = [INPUTS[name] for name in names]
    for x in ft.tree.leaves(function(*args)):
        assert type(x) is ft.Array and not x.flags.writeable
        assert not any(np.shares_memory(x, given) for given in args)


def test_every_function_has_a_row():
    modules = (bits, creation, functional, grids, joining, manipulation, mathematics, matrices)
    wanted = {name for module in (*modules, padding) for name in module.__all__}
    tabled = [*DISPATCHED, *DIRECT, *DIFFERENT, *EAGER]
    seen = set().union(*(names_in(compile(row, row, "eval")) for row in tabled))
    # Ufuncs have their own table, and some functions are NumPy's own.
    elsewhere = lambda name: isinstance(f := getattr(np, name), np.ufunc) or f is getattr(jnp, name)
    assert {name for name in wanted - seen if not elsewhere(name)} == {"fromfile", "load"}


def test_files(tmp_path):
    jnp.save(tmp_path / "m.npy", jnp.asarray(INPUTS["m"]))
    INPUTS["v"].tofile(tmp_path / "v")
    agree(jnp.load(tmp_path / "m.npy").at[0].get(), INPUTS["m"][0])
    agree(jnp.fromfile(tmp_path / "v"), INPUTS["v"])


@pytest.mark.parametrize(
    "row",
    rows("""
    reshape(m, 5); reshape(m, (-1, -1)); transpose(m, (0, 0)); flip(v, 1); squeeze(m, 0)
    concatenate([]); concatenate([v, m]); stack([v, w]); split(v, 2); array_split(v, 0)
    vsplit(v, 1); block([[m], m]); block((v, v)); broadcast_to(v, 3); broadcast_shapes(2, 3)
    repeat(v, -1); repeat(v, [1, 2]); tile(v, -1); delete(v, 7); delete(w, k + 5)
    pad(v, -1); pad(v, 1.5); pad(none, 1, 'edge'); pad(v, 1, 'edge', stat_length=1); pad(v, 1, 'no')
    diag(t); diagonal(v); diagonal(m, 0, 1, 1); vander(m); zeros(-1); zeros(1.5); eye(-1)
    linspace(0, 1, -1); geomspace(s * 0, 1); arange(0, 1, 0); arange(0, inf)
    meshgrid(v, indexing=''); insert(v, k + 5, 0)
    unravel_index(k, 2); ravel_multi_index((k,), (2,)); unpackbits(n); packbits(v); ldexp(v, v)
    v.view('c16'); s.view('i4'); where(b, 1); subtract.reduce(none); subtract.reduce(m, None)
    add.reduceat(w, i + 1); negative.reduce(v); k ** (i - 1); isposinf(z); matrix_transpose(v)
    vectorize(sum, signature='(n),(n)->()')(v, w); piecewise(v, [v > 0], [1, 2, 3])
    """),
)
def test_bad_input_raises_what_numpy_raises(row, run):
    (ours, names), (theirs, _) = as_function(row, jnp), as_function(row, np)
    with pytest.raises(Exception) as expected:
        theirs(*(INPUTS[name] for name in names))
    with pytest.raises(expected.type):
        run(ours)(*(jnp.asarray(INPUTS[name]) for name in names))
