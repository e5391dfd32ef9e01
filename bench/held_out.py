"""Run time and first call beside JAX, for the workloads of `further.py` and `fresh.py`."""

from collections.abc import Iterator, Sequence

from bench.compare import beside_jax
from bench.tables import Table, run_alone


def measure(prefixes: Sequence[str]) -> Iterator[Table]:
    yield from beside_jax("further", prefixes)
    yield from beside_jax("fresh", prefixes)


if __name__ == "__main__":
    run_alone(measure, __doc__)
