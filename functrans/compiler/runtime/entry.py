"""The IR of the call entry: one `METH_FASTCALL` function that every compiled program shares.

Its `self` is a `bytes` object that holds a `Header`, then a `Record` for each argument and each
result, then the addresses of the constants. It returns NotImplemented for arguments that are
not exactly what the program takes, and Python then converts them or compiles again.
"""

from __future__ import annotations

from typing import NamedTuple

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.runtime import arenas
from functrans.compiler.runtime.interpreter import call_function


class Header(NamedTuple):
    run: int
    arguments: int
    constants: int
    results: int
    arena_bytes: int
    releases_gil: bool
    #: Whether to return the one result itself, not a list.
    single: bool
    #: A Python function of a status and its detail, which raises.
    fail: int
    array_class: int
    ndarray_class: int
    not_implemented: int


class Record(NamedTuple):
    #: For a Python number, its class and its place in `NUMBERS`. For an array, zeros.
    number_class: int
    number_kind: int
    dtype: int
    ndim: int
    shape: int


NUMBERS = (float, int, bool, complex)
#: The status for an arena that cannot be had, whose detail is its size. No program fails with it.
NO_ARENA = 0

# Offsets in NumPy's PyArrayObject_fields, and its flags, from the public header ndarraytypes.h.
_HEAD = object.__basicsize__
_TYPE, _DATA, _NDIM, _SHAPE, _DTYPE, _FLAGS = (_HEAD + 8 * word for word in (-1, 0, 1, 2, 5, 6))
_CONTIGUOUS_AND_ALIGNED, _WRITEABLE = 0x101, 0x400
_POINTERS = {"run", "fail", "number_class", "dtype", "shape", *Header._fields[-3:]}


def _field(f: Function, pointer: str, offset: int, type_: str = "ptr") -> str:
    return f.let(f"load {type_}, ptr {f.offset(pointer, offset)}")


def _read(f: Function, pointer: str, fields: tuple[str, ...]) -> dict[str, str]:
    return {
        name: _field(f, pointer, 8 * word, "ptr" if name in _POINTERS else "i64")
        for word, name in enumerate(fields)
    }


class _Entry:
    def __init__(self, module: Module) -> None:
        self.f = f = Function(module)
        table = f.offset("%self", bytes.__basicsize__ - 1)
        self.header = _read(f, table, Header._fields)
        self.records = f.offset(table, 8 * len(Header._fields))
        self.inputs = f.let("add i64 {arguments}, {constants}".format(**self.header))
        self.arrays = f.let(f"add i64 {self.inputs}, {self.header['results']}")
        self.words = f.let(f"alloca ptr, i64 {f.let(f'add i64 {self.arrays}, 2')}")
        self.numbers = f.let(f"alloca [2 x i64], i64 {self.header['arguments']}, align 16")

    def python(self, name: str, returns: str, *args: str) -> str:
        return self.f.call(f"python:{name}", returns, *args)

    def record(self, number: str) -> str:
        return self.f.offset(self.records, number, f"[{len(Record._fields)} x i64]")

    def set_word(self, position: str, pointer: str) -> None:
        self.f.do(f"store ptr {pointer}, ptr {self.f.offset(self.words, position, 'ptr')}")

    def decline_if(self, comparison: str) -> None:
        with self.f.when(self.f.let(comparison)):
            self.python("Py_IncRef", "void", f"ptr {self.header['not_implemented']}")
            self.f.leave(f"ptr {self.header['not_implemented']}")

    def take_arguments(self) -> None:
        f = self.f
        self.decline_if(f"icmp ne i64 %count, {self.header['arguments']}")
        with f.when(f.let("icmp sgt i64 %count, 0")), f.count(0, "%count") as position:
            record = _read(f, self.record(position), Record._fields)
            argument = f.let(f"load ptr, ptr {f.offset('%arguments', position, 'ptr')}")
            class_ = _field(f, argument, _TYPE)
            with f.when(f.let(f"icmp eq ptr {record['number_class']}, null")):
                self.check_array(argument, class_, record)
                self.set_word(position, _field(f, argument, _DATA))
            with f.when(f.let(f"icmp ne ptr {record['number_class']}, null")):
                self.decline_if(f"icmp ne ptr {class_}, {record['number_class']}")
                slot = f.offset(self.numbers, position, "[2 x i64]")
                self.unbox(f"ptr {argument}", record["number_kind"], slot)
                self.set_word(position, slot)

    def check_array(self, array: str, class_: str, record: dict[str, str]) -> None:
        f = self.f
        a, b = (f.let(f"icmp ne ptr {class_}, {self.header[k]}") for k in Header._fields[-3:-1])
        self.decline_if(f"and i1 {a}, {b}")
        self.decline_if(f"icmp ne ptr {_field(f, array, _DTYPE)}, {record['dtype']}")
        layout = f.let(f"and i32 {_field(f, array, _FLAGS, 'i32')}, {_CONTIGUOUS_AND_ALIGNED}")
        self.decline_if(f"icmp ne i32 {layout}, {_CONTIGUOUS_AND_ALIGNED}")
        ndim = f.let(f"sext i32 {_field(f, array, _NDIM, 'i32')} to i64")
        self.decline_if(f"icmp ne i64 {ndim}, {record['ndim']}")
        with f.when(f.let(f"icmp sgt i64 {ndim}, 0")), f.count(0, ndim) as axis:
            shapes = (_field(f, array, _SHAPE), record["shape"])
            a, b = (f.let(f"load i64, ptr {f.offset(shape, axis, 'i64')}") for shape in shapes)
            self.decline_if(f"icmp ne i64 {a}, {b}")

    def unbox(self, number: str, kind: str, slot: str) -> None:
        f = self.f
        is_a = {c: f.let(f"icmp eq i64 {kind}, {k}") for k, c in enumerate(NUMBERS)}
        with f.when(is_a[float]):
            f.do(f"store double {self.python('PyFloat_AsDouble', 'double', number)}, ptr {slot}")
        with f.when(is_a[int]):
            overflow = f.slot("i32")
            value = self.python("PyLong_AsLongLongAndOverflow", "i64", number, f"ptr {overflow}")
            self.decline_if(f"icmp ne i32 {_field(f, overflow, 0, 'i32')}, 0")
            f.do(f"store i64 {value}, ptr {slot}")
        with f.when(is_a[bool]):
            truth = self.python("PyObject_IsTrue", "i32", number)
            f.do(f"store i8 {f.let(f'trunc i32 {truth} to i8')}, ptr {slot}")
        with f.when(is_a[complex]):
            for offset, part in ((0, "Real"), (8, "Imag")):
                value = self.python(f"PyComplex_{part}AsDouble", "double", number)
                f.do(f"store double {value}, ptr {f.offset(slot, offset)}")

    def take_constants(self) -> None:
        f, header = self.f, self.header
        source = self.record(f.let("add i64 {arguments}, {results}".format(**header)))
        size = f.let(f"mul i64 {header['constants']}, 8")
        target = f.offset(self.words, header["arguments"], "ptr")
        f.copy(source, target, size)

    def abandon(self, results: str) -> None:
        self.python("Py_DecRef", "void", f"ptr {results}")
        self.f.leave("ptr null")

    def make_results(self) -> str:
        """A list of new arrays, or the `single` one."""
        f, count = self.f, self.header["results"]
        slot, is_list = f.variable("ptr", "null"), f.let(f"icmp eq i64 {self.header['single']}, 0")
        with f.when(is_list):
            results = self.python("PyList_New", "ptr", f"i64 {count}")
            with f.when(f.let(f"icmp eq ptr {results}, null")):
                f.leave("ptr null")
            f.do(f"store ptr {results}, ptr {slot}")
        results = _field(f, slot, 0)
        with f.when(f.let(f"icmp sgt i64 {count}, 0")), f.count(0, count) as position:
            record = _read(f, self.record(f.let(f"add i64 {position}, %count")), Record._fields)
            self.python("Py_IncRef", "void", f"ptr {record['dtype']}")
            ndim = f.let(f"trunc i64 {record['ndim']} to i32")
            like = (f"ptr {self.header['array_class']}", f"ptr {record['dtype']}", f"i32 {ndim}")
            rest = (f"ptr {record['shape']}", "ptr null", "ptr null", "i32 0", "ptr null")
            array = f.call("numpy:PyArray_NewFromDescr", "ptr", *like, *rest)
            with f.when(f.let(f"icmp eq ptr {array}, null")):
                self.abandon(results)
            flags = f.let(f"and i32 {_field(f, array, _FLAGS, 'i32')}, {~_WRITEABLE}")
            f.do(f"store i32 {flags}, ptr {f.offset(array, _FLAGS)}")
            with f.either(is_list) as otherwise:
                item = f"i64 {position}", f"ptr {array}"
                self.python("PyList_SetItem", "i32", f"ptr {results}", *item)
                otherwise()
                f.do(f"store ptr {array}, ptr {slot}")
            self.set_word(f.let(f"add i64 {self.inputs}, {position}"), _field(f, array, _DATA))
        return _field(f, slot, 0)

    def take_arena(self, results: str) -> str:
        def out_of_memory() -> None:
            call_function(self.f, self.header["fail"], str(NO_ARENA), self.header["arena_bytes"])
            self.abandon(results)

        memory, start = arenas.take(self.f, self.header["arena_bytes"], out_of_memory)
        self.set_word(self.arrays, start)
        return memory

    def run(self) -> str:
        f = self.f
        state, releases = f.slot("ptr"), f.let(f"icmp ne i64 {self.header['releases_gil']}, 0")
        with f.when(releases):
            f.do(f"store ptr {self.python('PyEval_SaveThread', 'ptr')}, ptr {state}")
        status = f.let(f"call i32 @invoke(ptr {self.header['run']}, ptr {self.words})")
        with f.when(releases):
            self.python("PyEval_RestoreThread", "void", f"ptr {_field(f, state, 0)}")
        return status

    def finish(self, status: str, results: str) -> None:
        f = self.f
        with f.when(f.let(f"icmp sgt i32 {status}, 0")):
            detail = _field(f, f.offset(self.words, self.arrays, "ptr"), 8, "i64")
            call_function(f, self.header["fail"], f.let(f"zext i32 {status} to i64"), detail)
        with f.when(f.let(f"icmp ne i32 {status}, 0")):
            self.abandon(results)
        f.do(f"ret ptr {results}")


def define_entry(module: Module) -> None:
    """Export `enter`."""
    arenas.define_kept(module)
    entry = _Entry(module)
    entry.take_arguments()
    entry.take_constants()
    results = entry.make_results()
    arena = entry.take_arena(results)
    status = entry.run()
    arenas.give_back(entry.f, arena)
    entry.finish(status, results)
    module.export("enter", entry.f, "ptr", "ptr %self, ptr %arguments, i64 %count")
