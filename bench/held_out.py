"""Run time and first call beside JAX, for the further workloads."""

from collections.abc import Iterator, Sequence

from bench.compare import beside_jax
from bench.suites import FURTHER
from bench.tables import Table, run_alone


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    for suite in FURTHER:
        yield from beside_jax(suite, prefixes)


if __name__ == "__main__":
    run_alone(measure, __doc__)
