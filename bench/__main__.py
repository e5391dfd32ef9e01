"""Run the benchmarks, print their tables, and save them for `python -m bench.report`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from bench import (
    bandwidth,
    compare,
    distributed,
    growth,
    held_out,
    interop,
    length,
    loops,
    memory,
    results,
    rivals,
    threads,
    uncompiled,
)
from bench.tables import print_each

PARTS = {
    "compare": compare.measure,
    "held_out": held_out.measure,
    "uncompiled": uncompiled.measure,
    "memory": memory.measure,
    "threads": threads.measure,
    "growth": growth.measure,
    "bandwidth": bandwidth.measure,
    "rivals": rivals.measure,
    "loops": loops.measure,
    "length": length.measure,
    "interop": interop.measure,
    "distributed": distributed.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="run only the names that start so")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--output", type=Path, default=results.DEFAULT_PATH)
    options = parser.parse_args()

    run = results.Run(results.describe_machine(), [])
    for part in options.parts:
        if tables := print_each(PARTS[part](options.prefixes)):
            run.tables.extend(tables)
            # After every part, so that an interrupted run keeps what it measured.
            run.save(options.output)
    if not run.tables:
        parser.error("no name starts so")
    failures = [f"{table.title}: {failure}" for table in run.tables for failure in table.failures]
    print(f"Saved in {options.output}. Failures: {len(failures)}", *failures, sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
