"""Writes random programs as Python source, so that a failure can be read and run again.

An exact program computes on small whole numbers, where rounding cannot change a comparison. A
smooth one has maths functions instead, and compares only its integer inputs.
"""

import math

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from functrans import lax

# Every remainder of every vector width, and sizes on each side of the compiler's thresholds.
EXTENTS = [1, 2, 3, 3, 4, 4, *range(5, 20), 23, 31, 32, 33, 47, 64, 70, 0]
FLOATS = ["float64", "float64", "float32"]
INTEGERS = ["int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "uint64"]
MAX_SIZE = 12_000


def fit(x, shape, dtype):
    """`x`, repeated or cut to `shape`."""
    size = math.prod(shape)
    if not x.size:
        return jnp.ones(shape, dtype)
    x = jnp.real(x) if np.dtype(dtype).kind != "c" else x
    if np.dtype(dtype).kind in "iu" and x.dtype.kind == "f":
        x = x.astype("int64")
    rows = jnp.broadcast_to(jnp.ravel(x), (-(-size // x.size), x.size))
    return jnp.ravel(rows)[:size].reshape(shape).astype(dtype)


def tame(x):
    return x if x.dtype.kind != "f" else jnp.clip(x, -9, 9)


def squash(x):
    return x / (1 + abs(x) ** 2) if x.dtype.kind in "fc" else x


NAMESPACE = {"ft": ft, "jnp": jnp, "lax": lax, "np": np, "fit": fit, "tame": tame, "squash": squash}


class Writer:
    """Adds one statement at a time, and runs it on sample values to learn its type."""

    def __init__(self, random, exact, samples, depth=0):
        self.random, self.exact, self.depth = random, exact, depth
        self.samples, self.lines = dict(samples), []
        self.bound = "tame" if exact else "squash"

    def pick(self, kinds="biufc", rank=0):
        names = [k for k, x in self.samples.items() if x.dtype.kind in kinds and x.ndim >= rank]
        if not names:
            raise LookupError
        name = names[max(self.random.randrange(len(names)), self.random.randrange(len(names)))]
        return name, self.samples[name]

    def comparable(self, rank=0):
        return self.pick("biuf" if self.exact else "biu", rank)

    def partner(self, shape, dtype=None):
        """An expression that broadcasts to `shape`."""
        kinds = "biufc" if self.exact or dtype is None or dtype.kind in "fc" else "biu"
        name, x = self.pick(kinds)
        if x.shape == shape and (dtype is None or dtype == x.dtype):
            return name
        if self.random.random() < 0.4:
            shape = tuple(n if self.random.random() < 0.5 else 1 for n in shape)
        return f"fit({name}, {shape}, '{dtype or x.dtype}')"

    def indices(self, shape, extent):
        return f"fit({self.pick('iu')[0]}, {shape}, 'int64') % {2 * extent} - {extent}"

    def axis(self, x):
        return self.random.randrange(x.ndim)

    def span(self, extent):
        start, stop = sorted(self.random.randint(0, extent) for _ in range(2))
        choices = [":", "1:", ":-1", "1:-1", "::-1", "::2", "-2::-3", f"{start}:{stop}"]
        return self.random.choice([*choices, str(start % extent)] if extent else choices)

    def index(self, x):
        entries = [self.span(n) for n in x.shape]
        shape = self.random.choice([(), (), (3,), (9,), (21,), (5, 2)])
        for axis in self.random.sample(range(x.ndim), self.random.randint(0, min(x.ndim, 2))):
            if x.shape[axis]:
                entries[axis] = self.indices(shape, x.shape[axis])
        return ", ".join(entries)

    def arithmetic(self):
        name, x = self.pick("iufc")
        other = self.partner(x.shape, self.random.choice([None, x.dtype]))
        return f"{self.bound}({name} {self.random.choice('+-*')} {other})"

    def unary(self):
        name, _ = self.pick("f" if self.exact else "fc")
        smooth = ["jnp.sin({})", "jnp.tanh({})", "jnp.exp(squash({}))", "jnp.log(2 + squash({}))"]
        exact = ["-{}", "abs({})", "{} * 2", "jnp.floor({} / 2)", "jnp.sign({})"]
        return self.random.choice(exact if self.exact else smooth).format(name)

    def integer(self):
        name, x = self.pick("iu")
        operator = self.random.choice(["//", "%", "&", "|", "^", "<<", ">>", "*"])
        return f"{name} {operator} {self.partner(x.shape, x.dtype)}"

    def choice(self):
        (name, x), (other, y) = self.pick(), self.comparable()
        test = f"fit({other}, {x.shape}, '{y.dtype}') {self.random.choice(['<', '>=', '=='])} 1"
        return self.random.choice([f"jnp.where({test}, {name}, {self.partner(x.shape)})", test])

    def cast(self):
        name, x = self.comparable()
        name = f"{name} % 5" if x.dtype.kind in "iu" else name
        return f"fit({name}, {x.shape}, '{self.random.choice([*FLOATS, *INTEGERS, 'bool'])}')"

    def reduce(self):
        function = self.random.choice(["sum", "sum", "sum", "max", "min", "argmax", "any"])
        name, x = self.pick(rank=1) if function == "sum" else self.comparable(1)
        axes = tuple(self.random.sample(range(x.ndim), self.random.randint(1, x.ndim)))
        axes = axes[0] if function == "argmax" else axes
        if function != "sum" and not x.size:
            raise LookupError
        return (
            f"{self.bound}(jnp.{function}({name}, {axes}, keepdims={self.random.random() < 0.3}))"
        )

    def rearrange(self):
        name, x = self.pick(rank=1)
        order = tuple(self.random.sample(range(x.ndim), x.ndim))
        return self.random.choice(
            [
                f"jnp.transpose({name}, {order})",
                f"jnp.reshape({name}, {tuple(x.shape[axis] for axis in order)})",
                f"jnp.ravel({name})",
                f"jnp.roll({name}, {self.random.choice([-2, -1, 1])}, {self.axis(x)})",
                f"jnp.broadcast_to({name}, {(self.random.choice(EXTENTS), *x.shape)})",
            ]
        )

    def join(self):
        name, x = self.pick(rank=1)
        other = f"fit({self.pick(x.dtype.kind)[0]}, {x.shape}, '{x.dtype}')"
        return (
            f"jnp.{self.random.choice(['stack', 'concatenate'])}([{name}, {other}], {self.axis(x)})"
        )

    def read(self):
        name, x = self.pick(rank=1)
        return f"{name}[{self.index(x)}]"

    def update(self):
        name, x = self.pick("iufc", rank=1)
        index, ordered = self.index(x), x.dtype.kind != "c" and self.exact
        method = self.random.choice(["set", "add", "add", *(["max"] * ordered)])
        values = self.partner(self.sample(f"{name}[{index}]").shape, x.dtype)
        updated = f"{name}.at[{index}].{method}({values})"
        test = f"fit({self.pick('iu')[0]}, (), 'int64') % 2 == 0"
        branches = f"lambda: {updated}, lambda: {name}"
        forms = [updated, f"jnp.where({test}, {name}, {updated})", f"lax.cond({test}, {branches})"]
        return f"{self.bound}({self.random.choices(forms, [3, 1, 1])[0]})"

    def contract(self):
        name, x = self.pick("ifc", rank=1)
        left = "abcdef"[: x.ndim]
        extents = {**dict(zip(left, x.shape)), "z": self.random.choice(EXTENTS)}
        right = self.random.sample(sorted(extents), self.random.randint(1, min(3, len(extents))))
        out = [k for k in extents if (k in left) != (k in right) or self.random.random() < 0.3]
        out = self.random.sample(out := [k for k in out if k in left or k in right], len(out))
        other = self.partner(tuple(extents[k] for k in right), x.dtype)
        return (
            f"{self.bound}(jnp.einsum('{left},{''.join(right)}->{''.join(out)}', {name}, {other}))"
        )

    def kernel(self):
        name, x = self.pick("f", rank=1)
        function = self.random.choice(["cumsum", "sort"] if self.exact else ["cumsum", "cumprod"])
        return f"{self.bound}(jnp.{function}({self.bound}({name}), {self.axis(x)}))"

    def function(self, like, **parameters):
        """Define a function whose result has the type of `like`, and return its name."""
        inner = Writer(self.random, self.exact, {**self.samples, **parameters}, self.depth + 1)
        for _ in range(self.random.randint(1, 3)):
            inner.add()
        name = f"f{len(self.lines)}_{self.depth}"
        result = inner.partner(like.shape, like.dtype)
        result = f"{self.bound}({next(iter(parameters))} + {result})"
        lines = [f"def {name}({', '.join(parameters)}):", *inner.lines, f"return {result}"]
        self.lines.append("\n".join(lines).replace("\n", "\n    "))
        return name

    def control(self):
        if self.depth > 1:
            raise LookupError
        (name, x), tag = self.pick("iufc"), f"{len(self.samples)}"
        carry, count = {f"c{tag}": x}, {f"i{tag}": jnp.asarray(1)}
        trips = f"fit({self.pick('iu')[0]}, (), 'int64') % 4"
        kind = self.random.choice(["scan", "swap", "fori", "cond", "checkpoint"])
        if kind == "cond":
            yes, no = self.function(x, **carry), self.function(x, **carry)
            return f"lax.cond({trips} > 1, {yes}, {no}, {name})"
        if kind == "checkpoint":
            return f"ft.checkpoint({self.function(x, **carry)})({name})"
        step, length = self.function(x, **carry, **count), self.random.choice([0, 1, 2, 3, 9])
        if kind == "fori":
            return f"lax.fori_loop(0, {trips}, lambda i, c: {step}(c, jnp.asarray(i)), {name})"
        rows = f"jnp.arange({length}), reverse={self.random.random() < 0.5}"
        if kind == "swap":
            body = f"lambda c, i: ((c[1], {step}(c[0], i)), None)"
            return f"lax.scan({body}, ({name}, {name} + {name}), {rows})[0][0]"
        return (
            f"lax.scan(lambda c, i: ({step}(c, i), c), {name}, {rows})[{self.random.randint(0, 1)}]"
        )

    def sample(self, expression):
        scope = {**NAMESPACE, **self.samples}
        exec("\n".join(line for line in self.lines if line.startswith("def ")), scope)
        with ft.disable_jit(), np.errstate(all="ignore"):
            return jnp.asarray(eval(expression, scope))

    def add(self):
        kinds = "arithmetic " * 3 + "reduce read update contract rearrange " * 2
        kinds += "unary integer choice cast join kernel control"
        for _ in range(20):
            try:
                expression = getattr(self, self.random.choice(kinds.split()))()
            except LookupError as error:
                if type(error) is not LookupError:
                    raise
                continue
            value = self.sample(expression)
            # Large integers would be rounded when they meet floats.
            if value.dtype.kind in "iu":
                expression, value = f"({expression}) % 11", jnp.asarray(value % 11)
            if value.size <= MAX_SIZE and value.ndim <= 4:
                name = f"v{len(self.samples)}"
                self.lines.append(f"{name} = jnp.asarray({expression})")
                self.samples[name] = value
                return


def random_program(random):
    """The source of a function `f`, its arguments, and whether it is exact."""
    exact, data = random.random() < 0.6, np.random.default_rng(random.randrange(2**16))
    extents = [random.choice(EXTENTS) for _ in range(3)]
    dtypes = [random.choice(FLOATS), random.choice(FLOATS + ["complex128"] * (not exact))]
    arguments = {}
    for position, dtype in enumerate([*dtypes, random.choice(INTEGERS)]):
        shape = random.sample(extents, random.choice([0, 1, 1, 2, 2, 2, 3]))
        shape = shape if math.prod(shape) <= MAX_SIZE else shape[:2]
        values = data.integers(-4, 5, shape) if exact or position == 2 else data.normal(size=shape)
        values = values + 1j * data.normal(size=shape) if dtype == "complex128" else values
        arguments[f"v{position}"] = np.asarray(abs(values) if dtype[0] == "u" else values, dtype)
    writer = Writer(random, exact, {name: jnp.asarray(x) for name, x in arguments.items()})
    for _ in range(random.randint(1, 9)):
        writer.add()
    results = dict.fromkeys([[*writer.samples][-1], writer.pick()[0], writer.pick()[0]])
    start = "v0, v1, v2 = map(jnp.asarray, (v0, v1, v2))"
    lines = ["def f(v0, v1, v2):", start, *writer.lines, f"return [{', '.join(results)}]"]
    return "\n".join(lines).replace("\n", "\n    "), list(arguments.values()), exact
