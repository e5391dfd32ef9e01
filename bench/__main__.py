"""Run measurements and print their tables. The exit status is 1 if a row or a claim failed."""

from __future__ import annotations

import argparse
import sys
import time

from bench import measurements, report
from bench.harness.results import Run, describe_machine


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    known = ", ".join(measurements.NAMES)
    parser.add_argument("names", nargs="*", help=f"any of {known}; by default all")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--rows", nargs="+", default=[], help="run only the rows that start so")
    how.add_argument(
        "--record", action="store_true", help="replace these measurements' figures in the docs"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(measurements.NAMES):
        parser.error(f"there is no measurement {min(unknown)}: choose from {known}")
    return options


def main() -> None:
    options, every = parse(), []
    for name in options.names or measurements.NAMES:
        tables, start = [], time.monotonic()
        for table in measurements.load(name).measure(options.rows):
            print(table.markdown(), flush=True)
            tables.append(table)
        every += tables
        seconds = round(time.monotonic() - start)
        print(f"{name} took {seconds} s.\n", flush=True)
        if options.record:
            # After each, so that an interrupted run keeps what it measured.
            Run(describe_machine(), tables, seconds).save(name)
            report.write()
    if not every:
        sys.exit("no row starts so")
    failures = [f"{table.title}: {failure}" for table in every for failure in table.failures]
    print(f"Failures: {len(failures)}", *failures, sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
