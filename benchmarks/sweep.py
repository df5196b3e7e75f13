"""Every command and public function, for every kind of data at two sizes, beside its floor.

The floor of a build is importing Beam, and then a process pool in which each file's own library
decodes it. That of a pass over a dataset is an epoch of `load`, where TensorFlow does the work.
A command's floor also has the time that Python takes to import NumPy. Each is run once.
"""

import collections
import functools
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import inputs
import numpy as np
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from measure import PYTHON, RECORDMILL, Bench, run_once, timed

import recordmill
from recordmill.schemas.recipe_file import from_toml
from recordmill.transforms import ReadDataset, ReadExamples, WriteDataset

SHOWN, BATCH, PICKED = 40, 64, 200
ANY_EXPORT = "parquet", "huggingface", "webdataset", "pkl"


class Kind(NamedTuple):
    command: str
    make: Callable[[Bench, int], Path]
    large: int
    """How many examples the large input has. The small one has a twentieth."""
    flags: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()


KINDS = {
    "rows": Kind("table", inputs.rows, 50_000, ("--label=Survived",), ("npz",)),
    "wide rows": Kind("table", lambda b, n: inputs.numbers(b, 500, 500 * n), 2000, ("--label=x0",)),
    "lists": Kind("table", inputs.lists, 20_000, ("--label=label",)),
    "arrays": Kind(
        "arrays",
        lambda b, n: inputs.crops(b, n) / "crops.npz",
        10_000,
        ("--label=y", "--image=x"),
        ("npz", "images"),
    ),
    "records": Kind("records", inputs.records, 50_000, ("--label=Survived",)),
    "photos": Kind(
        "images", inputs.photos, 1500, ("--size=160",), ("npz", "images", "arrayrecord")
    ),
    "boxes": Kind(
        "images",
        lambda b, n: inputs.boxes(b, n) / "voc",
        500,
        ("--size=320",),
        ("coco", "voc", "yolo"),
    ),
    "masks": Kind("images", inputs.masks, 500, ("--size=160",)),
    "instance masks": Kind(
        "images", inputs.polygons, 500, ("--size=160", "--instance-masks"), ("coco",)
    ),
    "audio": Kind(
        "audio", lambda b, n: inputs.clips(b, n, "flac"), 100, ("--sample-rate=16000",), ("audio",)
    ),
    "video": Kind("video", inputs.videos, 200, ("--size=112",), ("npz",)),
    "DICOM": Kind("images", inputs.scans, 500, ("--size=224",), ("npz", "images")),
    "text": Kind("text", inputs.articles, 10_000),
    "chats": Kind("table", inputs.chats, 20_000),
    "series": Kind(
        "table", inputs.series, 200_000, ("--label=temp", "--series=site", "--split-by-time=time")
    ),
}


def run(bench: Bench) -> None:
    logging.disable(logging.WARNING)
    found = []
    for name in os.environ.get("BENCHMARK_KINDS", ",".join(KINDS)).split(","):
        kind = KINDS[name]
        for count in kind.large // 20, kind.large:
            for work, seconds, floor in sweep(bench, kind, kind.make(bench, count)):
                found.append((seconds / floor, f"{count:,} {name}: {work}", seconds))
                print(_line(*found[-1]), flush=True)
    print(f"The worst of {len(found)}, among those that take half a second or more")
    for each in sorted((it for it in found if it[2] >= 0.5), reverse=True)[:SHOWN]:
        print(_line(*each))


def sweep(bench: Bench, kind: Kind, source: Path) -> Iterator[tuple[str, float, float]]:
    """Yield the name, the time and the floor of each piece of work."""
    path, out = bench.work / "swept", bench.output
    shutil.rmtree(path, ignore_errors=True)

    def seconds(work) -> float:
        shutil.rmtree(out, ignore_errors=True)
        return (timed(work) if callable(work) else run_once([*RECORDMILL, *work])).seconds

    start = run_once([PYTHON, "-c", "import numpy"]).seconds
    building = run_once([PYTHON, "-c", "import apache_beam"]).seconds
    building += run_once(bench.peer("bare_decoding.py", source)).seconds
    build = [kind.command, source, path, *kind.flags, "--allow-leaks"]
    yield "--dry-run", seconds([*build, "--dry-run"]), building
    yield "build", seconds(build), building
    yield "run, with no change", seconds(["run", path]), start
    yield "run, with another seed", seconds(["run", path, "--seed=1", "--resplit"]), building
    data = recordmill.open(path)
    whole, loaded = data["train+val"], recordmill.load(path, "train+val", batch_size=BATCH)
    reading = min(timed(functools.partial(_drain, loaded)).seconds for _ in range(2))
    for command in ["info"], ["head"], ["prune", "--keep=2"]:
        yield command[0], seconds([*command, path]), start
    for to in *ANY_EXPORT, *kind.exports:
        work = functools.partial(recordmill.export, path, out, to=to)
        yield f"export {to}", seconds(work), reading
    for command in ["verify", path], ["diff", path], ["report", path, out / "report.html"]:
        yield command[0], seconds(command), start + reading
    for name, work in reads(data, whole).items():
        yield name, seconds(work), reading
    for name, work in builds(data, out).items():
        yield name, seconds(work), building + reading


def reads(data, whole) -> dict[str, Callable[[], object]]:
    def load(**options):
        return lambda: _drain(recordmill.load(data.path, "train+val", batch_size=BATCH, **options))

    picked = np.random.default_rng(0).integers(len(whole), size=min(PICKED, len(whole))).tolist()
    dataset = whole.to_torch()
    return {
        "open": lambda: recordmill.open(data.path),
        "load, shuffled": load(shuffle=True),
        "load, shuffled globally": load(shuffle="global"),
        "load, one worker of two": load(worker_index=0, worker_count=2),
        "a loop": lambda: _drain(whole),
        f"{PICKED} by index": lambda: _drain(map(whole.__getitem__, picked)),
        "batches": lambda: _drain(whole.batches(BATCH, shuffle=True)),
        "to_numpy": whole.to_numpy,
        "to_pandas": whole.to_pandas,
        "to_torch": lambda: _drain(dataset.loader(BATCH, shuffle=True)),
        "ReadDataset": lambda: _run(ReadDataset(data.path)),
    }


def builds(data, out: Path) -> dict[str, Callable[[], object]]:
    recipe = from_toml(Path(data.path, "recipe.toml").read_bytes(), data.path)
    settings = {"label": data.schema.label, "allow_leaks": True}
    return {
        "function=": lambda: recordmill.build(recipe.source, out, function=dict, allow_leaks=True),
        "build of a Split": lambda: recordmill.build(data["train"], out, **settings),
        "ReadExamples and WriteDataset": lambda: _run(
            ReadExamples(recipe.source), WriteDataset(out, **settings)
        ),
    }


def _run(*transforms: beam.PTransform) -> None:
    with beam.Pipeline(FnApiRunner()) as pipeline:
        functools.reduce(lambda elements, it: elements | it, transforms, pipeline)


def _drain(items) -> None:
    collections.deque(items, 0)


def _line(ratio: float, name: str, seconds: float) -> str:
    return f"  {name:56}{ratio:7.1f} x {seconds:7.2f} s"
