"""What a table's columns add to a build of photos. See docs/benchmarks.md."""

import argparse
import sys
from pathlib import Path

from measure import parsed, report, side_by_side
from photos import make_photos, originals_in

COUNT = 12_000
COLUMNS = "age,sex,diameter,site"


def write_table(photos: Path, path: Path, patients: int) -> None:
    """Describe each photo as a medical set would. Those made of one original share a patient."""
    rows = (
        f"{file.relative_to(photos)},{file.parent.name},IP_{int(file.stem) % patients},"
        f"{20 + n % 60},{['male', 'female'][n // 4 % 2]},{n % 97 / 8},site {n % 7}\n"
        for n, file in enumerate(sorted(photos.rglob("*.jpg")))
    )
    path.write_text("file,label,patient_id,age,sex,diameter,site\n" + "".join(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    with parsed(parser) as arguments:
        work = arguments.work
        photos = make_photos(arguments.photos, work / f"photos-{COUNT}", COUNT)
        table, output = work / "photos.csv", work / "output"
        write_table(photos, table, len(originals_in(arguments.photos)))
        build = [sys.executable, "-m", "recordmill"]
        images, group = (
            [*build, "images", photos, output, "--size", 208],
            ["--group-by", "patient_id"],
        )
        commands = {
            "folders": images,
            "a table of labels": [*images, "--labels", table],
            "and four columns": [*images, "--labels", table, "--columns", COLUMNS, *group],
            "a table of paths": [
                *(*build, "table", table, output, "--size", 208, "--label", "label", *group),
                *("--type", "file=image", "--files-in", photos),
            ],
        }
        folders, _, columns, paths = side_by_side(commands, output, arguments.repeats).values()
    report("times the time with columns", columns.seconds / folders.seconds, at_most=1.1)
    report("times the time from a table of paths", paths.seconds / folders.seconds, at_most=1.1)


if __name__ == "__main__":
    main()
