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
    *("photos", "rows", "arrays", "annotations", "audio", "video", "dicom", "text", "series"),
    *("near_duplicates", "nightly", "cloud", "reading", "pytorch", "viewing", "labels", "sweep"),
)
SLOW = "annotations", "near_duplicates", "nightly", "cloud"
"""These run once, unless --repeats says otherwise."""
GROUPS = dict.fromkeys(("reading", "pytorch", "sweep"), "loaders") | {"labels": "embedding"}
"""The dependency groups that some parts need."""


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
            group = GROUPS.get(part)
            python = python_with(group, with_recordmill=True) if group else sys.executable
            repeats = it.repeats or (1 if part in SLOW else 3)
            options = "--here", f"--only={part}", f"--work={work}", f"--repeats={repeats}"
            if subprocess.run([python, __file__, it.data.resolve(), *options]).returncode:
                failed.append(part)
    if failed:
        raise SystemExit(f"These parts failed: {', '.join(failed)}.")
    return None


if __name__ == "__main__":
    main()
