#!/bin/sh
# Usage: run.sh FOLDER PYTHON [ARGUMENT...]
#
# Tests AArch64 with what setup.sh put in FOLDER. Arguments for pytest replace the usual tests.
set -eu
bin=$(cd "$1/bin" && pwd) python=$2
shift 2
[ $# -eq 0 ] || exec "$bin/python" -m pytest "$@"

echo "Objects that this machine builds for Arm"
(
    export TO_C_CPU=cortex-a72 CC="$bin/cc" EMULATOR="$bin/emulate"
    "$python" -m pytest tests/interop/test_to_c.py
    "$python" -m tests.fuzz --from-c --seed 0 --programs 30
)

echo "functrans itself on Arm"
"$bin/python" -m tests.fuzz --seed 0 --programs 30
"$bin/python" -m pytest @tests/arm/selection.txt
