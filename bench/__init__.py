"""Benchmarks. `python -m bench` runs them all, and `python -m bench.PART --help` describes one."""
