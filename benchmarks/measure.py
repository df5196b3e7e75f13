"""Times whole commands side by side, with the memory of all their processes."""

import argparse
import contextlib
import math
import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

_ENVIRONMENT = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "WANDB_MODE": "disabled",
}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak memory of the command and its descendants. A page that they share counts once."""
    output_bytes: int
    """What it wrote, less any cache for later builds."""


def run(command: Sequence[object], output: Path) -> Run:
    """Run a command that writes to `output`, which is empty before and removed after."""
    shutil.rmtree(output, ignore_errors=True)
    measured = run_once(command)
    files = (file for file in output.rglob("*") if ".recordmill" not in file.parts)
    size = sum(file.stat().st_size for file in files if file.is_file())
    shutil.rmtree(output, ignore_errors=True)
    return measured._replace(output_bytes=size)


def run_once(command: Sequence[object]) -> Run:
    """Run a command, and leave what it writes."""
    os.sync()  # So that no run pays for what the last one left unwritten.
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen(
            [*map(str, command)],
            stdout=log,
            stderr=subprocess.STDOUT,
            env=os.environ | _ENVIRONMENT,
        )
        samples, stop = [0], threading.Event()
        sampler = threading.Thread(target=_sample, args=(process, samples, stop))
        sampler.start()
        status = process.wait()
        seconds = time.perf_counter() - started
        stop.set()
        sampler.join()
        if status:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()}")
    return Run(seconds, max(samples) / 1e6, 0)


def side_by_side(
    commands: Mapping[str, Sequence[object]], output: Path, repeats: int
) -> dict[str, Run]:
    """Run the commands in turn, `repeats` times over, and return each one's medians."""
    runs = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            runs[name].append(run(command, output))
    medians = {}
    for name, results in runs.items():
        median = medians[name] = Run(*map(statistics.median, zip(*results, strict=True)))
        each = " ".join(f"{result.seconds:.1f}" for result in results)
        print(
            f"  {name:28}{median.seconds:7.2f} s {median.megabytes:6.0f} MB"
            f"  wrote {median.output_bytes / 1e6:7.1f} MB  ({each})",
            flush=True,
        )
    return medians


def _sample(process: psutil.Process, samples: list[int], stop: threading.Event) -> None:
    while not stop.wait(0.5):
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            samples.append(sum(member.memory_full_info().pss for member in family))


@contextlib.contextmanager
def parsed(parser: argparse.ArgumentParser, repeats: int = 3) -> Iterator[argparse.Namespace]:
    """Give a benchmark's arguments, with those that all have. `work` is always a folder."""
    parser.add_argument("--repeats", type=int, default=repeats)
    parser.add_argument("--work", type=Path, help="a folder that keeps the inputs between runs")
    arguments = parser.parse_args()
    print(f"On {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as scratch:
        arguments.work = arguments.work or Path(scratch)
        arguments.work.mkdir(parents=True, exist_ok=True)
        yield arguments


def report(unit: str, value: float, at_least: float = 0, at_most: float = math.inf) -> None:
    target = f"at least {at_least}" if at_least else f"at most {at_most}"
    verdict = "met" if at_least <= value <= at_most else "MISSED"
    print(f"  => {value:.2f} {unit} ({target}: {verdict})", flush=True)
