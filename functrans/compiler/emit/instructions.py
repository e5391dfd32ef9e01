"""Turns scalar expressions into LLVM instructions of any vector width."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from functrans.compiler.emit.ir import Function, Module, Reg, literal, type_name
from functrans.compiler.emit.maths import FUNCTIONS
from functrans.lowering.scalar import BOOL, Expr, in_order, part_dtype

# By kind of dtype. On booleans NumPy's add is "or", and its multiply is "and".
_BINARY = {
    "add": {"f": "fadd", "i": "add", "u": "add", "b": "or"},
    "sub": {"f": "fsub", "i": "sub", "u": "sub"},
    "mul": {"f": "fmul", "i": "mul", "u": "mul", "b": "and"},
    "div": {"f": "fdiv", "i": "sdiv", "u": "udiv"},
    "rem": {"i": "srem", "u": "urem"},
    "and": dict.fromkeys("iub", "and"),
    "or": dict.fromkeys("iub", "or"),
    "xor": dict.fromkeys("iub", "xor"),
    "shl": dict.fromkeys("iu", "shl"),
    "shr": {"i": "ashr", "u": "lshr"},
}
_COMPARISONS = {
    "lt": {"f": "fcmp olt", "i": "icmp slt", "u": "icmp ult", "b": "icmp ult"},
    "le": {"f": "fcmp ole", "i": "icmp sle", "u": "icmp ule", "b": "icmp ule"},
    "eq": {"f": "fcmp oeq", **dict.fromkeys("iub", "icmp eq")},
    "ne": {"f": "fcmp une", **dict.fromkeys("iub", "icmp ne")},
}
_INTRINSICS = {"sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma", "fmuladd", "ctpop"}


def operate(f: Function, op: str, *args: Reg) -> Reg:
    """One operation on registers. Scalars among vectors are spread over the lanes."""
    lanes = max(x.lanes for x in args)
    if op == "select" and args[0].lanes == 1:
        args = (args[0], f.splat(args[1], lanes), f.splat(args[2], lanes))
    elif lanes > 1:
        args = tuple(f.splat(x, lanes) for x in args)
    x, y = args[0], args[-1]
    kind = y.dtype.kind
    if op in _BINARY:
        return Reg(f.pure(f"{_BINARY[op][kind]} {x}, {y.name}"), x.dtype, lanes)
    if op in _COMPARISONS:
        return Reg(f.pure(f"{_COMPARISONS[op][kind]} {x}, {y.name}"), BOOL, lanes)
    if op in _INTRINSICS:
        return f.intrinsic(op, *args)
    match op, kind:
        case "select", _:
            return Reg(f.pure(f"select {x}, {args[1]}, {y}"), y.dtype, lanes)
        case "neg", "f":
            return Reg(f.pure(f"fneg {x}"), x.dtype, lanes)
        case "neg", _:
            return operate(f, "sub", literal(0, x.dtype), x)
        case "not", _:
            return operate(f, "xor", x, literal(-1, x.dtype))
        case "abs", "f":
            return f.intrinsic("fabs", x)
        case "abs", "u" | "b":
            return x
        case "abs" | "ctlz", _:
            return f.intrinsic(op, x, literal(False, BOOL))
        case "min" | "max", "f":
            beats = operate(f, "lt", x, y) if op == "min" else operate(f, "lt", y, x)
            is_nan = operate(f, "ne", x, x)
            return operate(f, "select", is_nan, x, operate(f, "select", beats, x, y))
        case "min" | "max", _:
            return f.intrinsic(("s" if kind == "i" else "u") + op, x, y)
    raise NotImplementedError(f"no instruction for {op} on {y.dtype}")


def cast(f: Function, x: Reg, dtype: np.dtype) -> Reg:
    def by(instruction: str, x: Reg, dtype: np.dtype) -> Reg:
        return Reg(f.pure(f"{instruction} {x} to {type_name(dtype, x.lanes)}"), dtype, x.lanes)

    if type_name(x.dtype) == type_name(dtype):
        return x._replace(dtype=dtype)
    grows = dtype.itemsize > x.dtype.itemsize or x.dtype == BOOL
    signed = x.dtype.kind == "i"
    match x.dtype.kind == "f", dtype.kind == "f":
        case True, True:
            return by("fpext" if grows else "fptrunc", x, dtype)
        case False, True:
            return by("sitofp" if signed else "uitofp", x, dtype)
        case False, False:
            return by(("sext" if signed else "zext") if grows else "trunc", x, dtype)
    # As in C, go through a wide signed integer and wrap. Out of its range LLVM's result is
    # poison, which `freeze` turns into the arbitrary number that NumPy gives.
    wide = np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
    whole = cast(f, by("fptosi", x, wide), dtype)
    if dtype == np.uint64:
        negative = operate(f, "lt", x, literal(0, x.dtype))
        whole = operate(f, "select", negative, whole, by("fptoui", x, dtype))
    return whole._replace(name=f.pure(f"freeze {whole}"))


def load(f: Function, pointer: str, dtype: np.dtype, lanes: int = 1) -> Reg:
    """Read adjacent elements. In memory a boolean is a byte, and any but zero is true."""
    if dtype == BOOL:
        byte = load(f, pointer, np.dtype(np.uint8), lanes)
        return operate(f, "ne", byte, literal(0, byte.dtype))
    instruction = f"load {type_name(dtype, lanes)}, ptr {pointer}, align {dtype.itemsize}"
    return Reg(f.let(instruction), dtype, lanes)


def store(f: Function, pointer: str, x: Reg) -> None:
    if x.dtype == BOOL:
        x = cast(f, x, np.dtype(np.uint8))
    f.do(f"store {x}, ptr {pointer}, align {x.dtype.itemsize}")


def call_loop(f: Function, path: str, types: str, *arrays: Sequence[str]) -> None:
    """Call a ufunc's inner loop with its arrays of pointers, dimensions and steps."""
    tables = []
    for type_, entries in zip(("ptr", "i64", "i64"), arrays, strict=True):
        tables.append(table := f.slot(f"[{len(entries)} x {type_}]"))
        for position, entry in enumerate(entries):
            f.do(f"store {type_} {entry}, ptr {f.offset(table, position, type_)}")
    data = f.let(f"load ptr, ptr {f.module.address(f'ufunc_data:{path}:{types}')}")
    f.call(f"ufunc:{path}:{types}", "void", *(f"ptr {p}" for p in (*tables, data)))


def _call_ufunc(f: Function, path: str, types: str, args: Sequence[Reg]) -> list[Reg]:
    lanes = max(x.lanes for x in args)
    dtypes = [np.dtype(char) for char in types]
    slots = [f.slot(f"[{lanes * dtype.itemsize} x i8]", 16) for dtype in dtypes]
    pending = (f.splat(x, lanes) for x in args)
    for slot, dtype in zip(slots, dtypes[:-1]):
        x = next(pending)
        if dtype.kind == "c":
            x = f.shuffle(x, next(pending), [p // 2 + p % 2 * lanes for p in range(2 * lanes)])
        store(f, slot, x)
    call_loop(f, path, types, slots, [str(lanes)], [str(dtype.itemsize) for dtype in dtypes])
    count = 2 if dtypes[-1].kind == "c" else 1
    result = load(f, slots[-1], part_dtype(dtypes[-1]), count * lanes)
    return [f.shuffle(result, result, range(p, count * lanes, count)) for p in range(count)]


def _unless_rare(f: Function, info: tuple[str, str], usual: Reg, rare: Reg, *args: Reg) -> Reg:
    slot = f.slot(usual.type, 64)
    f.do(f"store {usual}, ptr {slot}")
    anywhere = rare.name
    if rare.lanes > 1:
        bits = f.pure(f"bitcast {rare} to i{rare.lanes}")
        anywhere = f.pure(f"icmp ne i{rare.lanes} {bits}, 0")
    with f.when(anywhere, rarely=True):
        (exact,) = _call_ufunc(f, *info, args)
        f.do(f"store {operate(f, 'select', rare, exact, usual)}, ptr {slot}")
    return usual._replace(name=f.let(f"load {usual.type}, ptr {slot}"))


def _inline_maths(f: Function, name: str, args: Sequence[Reg]) -> Reg:
    values = {Expr("argument", (), x.dtype): x for x in args}
    result = FUNCTIONS[name](*values)
    for node in in_order([result]):
        if node not in values:
            values[node] = evaluate(f, node, [values[arg] for arg in node.args])
    return values[result]


def maths_function(module: Module, name: str, dtype: np.dtype, arity: int, lanes: int) -> str:
    """Define a maths function on vectors of `lanes`, and return its name."""
    key = (name, dtype, lanes)
    if key not in module.shared:
        f = Function(module)
        parameters = [Reg(f"%x{position}", dtype, lanes) for position in range(arity)]
        result = _inline_maths(f, name, parameters)
        f.do(f"ret {result}")
        module.shared[key] = module.define(name, f, result.type, ", ".join(map(format, parameters)))
    return module.shared[key]


def _call_maths(f: Function, name: str, args: Sequence[Reg], full_lanes: int) -> Reg:
    lanes, dtype = max(x.lanes for x in args), args[0].dtype
    width, one = 1 if lanes == 1 else max(lanes, full_lanes), literal(1, dtype)
    operands = ", ".join(format(f.resize(f.splat(x, lanes), width, one)) for x in args)
    callee = maths_function(f.module, name, dtype, len(args), width)
    result = Reg(f.pure(f"call {type_name(dtype, width)} {callee}({operands})"), dtype, width)
    return f.resize(result, lanes, one)


def evaluate(f: Function, node: Expr, args: Sequence[Any], shared_lanes: int = 0) -> Any:
    """Emit `node`, given the registers of its operands.

    Maths functions are inlined, which runs fastest. With `shared_lanes` they are calls to one
    copy of that width, which compiles fastest.
    """
    match node.op:
        case "const":
            return literal(node.info, node.dtype)
        case "in_range":
            return args[0]
        case "cast":
            return cast(f, args[0], node.dtype)
        case "bitcast":
            (x,) = args
            name = f.pure(f"bitcast {x} to {type_name(node.dtype, x.lanes)}")
            return Reg(name, node.dtype, x.lanes)
        case "maths" if shared_lanes:
            return _call_maths(f, node.info, args, shared_lanes)
        case "maths":
            return _inline_maths(f, node.info, args)
        case "ufunc":
            return _call_ufunc(f, node.info[0], node.info[1], args)
        case "part":
            return args[0][node.info]
        case "rare":
            return _unless_rare(f, node.info, *args)
    return operate(f, node.op, *args)


def define_map(module: Module, name: str, dtype: np.dtype, arity: int, lanes: int) -> None:
    """Export `void map_NAME(inputs..., output, i64 count)`: a maths function over whole arrays."""
    f = Function(module)
    pointers = [f"%p{position}" for position in range(arity + 1)]
    whole = f.let(f"sub i64 %count, {f.let(f'urem i64 %count, {lanes}')}")
    for start, stop, width in (("0", whole, lanes), (whole, "%count", 1)):
        with f.when(f.let(f"icmp slt i64 {start}, {stop}")), f.count(start, stop, width) as i:
            *inputs, output = (f.offset(pointer, i, type_name(dtype)) for pointer in pointers)
            store(f, output, _inline_maths(f, name, [load(f, p, dtype, width) for p in inputs]))
    f.do("ret void")
    module.export(f"map_{name}", f, "void", "".join(f"ptr {p}, " for p in pointers) + "i64 %count")
