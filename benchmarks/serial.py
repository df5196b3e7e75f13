"""How much of a build only one core can do, and what follows for many. See docs/benchmarks.md."""

import argparse
import gc
import logging
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from measure import parsed
from photos import make_photos, make_thumbnails
from tables import make_rows

import recordmill
from recordmill.pipelines.launcher import ALLOCATOR

Parts = dict[str, list[float]]
"""By phase, the seconds of each part that one worker has to do alone."""


def time_parts(source: Any, output: Path) -> Parts:
    """Build with one worker in this process, which must be new."""
    started, parts, running = time.perf_counter(), defaultdict(list), []
    logging.disable(logging.WARNING)
    gc.disable()  # As the process of any build has it, until its imports are done.
    from recordmill.pipelines import building, job
    from recordmill.pipelines.running import run_job
    from recordmill.reporting import events
    from recordmill.transforms.stages import ReportingFn

    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    parts["Importing"].append(time.perf_counter() - started)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            start, result = time.perf_counter(), function(*arguments)
            parts[name].append(time.perf_counter() - start)
            return result

        return run

    def process(
        self: ReportingFn, *arguments: Any, step: Any = ReportingFn.process
    ) -> Iterator[Any]:
        running.append(time.perf_counter())
        yield from step(self, *arguments)
        seconds = time.perf_counter() - running.pop()
        if not running:  # A step's time includes that of the steps that are fused with it.
            parts[self.default_label()].append(seconds)

    ReportingFn.process = lambda self, element, *args: process(self, element, *args)
    job.list_inputs = timed("Listing", job.list_inputs)
    building._unstage = timed("Removing scratch files", building._unstage)
    building.launch = lambda job, on_event: run_job(job)
    shutil.rmtree(output, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ[events.SCRATCH], start = scratch, time.perf_counter()
        recordmill.build(source, output, workers=1)
        total = time.perf_counter() - start + parts["Importing"][0]
    parts["The graph and the runner"].append(total - sum(map(sum, parts.values())))
    return dict(parts)


def on_cores(seconds: list[float], cores: int) -> float:
    """Return the time of the busiest worker. The local runner deals out parts in turn."""
    return max(sum(seconds[worker::cores]) for worker in range(cores))


def describe(title: str, parts: Parts) -> None:
    one, two, many = (sum(on_cores(each, n) for each in parts.values()) for n in (1, 2, 32))
    serial = sum(max(each) for each in parts.values())
    print(f"{title}: {one:.1f} s with one worker, of which {serial / one:.0%} is serial")
    print(f"  Estimated: {two:.1f} s on 2 cores, {many:.1f} s on 32")
    for name, each in sorted(parts.items(), key=lambda item: -max(item[1]))[:14]:
        print(
            f"  {name:26}{sum(each):7.2f} s in {len(each):4} parts, the longest {max(each):.2f} s"
        )
    sys.stdout.flush()


def in_one_folder(thumbnails: Path, folder: Path) -> recordmill.Images:
    """Link the images of class folders into one folder, with a file of their labels."""
    labels, images = folder.with_suffix(".csv"), sorted(thumbnails.glob("*/*"))
    if not labels.exists():
        folder.mkdir()
        for image in images:
            (folder / image.name).hardlink_to(image)
        labels.write_text(
            "".join(["file,label\n", *(f"{i.name},{i.parent.name}\n" for i in images)])
        )
    return recordmill.Images(folder, labels=labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("titanic", type=Path, help="Kaggle's train.csv of Titanic passengers")
    os.environ.update(ALLOCATOR, OPENBLAS_NUM_THREADS="1")
    with parsed(parser) as arguments:
        work = arguments.work
        photos = make_photos(arguments.photos, work / "photos-12000", 12_000)
        thumbnails = make_thumbnails(arguments.photos, work / "thumbnails-png", 60_000, "png")
        zipped, tar = (shutil.make_archive(work / "photos", it, photos) for it in ("zip", "tar"))
        rows = make_rows(arguments.titanic, work / "10000000.csv", 10_000_000)
        for title, source in {
            "12,000 photos": recordmill.Images(photos, size=208),
            "The same in a ZIP": recordmill.Images(zipped, size=208),
            "The same in a tar": recordmill.Images(tar, size=208),
            "60,000 PNGs and a label file": in_one_folder(thumbnails, work / "flat"),
            "Ten million rows": recordmill.Table(rows, label="Survived"),
        }.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                describe(title, pool.apply(time_parts, (source, work / "output")))


if __name__ == "__main__":
    main()
