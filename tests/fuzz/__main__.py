"""Compare compiled with interpreted results on random programs, for as long as asked.

python -m tests.fuzz [--minutes M | --programs N] [--seed S] [--from-c]

Every eighth seed also makes a loop whose steps must not grow in cost with its arrays, one that
is unrolled in Python, and a program on rows of small vectors.
FUNCTRANS_CPU=x86-64 or x86-64-v3 tries the code for older CPUs.
--from-c also exports each program, and calls it from C.
"""

import argparse
import faulthandler
import itertools
import os
import random
import sys
import tempfile
import time
import traceback

from functrans.compiler.schedule import passes, verifying
from tests.fuzz import rows, sparse_loops
from tests.fuzz.oracle import check_one


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=float, default=5)
    length.add_argument("--programs", type=int)
    parser.add_argument("--seed", type=int, default=random.randrange(2**40))
    parser.add_argument("--from-c", action="store_true")
    options = parser.parse_args()
    deadline, count = time.monotonic() + 60 * options.minutes, 0
    faulthandler.enable()
    passes.observers.append(verifying.verify)
    print(f"starting from seed {options.seed}", flush=True)
    for seed in itertools.islice(itertools.count(options.seed), options.programs):
        if options.programs is None and time.monotonic() > deadline:
            break
        # Written first, so that the seed is on the screen even if the process dies.
        print(f"\rseed {seed} ", end="", file=sys.stderr, flush=True)
        story = []
        try:
            check_one(random.Random(seed), story.append, from_c=options.from_c)
            if seed % 8 == 0 and not options.from_c:
                sparse_loops.check_one(random.Random(seed), story.append)
                sparse_loops.check_unrolled(random.Random(seed), story.append)
                rows.check_one(random.Random(seed), story.append)
        except Exception:
            sys.exit("\n".join(["", *story, traceback.format_exc(), f"--seed={seed} repeats this"]))
        count += 1
    print(f"\n{count} programs agree")


with tempfile.TemporaryDirectory() as folder:
    os.environ["FUNCTRANS_CACHE_DIR"] = folder
    main()
