"""Random programs on many rows of small vectors, which are tiled and stored by components.

Their values are integers, so they must equal NumPy's exactly.
"""

from contextlib import ExitStack

import numpy as np

import functrans as ft
import functrans.numpy as jnp
from tests.fuzz.oracle import against_guard_page, unusual_strategies

#: Each gives an array like `{a}` and `{b}`, of shape (rows, m, c). `w` is (5, m, c).
STEPS = [
    "({a} * {b} + {a}) * {b} - {a} * {a} + 3 * {b}",
    "({a} * {b} - {b}) * table[rows] + 1",
    "{a} * {b}[..., ::-1] + {a}[..., :1]",
    "xp.stack([{a}[..., k - 1] * {b}[..., k] + {a}[..., 0] for k in range(c)], -1)",
    "{a} * xp.cumsum({a}[..., :1] * {b}[..., 1:2] * np.arange(6), -1).sum(-1)[..., None]",
    "({a}[:, None] * w + {b}[:, None]).sum(1)",
    "{a} - {b}.sum(1, keepdims=True)",
    "{a} - {b}[..., 1].sum()",
    "xp.pad({a}, [(1, 0), (0, 0), (0, 0)])[:-1] + {b}",
    "xp.pad({a} * {b}, [(0, 0), (0, 2), (0, 0)])[:, 2:] + {b}",
    "xp.roll({a}, 1, 1) * {b}",
    "{a}[rows % len({a})] + {b}",
]
#: A total over all rows ends the tiles, and the components are read after it.
RESULTS = ["{a}", "{a}[..., 0] * {b}[..., -1]", "({a}[..., 0] - {a}[..., -1]) * {b}[..., 0].sum()"]


def random_source(random):
    names, lines = ["x", "y"], []
    for number in range(random.randint(2, 5)):
        step = random.choice(STEPS).format(a=names[-1], b=random.choice(names))
        names.append(f"v{number}")
        lines.append(f"{names[-1]} = {step}")
    results = (random.choice(RESULTS).format(a=a, b=names[-1]) for a in random.sample(names[2:], 2))
    lines = ["c = x.shape[-1]", *lines, f"return {', '.join(results)}"]
    return "\n    ".join(["def f(xp, x, y, w, table, rows):", *lines])


def check_one(random, report=lambda text: None):
    source, numbers = random_source(random), np.random.default_rng(random.randrange(2**16))
    count, row = random.choice([12, 36, 64]), (random.choice([1, 5, 9, 17]), random.randint(2, 4))
    arguments = [numbers.integers(-2, 3, (length, *row)) for length in (count, count, 5, 11)]
    arguments.append(numbers.integers(11, size=count))
    report(f"{source}\n# on {count} rows of {row}")
    exec(source, scope := {"np": np})
    with ExitStack() as stack:
        for patch in unusual_strategies(random):
            stack.enter_context(patch)
        guarded = [against_guard_page(x, random.random() < 0.7) for x in arguments]
        results = ft.jit(lambda *xs: scope["f"](jnp, *xs))(*guarded)
    for found, expected in zip(results, scope["f"](np, *arguments), strict=True):
        np.testing.assert_array_equal(found, expected)
