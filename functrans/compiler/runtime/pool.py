"""The IR of the thread pool, which takes the GIL only to pass on an exception.

A job is a task cut into chunks. Each thread has a range of them, so the same core tends to get the
same data from one job to the next, and then helps with the others' ranges. The caller can finish a
job alone, so a worker that sleeps through one, or was lost in a fork, costs only time.
"""

from __future__ import annotations

from functrans.compiler.emit.ir import Function, Module
from functrans.compiler.runtime import interpreter

MAX_THREADS = 256
#: Chunks for each thread: enough to even out a late start.
CHUNKS = 8
#: Times that an idle worker looks for a job, some 100 µs in all, before it sleeps.
SPINS = 4000
#: Rounds of waiting, some 20 ms in all, after which the caller makes sure that the GIL is free.
PATIENCE = 2048

# The words of the pool's state. _OWNER is the identity of the thread whose job is running, or 0.
# While PAUSES is above 0, callers do their own work.
THREADS, PAUSES, _STARTED, _OWNER, _TASK, _WORDS, _UNITS, _CHUNKS, _ACTIVE, _FAILED = range(10)
# What threads race for has a cache line each: the count, and a record for each thread.
_EXCEPTION, _FLOAT_MODE, _UNFINISHED, _RECORDS = 10, 13, 16, 24
# In a record, _RANGE has the next chunk in its low half and the end in its high half.
_RANGE, _LOCK, _ASLEEP, _IDENTITY = range(4)
STATE_WORDS = _RECORDS + 8 * MAX_THREADS


def _at(word: int) -> str:
    return f"getelementptr (i64, ptr @pool, i64 {word})"


def _of(f: Function, thread: str, word: int) -> str:
    return f.offset(f.offset(_at(_RECORDS), thread, "[8 x i64]"), word, "i64")


def _get(f: Function, pointer: str, type_: str = "i64") -> str:
    return f.let(f"load atomic {type_}, ptr {pointer} acquire, align 8")


def _set(f: Function, pointer: str, value: str) -> None:
    f.do(f"store atomic {value}, ptr {pointer} release, align 8")


def _swap(f: Function, pointer: str, old: str, new: str) -> str:
    """Whether the word held `old`, in which case it now holds `new`."""
    outcome = f.let(f"cmpxchg ptr {pointer}, i64 {old}, i64 {new} acq_rel acquire")
    return f.let(f"extractvalue {{i64, i1}} {outcome}, 1")


def _pause(f: Function, triple: str) -> None:
    if triple.startswith("x86"):
        f.call("llvm.x86.sse2.pause", "void")
    elif triple.startswith(("aarch64", "arm64")):
        f.call("llvm.aarch64.isb", "void", "i32 15")


def _float_mode(f: Function, triple: str, *, adopt: bool) -> None:
    """Publish this thread's floating-point mode as the job's, or adopt the job's.

    XLA calls programs with subnormal numbers flushed to zero, and a new thread inherits that.
    """
    word = _at(_FLOAT_MODE)
    if triple.startswith("x86"):
        f.call(f"llvm.x86.sse.{'ld' if adopt else 'st'}mxcsr", "void", f"ptr {word}")
    elif triple.startswith(("aarch64", "arm64")):
        if adopt:
            f.call("llvm.aarch64.set.fpcr", "void", f"i64 {_get(f, word)}")
        else:
            _set(f, word, f"i64 {f.call('llvm.aarch64.get.fpcr', 'i64')}")


def _next_chunk(f: Function, thread: str) -> tuple[str, str, str]:
    """A thread's range, the next chunk in it, and whether there is one."""
    span = _get(f, _of(f, thread, _RANGE))
    chunk = f.let(f"and i64 {span}, {2**32 - 1}")
    return span, chunk, f.let(f"icmp ult i64 {chunk}, {f.let(f'lshr i64 {span}, 32')}")


def _drain(module: Module, triple: str) -> str:
    """`void drain(i64 thread, i1 is_worker)`: run the chunks that are left in a thread's range."""
    f = Function(module)
    finished = f.variable("i64", 0)
    with f.forever() as done:
        span, chunk, exists = _next_chunk(f, "%thread")
        f.leave_unless(exists, done)
        with f.when(_swap(f, _of(f, "%thread", _RANGE), span, f.let(f"add i64 {span}, 1"))):
            # The job cannot end before this chunk is reported, so its words stay put.
            f.increase(finished, 1)
            with f.when("%is_worker"):
                f.do("call void @attach()")
                _float_mode(f, triple, adopt=True)
            begin, end = f.part(chunk, _get(f, _at(_CHUNKS)), _get(f, _at(_UNITS)))
            task, words = _get(f, _at(_TASK), "ptr"), _get(f, _at(_WORDS), "ptr")
            with f.when(f.let(f"icmp eq i64 {_get(f, _at(_FAILED))}, 0")):
                status = f.let(f"call i32 {task}(ptr {words}, i64 {begin}, i64 {end})")
                with f.when(f.let(f"icmp eq i32 {status}, 0")):
                    _set(f, _at(_FAILED), "i64 1")
            with f.when("%is_worker"):
                interpreter.hand_over_exception(f, _at(_EXCEPTION))
    count = f.let(f"load i64, ptr {finished}")
    with f.when(f.let(f"icmp ne i64 {count}, 0")):
        f.let(f"atomicrmw sub ptr {_at(_UNFINISHED)}, i64 {count} acq_rel")
    f.do("ret void")
    return module.define("drain", f, "void", "i64 %thread, i1 %is_worker")


def _help(module: Module, triple: str) -> str:
    """`void help(i64 me)`: wake two more threads, so that waking is a tree, and run chunks."""
    f = Function(module)
    active, is_worker = _get(f, _at(_ACTIVE)), f.let("icmp ne i64 %me, 0")
    for branch in (1, 2):
        child = f.let(f"add i64 {f.let('shl i64 %me, 1')}, {branch}")
        with f.when(f.let(f"icmp slt i64 {child}, {active}")):
            flag = _of(f, child, _ASLEEP)
            with f.when(f.let(f"icmp ne i64 {_get(f, flag)}, 0")), f.when(_swap(f, flag, "1", "0")):
                lock = _get(f, _of(f, child, _LOCK), "ptr")
                f.call("python:PyThread_release_lock", "void", f"ptr {lock}")
    with f.count(0, active) as distance:
        thread = f.let(f"urem i64 {f.let(f'add i64 %me, {distance}')}, {active}")
        f.do(f"call void {_drain(module, triple)}(i64 {thread}, i1 {is_worker})")
    f.do("ret void")
    return module.define("help", f, "void", "i64 %me")


def _worker(module: Module, triple: str) -> str:
    """`void worker(i64 me)`."""
    f = Function(module)
    _set(f, _of(f, "%me", _IDENTITY), f"i64 {interpreter.this_thread(f)}")
    with f.forever():
        f.do(f"call void {_help(module, triple)}(i64 %me)")
        idle = f.variable("i64", 0)
        with f.forever() as wanted:
            f.leave_unless(f.let(f"xor i1 {_next_chunk(f, '%me')[2]}, true"), wanted)
            _pause(f, triple)
            spins = f.increase(idle, 1)
            # On a busy machine, the thread that would bring the next job may need this core.
            with f.when(f.let(f"icmp eq i64 {f.let(f'and i64 {spins}, 63')}, 1")):
                f.call("sched_yield", "i32")
            with f.when(f.let(f"icmp sge i64 {spins}, {SPINS}")):
                _set(f, _of(f, "%me", _ASLEEP), "i64 1")
                lock = _get(f, _of(f, "%me", _LOCK), "ptr")
                f.call("python:PyThread_acquire_lock", "i32", f"ptr {lock}", "i32 1")
                f.leave_unless("false", wanted)
    f.do("ret void")
    return module.define("worker", f, "void", "i64 %me")


def _start_workers(f: Function, worker: str, active: str) -> None:
    first = f.let(f"add i64 {_get(f, _at(_STARTED))}, 1")
    with f.when(f.let(f"icmp slt i64 {first}, {active}")), f.count(first, active) as thread:
        lock = f.call("python:PyThread_allocate_lock", "ptr")
        with f.when(f.let(f"icmp ne ptr {lock}, null")):
            f.call("python:PyThread_acquire_lock", "i32", f"ptr {lock}", "i32 1")
            _set(f, _of(f, thread, _LOCK), f"ptr {lock}")
            f.call("python:PyThread_start_new_thread", "i64", f"ptr {worker}", f"i64 {thread}")
        _set(f, _at(_STARTED), f"i64 {thread}")


def _define_poll(module: Module) -> None:
    f = Function(module)
    with f.when(f.let(f"icmp ne i64 {_get(f, _at(_FAILED))}, 0")):
        me = interpreter.this_thread(f)
        with f.count(0, _get(f, _at(_ACTIVE))) as thread:
            is_me = f.let(f"icmp eq i64 {_get(f, _of(f, thread, _IDENTITY))}, {me}")
            with f.when(is_me):
                f.leave("i32 1")
    f.do(f"ret i32 {f.let('call i32 @interrupted()')}")
    module.export("poll_job", f, "i32", "")


def _wait(f: Function, triple: str) -> None:
    waited = f.variable("i64", 0)
    with f.forever() as finished:
        with f.count(0, 256):
            f.leave_unless(f.let(f"icmp ne i64 {_get(f, _at(_UNFINISHED))}, 0"), finished)
            _pause(f, triple)
        # The worker that we wait for may need this core.
        f.call("sched_yield", "i32")
        with (
            f.when(f.let("icmp ne i64 %watched, 0")),
            f.when(f.let(f"icmp ne i32 {f.let('call i32 @interrupted()')}, 0")),
        ):
            _set(f, _at(_FAILED), "i64 1")
        rounds = f.let(f"urem i64 {f.increase(waited, 1)}, {PATIENCE}")
        with f.when(f.let(f"icmp eq i64 {rounds}, 0")):
            interpreter.lend_gil(f)


def define_pool(module: Module, triple: str) -> None:
    """Export `pool`, and `int32 share(task, words, units, watched)`, which is nonzero on success.

    While it waits for a `watched` task, which may never end, the caller looks out for Ctrl-C.
    `int32 poll_job()` is nonzero if a loop should end: Python has raised, or its job has failed.
    """
    module.definitions.append(f"@pool = global [{STATE_WORDS} x i64] zeroinitializer, align 64")
    _define_poll(module)
    f = Function(module)
    active = f.call("llvm.smin.i64", "i64", "i64 %units", f"i64 {_get(f, _at(THREADS))}")
    me = interpreter.this_thread(f)
    # If another Python thread has the pool, this one does its own work.
    with (
        f.when(f.let(f"icmp sgt i64 {active}, 1")),
        f.when(f.let(f"icmp eq i64 {_get(f, _at(PAUSES))}, 0")),
        f.when(_swap(f, _at(_OWNER), "0", me)),
    ):
        most = f.let(f"mul i64 {active}, {CHUNKS}")
        chunks = f.call("llvm.smin.i64", "i64", "i64 %units", f"i64 {most}")
        job = {_TASK: "ptr %task", _WORDS: "ptr %words", _UNITS: "i64 %units"}
        job |= {_ACTIVE: f"i64 {active}", _CHUNKS: f"i64 {chunks}", _UNFINISHED: f"i64 {chunks}"}
        for word, value in job.items():
            _set(f, _at(word), value)
        _set(f, _of(f, "0", _IDENTITY), f"i64 {me}")
        _float_mode(f, triple, adopt=False)
        with f.count(0, active) as thread:
            first, end = f.part(thread, active, chunks)
            span = f.let(f"or i64 {first}, {f.let(f'shl i64 {end}, 32')}")
            _set(f, _of(f, thread, _RANGE), f"i64 {span}")
        _start_workers(f, _worker(module, triple), active)
        f.do(f"call void {_help(module, triple)}(i64 0)")
        _wait(f, triple)
        interpreter.take_over_exception(f, _at(_EXCEPTION))
        succeeded = f.let(f"icmp eq i64 {_get(f, _at(_FAILED))}, 0")
        for pointer in (_at(_FAILED), _of(f, "0", _IDENTITY), _at(_OWNER)):
            _set(f, pointer, "i64 0")
        f.leave(f"i32 {f.let(f'zext i1 {succeeded} to i32')}")
    f.do(f"ret i32 {f.let('call i32 %task(ptr %words, i64 0, i64 %units)')}")
    module.export("share", f, "i32", "ptr %task, ptr %words, i64 %units, i64 %watched")
