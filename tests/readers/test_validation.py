import contextlib
import os

import keras
import numpy as np
import pytest
import tensorflow as tf

import recordmill
from recordmill import CorruptDataError, DataError, SchemaError, UsageError
from recordmill.formats.members import INDEX_ROW
from support import edit_json, edit_schema

FIRST, SECOND = (f"train-0000{n}-of-00002.tfrecord.gz" for n in (0, 1))
VERIFY = "damaged.*`recordmill verify`"
readers = pytest.mark.parametrize("read", [recordmill.open, recordmill.load, recordmill.verify])


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def member_ends(version, shard):
    index = version / "index" / shard.replace(".tfrecord.gz", ".members")
    return np.fromfile(index, INDEX_ROW)["end"].tolist()


def swap(version):
    first, second = (version / FIRST).read_bytes(), (version / SECOND).read_bytes()
    (version / FIRST).write_bytes(second[: len(first)].ljust(len(first)))


def miscount(manifest):
    manifest["splits"]["train"]["records"] += 1
    manifest["splits"]["train"]["shards"][1]["records"] += 1


def escape(manifest):
    manifest["splits"]["train"]["shards"][0]["name"] = "../elsewhere"


@readers
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda v: (v / SECOND).unlink(), f"{SECOND} is missing"),
        (lambda v: os.truncate(v / SECOND, member_ends(v, SECOND)[0]), f"{SECOND}: found .* bytes"),
        (lambda v: flip(v / SECOND, -20), SECOND),
        (swap, FIRST),
        (lambda v: (v / "schema.json").unlink(), "schema.json is missing"),
        (lambda v: (v / "manifest.json").write_text("{"), "not a valid manifest"),
        (lambda v: edit_json(v / "manifest.json", miscount), f"{SECOND}: its index has 20 records"),
        (lambda v: edit_json(v / "manifest.json", escape), "not a valid manifest"),
        (
            lambda v: edit_json(
                v / "manifest.json", lambda m: m["splits"]["train"]["shards"].pop()
            ),
            "add up to 20",
        ),
    ],
)
def test_damage_is_raised_before_the_first_record(read, damage, message, version):
    damage(version)
    with pytest.raises(CorruptDataError, match=message):
        read(version)


@readers
def test_an_edited_schema_is_refused(read, version):
    edit_json(
        version / "schema.json", lambda schema: schema["features"]["label"]["classes"].reverse()
    )
    with pytest.raises(SchemaError, match=r"schema\.json was edited"):
        read(version)


@readers
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f["image"].update(shape=[50, 40, 3]), r"'image': found shape \(40, 50, 3\)"),
        (lambda f: f["image"].update(encoding="raw"), "'image': found .* bytes"),
        (lambda f: f["width"].update(dtype="float32"), "'width': found a int64_list"),
        (lambda f: f["label"].update(classes=[]), "'label': found the class id"),
        (lambda f: f.update(age=f["width"]), "found no 'age'"),
        (lambda f: f.pop("width"), "found width, which the schema does not have"),
    ],
)
def test_records_are_held_against_the_schema(read, change, message, version):
    edit_schema(version, lambda schema: change(schema["features"]))
    with pytest.raises(SchemaError, match=f"{FIRST}, record 0.*{message}"):
        read(version)


@readers
@pytest.mark.parametrize("name", ["manifest.json", "schema.json"])
def test_a_newer_format_is_refused(read, name, version):
    (version / name).write_text('{"format_version": 5, "features": "changed"}')
    with pytest.raises(SchemaError, match="format version 5, expected 4 or lower"):
        read(version)


def test_unknown_fields_are_ignored(version):
    edit_schema(version, lambda schema: schema["features"]["image"].update(later=1))
    edit_json(version / "manifest.json", lambda manifest: manifest.update(later=1))
    assert recordmill.verify(version).splits == {"train": 40, "val": 10}


@readers
@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"image": ("uint8", (50, 40, 3))}, r"\(40, 50, 3\), expected \(50, 40, 3\).*swapped"),
        ({"image": (np.float32, (40, 50, 3))}, "dtype uint8, expected float32"),
        ({"lable": ("int64", ())}, "Did you mean 'label'"),
    ],
)
def test_a_wrong_expectation_names_the_feature(read, expect, message, pets_dataset):
    with pytest.raises(SchemaError, match=message):
        read(pets_dataset, expect=expect)


def test_expectations_may_be_loose_or_a_schema_file(pets_dataset, version):
    loose = {
        "image": (tf.uint8, [None, None, 3]),
        "key": (str, ()),
        "label": (np.dtype("int64"), ()),
    }
    for expect in loose, version / "schema.json":
        assert len(recordmill.open(pets_dataset, expect=expect)["val"]) == 10
    edit_json(
        version / "schema.json", lambda schema: schema["features"]["label"]["classes"].reverse()
    )
    with pytest.raises(SchemaError, match=r"classes \[cat, dog\], expected \[dog, cat\]"):
        recordmill.open(pets_dataset, expect=version / "schema.json")
    with pytest.raises(UsageError, match=r"\(dtype, shape\)"):
        recordmill.open(pets_dataset, expect={"image": (40, 50, 3)})


def test_an_unknown_split_or_dataset(pets_dataset, tmp_path):
    with pytest.raises(SchemaError, match=r"no split 'valid'\. Did you mean 'val'"):
        recordmill.load(pets_dataset, "valid")
    with pytest.raises(DataError, match=r"holds no manifest\.json"):
        recordmill.open(tmp_path)


def test_a_flipped_bit_mid_shard_is_found_by_every_reader(version):
    flip(version / SECOND, (version / SECOND).stat().st_size // 2)
    with pytest.raises(CorruptDataError, match=rf"{SECOND}, records \d+ to \d+:"):
        recordmill.verify(version)
    with pytest.raises(CorruptDataError, match=SECOND):
        list(recordmill.open(version)["train"])
    with pytest.raises(CorruptDataError, match=SECOND):
        list(recordmill.open(version)["train"].batches(7, shuffle=True))
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{SECOND}, from record 0.*{VERIFY}"):
        list(recordmill.load(version))


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True, "batch_size": 8}, {"cache": True}], ids=str
)
@pytest.mark.parametrize(
    "damage",
    [
        lambda v: os.truncate(v / SECOND, member_ends(v, SECOND)[0]),
        lambda v: os.truncate(v / SECOND, 0),
        lambda v: (v / SECOND).unlink(),
        lambda v: (v / SECOND).write_bytes((v / FIRST).read_bytes()),
        lambda v: (v / SECOND).write_bytes((v / SECOND).read_bytes() * 2),
    ],
)
def test_damage_after_load_never_gives_a_short_or_wrong_epoch(damage, options, version):
    dataset = recordmill.load(version, **options)
    damage(version)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{SECOND}.*{VERIFY}"):
        list(dataset)


@pytest.mark.parametrize("features", [["label"], ["label", "image"]], ids=str)
def test_a_cache_is_not_kept_with_a_gap_where_the_damage_was(features, version):
    flip(version / SECOND, (version / SECOND).stat().st_size // 2)
    dataset = recordmill.load(version, batch_size=8, cache=True, features=features)
    batches = iter(dataset)
    for _ in range(50):  # Past the error and on to the end, as reading ahead would.
        with contextlib.suppress(tf.errors.OpError, StopIteration):
            next(batches)
    del batches
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{SECOND}.*{VERIFY}"):
        list(dataset)


def test_keras_passes_on_the_name_of_a_damaged_shard(version):
    flip(version / SECOND, (version / SECOND).stat().st_size // 2)
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D()])
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{SECOND}.*{VERIFY}"):
        model.predict(recordmill.load(version, batch_size=8, as_supervised=True, normalize="unit"))


def test_verify_lists_every_damaged_or_stray_file(version):
    flip(version / FIRST, 100)
    flip(version / "recipe.toml", 3)
    flip(version / "index/val-00000-of-00002.parquet", 3)
    (version / "train-copy.gz").touch()
    edit_json(version / "manifest.json", lambda m: m["splits"]["val"].update(class_counts=[5, 5]))
    with pytest.raises(CorruptDataError) as error:
        recordmill.verify(version)
    expected = [
        FIRST,
        "val has the class counts (6, 4)",
        "recipe.toml",
        "val-00000-of-00002.parquet",
        "train-copy.gz",
    ]
    lines = str(error.value).splitlines()
    assert all(text in line for text, line in zip(expected, lines, strict=True))


def test_verify_checks_the_checksum_of_each_record(table, monkeypatch):
    monkeypatch.setattr("recordmill.formats.packing.masked", lambda crc: crc)
    data = table("x\n1\n2\n", val_ratio=0).data
    with pytest.raises(tf.errors.DataLossError):
        list(tf.data.TFRecordDataset(data["train"].files, "GZIP"))
    with pytest.raises(CorruptDataError, match="records 0 to 1: it fails its checksum"):
        recordmill.verify(data)


@pytest.mark.parametrize("to", ["parquet", "images", "webdataset"])
def test_an_export_passes_on_no_image_that_does_not_decode(version, to, tmp_path, monkeypatch):
    edit_schema(version, lambda it: it["features"]["image"].update(shape=[41, 50, 3]))
    monkeypatch.setattr(recordmill.Split, "check", lambda self: None)
    with pytest.raises(SchemaError, match=r"record 0, feature 'image': found shape \(40, 50, 3\)"):
        recordmill.export(version, tmp_path / "export", to=to)
