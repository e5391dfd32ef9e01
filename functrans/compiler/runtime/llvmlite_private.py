"""The two private names of llvmlite that we use, which is why pyproject.toml caps its version.

It takes one lock around each call, with no public way to that lock or round it.
"""

import sys
import threading
from ctypes import string_at
from typing import Any


def global_lock() -> Any:
    """A fork must hold it, since even a call that frees code takes it."""
    library = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    return threading.RLock() if library is None else library._lock._lock


def emit_object(ffi: Any, machine: Any, module: Any) -> bytes:
    """`machine.emit_object(module)`, without the lock, so that code is generated on every core.

    LLVM itself asks only that threads share neither a context nor a machine.
    """
    with ffi.OutputString() as error:
        buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)
        if not buffer:
            raise RuntimeError(str(error))
    code = string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code
