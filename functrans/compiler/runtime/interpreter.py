"""The IR with which a running program, on any thread, deals with CPython.

NumPy's and SciPy's inner loops have no status: they take the GIL and set an exception on their
thread. So each thread that runs a program keeps a Python thread state, in which the exception
outlives that moment, and where the thread can see it without the GIL.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.emit.routines import INTERRUPTED

#: The nanoseconds between looks at Ctrl-C. Each takes the GIL, which may mean waiting for it.
SIGNAL_INTERVAL = 20_000_000
_TWO_INTEGERS = '@two_integers = internal constant [3 x i8] c"LL\\00"'


def this_thread(f: Function) -> str:
    return f.call("python:PyThread_get_thread_ident", "i64")


def _thread_state(f: Function) -> str:
    return f.call("python:PyGILState_GetThisThreadState", "ptr")


@contextmanager
def holding_gil(f: Function) -> Iterator[None]:
    state = f.call("python:PyGILState_Ensure", "i32")
    yield
    f.call("python:PyGILState_Release", "void", f"i32 {state}")


def lend_gil(f: Function) -> None:
    """Numba code may hold the GIL while it waits for a worker, which needs it in order to raise."""
    with holding_gil(f):
        state = f.call("python:PyEval_SaveThread", "ptr")
        f.call("python:PyEval_RestoreThread", "void", f"ptr {state}")


def _has_raised(f: Function) -> str:
    return f.let("call i1 @raised()")


def _is_filled(f: Function, box: str) -> str:
    return f.let(f"icmp ne ptr {f.let(f'load ptr, ptr {box}')}, null")


def fetch_exception(f: Function, box: str) -> None:
    """With the GIL, move this thread's exception into three words at `box`."""
    parts = (f"ptr {f.offset(box, word, 'ptr')}" for word in range(3))
    f.call("python:PyErr_Fetch", "void", *parts)


def hand_over_exception(f: Function, box: str) -> None:
    """Move any exception of this thread into three words at `box`, unless they have one."""
    with f.when(_has_raised(f), rarely=True), holding_gil(f):
        with f.when(f.let(f"xor i1 {_is_filled(f, box)}, true")):
            fetch_exception(f, box)
        f.call("python:PyErr_Clear", "void")


def take_over_exception(f: Function, box: str) -> None:
    with f.when(_is_filled(f, box), rarely=True), holding_gil(f):
        parts = [f.let(f"load ptr, ptr {f.offset(box, word, 'ptr')}") for word in range(3)]
        f.call("python:PyErr_Restore", "void", *(f"ptr {part}" for part in parts))
        f.do(f"store ptr null, ptr {box}")


def call_function(f: Function, function: str, *integers: str) -> str:
    """Call a Python function with one or two int64s, under the GIL."""
    callee = f.module.declare("python:PyObject_CallFunction", "ptr", ["ptr", "ptr", "..."])
    if _TWO_INTEGERS not in f.module.definitions:
        f.module.definitions.append(_TWO_INTEGERS)
    format_ = f.offset("@two_integers", 2 - len(integers))
    operands = ", ".join([f"ptr {function}", f"ptr {format_}", *(f"i64 {n}" for n in integers)])
    return f.let(f"call ptr (ptr, ptr, ...) {callee}({operands})")


def _define_meet(module: Module) -> None:
    """Versions of CPython keep the exception in different words of a thread state. Find it."""
    f = Function(module)
    f.do("store i64 %main, ptr @main_thread")
    f.call("python:PyErr_SetObject", "void", "ptr %class", "ptr %exception")
    state = _thread_state(f)
    with f.forever() as found:
        word = f.offset(state, f.let("load i64, ptr @exception_word"), "ptr")
        held = f.let(f"load ptr, ptr {word}")
        # Python 3.11 has the class first, and may have nothing else.
        for marker in ("%class", "%exception"):
            f.leave_unless(f.let(f"icmp ne ptr {held}, {marker}"), found)
        f.increase("@exception_word", 1)
    f.call("python:PyErr_Clear", "void")
    f.do("ret void")
    module.export("meet", f, "void", "i64 %main, ptr %class, ptr %exception")


def _define_attach(module: Module) -> None:
    f = Function(module)
    with f.when(f.let(f"icmp eq ptr {_thread_state(f)}, null"), rarely=True):
        main = f.call("python:PyInterpreterState_Main", "ptr")
        f.call("python:PyThreadState_New", "ptr", f"ptr {main}")
    f.do("ret void")
    module.export("attach", f, "void", "")


def _define_raised(module: Module) -> None:
    f = Function(module)
    state = _thread_state(f)
    with f.when(f.let(f"icmp eq ptr {state}, null")):
        f.leave("i1 false")
    word = f.offset(state, f.let("load i64, ptr @exception_word"), "ptr")
    f.do(f"ret i1 {_is_filled(f, word)}")
    module.export("raised", f, "i1", "")


def _define_interrupted(module: Module) -> None:
    f = Function(module)
    is_main = f.let(f"icmp eq i64 {this_thread(f)}, {f.let('load i64, ptr @main_thread')}")
    with f.when(is_main), f.when(f.let(f"xor i1 {_has_raised(f)}, true")):
        now = f.now()
        with f.when(f.let(f"icmp sge i64 {now}, {f.let('load i64, ptr @next_look')}")):
            f.do(f"store i64 {f.let(f'add i64 {now}, {SIGNAL_INTERVAL}')}, ptr @next_look")
            with holding_gil(f):
                f.call("python:PyErr_CheckSignals", "i32")
    f.do(f"ret i32 {f.let(f'zext i1 {_has_raised(f)} to i32')}")
    module.export("interrupted", f, "i32", "")


def define_interpreter(module: Module) -> None:
    """Export what follows. `meet` comes first, with the GIL, and again in the child of a fork.

    void meet(int64 main_thread, class, exception)
    int32 invoke(run, words)           runs a program, and has a status for any exception too
    int32 call_back(function, int64)   nonzero if Python has raised, in the function or before
    int32 interrupted()                the same, after running any signal handlers
    """
    module.definitions += [
        *(f"@{name} = internal global i64 0" for name in ("main_thread", "exception_word")),
        "@next_look = internal global i64 0",
    ]
    for define in (_define_meet, _define_attach, _define_raised, _define_interrupted):
        define(module)

    f = Function(module)
    f.do("call void @attach()")
    status = f.let("call i32 %run(ptr %words)")
    f.do(f"ret i32 {f.let(f'select i1 {_has_raised(f)}, i32 {INTERRUPTED}, i32 {status}')}")
    module.export("invoke", f, "i32", "ptr %run, ptr %words")

    f = Function(module)
    with f.when(f.let(f"xor i1 {_has_raised(f)}, true")), holding_gil(f):
        result = call_function(f, "%function", "%argument")
        f.call("python:Py_DecRef", "void", f"ptr {result}")
    f.do(f"ret i32 {f.let(f'zext i1 {_has_raised(f)} to i32')}")
    module.export("call_back", f, "i32", "ptr %function, i64 %argument")
