"""A build from S3 beside a local one. Each request to SeaweedFS is delayed by 20 ms."""

import os
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import boto3
import inputs
import psutil
from measure import RECORDMILL, Bench, run_once, show

from recordmill.storage.base import in_threads


def run(bench: Bench) -> None:
    import servers  # From the integration tests, which `measure` has put on the path.

    photos, bucket, (late,) = inputs.photos(bench, 12_000), "s3://bench", servers.free_ports(1)
    runs, own, served = defaultdict(list), Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder, servers.seaweedfs(Path(folder)) as port:
        os.environ.update(servers.s3_environment(port))
        upload(photos)
        os.environ.update(servers.s3_environment(late))
        delay = [sys.executable, Path(__file__).with_name("delay.py"), late, port, 20]
        with servers.running(delay, Path(folder, "delay.log")):
            servers.wait_until(lambda: servers.listens(late), "the delay")
            for repeat in range(bench.repeats):
                for name, *places in (
                    ("Local", photos, bench.output),
                    ("From S3", f"{bucket}/photos", bench.output),
                    ("From and to S3", f"{bucket}/photos", f"{bucket}/{repeat}"),
                ):
                    shutil.rmtree(bench.output, ignore_errors=True)
                    before = processor_seconds()
                    runs[name].append(run_once([*RECORDMILL, "images", *places, "--size", 208]))
                    after = processor_seconds()
                    own[name] += (after[0] - before[0]) / bench.repeats
                    served[name] += (after[1] - before[1]) / bench.repeats
    show("12,000 photos", runs)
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
