"""Every loop and branch, alone and nested, under every transform, against closed forms."""

import math

import numpy as np
import pytest

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from tests.checks import check, nth

# Each of these computes `x**3 * start`. `three` is 3, but may be traced.


def by_scan(x, start, three):
    return lax.scan(lambda c, _: (c * x, None), start, length=3)[0]


def by_stacked_outputs(x, start, three):
    return lax.scan(lambda c, y: (c * y, c), start, jnp.stack([x] * 4), reverse=True)[1][0]


def by_while_loop(x, start, three):
    return lax.while_loop(lambda s: s[0] < three, lambda s: (s[0] + 1, s[1] * x), (0, start))[1]


def by_fori_loop(x, start, three):
    return lax.fori_loop(three - 1, three + 2, lambda _, c: c * x, start)


def by_updates_in_place(x, start, three):
    step = lambda i, table: table.at[i + 1].set(table[i] * x)
    return lax.fori_loop(0, three, step, jnp.zeros(4).at[0].set(start))[three]


def by_cond(x, start, three):
    return lax.cond(three == 3, lambda c: c * x**3, lambda c: jnp.log(-x * x), start)


def by_switch(x, start, three):
    return lax.switch(three, [jnp.sin, lambda c: 0.0, lambda c: c * x**3], start)


def by_map(x, start, three):
    return lax.map(lambda k: start * x**k, np.arange(1.0, 4.0), batch_size=2)[2]


def by_associative_scan(x, start, three):
    return lax.associative_scan(jnp.multiply, jnp.stack([start, x, x, x, x]))[3]


def by_checkpointed_steps(x, start, three):
    return lax.scan(ft.checkpoint(lambda c, _: (c * x, None)), start, length=3)[0]


def by_kernels(x, start, three):
    step = lambda _, c: jnp.cumprod(jnp.sort(jnp.stack([c, x])))[1]
    return lax.fori_loop(0, three, step, start)


FORMS = [value for name, value in list(globals().items()) if name.startswith("by_")]
XS = np.array([1.5, -0.5, 0.0])


def forward(f):
    return lambda x: ft.jvp(f, (x,), (jnp.ones_like(x),))[1]


def reverse(f):
    """Unlike `grad`, which sweeps forward for a scalar, this always transposes."""
    return lambda x: ft.vjp(f, x)[1](jnp.ones_like(x))[0]


@pytest.mark.parametrize("form", FORMS)
def test_two_orders_in_every_mix_of_modes(run, form):
    def derivatives(x, three):
        f = lambda x: form(x, x, three)
        modes = (forward, reverse)
        return [f(x), *(a(f)(x) for a in modes), *(a(b(f))(x) for a in modes for b in modes)]

    check(run(derivatives)(1.5, 3), [1.5**4, *[4 * 1.5**3] * 2, *[12 * 1.5**2] * 4])


@pytest.mark.parametrize("form", FORMS)
def test_vmap_of_each_operand_inside_and_outside_a_derivative(run, form):
    def results(xs, threes):
        closed_over, carried = lambda x: form(x, 2.0, 3), lambda c: form(2.0, c, 3)
        counted = lambda x: ft.vmap(form, (0, None, 0))(x, 2.0, threes)
        return [
            ft.vmap(closed_over)(xs),
            ft.vmap(reverse(closed_over))(xs),
            reverse(ft.vmap(carried))(xs),
            reverse(counted)(xs),
            ft.vmap(form, (None, None, 0))(2.0, 2.0, threes),
        ]

    expected = [2 * XS**3, 6 * XS**2, [8.0] * 3, 6 * XS**2, [16.0] * 3]
    check(run(results)(XS, np.full(3, 3)), expected)


AROUND = {
    "scan": (lambda f, c, n: lax.scan(lambda c, _: (f(c), None), c, length=2)[0], 2),
    "while_loop": (lambda f, c, n: lax.fori_loop(1, n, lambda _, c: f(c), c), 2),
    "cond": (lambda f, c, n: lax.cond(n > 0, f, jnp.sin, c), 1),
}


@pytest.mark.parametrize("inner", [by_scan, by_while_loop, by_cond])
@pytest.mark.parametrize("outer", AROUND)
def test_nested_in_each_other(outer, inner):
    around, repeats = AROUND[outer]

    def derivatives(x, three):
        f = lambda x: around(lambda c: inner(x, c, three), x, three)
        return [f(x), *ft.jvp(reverse(f), (x,), (1.0,))]

    n = 3 * repeats + 1
    expected = [XS**n, n * XS ** (n - 1), n * (n - 1) * XS ** (n - 2)]
    check(ft.jit(ft.vmap(derivatives))(XS, np.full(3, 3)), expected)


def test_high_orders_through_a_while_loop():
    f = lambda x: by_while_loop(x, 1.0, 9)
    check(ft.jit(nth(f, 6))(2.0), math.perm(9, 6) * 2.0**3)


@pytest.mark.parametrize("trips", [0, 1, 31, 32, 33, 34, 561, 562, 7000])
def test_reverse_mode_visits_each_trip_once_and_in_order(slope_after, trips):
    x, slope = 0.9, 1.0
    for i in range(trips):
        x, slope = x + math.sin(x + i) / 100, slope * (1 + math.cos(x + i) / 100)
    check(slope_after(trips), slope, rtol=1e-10)


@pytest.fixture(scope="module")
def slope_after():
    step = lambda i, x: x + jnp.sin(x + i) / 100
    return ft.jit(lambda n: reverse(lambda x: lax.fori_loop(0, n, step, x))(0.9))


def test_scan_of_trees_in_both_directions(run):
    def step(carry, x):
        total = carry["total"] + x[0] * x[1]
        return {"total": total, "count": carry["count"] + 1}, (total, None, carry["count"])

    xs = (np.arange(6.0).reshape(3, 2), np.array([1, 10, 100]))
    start = {"total": np.zeros(2), "count": 0}
    for way in (1, -1):
        carry, ys = run(lambda xs, way=way: lax.scan(step, start, xs, 3, way < 0, unroll=2))(xs)
        totals = np.cumsum((xs[0] * xs[1][:, None])[::way], 0)[::way]
        ft.tree.map(check, ys, (totals, None, np.arange(3)[::way]))
        ft.tree.map(check, carry, {"total": np.array([420.0, 531.0]), "count": 3})


@pytest.mark.parametrize("size", [1, 100])
def test_carries_that_change_places_are_not_overwritten(run, size):
    rotate = lambda _, s: (s[1], s[2][::-1], s[0] + s[1])
    expected = start = tuple(np.arange(3.0 * size).reshape(3, size))
    for i in range(4):
        expected = rotate(i, expected)
    check(run(lambda n, s: lax.fori_loop(0, n, rotate, s))(4, start), expected)


def test_loops_of_no_steps(run):
    def results(x, n):
        return [
            lax.scan(lambda c, y: (c * y, x), 2.0, x[:0]),
            lax.fori_loop(5, 2, lambda i, c: c + x[i + 9], 2.0),
            lax.fori_loop(5, n, lambda i, c: c + x[n + 9], 2.0),
            lax.map(lambda y: y * x, x[:0]),
            lax.map(lambda y: y * x, x[:0], batch_size=2),
            lax.associative_scan(jnp.add, x[:0]),
        ]

    none = np.zeros((0, 3))
    ft.tree.map(check, run(results)(jnp.ones(3), 2), [(2.0, none), 2.0, 2.0, none, none, XS[:0]])


def test_switch_clamps_and_cond_takes_any_truth_value(run):
    choose = run(lambda i: lax.switch(i, [lambda: 10, lambda: 20, lambda: 30]))
    check([choose(i) for i in (-5, 0, 1, 2, 2**62)], [10, 10, 20, 30, 30])
    check(choose(np.uint64(2**63)), 30)
    test = run(lambda x: lax.cond(x, lambda: 1, lambda: 0))
    check([test(x) for x in (0.0, 0.5, np.nan, 256, 0)], [0, 1, 1, 1, 0])


@pytest.mark.parametrize("batch_size", [None, 1, 2, 5, 9])
def test_map_of_trees_in_batches(run, batch_size):
    xs = {"a": np.arange(10.0).reshape(5, 2), "b": np.arange(5)}
    found = run(lambda xs: lax.map(lambda x: (x["a"] * x["b"], 7), xs, batch_size=batch_size))(xs)
    ft.tree.map(check, found, (xs["a"] * xs["b"][:, None], np.full(5, 7)))


@pytest.mark.parametrize("length", [1, 2, 7])
def test_associative_scan_keeps_the_order_of_its_operands(run, length):
    a, b = np.random.default_rng(0).integers(1, 4, (2, 2, length))
    compose = lambda f, g: (f[0] * g[0], g[0] * f[1] + g[1])
    for way in (1, -1):
        h, expected = 0, np.zeros_like(b)
        for i in range(length)[::way]:
            expected[:, i] = h = a[:, i] * h + b[:, i]
        found = run(lambda *xs, way=way: lax.associative_scan(compose, xs, way < 0, -1))(a, b)
        check(found[1], expected)


def test_a_finished_lane_neither_raises_nor_poisons_a_derivative(run):
    def f(table, x, first):
        # One more step would index past the table, and take the root of a negative number.
        step = lambda s: (s[0] + 1, jnp.sqrt(s[1]) * table[s[0]])
        return lax.while_loop(lambda s: s[0] < 2, step, (first, x))[1]

    total = lambda table, xs: jnp.sum(ft.vmap(f, (None, 0, 0))(table, xs, np.array([0, 1, 99])))
    arguments = np.array([2.0, -3.0]), np.array([4.0, 16.0, -1.0])
    value, (by_table, by_x) = run(ft.value_and_grad(total, (0, 1)))(*arguments)
    check(value, -6.0 - 12.0 - 1.0)
    check(by_table, [-1.5, 6.0])
    check(by_x, [-0.375, -0.375, 1.0])
    check(run(ft.jacfwd(total))(*arguments), [-1.5, 6.0])


def test_an_untaken_branch_neither_raises_nor_poisons_a_derivative(run):
    def f(w, i, x):
        return lax.cond(i < 2, lambda: w[i] ** 2 * jnp.log(x), lambda: w[0] * x)

    indices, xs = np.array([1, 7, 0]), np.array([math.e, -1.0, math.e**2])
    total = lambda w: jnp.sum(ft.vmap(f, (None, 0, 0))(w, indices, xs))
    w = np.array([3.0, 5.0])
    check(run(ft.grad(total))(w), [11.0, 10.0])
    check(run(ft.hessian(total))(w), [[4.0, 0.0], [0.0, 2.0]])


def test_a_guarded_index_does_not_raise(run):
    table = jnp.arange(3.0)
    f = run(lambda i: lax.cond(i < 3, lambda: table[i], lambda: -1.0))
    check([f(2), f(5)], [2.0, -1.0])


def test_an_endless_loop_in_an_untaken_branch_does_not_run(run):
    def f(n):
        count_down = lambda: lax.while_loop(lambda k: k != 0, lambda k: k - 1, n)
        return lax.cond(n >= 0, count_down, lambda: n)

    check(run(ft.vmap(f))(np.array([3, -1])), [0, -1])


def test_an_active_lane_still_raises(run):
    table = jnp.ones(2)
    branch = lambda i: lax.cond(i < 3, lambda: table[i], lambda: 0.0)
    loop = lambda n: lax.fori_loop(0, n + 1, lambda i, c: c + table[i], 0.0)
    for f in (branch, loop):
        with pytest.raises(IndexError, match="2"):
            run(ft.vmap(f))(np.array([0, 2]))
        with pytest.raises(IndexError, match="2"):
            run(f)(2)


def test_the_code_does_not_grow_with_the_trip_count():
    def lines(length):
        f = lambda x: lax.scan(lambda c, _: (jnp.sin(c * x), None), x, length=length)[0]
        return ft.jit(reverse(f)).lower(1.0).as_text().count("\n")

    assert lines(10**6) <= 1.1 * lines(1000)


def test_what_every_branch_passes_through_stays_unbatched():
    def f(x, w, u):
        return lax.cond(x > 0, lambda v: (x + 1, v, u, v), lambda v: (-x, v, u, u), w)

    x, w, u = np.array([-1.0, 2.0]), np.array(7.0), jnp.array(8.0)
    results = ft.vmap(f, (0, None, None), (0, None, None, 0))(x, w, u)
    assert [y.tolist() for y in results] == [[1, 3], 7, 8, [8, 7]]
    assert not np.shares_memory(f(1.0, w, u)[1], w)
