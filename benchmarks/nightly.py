"""Later builds beside the first, and the memory of planning. See docs/benchmarks.md."""

import argparse
import io
import os
import shutil
import statistics
import sys
from pathlib import Path

from measure import Run, parsed, report, run_once
from photos import link_some, make_photos
from PIL import Image
from tables import make_rows

RECORDMILL = [sys.executable, "-m", "recordmill"]


def medians(runs: dict[str, list[Run]]) -> dict[str, float]:
    for name, each in runs.items():
        seconds, megabytes, _ = map(statistics.median, zip(*each, strict=True))
        all_of = " ".join(f"{run.seconds:.2f}" for run in each)
        print(f"  {name:28}{seconds:7.2f} s {megabytes:6.0f} MB  ({all_of})", flush=True)
    return {name: statistics.median(run.seconds for run in each) for name, each in runs.items()}


def photos(originals: Path, work: Path, count: int, repeats: int) -> None:
    made = make_photos(originals, work / f"photos-{count + count // 100}", count + count // 100)
    source, output = work / "tonight", work / "output"
    command = [*RECORDMILL, "images", source, output, "--size", 208]
    runs = {"full": [], "untouched": [], "1% new": [], "all touched": []}
    for _ in range(repeats):
        for folder in source, output:
            shutil.rmtree(folder, ignore_errors=True)
        link_some(made, source, count)
        runs["full"].append(run_once(command))
        runs["untouched"].append(run_once(command))
        link_some(made, source, count + count // 100)
        runs["1% new"].append(run_once(command))
        for photo in source.glob("*/*"):
            os.utime(photo)
        runs["all touched"].append(run_once(command))
    print(f"{count:,} photos")
    times = medians(runs)
    report("of the full build, untouched", times["untouched"] / times["full"], at_most=0.1)
    report("of the full build, with 1% new", times["1% new"] / times["full"], at_most=0.3)


def rows(titanic: Path, work: Path, count: int, repeats: int) -> None:
    made = make_rows(titanic, work / f"{count + count // 100}.csv", count + count // 100)
    lines, source = made.read_bytes().splitlines(keepends=True), work / "rows"
    command = [*RECORDMILL, "table", source, work / "output", "--label", "Survived"]
    runs = {"full": [], "1% in a new file": []}
    for _ in range(repeats):
        for folder in source, work / "output":
            shutil.rmtree(folder, ignore_errors=True)
        source.mkdir()
        for name, part in zip(runs, (lines[1 : count + 1], lines[count + 1 :]), strict=True):
            (source / f"{name}.csv").write_bytes(b"".join([lines[0], *part]))
            runs[name].append(run_once(command))
    print(f"{count:,} rows")
    medians(runs)


def draw_tiny(folder: Path, numbers: range, classes: int = 1000) -> Path:
    """Write a distinct 8x8 photo for each number."""
    Image.new("RGB", (8, 8)).save(tiny := io.BytesIO(), "JPEG")
    for number in numbers:
        path = folder / f"class{number % classes:03d}" / f"photo_{number:08d}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(tiny.getvalue() + b"%d" % number)
    return folder


def planning(work: Path, count: int) -> None:
    """Tiny distinct photos make a run nearly all planning. Their shards are as many as at 208."""
    source, output = work / f"tiny-{count}", work / "output"
    for folder in source, output:
        shutil.rmtree(folder, ignore_errors=True)
    draw_tiny(source, range(count))
    command = [*RECORDMILL, "images", source, output, "--shards", max(count // 5000, 1)]
    runs = {"first": [run_once(command)], "untouched": [run_once(command)]}
    draw_tiny(source, range(count, count + count // 100))
    runs["1% new"] = [run_once(command)]
    print(f"{count:,} tiny photos")
    medians(runs)
    report("MB in all processes", max(run.megabytes for (run,) in runs.values()), at_most=1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--titanic", type=Path, help="Kaggle's train.csv of Titanic passengers")
    parser.add_argument("--files", type=int, help="how many tiny photos to plan for")
    with parsed(parser) as arguments:
        work = arguments.work
        if arguments.photos:
            photos(arguments.photos, work, 12_000, arguments.repeats)
        if arguments.titanic:
            rows(arguments.titanic, work, 3_000_000, arguments.repeats)
        if arguments.files:
            planning(work, arguments.files)


if __name__ == "__main__":
    main()
