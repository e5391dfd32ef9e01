"""Run time and first call beside JAX, for the workloads of `further.py`."""

from functools import partial

from bench.compare import beside_jax
from bench.tables import run_alone

measure = partial(beside_jax, "further")

if __name__ == "__main__":
    run_alone(measure, __doc__)
