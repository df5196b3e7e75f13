"""Times commands and functions side by side, and prints each as a ratio to the fastest peer."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests/integration"))
from installing import python_with

PEERS = Path(__file__).parent / "peers"
PYTHON = os.environ.setdefault("BENCHMARK_PYTHON", sys.executable)
"""The one that started the benchmarks. A part may run in another, which has more installed."""
RECORDMILL = PYTHON, "-m", "recordmill"

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    HF_HUB_OFFLINE="1",
    TF_CPP_MIN_LOG_LEVEL="3",
)


class Run(NamedTuple):
    seconds: float
    megabytes: float = 0
    """The peak memory of a command and its descendants. A page that they share counts once."""
    output_bytes: int = 0


class Bench(NamedTuple):
    data: Path
    """The real sets that the inputs are made of."""
    work: Path
    repeats: int

    @property
    def output(self) -> Path:
        return self.work / "output"

    def build(self, kind: str, source: Path, *flags: object) -> list[object]:
        return [*RECORDMILL, kind, source, self.output, *flags]

    def peer(self, script: str, *arguments: object, group: str | None = None) -> list[object]:
        """Return the command of a peer, which may need a dependency group of its own."""
        return [python_with(group) if group else PYTHON, PEERS / script, *arguments]

    def run(self, command: Sequence[object]) -> Run:
        """Run a command that writes to `output`, which is empty before and removed after."""
        shutil.rmtree(self.output, ignore_errors=True)
        measured = run_once(command)
        files = (file for file in self.output.rglob("*") if file.is_file())
        size = sum(file.stat().st_size for file in files)
        shutil.rmtree(self.output, ignore_errors=True)
        return measured._replace(output_bytes=size)

    def compare(
        self, title: str, ways: Mapping[str, Sequence[object] | Callable[[], object]]
    ) -> dict[str, Run]:
        """Time commands or functions in turn, and print how each compares with the first."""
        runs = {name: [] for name in ways}
        for _ in range(self.repeats):
            for name, way in ways.items():
                runs[name].append(timed(way) if callable(way) else self.run(way))
        return show(title, runs)


def timed(function: Callable[[], object]) -> Run:
    started = time.perf_counter()
    function()
    return Run(time.perf_counter() - started)


def show(title: str, runs: Mapping[str, Sequence[Run]]) -> dict[str, Run]:
    """Print and return the medians of some runs. The ratios are to the time of the first."""
    medians = {
        name: Run(*map(statistics.median, zip(*each, strict=True))) for name, each in runs.items()
    }
    print(title)
    for name, (seconds, megabytes, size) in medians.items():
        ratio = seconds / next(iter(medians.values())).seconds
        memory = f"{megabytes:6.0f} MB" if megabytes else ""
        wrote = f"  wrote {size / 1e6:,.0f} MB" if size else ""
        each = " ".join(f"{run.seconds:.2f}" for run in runs[name])
        print(f"  {name:40}{ratio:6.2f} x {seconds:7.2f} s {memory}{wrote}  ({each})", flush=True)
    return medians


def run_once(command: Sequence[object]) -> Run:
    """Run a command, and leave what it writes."""
    for path in (it for it in command[1:] if isinstance(it, Path)):  # No run finds them cold.
        for file in filter(Path.is_file, (path, *path.rglob("*"))):
            file.read_bytes()
    os.sync()  # So that no run pays for what the last one left unwritten.
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen(
            [*map(str, command)],
            stdout=log,
            stderr=subprocess.STDOUT,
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
    return Run(seconds, max(samples) / 1e6)


def _sample(process: psutil.Process, samples: list[int], stop: threading.Event) -> None:
    while not stop.wait(0.5):
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            samples.append(sum(member.memory_full_info().pss for member in family))
