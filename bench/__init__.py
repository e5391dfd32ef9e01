"""Benchmarks: `python -m bench --help` says how to run them.

- `workloads/` holds programs that every library runs from one source.
- `measurements/` holds the questions that are asked, one to a file.
- `harness/` is what the measurements share.
- `results/` holds the recorded figures, from which `report.py` writes the docs.
"""
