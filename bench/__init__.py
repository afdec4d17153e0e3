"""Benchmarks: every workload beside its peers. Run ``python -m bench --help``."""
