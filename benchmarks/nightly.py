"""Later builds, each as a share of the first."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import inputs
from measure import Bench, run_once, show

KEYED = "--label", "Survived", "--key", "PassengerId"


def run(bench: Bench) -> None:
    nights(bench, "12,000 photos", photos, "images", "--size", 208)
    nights(bench, "200,000 tiny photos", tiny_photos, "images", "--shards", 40)
    nights(bench, "A million rows in one file", one_file, "table", *KEYED, "--shards", 16)
    nights(bench, "Four million rows in 20 files", many_files, "table", *KEYED)


def nights(bench: Bench, title: str, change: Callable, kind: str, *flags: object) -> None:
    """Build after each change that `change` makes to the source, and names."""
    runs, source = defaultdict(list), bench.work / "tonight"
    for _ in range(bench.repeats):
        for folder in source, bench.output:
            shutil.rmtree(folder, ignore_errors=True)
        for name in change(bench, source):
            runs[name].append(run_once(bench.build(kind, source, *flags)))
    show(title, runs)


def photos(bench: Bench, source: Path) -> Iterator[str]:
    made = inputs.photos(bench, 12_120)
    inputs.link_some(made, source, 12_000)
    yield from ("The first build", "No change")
    inputs.link_some(made, source, 12_120)
    yield "1% new"
    for photo in source.glob("*/*"):
        os.utime(photo)
    yield "All touched"


def tiny_photos(bench: Bench, source: Path) -> Iterator[str]:
    shutil.copytree(inputs.tiny_photos(bench, 200_000), source, copy_function=os.link)
    yield from ("The first build", "No change")
    for number in range(200_000, 202_000):
        inputs.tiny_photo(source, number)
    yield "1% new"


def one_file(bench: Bench, source: Path) -> Iterator[str]:
    lines = inputs.lines(bench, 1_000_000)
    inputs.write(source / "rows.csv", b"".join(lines))
    yield "The first build"
    lines[100::200] = [line.replace(b", ", b", X", 1) for line in lines[100::200]]
    del lines[200::200]
    inputs.write(source / "rows.csv", b"".join(lines))
    yield "1% edited or deleted"


def many_files(bench: Bench, source: Path) -> Iterator[str]:
    made = inputs.rows_in_files(bench, 4_200_000, 21)
    shutil.copytree(made, source, ignore=shutil.ignore_patterns("20.csv"))
    yield "The first build"
    shutil.copy(made / "20.csv", source)
    yield "One more file"
    inputs.write(source / "7.csv", (made / "7.csv").read_bytes().replace(b", ", b", X", 1))
    yield "Then one cell edited"
