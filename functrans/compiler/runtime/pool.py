"""The IR of the thread pool, which never touches the GIL.

A job is a task cut into chunks. The caller takes chunks from the front and the workers from the
back, so the same core tends to get the same data from one job to the next. The caller can finish
a job alone, so a worker that sleeps through one, or was lost in a fork, costs only time.
"""

from __future__ import annotations

from functrans.compiler.emit.ir import Function, Module

MAX_THREADS = 256
#: Chunks for each thread: enough to even out a late start.
CHUNKS = 8
#: Times that an idle worker looks for a job, some 100 µs in all, before it sleeps.
SPINS = 4000
ROUNDS_PER_POLL = 2000

# The words of the pool's state. Those that threads race for have a cache line each.
# _OWNER is the identity of the thread whose job is running, or 0.
THREADS, _STARTED, _OWNER, _TASK, _WORDS, _UNITS, _CHUNKS, _FAILED = range(8)
_UNCLAIMED, _BACK, _UNFINISHED, _WORKERS = 8, 16, 24, 32
STATE_WORDS = _WORKERS + 2 * MAX_THREADS


def _at(word: int) -> str:
    return f"ptr getelementptr (i64, ptr @pool, i64 {word})"


def _get(f: Function, word: int, type_: str = "i64") -> str:
    return f.let(f"load atomic {type_}, {_at(word)} acquire, align 8")


def _set(f: Function, word: int, value: str) -> None:
    f.do(f"store atomic {value}, {_at(word)} release, align 8")


def _swap(f: Function, word: int, old: str, new: str) -> str:
    """Whether the word held `old`, in which case it now holds `new`."""
    outcome = f.let(f"cmpxchg {_at(word)}, i64 {old}, i64 {new} acq_rel acquire")
    return f.let(f"extractvalue {{i64, i1}} {outcome}, 1")


def _pause(f: Function, triple: str) -> None:
    if triple.startswith("x86"):
        f.call("llvm.x86.sse2.pause", "void")
    elif triple.startswith(("aarch64", "arm64")):
        f.call("llvm.aarch64.isb", "void", "i32 15")


def _help(module: Module) -> str:
    """`void help(i1 from_front)`: run chunks until none is unclaimed."""
    f = Function(module)
    front = f.slot("i64")
    f.do(f"store i64 0, ptr {front}")
    with f.forever() as done:
        unclaimed = _get(f, _UNCLAIMED)
        f.leave_unless(f.let(f"icmp sgt i64 {unclaimed}, 0"), done)
        with f.when(_swap(f, _UNCLAIMED, unclaimed, f.let(f"sub i64 {unclaimed}, 1"))):
            # The job cannot end before this chunk does, so its words stay put.
            chunks, units = _get(f, _CHUNKS), _get(f, _UNITS)
            first = f.let(f"load i64, ptr {front}")
            f.do(f"store i64 {f.let(f'add i64 {first}, 1')}, ptr {front}")
            takes = f.let("select i1 %from_front, i64 0, i64 1")
            taken = f.let(f"atomicrmw add {_at(_BACK)}, i64 {takes} acq_rel")
            last = f.let(f"sub i64 {f.let(f'sub i64 {chunks}, 1')}, {taken}")
            chunk = f.let(f"select i1 %from_front, i64 {first}, i64 {last}")
            begin, end = (
                f.let(f"udiv i64 {f.let(f'mul i64 {edge}, {units}')}, {chunks}")
                for edge in (chunk, f.let(f"add i64 {chunk}, 1"))
            )
            task, words = _get(f, _TASK, "ptr"), _get(f, _WORDS, "ptr")
            with f.when(f.let(f"icmp eq i64 {_get(f, _FAILED)}, 0")):
                status = f.let(f"call i32 {task}(ptr {words}, i64 {begin}, i64 {end})")
                with f.when(f.let(f"icmp eq i32 {status}, 0")):
                    _set(f, _FAILED, "i64 1")
            f.let(f"atomicrmw sub {_at(_UNFINISHED)}, i64 1 acq_rel")
    f.do("ret void")
    return module.define("help", f, "void", "i1 %from_front")


def _worker(module: Module, help_: str, triple: str) -> str:
    """`void worker(record)`. The record holds its lock, and whether it is waiting on it."""
    f = Function(module)
    idle = f.slot("i64")
    with f.forever():
        f.do(f"store i64 0, ptr {idle}")
        with f.forever() as tired:
            spins = f.let(f"add i64 {f.let(f'load i64, ptr {idle}')}, 1")
            f.do(f"store i64 {spins}, ptr {idle}")
            with f.when(f.let(f"icmp sgt i64 {_get(f, _UNCLAIMED)}, 0")):
                f.do(f"call void {help_}(i1 false)")
                f.do(f"store i64 0, ptr {idle}")
            _pause(f, triple)
            # On a busy machine, the thread that would bring the next job may need this core.
            with f.when(f.let(f"icmp eq i64 {f.let(f'and i64 {spins}, 63')}, 1")):
                f.call("sched_yield", "i32")
            f.leave_unless(f.let(f"icmp slt i64 {spins}, {SPINS}"), tired)
        f.do(f"store atomic i64 1, ptr {f.offset('%record', 8)} seq_cst, align 8")
        f.call(
            "python:PyThread_acquire_lock", "i32", f"ptr {f.let('load ptr, ptr %record')}", "i32 1"
        )
    f.do("ret void")
    return module.define("worker", f, "void", "ptr %record")


def _rouse(f: Function, worker: str, threads: str) -> None:
    """Start the workers that do not exist yet, and wake those that sleep."""
    started, wanted = _get(f, _STARTED), f.let(f"sub i64 {threads}, 1")
    with f.count(0, wanted) as number:
        record = f.offset(f.offset("@pool", _WORKERS, "i64"), number, "[2 x i64]")
        with f.when(f.let(f"icmp sge i64 {number}, {started}")):
            lock = f.call("python:PyThread_allocate_lock", "ptr")
            with f.when(f.let(f"icmp ne ptr {lock}, null")):
                f.call("python:PyThread_acquire_lock", "i32", f"ptr {lock}", "i32 1")
                f.do(f"store ptr {lock}, ptr {record}")
                f.call("python:PyThread_start_new_thread", "i64", f"ptr {worker}", f"ptr {record}")
        asleep = f.let(f"atomicrmw xchg ptr {f.offset(record, 8)}, i64 0 seq_cst")
        with f.when(f.let(f"icmp ne i64 {asleep}, 0")):
            f.call(
                "python:PyThread_release_lock", "void", f"ptr {f.let(f'load ptr, ptr {record}')}"
            )
    _set(f, _STARTED, f"i64 {wanted}")


def _this_thread(f: Function) -> str:
    return f.call("python:PyThread_get_thread_ident", "i64")


def poll_job(f: Function) -> None:
    """Return 1 on a thread whose job has failed. Else return 0 on a worker: it takes no signals."""
    state, owner = f.call("python:PyGILState_GetThisThreadState", "ptr"), _get(f, _OWNER)
    is_worker = f.let(f"icmp eq ptr {state}, null")
    works = f.let(f"and i1 {is_worker}, {f.let(f'icmp ne i64 {owner}, 0')}")
    owns = f.let(f"icmp eq i64 {owner}, {_this_thread(f)}")
    with (
        f.when(f.let(f"or i1 {works}, {owns}")),
        f.when(f.let(f"icmp ne i64 {_get(f, _FAILED)}, 0")),
    ):
        f.leave("i32 1")
    with f.when(is_worker):
        f.leave("i32 0")


def define_pool(module: Module, triple: str) -> None:
    """Export `pool`, and `int32 share(task, words, units, watched)`, which is nonzero on success.

    While it waits for a `watched` task, which may never end, the caller looks out for Ctrl-C.
    """
    module.definitions.append(f"@pool = global [{STATE_WORDS} x i64] zeroinitializer, align 64")
    help_ = _help(module)
    f = Function(module)
    threads = _get(f, THREADS)
    # If another Python thread has the pool, this one does its own work.
    with (
        f.when(f.let(f"icmp sgt i64 {threads}, 1")),
        f.when(_swap(f, _OWNER, "0", _this_thread(f))),
    ):
        most = f.let(f"mul i64 {threads}, {CHUNKS}")
        chunks = f.call("llvm.smin.i64", "i64", "i64 %units", f"i64 {most}")
        job = {_TASK: "ptr %task", _WORDS: "ptr %words", _UNITS: "i64 %units"}
        job |= dict.fromkeys((_FAILED, _BACK), "i64 0")
        job |= dict.fromkeys((_CHUNKS, _UNFINISHED, _UNCLAIMED), f"i64 {chunks}")
        for word, value in job.items():
            _set(f, word, value)
        _rouse(f, _worker(module, help_, triple), threads)
        f.do(f"call void {help_}(i1 true)")
        waited = f.slot("i64")
        f.do(f"store i64 0, ptr {waited}")
        with f.forever() as finished:
            with f.count(0, 256):
                f.leave_unless(f.let(f"icmp ne i64 {_get(f, _UNFINISHED)}, 0"), finished)
                _pause(f, triple)
            # The worker that we wait for may need this core.
            f.call("sched_yield", "i32")
            rounds = f.let(f"add i64 {f.let(f'load i64, ptr {waited}')}, %watched")
            f.do(f"store i64 {rounds}, ptr {waited}")
            with f.when(f.let(f"icmp sge i64 {rounds}, {ROUNDS_PER_POLL}")):
                f.do(f"store i64 0, ptr {waited}")
                with f.when(f.let(f"icmp ne i32 {f.let('call i32 @poll()')}, 0")):
                    _set(f, _FAILED, "i64 1")
        succeeded = f.let(f"icmp eq i64 {_get(f, _FAILED)}, 0")
        _set(f, _OWNER, "i64 0")
        f.leave(f"i32 {f.let(f'zext i1 {succeeded} to i32')}")
    f.do(f"ret i32 {f.let('call i32 %task(ptr %words, i64 0, i64 %units)')}")
    module.export("share", f, "i32", "ptr %task, ptr %words, i64 %units, i64 %watched")
