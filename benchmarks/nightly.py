"""Later builds beside the first, and the memory of planning. See docs/benchmarks.md."""

import argparse
import hashlib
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


def keyed_rows(titanic: Path, work: Path, count: int, repeats: int) -> None:
    """Edit or delete rows of a table with a key: one in a hundred, and then three more."""
    header, *lines = make_rows(titanic, work / f"{count}.csv", count).read_bytes().splitlines(True)
    source, output = work / "keyed.csv", work / "output"
    command = [*RECORDMILL, "table", source, output, "--label", "Survived", "--key", "PassengerId"]

    def changed(lines: list[bytes], every: int) -> list[bytes]:
        edited = (
            line if n % every else line.replace(b", ", b", X", 1) for n, line in enumerate(lines)
        )
        return [line for n, line in enumerate(edited) if n % (2 * every) != every]

    nights = {"full": lines, "1% edited or deleted": changed(lines, 100)}
    nights["three more"] = changed(nights["1% edited or deleted"], count // 3 + 1)
    runs, linked = {name: [] for name in nights}, {}
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        for name, rows in nights.items():
            source.write_bytes(b"".join([header, *rows]))
            runs[name].append(run_once([*command, "--shards", 16]))
            linked[name] = sum(s.stat().st_nlink > 1 for s in output.glob("latest/*.tfrecord.gz"))
    print(f"{count:,} rows with a key, in 32 shards")
    times = medians(runs)
    for name in list(nights)[1:]:
        report(
            f"of the full build, {name}: {linked[name]} shards reused",
            times[name] / times["full"],
            at_most=0.5,
        )


def one_cell(titanic: Path, work: Path, count: int, repeats: int) -> None:
    """Build 20 files of rows with a key, add a file, and then edit a cell of an older one."""
    each = count // 20
    made = make_rows(titanic, work / f"{count + each}.csv", count + each)
    header, *lines = made.read_bytes().splitlines(keepends=True)
    source, output = work / "days", work / "output"
    command = [*RECORDMILL, "table", source, output, "--label", "Survived", "--key", "PassengerId"]
    runs = {"full": [], "a file added": [], "one cell edited": []}
    for _ in range(repeats):
        for folder in source, output:
            shutil.rmtree(folder, ignore_errors=True)
        source.mkdir()
        for name, days in ("full", range(20)), ("a file added", [20]):
            for day in days:
                rows = lines[day * each : (day + 1) * each]
                (source / f"{day}.csv").write_bytes(b"".join([header, *rows]))
            runs[name].append(run_once(command))
        edited = source / "7.csv"
        edited.write_bytes(edited.read_bytes().replace(b", ", b", X", 1))
        runs["one cell edited"].append(run_once(command))
    print(f"{count:,} rows with a key, in 20 files")
    times = medians(runs)
    report(
        "of the full build, one cell edited", times["one cell edited"] / times["full"], at_most=0.4
    )


def draw_tiny(folder: Path, numbers: range, classes: int = 1000) -> Path:
    """Write a distinct 8x8 photo for each number."""
    for number in numbers:
        path = _tiny_path(folder, number, classes)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.frombytes("RGB", (8, 8), hashlib.shake_128(b"%d" % number).digest(192)).save(path)
    return folder


def _tiny_path(folder: Path, number: int, classes: int = 1000) -> Path:
    return folder / f"class{number % classes:03d}" / f"photo_{number:08d}.jpg"


def planning(work: Path, count: int, repeats: int) -> None:
    """Tiny distinct photos make a run nearly all planning. Their shards are as many as at 208."""
    source, output = work / f"tiny-{count}", work / "output"
    shutil.rmtree(source, ignore_errors=True)
    draw_tiny(source, range(count))
    command = [*RECORDMILL, "images", source, output, "--shards", max(count // 5000, 1)]
    runs = {"first": [], "untouched": [], "1% new": []}
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        runs["first"].append(run_once(command))
        runs["untouched"].append(run_once(command))
        new = range(count, count + count // 100)
        draw_tiny(source, new)
        runs["1% new"].append(run_once(command))
        for number in new:
            _tiny_path(source, number).unlink()
    print(f"{count:,} tiny photos")
    times = medians(runs)
    most = 0.1 if count >= 1_000_000 else 0.15
    report("of the first build, with 1% new", times["1% new"] / times["first"], at_most=most)
    memory = max(run.megabytes for each in runs.values() for run in each)
    report("MB in all processes", memory, at_most=600)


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
            keyed_rows(arguments.titanic, work, 1_000_000, arguments.repeats)
            one_cell(arguments.titanic, work, 4_000_000, arguments.repeats)
        if arguments.files:
            planning(work, arguments.files, arguments.repeats)


if __name__ == "__main__":
    main()
