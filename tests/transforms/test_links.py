"""Each kind of link, planted in each kind of source, over several nights.

Examples with the same `family` are linked, in a way that only the source's writer knows.
"""

import csv
import io
import random
import re
import shutil
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

import recordmill
from annotation_support import yolo
from cleaning_support import ALTERED, jpeg, scene
from recordmill import Arrays, Audio, Images, Table
from runner_support import shrink
from support import encoded, noise, npz, recording, tf_read, write


class Planted(NamedTuple):
    n: int
    family: int
    in_test: bool = False

    @property
    def label(self):
        return "ab"[self.family % 2]

    @property
    def folder(self):
        return "test" if self.in_test else "train"


def sound(seed):
    return noise(400, seed=seed).astype(np.int16) * 50


def story(seed):
    return f"This is the story of number {seed}, which goes on for well over fifty letters."


def table_of(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def photos(name, data):
    def source(folder, examples):
        write(folder, {f"{it.folder}/{it.label}/{name(it)}": data(it) for it in examples})
        return Images(folder, size=8)

    return source


def tables(cells, **settings):
    def source(folder, examples):
        files = defaultdict(list)
        for it in examples:
            row = {"name": f"e{it.n}", **cells(it), "y": it.label}
            files[f"{it.folder}/{it.n // 25}.csv"].append(row)
        write(folder, {name: table_of(rows) for name, rows in files.items()})
        return Table(folder, label="y", key="name", **settings)

    return source


def arrays(features, **settings):
    def source(folder, examples):
        files = defaultdict(list)
        for it in examples:
            row = {"name": f"e{it.n}", **features(it), "y": it.family % 2}
            files[f"{it.folder}/{it.n // 25}.npz"].append(row)
        for name, rows in files.items():
            write(folder, {name: npz(**{k: np.array([it[k] for it in rows]) for k in rows[0]})})
        return Arrays(folder, label="y", key="name", **settings)

    return source


def recordings(folder, examples):
    for it in examples:
        kind = ("WAV", "FLAC")[it.n % 2]
        data = recording(sound(it.family), format_=kind, subtype="PCM_16")
        write(folder, {f"{it.folder}/{it.label}/e{it.n}.{kind.lower()}": data})
    return Audio(folder)


def labelled_recordings(folder, examples):
    write(folder, {f"{it.folder}/e{it.n}.wav": recording(sound(it.n)) for it in examples})
    rows = [{"file": f"e{it.n}.wav", "y": it.label, "Speaker ID": it.family} for it in examples]
    labels = write(folder.parent, {"labels.csv": table_of(rows)}) / "labels.csv"
    return Audio(folder, labels=labels, label_column="y")


def boxes(folder, examples):
    for it in examples:
        image = ALTERED[("again", "small", "bright")[it.n % 3]](scene(it.family))
        objects = yolo([("cat", 10 + it.n % 2, 10, 50, 40)], (120, 80))
        write(
            folder, {f"{it.folder}/e{it.n}.jpg": jpeg(image), f"{it.folder}/e{it.n}.txt": objects}
        )
    write(folder, {"classes.txt": "cat\ndog\n"})
    return Images(folder, size=8)


def pairs(folder, examples):
    def cells(it):
        left, right = f"../shared{it.family}.jpg", f"../own{it.n}.jpg"
        write(folder, {left[3:]: jpeg(scene(it.family)), right[3:]: jpeg(scene(1000 + it.n))})
        return dict(zip(("p", "q") if it.n % 2 else ("q", "p"), (left, right), strict=True))

    ordered = lambda it: dict(sorted(cells(it).items()))  # noqa: E731
    kinds = {"p": "image", "q": "image"}
    return tables(ordered, type=kinds, size=8, allow_outside_paths=True)(folder, examples)


def own(it):
    return jpeg(scene(1000 + it.n))


SOURCES = {
    "photos, bytes": photos(lambda it: f"e{it.n}.jpg", lambda it: jpeg(scene(it.family))),
    "photos, pixels": photos(
        lambda it: f"e{it.n}.{('png', 'bmp')[it.n % 2]}",
        lambda it: encoded(scene(it.family, 7, 7), ("PNG", "BMP")[it.n % 2]),
    ),
    "photos, near": photos(
        lambda it: f"e{it.n}.jpg",
        lambda it: jpeg(
            ALTERED[("again", "small", "mirrored", "gray")[it.n % 4]](scene(it.family))
        ),
    ),
    "photos, variants": photos(lambda it: f"frame{it.family}_jpg.rf.e{it.n}.jpg", own),
    "photos, folders": photos(lambda it: f"Patient_{it.family}/e{it.n}.jpg", own),
    "boxes, near": boxes,
    "audio, samples": recordings,
    "audio, column": labelled_recordings,
    "table, inputs": tables(lambda it: {"x": it.family + 0.5, "z": f"v{it.family}"}),
    "table, text": tables(lambda it: {"x": it.n + 0.5, "text": story(it.family)}),
    "table, column": tables(
        lambda it: {"x": it.n + 0.5, "PatientID": f"{it.family + 1}{'.0' * (it.n % 2)}"},
        drop=["PatientID"],
    ),
    "table, files": pairs,
    "arrays, inputs": arrays(lambda it: {"x": noise(20, seed=it.family)}),
    "arrays, column": arrays(lambda it: {"x": noise(20, seed=it.n), "subject": it.family + 1}),
    "arrays, near": arrays(
        lambda it: {"x": np.asarray(scene(it.family, 40, 40)) + np.uint8(it.n % 9)}, image="x"
    ),
}


def places_in(data):
    """Return each example's split and fold by its number, as TensorFlow reads them."""
    found = ((split, it) for split in data for it in tf_read(data.path, split))
    return {
        int(re.search(rb"e(\d+)(\.\w+)?$", it[data.schema.key][0])[1]): (split, it["fold"][0])
        for split, it in found
    }


@pytest.mark.usefixtures("in_sequence")
@pytest.mark.parametrize("kind", SOURCES)
def test_no_family_is_ever_in_train_and_elsewhere(kind, tmp_path, monkeypatch):
    draw, numbers = random.Random(kind), iter(range(1000))
    if draw.random() < 0.5:
        shrink(monkeypatch)
    examples = [Planted(next(numbers), n) for n in range(30) for _ in range(draw.choice([1, 1, 3]))]
    examples += [Planted(next(numbers), n, True) for n in range(30, 33)]
    ever, held_out = {}, set()
    for night in range(3):
        shutil.rmtree(folder := tmp_path / "source", ignore_errors=True)
        data = recordmill.build(SOURCES[kind](folder, examples), tmp_path / "out", folds=3)
        places, families = places_in(data), defaultdict(set)
        for it in (it for it in examples if it.n in places):
            families[it.family].add(places[it.n])
        assert all(len(it) == 1 for it in families.values())
        assert all(ever.setdefault(n, place) == place for n, place in places.items())
        # Only those of train are missing whose family is, or was, in test.
        held_out |= {it.family for it in examples if it.n in places and places[it.n][0] != "train"}
        missing = [it for it in examples if it.n not in places]
        assert missing == [it for it in examples if it.family in range(30, 33) and not it.in_test]
        assert data.summary.leaks_left_out == len(missing) == night
        assert not [it for it in held_out if ("train" in {s for s, _ in families[it]})]
        assert recordmill.verify(data).leaks == {"val": 0, "test": 0}
        assert abs(len(data["val"]) - (len(data["val"]) + len(data["train"])) / 5) <= 3

        # Two families of val leave, but for a late copy of one. Others grow, and some are new.
        late, gone = draw.sample(sorted(it for it in held_out if it < 30 and families[it]), 2)
        examples = [it for it in examples if it.family not in (late, gone)]
        grown = [
            late,
            30 + night,
            *draw.sample(range(30), 6),
            *range(40 + 9 * night, 49 + 9 * night),
        ]
        examples += [Planted(next(numbers), family) for family in grown]


@pytest.mark.usefixtures("in_sequence")
@pytest.mark.parametrize("kind", SOURCES)
def test_verify_counts_the_leaks_that_were_allowed(kind, tmp_path):
    examples = [Planted(n, n // 2) for n in range(40)]
    source = SOURCES[kind](tmp_path / "source", examples)
    data = recordmill.build(source, tmp_path / "out", folds=2, allow_leaks=True)
    splits = {n: split for n, (split, _) in places_in(data).items()}
    leaking = sum(splits[n] == "val" and splits[n ^ 1] == "train" for n in range(40))
    assert (len(splits), list(splits.values()).count("val"), leaking > 0) == (40, 8, True)
    assert recordmill.verify(data).leaks == {"val": leaking}
