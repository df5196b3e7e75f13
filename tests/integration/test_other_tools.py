"""Other tools, each in an environment of its own, open a version as it is."""

import json
import pickle
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from annotation_support import EVERYTHING, build, everything
from installing import python_with
from kinds_support import assert_equal_values, build_kinds
from recordmill.readers.values import read_examples
from support import assert_alike, write


def run(python, script, *arguments):
    command = [python, Path(__file__).with_name(script), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stdout


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build_kinds(tmp_path_factory.mktemp("plain"), compression="none")


@pytest.fixture(scope="module")
def from_tfds(plain, tmp_path_factory):
    result = tmp_path_factory.mktemp("tfds") / "result"
    run(python_with("garden"), "read_with_tfds.py", result, *(d.path for d in plain.values()))
    found = pickle.loads(result.read_bytes())
    return {name: found[data.path] for name, data in plain.items()}


def test_tfdv_finds_only_planted_anomalies(tmp_path):
    kinds = build_kinds(tmp_path)
    splits = [(data, name) for data in kinds.values() for name in data]
    pairs = [(f"{data.path}/{name}-*", f"{data.path}/schema.pbtxt") for data, name in splits]
    with tf.io.TFRecordWriter(planted := f"{tmp_path}/planted.tfrecord") as writer:
        for number, (_, record) in enumerate(kinds["table"]["val"].records()):
            example = tf.train.Example.FromString(record)
            if number == 3:
                example.features.feature["kind"].int64_list.value[0] = 3
                example.features.feature["age"].float_list.value[:] = [1, 2]
                del example.features.feature["born"]
            writer.write(example.SerializeToString())
    pairs.append((planted, f"{kinds['table'].path}/schema.pbtxt"))
    said = run(python_with("tfdv"), "read_with_tfdv.py", *(x for pair in pairs for x in pair))
    *own, (_, anomalies) = json.loads(said.splitlines()[-1])
    assert own == [[len(data[name]), {}] for data, name in splits]
    assert anomalies.keys() == {"kind", "age", "born"}


@pytest.mark.parametrize("kind", ["photos", "tagged", "garden", "table", "files", "tensors"])
def test_tfds_gives_the_splits_classes_and_values(plain, from_tfds, kind):
    data, found = plain[kind], from_tfds[kind]
    assert list(found["splits"]) == list(data)
    assert found["classes"] == {data.schema.label: data.classes}
    assert found["half"] == pytest.approx(len(data["train"]) / 2, abs=0.5)
    for name, split in data.items():
        filled = zip(
            split, read_examples(split.reader.blocks(), split.schema, fill=False), strict=True
        )
        for theirs, (ours, present) in zip(found["splits"][name], filled, strict=True):
            for feature in present if split.schema.label else ["image/encoded"]:
                value, within = theirs[feature], 16 * data.schema[feature].is_file
                if feature in ("clip", "echo"):
                    value, within = tf.audio.decode_wav(value).audio, 0
                elif isinstance(value, bytes) and data.schema[feature].dtype != "string":
                    assert feature.startswith(("uint32", "maybe_float64"))
                    value = np.frombuffer(value, ours[feature].dtype).reshape(ours[feature].shape)
                elif f"{feature}/shape" in theirs:
                    value = value.reshape(theirs[f"{feature}/shape"])
                assert_equal_values(value, ours[feature], within)


def test_tfds_fills_a_gap_with_the_least_number(plain, from_tfds):
    ages = np.array([row["age"] for row in from_tfds["table"]["splits"]["train"]])
    gaps = np.isnan(plain["table"]["train"].to_numpy()["age"])
    assert set(ages[gaps]) == {np.finfo(np.float32).min}


def test_model_garden_trains_on_its_names(plain, from_tfds):
    found = [(image.shape, label) for image, label in from_tfds["garden"]["garden"]]
    assert found == [((32, 32, 3), each["image/class/label"]) for each in plain["garden"]["train"]]


def test_model_garden_tfds_and_keras_hub_take_annotations(tmp_path):
    settings = {**EVERYTHING, "compression": "none", "feature_names": "model-garden"}
    sizes = {"sized": {"size": 64, "resize": "pad"}, "unsized": {}}
    built = [build(tmp_path / name, everything(), **settings, **it) for name, it in sizes.items()]
    boxes = build(tmp_path / "boxes", everything(), "images", annotations="a.json", size=64)
    batches = boxes["train"].batches(3, as_supervised=True, normalize="unit", box_format="yxyx")
    write(tmp_path, {"batch": pickle.dumps(next(iter(batches)))})
    paths = tmp_path / "result", tmp_path / "batch", *(data.path for data in built)
    run(python_with("garden"), "read_annotations.py", *paths)
    results = pickle.loads(paths[0].read_bytes())
    assert all(0 < loss < np.inf for loss in results["losses"].values())
    for data in built:
        found = results[data.path]
        assert (len(set(found["ids"])), "BBoxFeature" in found["boxes"]) == (
            len(data["train"]),
            True,
        )
        theirs = found["objects"], found["masks"], found["tfds"]
        for ours, objects, mask, tfds in zip(data["train"], *theirs, strict=True):
            masks, classes = ours["image/object/mask"], ours["image/segmentation/class/encoded"]
            expected = ours["boxes"], ours["labels"] + 1, ours["is_crowd"], masks.astype(np.float32)
            names = "boxes", "classes", "is_crowd", "instance_masks"
            assert_alike(tuple(objects[f"groundtruth_{name}"] for name in names), expected)
            assert_alike(mask, classes.astype(np.float32))
            for name in (
                "boxes",
                "labels",
                "keypoints",
                "is_crowd",
                "image/segmentation/class/encoded",
            ):
                assert_alike(tfds[name], ours[name])
            assert tfds["image/object/mask"].ravel().tolist() == masks.ravel().tolist()


def test_pytorch_workers_share_the_shards_by_their_indexes(plain):
    python, data = python_with("loaders", with_recordmill=True), plain["photos"]
    read = json.loads(run(python, "read_with_tfrecord.py", data.path))
    assert sorted(key for _, key in read) == sorted(each["key"] for each in data["train"])
    assert Counter(worker for worker, _ in read) == {0: 4, 1: 5, 2: 6}
