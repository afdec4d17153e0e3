"""Run workloads beside their peers, check that the results agree, and print the ratios."""

import argparse
import dataclasses
import importlib
import json
import pkgutil
import platform
import re
import sys
import traceback
from importlib import metadata
from pathlib import Path

import numpy as np
from llvmlite import binding
from threadpoolctl import threadpool_limits

from bench import workloads
from bench.measure import run_race
from bench.table import CASES, SIZES, Case, Race
from fastintrinsic.kernels.vectors import VECTOR_BYTES
from fastintrinsic.runtime.threads import thread_count

_PACKAGES = "numba numpy scipy ducc0 PyWavelets opencv-python-headless bottleneck pyamg simplejpeg dask"


def describe_machine() -> str:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = ", ".join(
        f"{name} {installed[name.lower()]}" for name in _PACKAGES.split() if name.lower() in installed
    )
    return (
        f"{thread_count(None)} CPUs ({binding.get_host_cpu_name()}, {VECTOR_BYTES * 8}-bit vectors), "
        f"{platform.system()}, Python {platform.python_version()}, {versions}"
    )


def run_case(case: Case) -> list[dict]:
    built = case.build()
    if isinstance(built, Race):
        with threadpool_limits(1, user_api="blas"):
            rows = run_race(built)
    else:
        rows = [
            dataclasses.asdict(figure)
            | {
                "value": float(figure.value),
                "met": bool(
                    (-np.inf if figure.at_least is None else figure.at_least)
                    <= figure.value
                    <= (np.inf if figure.at_most is None else figure.at_most)
                ),
            }
            for figure in built
        ]
    return [{"workload": case.workload, "size": case.size, "case": case.label} | row for row in rows]


def format_row(row: dict) -> str:
    if "peer" in row:
        text = (
            f"{row['ratio']:7.2f}× {row['peer']} ({row['seconds'] * 1e3:.4g} ms against "
            f"{row['peer_seconds'] * 1e3:.4g}; first call {row['first_call'] * 1e3:.4g}; "
            f"peak {row['peak_bytes'] / 2**20:.1f} MiB)"
        )
    else:
        text = f"{row['name']}: {row['value']:.4g} {row['unit']}"
    targets = [
        f"{key.replace('_', ' ')} {row[key]:.3g}"
        for key in ("must", "aim", "at_most", "at_least")
        if row.get(key)
    ]
    return f"  {text} {', '.join(targets)}{'' if row['met'] else '  MISSED'}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", help="regular expressions on 'workload arguments'; default: all"
    )
    parser.add_argument("--size", nargs="+", choices=SIZES, default=SIZES[:2])
    parser.add_argument("--list", action="store_true", help="name the cases, and run nothing")
    parser.add_argument("--json", type=Path, help="append the rows to this JSON Lines file")
    options = parser.parse_args()
    for module in pkgutil.iter_modules(workloads.__path__):
        importlib.import_module(f"{workloads.__name__}.{module.name}")
    chosen = [
        case
        for case in CASES
        if case.size in options.size
        and any(re.match(pattern, f"{case.workload} {case.label}") for pattern in options.patterns or [""])
    ]
    if not chosen:
        parser.error("no case matches; see --list")
    machine, missed = describe_machine(), 0
    print(machine)
    for case in chosen:
        print(f"{case.workload} {case.label} [{case.size}]", flush=True)
        try:
            rows = [] if options.list else run_case(case)
        except Exception:  # Results that differ are a failure, but no reason to lose the other cases.
            traceback.print_exc()
            rows, missed = [], missed + 1
        for row in rows:
            print(format_row(row), flush=True)
            missed += not row["met"]
            if options.json:
                with options.json.open("a") as file:
                    print(json.dumps(row | {"machine": machine}), file=file)
    sys.exit(f"{missed} targets missed or cases failed" if missed else 0)


if __name__ == "__main__":
    main()
