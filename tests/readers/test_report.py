import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import recordmill
from kinds_support import TABLE
from night_support import Nights, photo
from recordmill.cli.main import main
from recordmill.readers.report import rejects, saving
from report_support import MARKUP, SHOWN, build_untidy, examples_in, pixels_in
from support import noise, npz, rows, write

pytestmark = pytest.mark.usefixtures("in_sequence")


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    return build_untidy(tmp_path_factory.mktemp("untidy"))


@pytest.fixture
def page(tmp_path):
    return lambda dataset: Path(recordmill.report(dataset, tmp_path / "r.html")).read_text()


def section(page, name):
    return re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]


def text(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def pictures(markup):
    return list(map(pixels_in, re.findall('src="(data:image/[^"]*)"', markup)))


def test_every_example_is_there_with_its_class(untidy, page):
    found = examples_in(page(untidy))
    assert {it["key"] for it in found} == set(recordmill.open(untidy)["train+test"]["key"])
    reds = [pixels_in(it["media"]["picture0"]) for it in found if it["label"] == MARKUP]
    assert [each.mean((0, 1)).tolist() for each in reds] == [[255, 0, 0]] * 3


def test_what_the_page_says_of_photos(untidy, page):
    said = {
        name: text(section(page(untidy), name))
        for name in re.findall('<section id="(.*)"', page(untidy))
    }
    assert f"train test 0 {SHOWN} 3 (10.3%) 0 (0.0%) 1 cat 26 (89.7%) 2 (100.0%)" in said["classes"]
    assert "About 64x48: 27" in said["sizes"]
    assert said["sizes"].endswith("width 64 64 300 27 height 48 48 202 27")
    assert f"train/cat/{SHOWN}.jpg the file is empty" in said["rejects"]
    assert "1 example is a copy of another, 1 across splits" in said["duplicates"]
    assert (
        f"labels 1 train/{SHOWN}/0.png train · {SHOWN} train/cat/twice.png train · cat"
        in said["duplicates"]
    )
    assert "splits 1 test/cat/leak.jpg test · cat train/cat/1.jpg train · cat" in said["duplicates"]
    assert said["changes"].startswith("Changes since v0001 Examples: 1 added, 0 changed, 0 removed")
    assert f"Added 1 train/cat/new{SHOWN}.jpg (train, cat)" in said["changes"]
    assert MARKUP[:10] not in page(untidy)


def test_a_version_alone_still_has_its_counts(untidy, pets_dataset, page, tmp_path):
    shutil.copytree(untidy / "v0002", tmp_path / "other/v0002")
    alone = text(section(page(tmp_path / "other"), "changes"))
    assert "only counts are compared" in alone
    assert "train 28 29 +1 test 2 2 - class before now change cat 27 28 +1" in alone
    shutil.copytree(pets_dataset / "v0001", tmp_path / "other/v0001")
    assert text(section(page(tmp_path / "other"), "changes")) == alone


def test_a_column_has_a_histogram_and_a_count_of_gaps(table, page):
    found = page(table(TABLE, label="kind").data.path)
    cards = {text(c).split()[0]: c for c in section(found, "features").split("<article>")[1:]}
    counts = [int(n) for n in re.findall(r'title="[^"]*: (\d+)"', cards["age"])]
    assert counts == np.bincount([n // 2 for n in range(60) if n % 7]).tolist()
    assert text(cards["age"]).endswith("0.25 14.75 mean 7.441 std 4.292 9 missing (15.0%)")
    assert "w0 12 w1 12 w2 12 w3 12 12 missing (20.0%)" in text(cards["a"])
    assert "2020-01-01 2020-01-28" in text(cards["born"])
    assert len(examples_in(found)) == 60


def test_copies_of_rows_are_named_up_to_a_limit(table, page, tmp_path):
    test = write(tmp_path / "test", {"test.csv": rows(0, 1)})
    data = table(rows(0, 200) + "2,0.5,a\n" * 150, splits={"test": test}, allow_leaks=True).data
    said = text(section(page(data.path), "duplicates"))
    assert said.startswith("Duplicates 151 examples are copies of another, 1 across splits.")
    assert "Across splits 1 test/test.csv:2 test t.csv:2 train Others the first 100" in said


def test_rejects_are_grouped_by_cause(table, page):
    bad = "".join(f"{n},x{n},a\n" for n in range(40)) + "1,2\n"
    data = table(rows(0, 5) + bad, type={"size": "float32"}, max_rejects=99).data
    said = text(section(page(data.path), "rejects"))
    assert "41 inputs were left out" in said
    assert "And 15 more like these. t.csv:47 " in said


def test_a_rare_class_of_sorted_arrays_is_found(arrays, page, monkeypatch):
    monkeypatch.setattr(saving, "_MOST_PICTURES", 41)
    labels = np.repeat([0, 1], [3000, 1])
    pixels = np.broadcast_to(200 * labels[:, None, None], (3001, 4, 4)).astype(np.uint8)
    data = arrays(npz(x=pixels, y=labels), "a.npz", label="y").data
    found = (pixels_in(it["media"]["picture0"]).max() for it in examples_in(page(data.path)))
    assert sorted(found) == [0] * 40 + [200]


@pytest.mark.parametrize(
    "cells", ["3e38\n-3e38", "0.5\n0.5", "inf\n-inf", "0001-01-01\n9999-12-31", "true\nfalse"]
)
def test_any_column_can_be_drawn(table, page, cells):
    found = section(page(table(f"x\n{cells}\n").data.path), "features")
    assert sum(map(int, re.findall(r'title="[^"]*: (\d+)"', found))) == 2 * ("inf" not in cells)


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ("37.7741\n37.7745", " 37.7741 37.7745 mean 37.7743 "),
        ("1013.0\n1013.39", " 1013 1013.39 mean 1013.195 "),
        ("2020-01-01T10:00:01\n2020-01-01T10:07:02", " 2020-01-01 10:00:01 2020-01-01 10:07:02 "),
        ("1.5\ninf\n-inf", " 2 NaN or infinite 0 missing"),
    ],
)
def test_a_card_hides_no_values(table, page, cells, said):
    data = table(f"x\n{cells}\n", **({"type": {"x": "float64"}} if "." in cells else {})).data
    assert said in text(section(page(data), "features"))


def test_rejects_of_rare_causes_are_counted(table, page, monkeypatch):
    monkeypatch.setattr(rejects, "_CAUSES", 1)
    data = table(rows(0, 5) + "1,x,a\n2,y,a\n1,2\n", type={"size": "float32"}).data
    assert text(section(page(data), "rejects")).endswith(
        "And 1 more that were not sorted by cause."
    )


def test_photos_with_numbers_long_names_and_broken_copies(tmp_path, page, monkeypatch):
    nights, names = Nights(tmp_path, monkeypatch), [f"{'long' * 20}/{n}.jpg" for n in range(4)]
    nights.add(*names)
    write(nights.source, {"bad.jpg": "x", "worse.jpg": "x"})
    ages = "".join(f"{name},{n}.5\n" for n, name in enumerate([*names, "bad.jpg", "worse.jpg"]))
    labels = write(tmp_path, {"l.csv": f"file,age\n{ages}"}) / "l.csv"
    nights.run(recordmill.Images(nights.source, labels=labels), val_ratio=0)
    found = page(nights.output)
    assert "label float32 0.5 3.5 mean 2 std 1.118" in text(section(found, "features"))
    assert {it["key"]: it["label"] for it in examples_in(found)}[names[3]] == "3.5"
    assert "No two inputs are identical" in found


def test_mending_the_label_of_a_dropped_copy_ends_its_conflict(tmp_path, page, monkeypatch):
    nights = Nights(tmp_path, monkeypatch)
    write(nights.source, {"0.jpg": photo(0), "1.jpg": photo(1), "2.jpg": photo(0)})
    for label in "ba":
        labels = write(tmp_path, {"l.csv": f"file,label\n0.jpg,a\n1.jpg,b\n2.jpg,{label}\n"})
        nights.run(recordmill.Images(nights.source, labels=labels / "l.csv"), dedupe=True)
        assert ("With conflicting labels" in page(nights.output)) == (label == "b")


def test_arrays_that_recur_with_another_label_or_none(tmp_path, page, monkeypatch):
    nights, x = Nights(tmp_path, monkeypatch), noise(5, 3)
    write(nights.source, {"a.npz": npz(x=x[[0, 1, 2, 3, 0, 1]], y=[0, 1, 0, 1, 1, 1])})
    test = write(tmp_path / "test", {"b.npz": npz(x=x[[4, 2]])})
    source = recordmill.Arrays(nights.source, label="y")
    summary, _ = nights.run(source, splits={"test": test}, val_ratio=0, allow_leaks=True)
    assert [warning.rpartition(": ")[2] for warning in summary.warnings] == [
        "1 (a.npz:2 = test/b.npz:1).",
        "1 (a.npz:4 = a.npz:0).",
    ]
    assert text(section(page(nights.output), "duplicates")).endswith(
        "With conflicting labels 1 a.npz:0 train · 0 a.npz:4 train · 1 "
        "Across splits 1 test/b.npz:1 test a.npz:2 train · 0 "
        "Others 1 a.npz:1 train · 1 a.npz:5 train · 1"
    )


def test_the_command_replaces_only_its_own_page(pets_dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write(tmp_path, {"mine.html": "Drawn by Recordmill"}))
    assert main(["report", str(pets_dataset)]) == 0
    assert main(["report", str(pets_dataset), "--json"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[1])["written"] == [
        f"{tmp_path}/report.html"
    ]
    assert main(["report", str(pets_dataset), "-o", "mine.html"]) == 2
    assert "Recordmill did not write it" in capsys.readouterr().err
    assert Path("mine.html").read_text() == "Drawn by Recordmill"


def test_a_damaged_dataset_has_no_report(version, page):
    (version / "val-00001-of-00002.tfrecord.gz").unlink()
    with pytest.raises(recordmill.CorruptDataError, match="val-00001"):
        page(version)


def test_a_notebook_shows_a_dataset_and_keeps_its_own_style(untidy):
    style, shown = recordmill.open(untidy)._repr_html_().split("</style>")
    assert text(shown).startswith("pets v0002 train 29 test 2 classes 2")
    assert (len(pictures(shown)), MARKUP[:10] in shown) == (24, False)
    selectors = re.findall(r"^(.*?) \{", style, re.MULTILINE)
    assert selectors
    assert all(s.strip().startswith(".recordmill") for each in selectors for s in each.split(","))
