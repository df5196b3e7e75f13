"""CT slices, beside a pool that reads, rescales, resizes and saves them with pydicom and Pillow."""

import inputs
from measure import Bench


def run(bench: Bench) -> None:
    for count in 100, 2000:
        source = inputs.scans(bench, count)
        ways = {
            "Recordmill": bench.build("images", source, "--size", 224),
            "With a window": bench.build(
                "images", source, "--size", 224, "--dicom-window", "40,400"
            ),
            "pydicom in a pool": bench.peer("run_pydicom.py", source, bench.output),
        }
        bench.compare(f"{count:,} slices of 512x512", ways)
