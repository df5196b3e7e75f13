"""A user's pipeline is as safe as the command."""

import shutil

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import recordmill
from recordmill import transforms as t
from recordmill.storage import files
from recordmill.transforms import write
from support import draw_photos, noise, shard_bytes


def splits_and_ids(output):
    data = recordmill.open(output)
    return {each["key"]: (name, int(each["label"])) for name, it in data.items() for each in it}


def test_one_graph_run_twice_publishes_twice_and_keeps_splits_and_ids(pets, tmp_path):
    source, output = shutil.copytree(pets, tmp_path / "in"), tmp_path / "out"
    pipeline = beam.Pipeline(FnApiRunner())
    recipe = recordmill.Recipe(recordmill.Images(source, size=8), output, compression="none")
    _ = pipeline | t.BuildDataset(recipe)
    pipeline.run().wait_until_finish()
    first = splits_and_ids(output)
    draw_photos(source, [*(f"ant/{n}.png" for n in range(9)), *(f"cat/x{n}.png" for n in range(9))])
    pipeline.run().wait_until_finish()
    summary = recordmill.verify(output)
    assert (summary.version, summary.classes) == (2, ["cat", "dog", "ant"])
    assert (summary.compression, sum(summary.splits.values())) == ("none", 68)
    assert splits_and_ids(output).items() > first.items()


def test_it_writes_what_the_command_does(pets, pets_dataset, tmp_path):
    recipe = recordmill.Recipe(recordmill.Images(pets, width=50, height=40), tmp_path, shards=2)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | t.BuildDataset(recipe)
    assert shard_bytes(tmp_path / "v0001") == shard_bytes(pets_dataset / "v0001")
    assert not list(tmp_path.glob(".recordmill/run-*"))


def test_building_a_graph_touches_no_storage(monkeypatch):
    monkeypatch.setattr(files, "_connect", None)
    pipeline = beam.Pipeline(FnApiRunner())
    for source in recordmill.Images, recordmill.Table, recordmill.Arrays, recordmill.Records:
        recipe = recordmill.Recipe(source("s3://bucket/in"), "s3://bucket/out")
        assert (pipeline | source.kind >> t.BuildDataset(recipe)).element_type is str
    assert (pipeline | beam.Create([{}]) | t.WriteDataset("s3://bucket/out")).element_type is str


def test_a_version_that_lacks_a_shard_is_not_published(pets, tmp_path, monkeypatch):
    def lose_one(*given):
        return (it for it in join_chunks(*given) if not it.info.name.startswith("val-00001"))

    join_chunks = write.join_chunks
    monkeypatch.setattr(write, "join_chunks", lose_one)
    pipeline = beam.Pipeline(FnApiRunner())
    recipe = recordmill.Recipe(recordmill.Images(pets, size=8), tmp_path, shards=2)
    _ = pipeline | t.BuildDataset(recipe)
    with pytest.raises(Exception, match="which are not the whole of val"):
        pipeline.run()
    assert not list(tmp_path.glob("v*"))


def written(output, elements, schema=None, **options):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | beam.Create(elements) | t.WriteDataset(output, schema, **options)
    return recordmill.open(output)


def test_a_plain_schema_takes_images_optional_features_and_predefined_splits(tmp_path):
    schema = {
        "n": ("int64", ()),
        "photo": ("image", (None, 5, 3)),
        "note": ("text", (), "optional"),
        "label": ("text", ()),
    }
    elements = [{"n": n, "photo": noise(2 + n % 2, 5, 3, seed=n)} for n in range(16)]
    for each in elements[:10]:
        each.update(label="ab"[each["n"] % 2], note="even" if each["n"] % 2 == 0 else None)
    for each, part in zip(elements[10:], ["Test"] * 4 + ["no such/name", "train"], strict=True):
        each["part"] = part
    data = written(tmp_path, elements, schema, label="label", key="n", split_column="part")
    assert (data.summary.splits, data.summary.rejected) == ({"train": 8, "val": 2, "test": 4}, 2)
    assert sorted(each["n"] for each in data["test"]) == [10, 11, 12, 13]
    for each in data["train"]:
        np.testing.assert_array_equal(each["photo"], elements[each["n"]]["photo"])
        assert each["note_present"] == (each["n"] % 2 == 0)


def test_an_entry_that_looks_like_splits_stops_a_first_build(tmp_path):
    elements = [{"n": n, "split": "test" if n < 5 else "train"} for n in range(25)]
    with pytest.raises(Exception, match="'split' holds test, train"):
        written(tmp_path / "asked", elements)
    obeyed = written(tmp_path / "obeyed", elements, split_column="split")
    assert sorted(each["n"] for each in obeyed["test"]) == [0, 1, 2, 3, 4]
    mixed = written(tmp_path / "mixed", elements, split_by_name=False)
    assert mixed.summary.splits == {"train": 20, "val": 5}


def test_a_schema_is_inferred(tmp_path):
    elements = [{"n": n, "x": n / 2 if n else 0, "words": ["a"] * (n + 1)} for n in range(5)]
    data = written(tmp_path, elements, val_ratio=0)
    kinds = {name: (each.dtype, each.shape) for name, each in data.schema.features.items()}
    assert kinds == {"n": ("int64", ()), "x": ("float64", ()), "words": ("string", (None,))}
    assert sorted((each["x"], len(each["words"])) for each in data["train"])[-1] == (2, 5)
