"""Inner loops, called as those of NumPy's and SciPy's ufuncs are, that need only C's libm.

Compiled code calls these for the rare arguments of its own functions, such as a huge angle, and for
the few functions that it lacks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from functrans.compiler.emit.instructions import cast, load, maths_function, operate, store
from functrans.compiler.emit.ir import Function, Reg, literal, type_name
from functrans.lowering.scalar import INDEX, part_dtype

#: From the parts of one element of each operand, those of the result.
Formula: TypeAlias = Callable[..., list[Reg]]

_DOUBLE, _INT = np.dtype(np.float64), np.dtype(np.int32)
_number = partial(literal, dtype=_DOUBLE)


def _call(f: Function, name: str, x: Reg, *others: Reg | str) -> Reg:
    suffix = "f" * (x.dtype.itemsize == 4)
    return x._replace(name=f.call(name + suffix, x.type, *map(format, (x, *others))))


def _real(name: str) -> Formula:
    return lambda f, *xs: [_call(f, name, *xs)]


def _ldexp(f: Function, x: Reg, n: Reg) -> list[Reg]:
    n = operate(f, "min", operate(f, "max", n, literal(-(2**30))), literal(2**30))
    return [_call(f, "ldexp", x, cast(f, n, _INT))]


def _spacing(f: Function, x: Reg) -> list[Reg]:
    down, up = (literal(limit, x.dtype) for limit in (-math.inf, math.inf))
    away = operate(f, "select", operate(f, "lt", x, literal(0, x.dtype)), down, up)
    return [operate(f, "sub", _call(f, "nextafter", x, away), x)]


def _gammaln(f: Function, x: Reg) -> list[Reg]:
    # Plain lgamma would leave the sign in a global variable. SciPy's is -inf at -inf.
    value = f.call("lgamma_r", "double", format(cast(f, x, _DOUBLE)), f"ptr {f.slot('i32')}")
    is_lowest = operate(f, "eq", x, literal(-math.inf, x.dtype))
    return [operate(f, "select", is_lowest, x, cast(f, Reg(value, _DOUBLE), x.dtype))]


def _digamma(f: Function, x: Reg) -> list[Reg]:
    """For x up to 0, which is reflected to where the compiler's own formula holds."""
    wide, pi = cast(f, x, _DOUBLE), _number(math.pi)
    positive = maths_function(f.module, "digamma", _DOUBLE, 1, 1)
    mirrored = Reg(f.let(f"call double {positive}({operate(f, 'sub', _number(1), wide)})"), _DOUBLE)
    part = operate(f, "sub", wide, operate(f, "rint", wide))
    pole = operate(f, "div", pi, _call(f, "tan", operate(f, "mul", pi, part)))
    # SciPy's is infinite at 0, and NaN at the other poles.
    at_pole = operate(f, "div", _number(-1), wide)
    at_pole = operate(f, "select", operate(f, "eq", wide, _number(0)), at_pole, _number(math.nan))
    usual = operate(f, "sub", mirrored, pole)
    return [operate(f, "select", operate(f, "eq", part, _number(0)), at_pole, usual)]


def _magnitude(f: Function, n: Reg) -> Reg:
    return operate(f, "abs", n)._replace(dtype=np.dtype(f"u{n.dtype.itemsize}"))


def _gcd(f: Function, *operands: Reg) -> list[Reg]:
    a, b = (_magnitude(f, n) for n in operands)
    slots = f.variable(a.type, a.name), f.variable(b.type, b.name)
    with f.forever() as done:
        a, b = (load(f, slot, a.dtype) for slot in slots)
        f.leave_unless(operate(f, "ne", b, literal(0, b.dtype)).name, done)
        store(f, slots[0], b)
        store(f, slots[1], operate(f, "rem", a, b))
    return [load(f, slots[0], a.dtype)]


def _lcm(f: Function, a: Reg, b: Reg) -> list[Reg]:
    (common,) = _gcd(f, a, b)
    rest = operate(f, "div", _magnitude(f, a), operate(f, "max", common, literal(1, common.dtype)))
    return [operate(f, "mul", rest, _magnitude(f, b))]


def _complex(name: str) -> Formula:
    """On x86-64 and AArch64, a double complex number travels as two doubles."""

    def formula(f: Function, *parts: Reg) -> list[Reg]:
        pair = f.call(name, "{double,double}", *map(format, parts))
        return [Reg(f.let(f"extractvalue {{double,double}} {pair}, {k}"), _DOUBLE) for k in (0, 1)]

    return formula


def _scaled(f: Function, parts: Sequence[Reg], factor: float) -> list[Reg]:
    return [operate(f, "mul", x, _number(factor)) for x in parts]


def _complex_expm1(f: Function, x: Reg, y: Reg) -> list[Reg]:
    times = partial(operate, f, "mul")
    half = _call(f, "sin", times(y, _number(0.5)))
    rise, fall = times(_call(f, "expm1", x), _call(f, "cos", y)), times(half, half)
    imag = times(_call(f, "exp", x), _call(f, "sin", y))
    return [operate(f, "sub", rise, times(fall, _number(2))), imag]


def _complex_power(f: Function, *parts: Reg) -> list[Reg]:
    """C leaves a base of 0 open. In NumPy, 0**0 is 1, and other powers of 0 are 0 or NaN."""
    zero, select = _number(0), partial(operate, f, "select")
    no_base, no_exponent = (
        operate(f, "and", *(operate(f, "eq", x, zero) for x in z)) for z in (parts[:2], parts[2:])
    )
    of_zero = select(operate(f, "lt", zero, parts[2]), zero, _number(math.nan))
    usual = (select(no_base, of_zero, x) for x in _complex("cpow")(f, *parts))
    return [select(no_exponent, _number(one), x) for one, x in zip((1, 0), usual)]


_clog = _complex("clog")
_REAL: dict[str, Formula] = {
    **{name: _real(name) for name in ("sin", "cos", "tan", "fmod", "nextafter")},
    "ldexp": _ldexp,
    "spacing": _spacing,
    "gcd": _gcd,
    "lcm": _lcm,
}
_SCIPYS: dict[str, Formula] = {"gammaln": _gammaln, "psi": _digamma}
_COMPLEX: dict[str, Formula] = {
    **{name: _complex(f"c{name}") for name in "exp log sqrt sin cos tan sinh cosh tanh".split()},
    **{f"arc{name}": _complex(f"ca{name}") for name in "sin cos tan sinh cosh tanh".split()},
    "exp2": lambda f, *z: _complex("cexp")(f, *_scaled(f, z, math.log(2))),
    "expm1": _complex_expm1,
    "log2": lambda f, *z: _scaled(f, _clog(f, *z), math.log2(math.e)),
    "log10": lambda f, *z: _scaled(f, _clog(f, *z), math.log10(math.e)),
    "log1p": lambda f, *z: _clog(f, operate(f, "add", z[0], _number(1)), z[1]),
    "power": _complex_power,
}


def _formula(path: str, types: str) -> Formula | None:
    module, _, name = path.rpartition(".")
    if module != "numpy":
        return _SCIPYS.get(name) if types[0] in "fd" else None
    return (_COMPLEX if types[0] in "FD" else _REAL).get(name)


def has(path: str, types: str) -> bool:
    return _formula(path, types) is not None


def write_loop(f: Function, path: str, types: str) -> str:
    """Write the body of a loop that is never empty, and return its parameters."""
    formula = _formula(path, types)
    assert formula
    with f.count(0, load(f, "%counts", INDEX).name) as element:
        places = []
        for position, dtype in enumerate(map(np.dtype, types)):
            start = f.let(f"load ptr, ptr {f.offset('%arrays', position, 'ptr')}")
            step = load(f, f.offset("%steps", position, "i64"), INDEX)
            first, part = f.offset(start, f.let(f"mul {step}, {element}")), part_dtype(dtype)
            count = dtype.itemsize // part.itemsize
            places.append([(f.offset(first, k, type_name(part)), part) for k in range(count)])
        operands = [load(f, *place) for operand in places[:-1] for place in operand]
        if types[0] == "F":
            operands = [cast(f, x, _DOUBLE) for x in operands]
        for (pointer, part), x in zip(places[-1], formula(f, *operands), strict=True):
            store(f, pointer, cast(f, x, part))
    f.do("ret void")
    return "ptr %arrays, ptr %counts, ptr %steps, ptr %data"
