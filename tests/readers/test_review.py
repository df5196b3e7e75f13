"""The parts of the report in which a person reviews examples. A browser test uses them."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import recordmill
from cleaning_support import copy_of, jpeg, scene, scenes
from recordmill.errors import DataError, UsageError
from recordmill.readers.report.items import Room, picture_file
from recordmill.readers.report.predictions import judge_labels
from recordmill.store.versions import open_version
from report_support import examples_in
from row_support import build_here
from support import noise, npz, rows, write

# Of cat/0, dog/1, cat/2 and dog/3, the model disputes cat/2 a little and dog/3 a lot.
DOG = {"cat/0.jpg": 0.1, "dog/1.jpg": 0.8, "cat/2.jpg": 0.6, "dog/3.jpg": 0.05}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    source = recordmill.Images(write(folder / "in", scenes(10)))
    build_here(source, folder / "out")
    (folder / "in/cat/4.jpg").rename(folder / "in/dog/4.jpg")
    write(
        folder / "in", {"cat/copy.jpg": copy_of(0), "dog/black.jpg": jpeg(Image.new("L", (90, 60)))}
    )
    return build_here(source, folder / "out")


def flagged(page, flag):
    """Return the keys of the examples that have a flag and a picture."""
    found = (it for it in examples_in(page) if it["media"]["picture0"])
    return sorted(it["key"] for it in found if flag in [each["name"] for each in it["flags"]])


def page_of(dataset, folder, **settings):
    return Path(recordmill.report(dataset, folder / "r.html", **settings)).read_text()


def table_of(header, cells):
    return header + "\n" + "".join(f"{key},{cells(dog)}\n" for key, dog in DOG.items())


def test_each_kind_of_flag_finds_its_example(dataset, tmp_path):
    write(tmp_path, {"p.csv": table_of("key,cat,dog", lambda it: f"{1 - it},{it}")})
    page = page_of(dataset, tmp_path, predictions=tmp_path / "p.csv")
    assert flagged(page, "near_duplicate") == ["cat/0.jpg", "cat/copy.jpg"]
    assert flagged(page, "blank") == ["dog/black.jpg"]
    assert flagged(page, "disputed") == ["cat/2.jpg", "dog/3.jpg"]
    assert flagged(page, "added") == ["cat/copy.jpg", "dog/black.jpg"]
    assert flagged(page, "relabelled") == ["dog/4.jpg"]
    assert "The model agrees with 50.0% of 4 labels" in page
    assert "the model says cat (0.95)" in page


def test_arrays_without_keys_are_found_by_their_images(tmp_path):
    images = np.stack(
        [*(scene(n, 20, 20) for n in range(9)), scene(3, 20, 20).point(lambda it: it + 9)]
    )
    source = recordmill.Arrays(write(tmp_path / "in", {"a.npz": npz(x=images)}), image="x")
    page = page_of(build_here(source, tmp_path / "out"), tmp_path)
    assert flagged(page, "near_duplicate") == ["a.npz:3", "a.npz:9"]


def test_a_picture_is_made_smaller_until_it_fits():
    for room in 500, 20_000:
        assert room / 2 < len(picture_file(noise(600, 600, 4), Room(352, room))) <= room


@pytest.mark.parametrize(
    "text",
    [
        table_of("Key,dog,cat,label", lambda it: f"{it},{1 - it},cat"),
        table_of("filename,prob_0,prob_1", lambda it: f"{1 - it},{it}"),
        table_of("key,logit_cat,logit_dog", lambda it: f"{np.log(1 - it) + 5},{np.log(it) + 5}"),
        table_of("id,label", str),
        table_of("key,score", str).replace(",", ";").replace("0.", "0,").replace("0,jpg", "0.jpg"),
        table_of(
            "key,prediction,confidence", lambda it: f"{'Dog' if it > 0.5 else 0},{max(it, 1 - it)}"
        ),
        "".join(json.dumps({"key": k, "scores": [1 - it, it]}) + "\n" for k, it in DOG.items()),
    ],
)
def test_every_spelling_of_scores_gives_the_same(dataset, tmp_path, text):
    judged = judge_labels(open_version(dataset), str(write(tmp_path, {"p.txt": text}) / "p.txt"))
    assert judged.matrix() == {0: [1, 1], 1: [1, 1]}
    found = [(it.key, it.predicted, round(it.score, 6)) for it in judged.disputed]
    assert found == [("dog/3.jpg", 0, 0.95), ("cat/2.jpg", 1, 0.6)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("key,cat,dog\n0.jpg,1,0\n", "found the keys '0.jpg', expected those of labelled examples"),
        ("key,cat,dog\ncat/0.jpg,1,nan\n", "line 2: found 'nan', expected a score"),
        ("key,label,score\ncat/0.jpg,cat,0.2\n", "expected key and a score for each of cat, dog"),
        ("key,prediction\ncat/0.jpg,cow\n", "line 2: found 'cow', expected one of cat, dog"),
        ("key,prediction\ncat/0.jpg,cat\ncat/0.jpg,dog\n", "line 3: 'cat/0.jpg' is also on line 2"),
        ("a,b\n1,2\n", "expected one named key"),
    ],
)
def test_bad_predictions_are_named(dataset, tmp_path, text, message):
    with pytest.raises(DataError, match=f"p.csv.*{message}"):
        page_of(dataset, tmp_path, predictions=write(tmp_path, {"p.csv": text}) / "p.csv")


def test_predictions_for_rows(tmp_path, caplog):
    source = write(tmp_path, {"t.csv": rows(0, 8), "p.csv": "id,prediction\n2,b\n3,b\n99,a\n"})
    data = build_here(recordmill.Table(source / "t.csv", label="kind", key="id"), tmp_path / "a")
    judged = judge_labels(open_version(data), str(source / "p.csv"))
    assert ([it.key for it in judged.disputed], judged.matrix()) == (["2"], {0: [0, 1], 1: [0, 1]})
    assert "has 1 row whose key matches no labelled example (99)" in caplog.text
    found = examples_in(page_of(data, tmp_path, predictions=source / "p.csv"))
    assert [(it["key"], it["cells"]) for it in found if it["flags"]] == [("2", [0.5])]
    data = build_here(recordmill.Table(source / "t.csv", label="size"), tmp_path / "b")
    with pytest.raises(UsageError, match="examples have one class each"):
        page_of(data, tmp_path, predictions=source / "p.csv")
