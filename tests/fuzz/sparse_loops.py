"""Random loops whose steps touch a few elements of large arrays, in every spelling.

Such a step must cost the same whatever the arrays' size, under every transform. That is checked
by counting in the loop IR. The values are held to the same loop run in Python.
"""

import math
from functools import reduce
from unittest import mock

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from functrans import lax
from functrans.compiler.schedule.steps import Copy, Loop, Nest, Parts, Switch
from functrans.primitives.control import rolling
from tests.compiler.shape_of import array, program

#: Each reads or writes a few elements of `{a}`, whose shape is (n, 4), near the row `{i}`.
READS = [
    "{a}[{i}, 1]",
    "{a}[{i}][2]",
    "{a}[:, {i} % 4][{i}]",
    "{a}.T[{i} % 4][::-2][3:5]",
    "{a}.T[jnp.stack([{i} % 4, 0])][1, {i}]",
    "lax.dynamic_slice_in_dim({a}, {i}, 2, 1)[2, 1]",
    "{a}[{i}, ::2]",
    "{a}[{i}, ::-1]",
    "{a}[1:][{i}]",
    "{a}[::-2, 1:][{i}]",
    "{a}.T[1:, {i}]",
    "{a}.reshape(-1)[{i}]",
    "{a}[0]",
    "{a}[-2:, 1]",
    "{a}[jnp.stack([{i}, {i} + 2]), 0]",
    "{a}.at[{i} - 3].get(mode='fill', fill_value=0.5, wrap_negative_indices=False)",
    "jnp.take({a}, {i}, axis=0)",
    "lax.dynamic_slice({a}, ({i}, 1), (2, 2))",
]
TABLE_READS = ["jnp.interp({i} + 0.3, np.arange(len({a}), dtype=float), {a}[:, 0])"]
#: These compute a whole array, which is the same at every step of the outermost loop.
INVARIANT_READS = ["(2 * {a})[{i}]", "jnp.diff({a}, axis=0)[{i}]"]
PLACES = [
    "{i}",
    "{i}, 1",
    "{i}, ::2",
    "{i}, ::-1",
    "{i}, 1:",
    "0, 2",
    "jnp.array([{i}, {i}]), 3",
]
METHODS = ["subtract", "multiply", "min", "max"]
UPDATES = [
    "{a}.at[{place}].{method}({v})",
    "{a}.at[{place}].{method}({v})",
    "{a}.at[{place}].{method}({v}, mode='drop')",
    "{a}.at[jnp.array([{i}, 4]) - 4, 1].{method}({v}, mode='drop', wrap_negative_indices=False)",
    "{a}.reshape(-1).at[{i}].{method}({v}).reshape({a}.shape)",
    "{a}.T.at[1:, {i}].{method}({v}).T",
    "{a}.at[{i}, 1:].divide(2 + {v})",
    "{a}.at[{i} - 3, 2].apply(lambda y: y * {v}, mode='drop', wrap_negative_indices=False)",
    "lax.dynamic_update_slice({a}, jnp.full((2, 2), {v}), ({i}, 1))",
]
NAMESPACE = {"np": np, "ft": ft, "jnp": jnp, "lax": lax, "reduce": reduce}


class Writer:
    """A step maps `x` and the number `s` to new ones. `c` is constant, and `k` an example's own."""

    def __init__(self, random, is_reversed, deepest=2):
        self.choose, self.random, self.deepest = random.choice, random, deepest
        # Reverse mode keeps the whole state of a while loop, and the inputs of a checkpoint.
        self.is_reversed = is_reversed

    def row(self):
        return self.choose(["i", "(i + 1)", "(i + k)", "((3 * i + k) % 7)"])

    def value(self, *arrays):
        a = self.choose(["c", *arrays])
        constant = TABLE_READS + INVARIANT_READS * (not self.depth)
        read = self.choose(READS + constant * (a == "c")).format(a=a, i=self.row())
        return f"jnp.sin(s + jnp.sum({read}))"

    def update(self, a="x"):
        i, method = self.row(), self.choose(["set", "set", "add", self.choose(METHODS)])
        place = self.choose(PLACES).format(i=i)
        return self.choose(UPDATES).format(a=a, i=i, place=place, method=method, v=self.value("x"))

    def statement(self, depth, writes):
        self.depth = depth
        kinds = ["read", *["update", "swap", "late read", "old row", "where"] * writes]
        kinds += ["cond", "fori", "while", "checkpoint", "jit"] * (depth < self.deepest)
        test = self.choose(["(i + k) % 2 == 0", "i > 1", "k == 1"])
        match kind := self.choose(kinds):
            case "read":
                return [f"s = {self.value(*'x' * writes)}"]
            case "update":
                return [f"x = {self.update()}"]
            case "swap":
                return [f"x = {self.update(self.update())}"]
            case "late read":
                return [f"x, s = {self.update()}, {self.value('x')}"]
            case "old row":
                row = self.choose(["i", "3"])
                choice = f"jnp.argmax(x[{row}] + 9 * (np.arange(4) == 2))"
                return [f"row, x = x[{row}], {self.update()}", f"s = jnp.sin(s + row[{choice}])"]
            case "where":
                other = self.choose(["x", self.update()])
                return [f"x = jnp.where({test}, {self.update()}, {other})"]
        writes &= not (self.is_reversed and kind in ("while", "checkpoint"))
        state = "(x, s)" if writes else "s"
        lines = self.function("g", depth + 1, writes)
        if kind == "cond":
            lines += self.function("h", depth + 1, writes, self.random.randint(0, 1))
        calls = {
            "cond": f"lax.cond({test}, g, h, i, {state})",
            "fori": f"lax.fori_loop(0, 2, lambda j, z: g(i + j, z), {state})",
            "while": f"lax.fori_loop(0, (i + k) % 3, lambda j, z: g(i + j, z), {state})",
            "checkpoint": f"ft.checkpoint(g)(i, {state})",
            "jit": f"ft.jit(g)(i, {state})",
        }
        return [*lines, f"{state} = {calls[kind]}"]

    def function(self, name, depth, writes, count=None):
        state = "(x, s)" if writes else "s"
        count = self.random.randint(1, 2) if count is None else count
        body = [line for _ in range(count) for line in self.statement(depth, writes)]
        body = [f"{state} = state", *body, f"return {state}"]
        return [f"def {name}(i, state):", *(f"    {line}" for line in body)]

    def source(self, unrolled=False):
        trips = self.choose(["4", "4" if self.is_reversed else "k + 2"])
        loop = f"x, s = lax.fori_loop(0, {trips}, step, (x, jnp.zeros(())))"
        if unrolled:
            loop = "x, s = reduce(lambda z, i: step(i, z), range(3, 12), (x, jnp.zeros(())))"
        body = [
            "x, c, k = map(jnp.asarray, (x, c, k))",
            *self.function("step", 0, True),
            loop,
            "return s + jnp.sum(jnp.sin(x))",
        ]
        return "\n    ".join(["def f(x, c, k):", *body])


def work_of_steps(block, *, is_repeated=False):
    """The elements that one step of each loop in `block` writes, all added up."""
    total = 0
    for step in block.steps:
        if isinstance(step, Loop):
            total += sum(work_of_steps(b, is_repeated=True) for b in (step.test, step.body))
            total += sum(twin.type.size for twin in step.twins.values())
        elif isinstance(step, Switch):
            total += sum(work_of_steps(case, is_repeated=is_repeated) for case in step.cases)
        elif isinstance(step, Parts):
            total += work_of_steps(step.body, is_repeated=is_repeated)
        elif is_repeated and isinstance(step, Nest):
            total += math.prod(step.extents) * len(step.sinks)
        elif is_repeated:
            written = [step.target] if isinstance(step, Copy) else step.outputs
            total += sum(buffer.type.size for buffer in written)
    return total


def along(f, x, c, k):
    """The slope of `f` in one direction, by differences."""
    return (f(x * (1 + 1e-6), c + 1e-6, k) - f(x * (1 - 1e-6), c - 1e-6, k)) / 2e-6


def forward(f):
    return lambda x, c, k: ft.jvp(lambda x, c: f(x, c, k), (x, c), (x, jnp.ones_like(c)))[1]


def reverse(f):
    def slope(x, c, k):
        dx, dc = ft.grad(f, (0, 1))(x, c, k)
        return jnp.sum(dx * x) + jnp.sum(dc)

    return slope


def mapped(f):
    examples = lambda x, k: (jnp.stack([x, 2 * x, -x]), k + jnp.arange(3))
    return lambda x, c, k: jnp.sum(ft.vmap(lambda x, k: f(x, c, k))(*examples(x, k)))


def in_python(transform, f):
    if transform is mapped:
        return lambda x, c, k: sum(f(scale * x, c, k + n) for n, scale in enumerate([1, 2, -1]))
    return lambda x, c, k: along(f, x, c, k)


TRANSFORMS = [[], [forward], [reverse], [mapped], [reverse, mapped], [mapped, reverse]]


def check_cost(f):
    sized = lambda n: program(f, array(n, 4), array(n, 4), array(dtype=np.int64)).block
    small, large = (work_of_steps(sized(n)) for n in (10_000, 20_000))
    # The binary search in `interp` takes a few more. Any pass over the array takes thousands.
    assert large < small + 100, f"the steps write {small} elements, and {large} at twice the size"


def random_loop(random, report=lambda text: None):
    """A transformed function, and one that finds the same result without any transform."""
    transforms = random.choice(TRANSFORMS)
    source = Writer(random, reverse in transforms).source()
    report(f"{source}\n# under {[transform.__name__ for transform in transforms]}")
    exec(source, scope := dict(NAMESPACE))
    f = plain = scope["f"]
    for transform in transforms:
        f, plain = transform(f), in_python(transform, plain)
    return f, plain


def check_one(random, report=lambda text: None):
    f, plain = random_loop(random, report)
    x, c = np.random.default_rng(random.randrange(2**16)).normal(size=(2, 40, 4))
    with ft.disable_jit():
        expected = plain(x, c, np.int64(0))
    np.testing.assert_allclose(ft.jit(f)(x, c, np.int64(0)), expected, rtol=1e-5, atol=1e-5)
    check_cost(f)


def check_unrolled(random, report=lambda text: None):
    """The same kind of steps in a loop in Python, which the compiler may roll up again."""
    transforms = random.choice(TRANSFORMS[:4])
    source = Writer(random, reverse in transforms, deepest=0).source(unrolled=True)
    report(f"{source}\n# under {[transform.__name__ for transform in transforms]}")
    exec(source, scope := dict(NAMESPACE))
    f = reduce(lambda f, transform: transform(f), transforms, scope["f"])
    x, c = np.random.default_rng(random.randrange(2**16)).normal(size=(2, 40, 4))
    with ft.disable_jit():
        expected = f(x, c, np.int64(0))
    with mock.patch.multiple(rolling, FEWEST_STEPS=2, FEWEST_EQUATIONS=0):
        np.testing.assert_allclose(ft.jit(f)(x, c, np.int64(0)), expected, rtol=1e-9, atol=1e-9)
