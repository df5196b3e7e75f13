"""The share of a build that goes to statistics. See docs/benchmarks.md."""

import argparse
import functools
import logging
import multiprocessing
import os
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from arrays import make_sources
from measure import parsed, report
from photos import make_photos
from tables import make_rows

import recordmill
from recordmill.pipelines.launcher import ALLOCATOR


class Meter:
    """Adds up the processor time of calls on any thread. A call within another counts once."""

    def __init__(self) -> None:
        self.calls: list[float] = []
        self._thread = threading.local()

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*args: Any, **settings: Any) -> Any:
            if getattr(self._thread, "inside", False):
                return function(*args, **settings)
            self._thread.inside, started = True, time.thread_time()
            try:
                return function(*args, **settings)
            finally:
                self.calls.append(time.thread_time() - started)
                self._thread.inside = False

        return timed


def share(source: Any, output: Path) -> float:
    """Build in this process, which must be new, and return the percentage."""
    logging.disable(logging.WARNING)
    from recordmill.features import image
    from recordmill.formats.images import stored
    from recordmill.pipelines.api import make_recipe
    from recordmill.pipelines.job import plan_job
    from recordmill.pipelines.running import make_graph
    from recordmill.schemas.profile import Sizes
    from recordmill.transforms import describe

    meter, descriptions = Meter(), describe._descriptions
    describe._descriptions = lambda *given: list(descriptions(*given))  # A generator is lazy.
    for owner, name in (
        (describe, "_descriptions"),
        (describe.Description, "update"),
        (stored, "pixel_moments"),
        (image, "pixel_moments"),
        (Sizes, "add"),
        (Sizes, "update"),
    ):
        setattr(owner, name, meter.around(getattr(owner, name)))
    shutil.rmtree(output, ignore_errors=True)
    make_graph(plan_job(make_recipe(source, output))).run().wait_until_finish()
    if not meter.calls:
        raise RuntimeError("The build gathered no statistics in this process.")
    return 100 * sum(meter.calls) / time.process_time()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("titanic", type=Path, help="Kaggle's train.csv of Titanic passengers")
    os.environ.update(ALLOCATOR)  # As for the process of any build.
    with parsed(parser) as arguments:
        work = arguments.work
        photos = make_photos(arguments.photos, work / "photos-12000", 12_000)
        rows = make_rows(arguments.titanic, work / "1000000.csv", 1_000_000)
        if not (work / "ten_times.npy").exists():
            make_sources(arguments.photos, work)
        for name, source in {
            "photos": recordmill.Images(photos, size=208),
            "rows": recordmill.Table(rows, label="Survived"),
            "CIFAR-10": recordmill.Arrays(work / "cifar", layout="cifar10"),
            "a tensor": recordmill.Arrays(work / "once.npy"),
        }.items():
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                runs = pool.starmap(share, [(source, work / "output")] * arguments.repeats, 1)
            report(f"% of the processor time, for {name}", median(runs), at_most=5)


if __name__ == "__main__":
    main()
