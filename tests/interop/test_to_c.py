"""Exported objects, linked into C programs."""

import math
import os
import re
import subprocess
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import functrans as ft
import functrans.numpy as jnp
import functrans.scipy as jsp
from functrans import interop, lax, sparse
from functrans.compiler.freestanding import targets
from tests.from_c import CC, CPU, EMULATOR, Failed, call_from_c, run

pytestmark = pytest.mark.needs(CC, "nm")
rng = np.random.default_rng(0)
only_here = pytest.mark.skipif(bool(EMULATOR), reason="needs this machine's own tools")


def with_libm(f, *args):
    results, flags = call_from_c(f, *args)
    assert flags == ("-lm",)
    return results


def assert_all_close(results, expected, tolerance=1e-12):
    for got, want in zip(results, expected, strict=True):
        assert_allclose(got, want, tolerance, tolerance)


def test_a_loop_and_its_gradient():
    def decayed(p, x):
        return lax.scan(lambda y, _: (y * p["rate"] + p["feed"], y), x, length=50)[0].sum()

    r, x = 0.9, np.arange(3.0)
    results = with_libm(ft.value_and_grad(decayed), {"feed": 0.0, "rate": r}, x)
    assert_all_close(results, [3 * r**50, 3 * (1 - r**50) / (1 - r), 150 * r**49])


def test_taylor_mode():
    f = lambda t, x: (ft.taylor(jnp.exp, 20)(t), ft.laplacian(lambda x: jnp.sin(x).sum())(x))
    x = np.arange(5.0)
    coefficients = [math.e / math.factorial(k) for k in range(21)]
    series, curvature = with_libm(f, 1.0, x)
    assert_allclose(series, coefficients, 1e-13)
    assert_allclose(curvature, -np.sin(x).sum())


def test_sparse_jacobians_and_hessians():
    links, x = lambda x: x[:-1] * x[1:] ** 2, rng.normal(size=30)
    f = lambda x: (sparse.jacobian(links)(x), sparse.hessian(lambda x: jnp.sum(x**3))(x))
    by_rows = np.stack([x[1:] ** 2, 2 * x[:-1] * x[1:]], 1).ravel()
    assert_all_close(with_libm(f, x), [by_rows, 6 * x])


def test_a_function_written_for_jax():
    jax = pytest.importorskip("jax")
    loop = lambda x: jax.lax.fori_loop(0, 5, lambda _, y: y * x, jax.numpy.sin(x))
    with jax.enable_x64():
        results = with_libm(ft.value_and_grad(interop.from_jax(loop)), 2.0)
    assert_all_close(results, [32 * math.sin(2), 32 * math.cos(2) + 80 * math.sin(2)])


def test_work_that_jit_would_share_among_threads():
    weights, x = rng.normal(size=(40, 300)), rng.normal(size=(200, 40)) / 9

    def halvings(x):
        return lax.while_loop(lambda s: s[0] > 1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))[1]

    f = lambda x, n: (jnp.tanh(x @ weights).sum(0), ft.vmap(halvings)(n))
    n = rng.uniform(2, 1e9, 5000)
    assert_all_close(with_libm(f, x, n), [np.tanh(x @ weights).sum(0), np.ceil(np.log2(n))])


def test_the_kernels():
    x = rng.uniform(0.99, 1.01, 3000)
    f = lambda x: (jnp.tanh(x), jnp.sort(x), jnp.cumprod(x))
    assert_all_close(with_libm(f, x), [np.tanh(x), np.sort(x), np.cumprod(x)])


def test_reads_that_stray_from_a_temporary_stay_in_the_workspace():
    def spread(x):
        y = lax.fori_loop(0, 3, lambda _, y: y * 2, x)
        return jnp.pad(y, 700) + 1

    x = rng.normal(size=100)
    assert_all_close(with_libm(spread, x), [np.pad(8 * x, 700) + 1])


def test_every_dtype_and_results_that_are_not_computed():
    names = "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()
    arrays = [np.arange(3).astype(name) for name in names]
    f = lambda xs, empty: ([x[::-1] for x in xs], xs[0], xs[0], np.arange(4), empty, None)
    expected = [*(x[::-1] for x in arrays), arrays[0], arrays[0], np.arange(4), np.ones((0, 2))]
    for got, want in zip(with_libm(f, arrays, np.ones((0, 2))), expected, strict=True):
        assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_real_functions_that_come_from_libm(dtype):
    x = np.array([1e22, -1e30, 0.0, -0.0, -2.5, -3, 1, np.inf, -np.inf, np.nan], dtype)
    n = np.array([-(2**40), 2**40, 3, 0, -6, 5, 12, -9, 7, 2])

    def f(np, special, x, n):
        real = np.sin(x), np.cos(x), np.tan(x), np.fmod(x, 7), np.ldexp(x, n), special.gammaln(x)
        real = *real, special.digamma(x), special.digamma(x - 0.25)
        return *real, np.nextafter(x, x / 2), np.spacing(x), np.gcd(n, 18), np.lcm(n, n[::-1] % 5)

    with np.errstate(all="ignore"):
        expected = f(np, scipy.special, x, n)
    for got, want in zip(with_libm(lambda *xs: f(jnp, jsp.special, *xs), x, n), expected):
        assert_allclose(got, want, 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions_that_come_from_libm(dtype):
    z = np.array([0.3 + 0.4j, -2 + 1e-3j, 1.5 - 2j, 0], dtype)
    names = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split()
    names += "arcsin arccos arctan arcsinh arccosh arctanh".split()
    f = lambda np, z: [*(getattr(np, k)(z[:3]) for k in names), z**z, z ** (z + 1), z ** (z - 1)]
    with np.errstate(all="ignore"):
        expected = f(np, z)
    assert_all_close(with_libm(lambda z: f(jnp, z), z), expected, 16 * np.finfo(dtype).eps)


def _linear_algebra(np, linalg, a, b):
    square = a @ a.conj().T
    solved = [
        linalg.solve_triangular(a, y, trans=turned, lower=lower, unit_diagonal=unit)
        for y in (b, b[:, 0], a.T)
        for turned, lower, unit in [(0, True, False), (1, True, True), (0, False, False)]
    ]
    factors = *np.linalg.qr(a), *np.linalg.qr(b, "complete"), *np.linalg.qr(b.T), *linalg.lu(b)
    return np.linalg.solve(a, b), np.linalg.det(a), np.linalg.cholesky(square), *solved, *factors


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_small_linear_algebra_needs_no_lapack(dtype):
    draw = lambda *shape: rng.normal(size=(*shape, 2)) @ [1, 1j if dtype == np.complex64 else 0]
    a, b = (draw(7, 7) + np.diag([0.5, 1, 1, 2, 3, 3, 3])).astype(dtype), draw(7, 5).astype(dtype)
    results = with_libm(lambda a, b: _linear_algebra(jnp, jsp.linalg, a, b), a, b)
    for got, want in zip(results, _linear_algebra(np, scipy.linalg, a, b), strict=True):
        assert_allclose(got, want, atol=500 * np.finfo(dtype).eps * np.abs(want).max())


def _awkward_matrices(shape, dtype):
    a = rng.normal(size=(*shape, 2)) @ [1, 1j if np.dtype(dtype).kind == "c" else 0]
    info, graded = np.finfo(dtype), a * 10.0 ** -np.arange(shape[1])
    low_rank = a[:, :1] @ a[:1], np.triu(a, 2), np.ones(shape), 0 * a
    return np.array(
        [a, a * (info.max / 99), a * info.tiny, graded, np.eye(*shape), *low_rank], dtype
    )


def assert_spectral(a, left, values, right, expected):
    """Vectors are not unique, so they are held to their definition."""
    size = np.abs(expected).max(-1, keepdims=True).astype(float).clip(1e-310)
    close = partial(assert_allclose, rtol=0, atol=200 * np.finfo(a.dtype).eps)
    close(values / size, expected / size)
    count = values.shape[-1]
    product = left[..., :count] * (values / size)[:, None] @ right[:, :count]
    close(product, a.real / size[:, None] + 1j * (a.imag / size[:, None]))
    for gram in (left.mT.conj() @ left, right @ right.mT.conj()):
        close(gram - np.eye(gram.shape[-1]), 0)


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_small_eigenproblems_and_svds_need_no_lapack(dtype):
    tall, wide, square = (_awkward_matrices(shape, dtype) for shape in [(7, 4), (3, 6), (32, 32)])
    square = square / 2 + square.mT.conj() / 2
    cases = [(a, full) for a in (tall, wide, square) for full in (False, True)]

    def f(square, *matrices):
        svds = [jnp.linalg.svd(a, full) for a, (_, full) in zip(matrices, cases)]
        return jnp.linalg.eigh(square), jnp.linalg.svdvals(matrices[0]), svds

    w, v, alone, *svds = with_libm(f, square, *(a for a, _ in cases))
    assert_spectral(square, v, w, v.mT.conj(), np.linalg.eigvalsh(square))
    assert_array_equal(alone, svds[1])
    for k, (a, _) in enumerate(cases):
        assert_spectral(a, *svds[3 * k : 3 * k + 3], np.linalg.svdvals(a))


def test_the_derivative_of_a_small_factorisation_and_its_failure():
    a, da = (x @ x.T for x in rng.normal(size=(2, 9, 9)))
    slope = lambda a, da: ft.jvp(jnp.linalg.cholesky, (a,), (da,))
    factor, tangent, _, failed = with_libm(lambda a, da: (slope(a, da), slope(-a, da)), a, da)
    assert_allclose(tangent @ factor.T + factor @ tangent.T, da, atol=1e-9)
    assert np.isnan(failed[np.tril_indices(9)]).all()


@only_here
def test_large_linear_algebra_calls_the_standard_symbols(tmp_path):
    a = rng.normal(size=(60, 60))
    f = lambda a: (jnp.linalg.solve(a, a[0]), jnp.linalg.eigvalsh(a + a.T))
    exported = interop.to_c(f, a, name="model", folder=tmp_path)
    assert exported.link_flags == ("-llapack", "-lblas", "-lm")
    assert re.search(r"LAPACK.*dgetrf_, dsyevd_", exported.header_file.read_text())
    imports = {name for kind, name in symbols(exported.object_file) if kind == "U"}
    assert {"dgetrf_", "dsyevd_", "dtrsv_"} <= imports
    probe = subprocess.run([CC, "-print-file-name=liblapack.so"], capture_output=True, text=True)
    if not os.path.isabs(probe.stdout.strip()):
        pytest.skip("the system has no LAPACK to link")
    expected = np.linalg.solve(a, a[0]), np.linalg.eigvalsh(a + a.T)
    assert_all_close(call_from_c(f, a).results, expected, 1e-9)


def test_a_status_is_explained_with_the_line():
    def pick(x, i, j):
        first = x[i]
        return first + x[j]

    with pytest.raises(Failed, match=r"(?s)IndexError: .* size 3.*in pick\n +return first \+ x"):
        call_from_c(pick, np.ones(3), 0, 3)


def symbols(path):
    lines = subprocess.check_output(["nm", "-P", path], text=True).splitlines()
    return [(kind, name.removeprefix("_")) for name, kind, *_ in map(str.split, lines)]


@only_here
def test_an_object_has_no_state_and_shows_two_names(tmp_path):
    f = lambda x, i: lax.fori_loop(0, i, lambda k, x: jnp.sort(jnp.sin(x)) + x[k], x)
    exported = interop.to_c(f, np.ones(70_000), 1, name="run", folder=tmp_path)
    listed = symbols(exported.object_file)
    assert sorted(name for kind, name in listed if kind == "T") == ["run", "run_error"]
    assert {kind for kind, _ in listed} <= set("TtUrs")
    allowed = {"sin", "fma", "memcpy", "memmove", "memset"}
    assert {name for kind, name in listed if kind == "U"} <= allowed


def test_two_objects_link_into_one_program(tmp_path):
    for name, scale in (("first", np.array([1.0, 2])), ("second", np.array([3.0, 4]))):
        f = lambda x, scale=scale: jnp.sort(jnp.sin(x))[-2:] @ scale
        interop.to_c(f, np.ones(40), name=name, folder=tmp_path, cpu=CPU)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "first.h"
        #include "second.h"
        #include "first.h"
        int main(void) {
            static double x[40] = {1, 2}, a, b, room[FIRST_WORKSPACE_BYTES];
            int status = first(x, &a, room) + second(x, &b, room);
            return printf("%.17g %.17g %s", a, b, first_error(status)) < 0;
        }""")
    command = [CC, "-std=c99", "-pedantic-errors", "main.c", "first.o", "second.o", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    a, b, status = run(tmp_path, "a.out", text=True).stdout.split()
    assert_allclose([float(a), float(b)], np.array([[1, 2], [3, 4]]) @ [math.sin(1), math.sin(2)])
    assert status == "success"


def test_a_sparse_matrix_comes_with_its_index_arrays(tmp_path):
    a = sparse.from_triplets(np.ones(3), [0, 0, 2], [0, 3, 1], (3, 4))
    nothing = sparse.from_scipy(scipy.sparse.csr_array((2, 2)))
    f = lambda a, x: {"empty": nothing, "product": a @ x, "turned": a.T}
    interop.to_c(f, a, np.ones(4), name="model", folder=tmp_path, cpu=CPU)
    (tmp_path / "main.c").write_text(r"""
        #include <stdio.h>
        #include "model.h"
        #define SHOW(x) for (size_t k = 0; k < sizeof x / sizeof *x; k++) printf("%g ", 1. * x[k]);
        int main(void) {
            double a[] = {5, 6, 7}, x[] = {1, 2, 3, 4}, y[3], turned[3];
            static double room[MODEL_WORKSPACE_BYTES];
            int status = model(a, x, 0, y, turned, room);
            SHOW(y) SHOW(turned) SHOW(model_a_columns) SHOW(model_result_empty_starts)
            SHOW(model_result_turned_rows) SHOW(model_result_turned_starts)
            return status;
        }""")
    subprocess.run([CC, "-pedantic-errors", "main.c", "model.o", "-lm"], cwd=tmp_path, check=True)
    expected = "29 0 14  5 7 6  0 3 1  0 0 0  0 1 3  0 1 2 2 3"
    assert run(tmp_path, "a.out", text=True, check=True).stdout.split() == expected.split()


class State(NamedTuple):
    angle: float
    speed: np.ndarray


@only_here
@pytest.mark.needs("c++")
def test_the_header_names_each_leaf_and_works_from_cpp(tmp_path):
    keys = ["*/ int stolen; /*", "a\\\n", "??/", "a b", "a_b", "\u202eé", "{name}"]

    def f(state, table, workspace, new, I, int64_t):  # noqa: E741
        return {"next": state, "sum": sum(table.values()) + workspace * new}

    f.__name__ = f.__qualname__ = "*/ #error\n{0}"
    args = State(1.0, np.ones((2, 3), np.float32)), dict.fromkeys(keys, 1.0), 1j, True, 0, 0
    header = interop.to_c(f, *args, name="model", folder=tmp_path).header_file.read_text("ascii")
    assert re.search(r"const float \*state_speed, +/\* state.speed: shape \(2, 3\) \*/", header)
    assert re.search(r" double \*result_next_angle, +/\* result\['next'\].angle: ", header)
    pointers = ", ".join(["&one", "speed", *["&one"] * len(keys), "&z", "&yes", "&n", "&n"])
    (tmp_path / "main.cpp").write_text(f"""
        #include "model.h"
        int main() {{
            double one = 1, angle; float speed[6] = {{}}, moved[6]; bool yes = true; int64_t n = 0;
            std::complex<double> z(0, 2), sum; alignas(16) char room[MODEL_WORKSPACE_BYTES];
            return model({pointers}, &angle, moved, &sum, room) || sum != z + {len(keys)}.0;
        }}""")
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs"]
    subprocess.run(["c++", *strict, "main.cpp", "model.o", "-lm"], cwd=tmp_path, check=True)
    assert run(tmp_path, "a.out").returncode == 0
    as_c = [CC, *strict, "-include", "complex.h", "-fsyntax-only", "model.h"]
    subprocess.run(as_c, cwd=tmp_path, check=True)


_DIAGONAL = sparse.from_scipy(scipy.sparse.eye_array(8))


def _looped(x):
    def step(_, y):
        y = jnp.sin(y) * 2
        y = jsp.special.i0e(y)
        return y + 1

    return lax.fori_loop(0, 100, step, x)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (_looped, r"(?s)i0e needs SciPy's i0e.*in step\n +y = jsp.special.i0e\(y\)$"),
        (lambda x: ft.pure_callback(np.sin, x, x), r"(?s)callback.*ft.pure_callback\(np.sin"),
        (lambda x: ft.debug.print("{}", x), r"(?s)callback into Python.*ft.debug.print"),
        (lambda x: sparse.solve(_DIAGONAL, x), r"(?s)callback into Python.*sparse.solve\("),
        (lambda x: jnp.fft.fft(x), r"(?s)needs NumPy's fft.*jnp.fft.fft\(x\)"),
    ],
)
def test_what_needs_python_is_refused_and_nothing_is_written(tmp_path, f, message):
    with pytest.raises(NotImplementedError, match=message):
        interop.to_c(f, np.ones(8), name="model", folder=tmp_path / "new")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    "name",
    ["../up", "f(void); int g", "f\n", "", "2f", "é", None, "double", "class", "sin", "main"],
)
def test_a_name_must_be_a_free_identifier(tmp_path, name):
    with pytest.raises(ValueError, match=r"to_c of .*: the name "):
        interop.to_c(jnp.sin, 1.0, name=name, folder=tmp_path)
    assert not [*tmp_path.iterdir()]


def test_an_unknown_cpu_is_refused_with_the_choices(tmp_path):
    with pytest.raises(ValueError, match=r"no cpu 'cortex-m4'.*x86-64-v3.*cortex-a72"):
        interop.to_c(jnp.sin, 1.0, name="model", folder=tmp_path, cpu="cortex-m4")


@only_here
def test_llvm_knows_every_cpu_on_offer(tmp_path, capfd):
    starts = {"x86_64-unknown-linux-gnu": b"\x7fELF", "aarch64-unknown-linux-gnu": b"\x7fELF"}
    for cpu, target in targets.catalogue().items():
        exported = interop.to_c(lambda x: x * x, np.ones(40), name="f", folder=tmp_path, cpu=cpu)
        code = exported.object_file.read_bytes()
        assert code.startswith(starts.get(target.triple, b"\xcf\xfa\xed\xfe"))
        assert code[18] == (62 if "x86" in target.triple else 183) or "apple" in target.triple
    assert not capfd.readouterr().err


def test_a_failed_export_keeps_the_files_of_the_last(tmp_path):
    exported = interop.to_c(jnp.sin, 1.0, name="model", folder=tmp_path)
    before = exported.object_file.read_bytes()
    exported.header_file.unlink()
    exported.header_file.mkdir()
    with pytest.raises(IsADirectoryError, match=r"model\.h"):
        interop.to_c(jnp.cos, 1.0, name="model", folder=tmp_path)
    assert exported.object_file.read_bytes() == before
    assert len([*tmp_path.iterdir()]) == 2
