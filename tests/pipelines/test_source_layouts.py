"""What a build makes of the folders and files that people really have."""

import shutil

import numpy as np
import pytest

import recordmill
from recordmill import Arrays, DataError, Images, Records, Table, UsageError
from support import draw_photos, npz, rows, tf_read, write

pytestmark = pytest.mark.usefixtures("in_sequence")

UNLABELLED = "id,size\n100,1.6\n101,2.6\n"


def preview(source, tmp_path, **settings):
    return recordmill.dry_run(source, tmp_path / "out", workers=1, **settings)


def ids_by_split(data):
    return {split: {r["id"][0] for r in tf_read(data.path, split)} for split in data}


@pytest.mark.parametrize(
    "layout",
    [
        "Training/{c} Validation/{c} Testing/{c}",
        "train/{c} dev/{c} test/{c}",
        "train/{c} dev/{c} eval/{c}",
        "data/images/train2017/{c} data/images/val2017/{c} data/images/test1/{c}",
        "seg_train/seg_train/{c} seg_val/seg_val/{c} seg_test/{c}",
        "{c}/training_set {c}/ValidSet {c}/test-data",
    ],
)
def test_folders_are_splits_however_they_are_spelled_and_nested(layout, tmp_path):
    folders = zip(layout.split(), (3, 2, 1), strict=True)
    names = [f"{f}/{n}.jpg" for f, count in folders for n in range(count)]
    draw_photos(tmp_path / "in", [name.format(c=c) for name in names for c in ("cat", "dog")])
    summary = preview(Images(tmp_path / "in"), tmp_path)
    assert summary.classes == ["cat", "dog"]
    assert summary.class_counts == {"train": (3, 3), "val": (2, 2), "test": (1, 1)}
    assert any(guess.startswith("Took ") for guess in summary.guesses)


@pytest.mark.parametrize("classes", ["test_tube train_station", "bus train", "control testing"])
def test_classes_that_sound_like_splits_stay_classes(classes, tmp_path):
    draw_photos(tmp_path / "in", [f"{c}/{n}.jpg" for c in classes.split() for n in range(5)])
    summary = preview(Images(tmp_path / "in", labels="folder"), tmp_path)
    assert (summary.classes, summary.splits) == (classes.split(), {"train": 8, "val": 2})


@pytest.mark.parametrize(
    "names",
    [
        "train.csv test.csv",
        "titanic_Train.CSV titanic_Test.CSV",
        "data/train-0-of-1-0123456789abcdef.csv data/test-0-of-1-fedcba9876543210.csv",
    ],
)
def test_a_competitions_files_are_splits(names, tmp_path):
    train, test = names.split()
    files = {train: rows(0, 10), test: UNLABELLED, "sample_submission.csv": "id,kind\n100,a\n"}
    source = Table(write(tmp_path / "in", files), label="kind")
    data = recordmill.build(source, tmp_path / "out", workers=1)
    assert data.summary.splits == {"train": 8, "val": 2, "test": 2}
    assert (ids_by_split(data)["test"], data.summary.ignored) == ({100, 101}, 1)
    assert any("Left out sample_submission.csv" in guess for guess in data.summary.guesses)


def test_later_rows_join_the_split_of_their_file(tmp_path):
    source = Table(write(tmp_path / "in", {"train.csv": rows(0, 20), "dev.csv": rows(20, 25)}))
    recordmill.build(source, tmp_path / "out", workers=1)
    write(tmp_path / "in", {"train.csv": rows(0, 20) + "30,1,a\n"})
    data = recordmill.build(source, tmp_path / "out", workers=1)
    assert ids_by_split(data) == {"train": {*range(20), 30}, "val": {*range(20, 25)}}
    assert data.summary.processed == 1


def test_files_of_records_are_splits(pets_dataset, tmp_path):
    for shard in (pets_dataset / "v0001").glob("*.tfrecord.gz"):
        write(tmp_path / "in", {shard.name: shard.read_bytes()})
    summary = preview(Records(tmp_path / "in"), tmp_path)
    assert (summary.splits, summary.warnings) == ({"train": 40, "val": 10}, ())


@pytest.mark.parametrize("settings", [{"split_by_name": False}, {"test_ratio": 0}])
def test_files_that_were_pooled_stay_pooled_until_a_resplit(settings, tmp_path):
    source = Table(write(tmp_path / "in", {"train.csv": rows(0, 30), "test.csv": rows(30, 40)}))
    first = recordmill.build(source, tmp_path / "out", workers=1, **settings)
    assert first.summary.splits == {"train": 32, "val": 8}
    write(tmp_path / "in", {"train.csv": rows(0, 30) + "50,1,a\n"})
    later = ids_by_split(recordmill.build(source, tmp_path / "out", workers=1))
    assert {split: ids - {50} for split, ids in later.items()} == ids_by_split(first)
    with pytest.raises(UsageError, match=r"--split-by-name is True, but was False.*--resplit"):
        preview(source, tmp_path, split_by_name=True)
    assert preview(source, tmp_path, resplit=True).splits["test"] == 10


def test_advice_names_no_flag_that_was_given(tmp_path):
    source = Table(write(tmp_path / "in", {"a.csv": rows(0, 9), "b.csv": UNLABELLED}), label="kind")
    with pytest.raises(DataError, match="without labels, pass --split test=PATH"):
        preview(source, tmp_path)


@pytest.mark.parametrize("name", ["t10k.npz", "test.csv"])
def test_a_lone_test_file_is_split_with_a_warning(name, tmp_path):
    write(tmp_path, {"t10k.npz": npz(x=np.arange(10)), "test.csv": rows(0, 10)})
    summary = preview((Table if "csv" in name else Arrays)(tmp_path / name), tmp_path)
    assert summary.splits == {"train": 8, "val": 2}
    assert summary.warnings[0].startswith(f"{name} is named like a held-out split")


@pytest.mark.parametrize("glob", ["", "*/*.jpg", "**/*.jpg"])
def test_a_link_to_a_folder_that_is_gone_stops_the_build(glob, tmp_path):
    source = draw_photos(tmp_path / "in", ["cat/1.jpg", "cow/1.jpg"])
    (source / "dog").symlink_to(tmp_path / "unmounted")
    with pytest.raises(DataError, match="in/dog is a link to something that is not there"):
        preview(Images(source / glob), tmp_path)
    assert preview(Images(source / "c*"), tmp_path).classes == ["cat", "cow"]


def test_another_dataset_inside_the_source_is_not_read(tmp_path):
    source = write(tmp_path / "in", {"t.csv": rows(0, 10)})
    other = recordmill.build(Table(source / "t.csv"), source / "other", workers=1)
    shutil.copytree(other.path, source / "backup")
    summary = preview(Table(source), tmp_path)
    assert summary.splits == {"train": 8, "val": 2}
    assert "were not read: 3 (backup, other/latest, other/v0001)" in summary.warnings[0]
    assert sum(preview(Records(other.path), tmp_path).splits.values()) == 10
