"""A loaded program as a call that XLA can make: one FFI handler, with a table for each program.

The call's only attribute is the address of the table, which is a `_Table` and then the addresses of
the constants. Operands and results past the table's counts are XLA's tokens, and are left alone.
"""

from __future__ import annotations

import ctypes
import traceback
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.emit.routines import Failure, Listing
from functrans.compiler.runtime import arenas, native
from functrans.compiler.runtime.cache import kernel_folder
from functrans.compiler.runtime.interpreter import call_function, fetch_exception, holding_gil
from functrans.compiler.runtime.xla_header import Header
from functrans.compiler.schedule.steps import Block


class _Table(NamedTuple):
    run: int
    #: The Python function `_explain`.
    explain: int
    arguments: int
    constants: int
    results: int
    arena_bytes: int


# The words in which the handler describes a failure. The first three are Python's exception.
_DETAIL, _WAS_INTERRUPTED, _FAILURE_WORDS = 3, 4, 5
_restore = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 3)(("PyErr_Restore", ctypes.pythonapi))


def _explain(failures: Sequence[Failure], status: int, address: int) -> bytes:
    """XLA's errors are text. Libraries look in it for the traceback of their own callbacks."""
    words = (ctypes.c_int64 * _FAILURE_WORDS).from_address(address)
    try:
        _restore(*words[:_DETAIL])
        raise failures[status - 1].exception(words[_DETAIL])
    except BaseException as error:
        words[_WAS_INTERRUPTED] = isinstance(error, KeyboardInterrupt)
        text = "".join(traceback.format_exception(error)).rstrip()
        return f"CpuCallback error calling callback: {text}".encode(errors="replace")


class Call:
    """Owns all that a program needs. `consts` are the last inputs of `block`."""

    def __init__(
        self, library: native.Library, listing: Listing, block: Block, consts: Sequence[np.ndarray]
    ) -> None:
        explain = partial(_explain, listing.failures)
        counts = len(block.inputs) - len(consts), len(consts), len(block.outputs)
        table = _Table(library["run"], id(explain), *counts, block.arena_bytes)
        self._words = np.array([*table, *(const.ctypes.data for const in consts)], np.uint64)
        self._owned = library, listing.linked, consts, explain

    def table(self) -> np.uint64:
        return np.uint64(self._words.ctypes.data)


class _Handler:
    def __init__(self, module: Module, header: Header) -> None:
        self.f, self.header = Function(module), header

    def get(self, pointer: str, path: str, type_: str = "ptr") -> str:
        return self.f.let(f"load {type_}, ptr {self.f.offset(pointer, self.header.offset(path))}")

    def set(self, pointer: str, path: str, value: str) -> None:
        self.f.do(f"store {value}, ptr {self.f.offset(pointer, self.header.offset(path))}")

    def answer_for_metadata(self) -> None:
        """XLA calls a handler once just to ask which version of the interface it speaks."""
        f, constant = self.f, self.header.constant
        extension = self.get("%frame", "CallFrame.extension_start")
        with f.when(f.let(f"icmp ne ptr {extension}, null"), rarely=True):
            kind = self.get(extension, "Extension_Base.type", "i32")
            with f.when(f.let(f"icmp eq i32 {kind}, {constant('Extension_Metadata')}")):
                metadata = self.get(extension, "Metadata_Extension.metadata")
                answers = {
                    "api_version.struct_size": f"i64 {self.header.size('Api_Version')}",
                    "api_version.extension_start": "ptr null",
                    "api_version.major_version": f"i32 {constant('API_MAJOR')}",
                    "api_version.minor_version": f"i32 {constant('API_MINOR')}",
                    "traits": "i32 0",
                    "state_type_id": "i64 0",
                }
                for member, value in answers.items():
                    self.set(metadata, f"Metadata.{member}", value)
                f.leave("ptr null")

    def error(self, code: str, message: str) -> str:
        request = self.f.slot(f"[{self.header.size('Error_Create_Args')} x i8]")
        members = {
            "struct_size": f"i64 {self.header.size('Error_Create_Args')}",
            "extension_start": "ptr null",
            "message": f"ptr {message}",
            "errc": f"i32 {self.header.constant(f'Error_Code_{code}')}",
        }
        for member, value in members.items():
            self.set(request, f"Error_Create_Args.{member}", value)
        create = self.get(self.get("%frame", "CallFrame.api"), "Api.Error_Create")
        return self.f.let(f"call ptr {create}(ptr {request})")

    def take_buffers(self, path: str, count: str, words: str) -> None:
        f, buffers = self.f, self.get("%frame", path)
        with f.when(f.let(f"icmp sgt i64 {count}, 0")), f.count(0, count) as position:
            buffer = f.let(f"load ptr, ptr {f.offset(buffers, position, 'ptr')}")
            data = self.get(buffer, "Buffer.data")
            f.do(f"store ptr {data}, ptr {f.offset(words, position, 'ptr')}")

    def fail(self, explain: str, status: str, detail: str) -> None:
        f = self.f
        failure = f.variable(f"[{_FAILURE_WORDS} x i64]", "zeroinitializer")
        f.copy(detail, f.offset(failure, _DETAIL, "i64"), 8)
        with holding_gil(f):
            fetch_exception(f, failure)
            address = f.let(f"ptrtoint ptr {failure} to i64")
            text = call_function(f, explain, f.let(f"sext i32 {status} to i64"), address)
            message = f.variable("ptr", "@unexplained")
            with f.when(f.let(f"icmp ne ptr {text}, null")):
                characters = f.call("python:PyBytes_AsString", "ptr", f"ptr {text}")
                f.do(f"store ptr {characters}, ptr {message}")
            error = self.error("INTERNAL", f.let(f"load ptr, ptr {message}"))
            f.call("python:Py_DecRef", "void", f"ptr {text}")
            f.call("python:PyErr_Clear", "void")
        # Ctrl-C cannot pass through XLA as an exception, so it is pressed again.
        was_interrupted = f.let(f"load i64, ptr {f.offset(failure, _WAS_INTERRUPTED, 'i64')}")
        with f.when(f.let(f"icmp ne i64 {was_interrupted}, 0")):
            f.call("python:PyErr_SetInterrupt", "void")
        f.leave(f"ptr {error}")

    def run(self) -> None:
        f = self.f
        attribute = f.let(f"load ptr, ptr {self.get('%frame', 'CallFrame.attrs.attrs')}")
        table = f.let(f"load ptr, ptr {self.get(attribute, 'Scalar.value')}")
        run, explain, arguments, constants, results, arena_bytes = (
            f.let(f"load {'ptr' if word < 2 else 'i64'}, ptr {f.offset(table, word, 'i64')}")
            for word in range(len(_Table._fields))
        )
        inputs = f.let(f"add i64 {arguments}, {constants}")
        arrays = f.let(f"add i64 {inputs}, {results}")
        words = f.let(f"alloca ptr, i64 {f.let(f'add i64 {arrays}, 2')}")
        self.take_buffers("CallFrame.args.args", arguments, words)
        addresses, size = f.offset(table, len(_Table._fields), "i64"), f"mul i64 {constants}, 8"
        f.copy(addresses, f.offset(words, arguments, "ptr"), f.let(size))
        self.take_buffers("CallFrame.rets.rets", results, f.offset(words, inputs, "ptr"))
        refuse = lambda: f.leave(f"ptr {self.error('RESOURCE_EXHAUSTED', '@out_of_memory')}")
        memory, arena = arenas.take(f, arena_bytes, refuse)
        f.do(f"store ptr {arena}, ptr {(last := f.offset(words, arrays, 'ptr'))}")
        status = f.call("runtime:invoke", "i32", f"ptr {run}", f"ptr {words}")
        arenas.give_back(f, memory)
        with f.when(f.let(f"icmp ne i32 {status}, 0"), rarely=True):
            self.fail(explain, status, f.offset(last, 1, "ptr"))
        f.do("ret ptr null")


def handler(header: Header) -> int:
    """The address of a new `XLA_FFI_Handler`. XLA never lets go of one, so it is never freed."""
    module = Module()
    arenas.define_kept(module)
    texts = {"out_of_memory": "Out of memory", "unexplained": "The program failed"}
    for name, text in texts.items():
        module.definitions.append(
            f'@{name} = internal constant [{len(text) + 1} x i8] c"{text}\\00"'
        )
    writer = _Handler(module, header)
    writer.answer_for_metadata()
    writer.run()
    module.export("handle", writer.f, "ptr", "ptr %frame")
    library = native.load([module.text()], ["handle"], kernel_folder())
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return library["handle"]
