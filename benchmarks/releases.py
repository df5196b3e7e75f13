"""This checkout beside another release, on the same builds. See docs/benchmarks.md."""

import argparse
import shlex
import shutil
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from arrays import make_sources
from measure import Run, parsed, report, run_once
from nightly import draw_tiny
from photos import link_some, make_photos, make_thumbnails
from tables import make_rows

Grow = Callable[[], list[Path]]
"""Adds files to a source, and returns them."""


def compare(
    title: str,
    arguments: Sequence[object],
    grow: Grow | None,
    commands: dict[str, list[str]],
    output: Path,
    repeats: int,
) -> None:
    """Run a first build with each command in turn and, after `grow`, a later one."""
    runs: dict[str, dict[str, list[Run]]] = {}
    kind, source, *flags = arguments
    for _ in range(repeats):
        for name, command in commands.items():
            shutil.rmtree(output, ignore_errors=True)
            build = [*command, kind, source, output, *flags]
            runs.setdefault(title, {}).setdefault(name, []).append(run_once(build))
            if added := grow and grow():
                runs.setdefault(f"{title}, later", {}).setdefault(name, []).append(run_once(build))
                for path in added:
                    path.unlink()
    for case, by_command in runs.items():
        ours, theirs = (
            Run(*map(statistics.median, zip(*it, strict=True))) for it in by_command.values()
        )
        print(f"{case}: {ours.seconds:.1f} s and {ours.megabytes:.0f} MB,", end=" ")
        print(f"against {theirs.seconds:.1f} s and {theirs.megabytes:.0f} MB")
        report("of the other's time", ours.seconds / theirs.seconds, at_most=1)


def copying(source: Path, target: Path) -> Grow:
    return lambda: [Path(shutil.copy(source, target))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the command of another release, such as old/bin/recordmill")
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("titanic", type=Path, help="train.csv of Kaggle's Titanic set")
    parser.add_argument("--only", default="", help="a part of the title of the builds to run")
    with parsed(parser) as arguments:
        work = arguments.work
        if not (work / "800").exists():
            photos = make_photos(arguments.photos, work / "photos", 6000)
            link_some(photos, work / "few", 200)
            for suffix in "png", "jpg":
                make_thumbnails(arguments.photos, work / f"thumbnails-{suffix}", 60_000, suffix)
            draw_tiny(work / "800", range(4000), 2)
            (work / "rows").mkdir(exist_ok=True)
            make_rows(arguments.titanic, work / "rows/a.csv", 1_000_000)
        if not (work / "cifar").exists():
            make_sources(arguments.photos, work)
        one = next(arguments.photos.rglob("*.jpg"))
        cases = {
            "200 photos": (["images", work / "few", "--size=208"], None),
            "6,000 photos": (
                ["images", work / "photos", "--size=208"],
                copying(one, next((work / "photos").rglob("*.jpg")).with_name("cat.999999.jpg")),
            ),
            "60,000 PNGs of 32x32": (["images", work / "thumbnails-png"], None),
            "60,000 JPEGs of 32x32": (["images", work / "thumbnails-jpg"], None),
            "800 shards": (
                ["images", work / "800", "--size=8", "--shards=400"],
                copying(one, work / "800/class000"),
            ),
            "A million rows": (
                ["table", work / "rows", "--label=Survived"],
                lambda: [make_rows(arguments.titanic, work / "rows/b.csv", 10_000)],
            ),
            "CIFAR-10": (
                ["arrays", work / "cifar"],
                copying(work / "cifar/data_batch_1.bin", work / "cifar/data_batch_6.bin"),
            ),
        }
        commands = {
            "this": [sys.executable, "-m", "recordmill"],
            "other": shlex.split(arguments.other),
        }
        for title, (build, grow) in cases.items():
            if arguments.only in title:
                compare(title, build, grow, commands, work / "output", arguments.repeats)


if __name__ == "__main__":
    main()
