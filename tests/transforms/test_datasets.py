import json
import runpy
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import recordmill
from recordmill.schemas.features import ClassLabel, Text
from recordmill.transforms import ReadDataset, WriteDataset
from support import tf_read

SCHEMA = {"x": ("float32", ()), "pair": ("int64", (2,)), "m": ("uint8", (2, 3)), "y": ("text", ())}


def element(n):
    matrix = np.full((2, 3), n, np.uint8)
    return {"x": n + 0.25, "pair": [-(2**63), n], "m": matrix, "y": "ab"[n % 2]}


def plain(example):
    return {name: (str(value.dtype), value.tolist()) for name, value in example.items()}


def test_dicts_round_trip_exactly_and_misfits_are_rejected(tmp_path):
    misfits = [
        {"m": np.zeros((3, 2))},
        {"m": np.full((2, 3), 256)},
        {"pair": [1.5, 2]},
        {"x": None},
        {"z": 1},
    ]
    elements = [*map(element, range(20)), *({**element(0), **each} for each in misfits)]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        path = (
            pipeline
            | beam.Create(elements)
            | WriteDataset(tmp_path, SCHEMA, label="y", val_ratio=0)
        )
        assert_that(path, equal_to([f"{tmp_path}/v0001"]))
    rejects = (tmp_path / "v0001/rejects.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["reason"] for line in rejects) == [
        "feature 'm': found float64 (3, 2), expected uint8 (2, 3)",
        "feature 'm': found the value 256, expected uint8 (2, 3)",
        "feature 'pair': found the value 1.5, expected int64 (2,)",
        "feature 'x': found no value, expected float32 ()",
        "found 'z', which the schema does not have",
    ]
    assert len(tf_read(tmp_path / "v0001", "train")) == 20
    assert not list((tmp_path / ".recordmill").iterdir())
    expected = [
        {
            "x": ("float32", n + 0.25),
            "pair": ("int64", [-(2**63), n]),
            "m": ("uint8", [[n] * 3] * 2),
            "y": ("int64", n % 2),
        }
        for n in range(20)
    ]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        assert_that(pipeline | ReadDataset(tmp_path) | beam.Map(plain), equal_to(expected))


def test_a_dataset_can_be_read_and_written_again_under_its_schema(pets_dataset, tmp_path):
    source = recordmill.open(pets_dataset)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = (
            pipeline
            | ReadDataset(pets_dataset)
            | WriteDataset(tmp_path, source.schema, val_ratio=0.25)
        )
    copy = recordmill.open(tmp_path, expect=source.schema)
    assert copy.summary.splits == {"train": 30, "val": 10}
    originals = {each["key"]: each for each in source["train"]}
    for each in copy["val"]:
        np.testing.assert_equal(each, originals[each["key"]])


def test_both_transforms_check_their_arguments_when_they_are_made(pets_dataset):
    with pytest.raises(recordmill.SchemaError, match="no split 'tran'"):
        ReadDataset(pets_dataset, "tran")
    with pytest.raises(recordmill.SchemaError, match="found shape"):
        ReadDataset(pets_dataset, expect={"image": ("uint8", (1, 1, 3))})
    for settings in {"label": "z"}, {"val_ratio": 2}, {"shuffle": False}:
        with pytest.raises(recordmill.UsageError, match=r"no 'z'|val_ratio|no shuffle"):
            WriteDataset("out", SCHEMA, **settings)


def test_the_example_of_a_pipeline_runs(pets, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RECORDMILL_CACHE", str(tmp_path_factory.mktemp("cache")))
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_pipeline.py"))
    example["main"]([str(pets), str(tmp_path)])
    data = recordmill.open(tmp_path)
    assert (data.summary.splits, data.classes) == ({"train": 40, "val": 10}, ["cat", "dog"])
    assert data["val"][0]["histogram"].sum(axis=1) == pytest.approx([1, 1, 1])


def test_a_later_version_keeps_class_ids_whatever_the_windows(tmp_path):
    def publish(classes, words):
        features = {"y": ClassLabel(classes=classes), "words": Text(shape=(None,))}
        write = WriteDataset(tmp_path, recordmill.Schema(features=features, label="y"), val_ratio=0)
        with beam.Pipeline(FnApiRunner()) as pipeline:
            elements = pipeline | beam.Create([{"y": "c", "words": words}])
            stamped = elements | beam.Map(beam.window.TimestampedValue, 7)
            _ = stamped | beam.WindowInto(beam.window.FixedWindows(5)) | write

    publish(("b", "c"), [])
    publish(("b", "c", "a"), ["word"])
    assert recordmill.open(tmp_path)["train"][0]["y"] == 1
    with pytest.raises(recordmill.UsageError, match="--resplit"):
        publish(("c", "b", "a"), [])


def test_a_later_version_keeps_splits_without_a_feature_and_prunes(tmp_path):
    def write(names, **settings):
        schema = dict.fromkeys(names, ("int64", ()))
        with beam.Pipeline(FnApiRunner()) as pipeline:
            elements = pipeline | beam.Create([dict.fromkeys(names, n) for n in range(50)])
            _ = elements | WriteDataset(tmp_path, schema, **settings)
        return sorted(record["a"] for record in tf_read(tmp_path / "latest", "val"))

    assert write("ab") == write("a", allow_schema_change=True, keep=1)
    assert [path.name for path in tmp_path.glob("v*")] == ["v0002"]
