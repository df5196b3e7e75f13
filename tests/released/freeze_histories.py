"""Keeps datasets that have groups, folds, corrections, and examples that are away.

Run it with the release whose datasets are to be kept. Argument: a new folder to build in. Recipes
record its path, so give a plain one such as /data.
"""

import json
import shutil
import sys
from pathlib import Path

import recordmill

sys.path.append(str(Path(__file__).parents[1]))
from support import encoded, picture, write

KINDS = "photos", "keyed", "keyless"
COUNT, AWAY = 30, range(0, 30, 4)


def write_source(kind, folder, numbers):
    """Write the examples with these numbers, and return the arguments that build them."""
    shutil.rmtree(folder, ignore_errors=True)
    rows = "".join(f"{n}.png,p{n // 2},{n},{'ba'[n % 3 == 0]}\n" for n in numbers)
    write(folder, {"t.csv": f"file,patient,n,y\n{rows}"})
    settings = {"val_ratio": 0.3, "test_ratio": 0.1, "folds": 3}
    if kind == "keyless":
        return recordmill.Table(folder / "t.csv", label="y"), settings
    fixes = write(folder, {"fixes.csv": "key,label,exclude\n1.png,a,\n2.png,,true\n"}) / "fixes.csv"
    settings |= {"group_by": "patient", "corrections": fixes}
    if kind == "keyed":
        return recordmill.Table(folder / "t.csv", label="y", key="file"), settings
    write(folder, {f"{n}.png": encoded(picture(4, 4, n), "PNG") for n in numbers})
    return recordmill.Images(
        folder, labels=folder / "t.csv", label_column="y", columns=["n"]
    ), settings


def places(data):
    """Return each example's split, fold and class id, by its number."""
    return {
        str(example["n"]): [split, int(example["fold"]), int(example[data.schema.label])]
        for split in data
        for example in data[split]
    }


def main():
    (work := Path(sys.argv[1])).mkdir()
    kept, expected = Path(__file__).with_name("histories"), {}
    for kind in KINDS:
        for numbers in range(COUNT), [n for n in range(COUNT) if n not in AWAY]:
            source, settings = write_source(kind, work / "source", numbers)
            data = recordmill.build(source, work / kind, **settings)
            expected.setdefault(kind, places(data))
        shutil.copytree(data.path, kept / kind / Path(data.path).name)
    (kept / "places.json").write_text(f"{json.dumps(expected)}\n")
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
