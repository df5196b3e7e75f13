"""A build from S3 beside a local one, and what a worker holds at once. See docs/benchmarks.md."""

import argparse
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import psutil
from measure import parsed, report, run_once
from nightly import RECORDMILL, draw_tiny, medians
from photos import make_photos

import recordmill
from recordmill.pipelines.api import make_recipe
from recordmill.pipelines.job import plan_job
from recordmill.pipelines.running import make_graph
from recordmill.storage.base import in_threads
from recordmill.transforms.stages import ReportingFn

sys.path.append(str(Path(__file__).parents[1] / "tests/integration"))
import servers


def from_s3(originals: Path, work: Path, count: int, repeats: int) -> None:
    photos, output = make_photos(originals, work / f"photos-{count}", count), work / "output"
    (late,) = servers.free_ports(1)
    with tempfile.TemporaryDirectory(dir=work) as folder, servers.seaweedfs(Path(folder)) as port:
        os.environ.update(servers.s3_environment(port))
        upload(photos)
        os.environ.update(servers.s3_environment(late))
        delay = [sys.executable, Path(__file__).with_name("delay.py"), late, port, 20]
        with servers.running(delay, Path(folder, "delay.log")):
            servers.wait_until(lambda: servers.listens(late), "the delay")
            runs = {"local": [], "from S3": [], "from and to S3": []}
            own, served = Counter(), Counter()
            for repeat in range(repeats):
                bucket = "s3://bench/photos"
                places = (photos, output), (bucket, output), (bucket, f"s3://bench/{repeat}")
                for name, place in zip(runs, places, strict=True):
                    shutil.rmtree(output, ignore_errors=True)
                    before = processor_seconds()
                    runs[name].append(run_once([*RECORDMILL, "images", *place, "--size", 208]))
                    for spent, now, then in zip(
                        (own, served), processor_seconds(), before, strict=True
                    ):
                        spent[name] += (now - then) / repeats
    print(f"{count:,} photos")
    times = medians(runs)
    for name in "from S3", "from and to S3":
        report(f"times the local time, {name}", times[name] / times["local"], at_most=1.5)
    for name in runs:
        print(f"  Processor time, {name}: {own[name]:.1f} s, and the servers' {served[name]:.1f} s")


def upload(photos: Path) -> None:
    client = boto3.client("s3")
    client.create_bucket(Bucket="bench")

    def put(path: Path) -> None:
        key = f"photos/{path.relative_to(photos)}"
        client.put_object(Bucket="bench", Key=key, Body=path.read_bytes())

    list(in_threads(put, photos.glob("*/*.jpg"), 8))
    time.sleep(5)  # For the server to settle.


def processor_seconds() -> tuple[float, float]:
    """Return the time that the machine has spent on anything but the servers, and on those."""
    served = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    machine = psutil.cpu_times()
    return machine.user + machine.system + machine.softirq - served, served


def largest(work: Path, count: int) -> None:
    """Build in this process, without the local runner's spill files, and weigh what steps get."""
    source, output = draw_tiny(work / f"tiny-{count}-in-2", range(count), 2), work / "output"
    elements, sides, weighed = Counter(), Counter(), {}
    process = ReportingFn.process

    def weighing(self: ReportingFn, element: Any, *args: Any) -> Iterator[Any]:
        name = self.default_label()
        if type(element) is tuple and len(element) == 2 and hasattr(element[1], "__iter__"):
            element = element if type(element[1]) is Counter else (element[0], list(element[1]))
        elements[name] = max(elements[name], len(pickle.dumps(element)))
        if name not in weighed:
            weighed[name] = [list(a) if hasattr(a, "_state_handler") else a for a in args]
            sides[name] = max(map(len, map(pickle.dumps, weighed[name])), default=0)
        return process(self, element, *args)

    ReportingFn.process = weighing
    shutil.rmtree(output, ignore_errors=True)
    graph = make_graph(plan_job(make_recipe(recordmill.Images(source, size=8), output, shards=200)))
    print(f"{count:,} files in two classes: a graph of {graph.to_runner_api().ByteSize():,} bytes")
    graph.run().wait_until_finish()
    for title, sizes in ("elements", elements), ("side inputs", sides):
        print(f"  Largest {title}:", ", ".join(f"{n} {s:,} B" for n, s in sizes.most_common(6)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--files", type=int, help="how many tiny photos to weigh a build of")
    with parsed(parser) as arguments:
        work = arguments.work
        if arguments.photos:
            from_s3(arguments.photos, work, 12_000, arguments.repeats)
        if arguments.files:
            largest(work, arguments.files)


if __name__ == "__main__":
    main()
