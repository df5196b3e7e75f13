"""Runs the benchmarks. docs/benchmarks.md has their methods and results."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Bench, python_with

PARTS = (
    *("photos", "rows", "arrays", "annotations", "audio", "near_duplicates", "nightly", "cloud"),
    *("reading", "pytorch", "sweep"),
)
SLOW = "annotations", "near_duplicates", "nightly", "cloud"
"""These run once, unless --repeats says otherwise."""
NEED_PYTORCH_OR_PANDAS = "reading", "pytorch", "sweep"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real sets that the tests use")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--work", type=Path, help="a folder that keeps the inputs between runs")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    it = parser.parse_args()
    if it.here:
        return importlib.import_module(it.only[0]).run(Bench(it.data, it.work, it.repeats))
    print(f"On {os.cpu_count()} cores. A ratio is to the first time in its table.", flush=True)
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        (work := (it.work or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for part in it.only:  # Each has a process of its own, so none pays for another's imports.
            python = sys.executable
            if part in NEED_PYTORCH_OR_PANDAS:
                python = python_with("loaders", with_recordmill=True)
            repeats = it.repeats or (1 if part in SLOW else 3)
            options = "--here", f"--only={part}", f"--work={work}", f"--repeats={repeats}"
            if subprocess.run([python, __file__, it.data.resolve(), *options]).returncode:
                failed.append(part)
    if failed:
        raise SystemExit(f"These parts failed: {', '.join(failed)}.")
    return None


if __name__ == "__main__":
    main()
