"""What is read inside a user's pipeline is written again without a loss."""

import pickle
import shutil

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from PIL import Image

import recordmill
from annotation_support import EVERYTHING, build, everything, examples, rejects, splits
from recordmill.formats.images.pixels import with_jpeg
from recordmill.transforms import ReadDataset, ReadExamples, WriteDataset
from support import (
    assert_alike,
    assert_same,
    draw_photos,
    encoded,
    noise,
    picture,
    recording,
    tf_decode,
    tf_read,
    tone,
    write,
)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDMILL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def written(output, reads, *steps, **settings):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        parts = [pipeline | f"Read{n}" >> read for n, read in enumerate(reads)]
        elements = parts | beam.Flatten() if len(parts) > 1 else parts[0]
        for n, step in enumerate(steps):
            elements |= f"Step{n}" >> step
        _ = elements | WriteDataset(output, **settings)
    return recordmill.open(output)


def records(data):
    return {it["key"][0].decode(): it for split in data for it in tf_read(data.path, split)}


def both_splits(dataset):
    return [ReadDataset(dataset, "train"), ReadDataset(dataset, "val")]


def test_photos_keep_their_classes_files_and_predefined_splits(tmp_path, cache, caplog):
    names = [f"train/{kind}/{n}.jpg" for kind in ("ant", "cat", "dog") for n in range(5)]
    source = draw_photos(tmp_path / "in", [*names, "val/dog/8.jpg", "test/9.jpg"])
    write(source, {"train/cat/bad.jpg": b"no photo"})
    data = written(
        tmp_path / "out",
        [ReadExamples(recordmill.Images(source))],
        beam.Filter(lambda it: "ant" not in it["key"]),
        beam.Map(lambda it: {**it, "red": it["image"][..., 0].mean()}),
    )
    assert (data.classes, data.schema.label, data.schema.key) == (
        ["ant", "cat", "dog"],
        "label",
        "key",
    )
    assert splits(data) == {
        it: it.split("/")[0] for it in [*names[5:], "val/dog/8.jpg", "test/9.jpg"]
    }
    assert list(data.schema.features) == ["image", "height", "width", "label", "key", "red"]
    assert list(data.schema.images) == ["image"]
    for key, record in records(data).items():
        assert record["image"] == [(source / key).read_bytes()]
        assert record.get("label") == {"cat": [1], "dog": [2]}.get(key.split("/")[1])
    assert list(rejects(data)) == ["train/cat/bad.jpg"]
    assert f"Rejected 1 in {source}: train/cat/bad.jpg (" in caplog.text
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_new_class_in_the_source_changes_no_id_or_split(pets, tmp_path):
    source = recordmill.Images(shutil.copytree(pets, tmp_path / "in"), size=8)
    first = splits(written(tmp_path / "out", [ReadExamples(source)]))
    draw_photos(source.path, [f"ant/{n}.jpg" for n in range(5)])
    data = written(tmp_path / "out", [ReadExamples(source)])
    assert splits(data).items() > first.items()
    ids = {(key[:3], *record["label"]) for key, record in records(data).items()}
    assert (data.classes, ids) == (["cat", "dog", "ant"], {("cat", 0), ("dog", 1), ("ant", 2)})


def test_questions_and_too_many_rejects_stop_the_reading(tmp_path):
    def read(**settings):
        options = PipelineOptions(temp_location=str(tmp_path / "temp"))
        with beam.Pipeline(FnApiRunner(), options) as pipeline:
            examples = pipeline | ReadExamples(recordmill.Images(source), **settings)
            _ = examples | beam.Map(lambda it: pytest.fail("an example was given"))

    source = draw_photos(tmp_path / "in", ["cat/0.jpg", "cat/1.jpg", "dog/0.jpg"])
    write(source, {"cat/bad.jpg": b"no photo"})
    with pytest.raises(Exception, match="Rejected 1 of 4 inputs, more than the 0 allowed"):
        read(max_rejects=0)
    pages = encoded(picture(), "TIFF", save_all=True, append_images=[picture(seed=1)])
    write(source, {"dog/pages.tif": pages})
    with pytest.raises(Exception, match=r"dog/pages\.tif.*--first-page"):
        read()
    assert list((tmp_path / "temp").iterdir())
    with pytest.raises(recordmill.UsageError, match="takes no val_ratio"):
        read(val_ratio=0.1)


def test_a_table_keeps_its_cells_recordings_and_a_label_to_regress_on(tmp_path):
    rows = "1,2020-01-01,3,x,a.wav,0,train\n2,2020-01-02,,z,b.wav,1,test\n"
    clips = {"a.wav": recording(tone(0.01)), "b.wav": recording(tone(0.02))}
    write(tmp_path, {"t.csv": f"id,day,kids,town,clip,y,part\n{rows}", **clips})
    types = {"town": "category", "clip": "audio"}
    source = recordmill.Table(tmp_path / "t.csv", label="y", task="regress", key="id", type=types)
    built = recordmill.build(
        source, tmp_path / "built", split_column="part", val_ratio=0, workers=1
    )
    data = written(tmp_path / "out", [ReadExamples(source, split_column="part")], val_ratio=0)
    assert data.schema.features == built.schema.features
    assert (data.schema.label, data.schema.key, data.classes) == ("y", "id", [])
    for split in "train", "test":
        assert tf_read(data.path, split) == tf_read(built.path, split)


def test_annotations_are_kept_from_a_source_and_from_a_dataset(tmp_path):
    built = build(tmp_path, everything(), **EVERYTHING, val_ratio=0)
    paths = {name: tmp_path / "in" / EVERYTHING[name] for name in ("annotations", "masks")}
    source = recordmill.Images(tmp_path / "in/images", **paths, instance_masks=True, keypoints=True)
    for n, read in enumerate([ReadExamples(source), ReadDataset(built)]):
        data = written(tmp_path / str(n), [read], val_ratio=0)
        assert (data.schema.label, data.classes) == ("labels", built.classes)
        assert [*map(type, data.schema.features.values())] == [
            *map(type, built.schema.features.values())
        ]
        assert_alike(examples(data), examples(built))
        recordmill.verify(data)


def test_flattened_splits_stay_apart_even_in_new_dicts(pets_dataset, tmp_path):
    def with_mirror_image(it):
        yield it
        yield {"image": it["image"][:, ::-1], "label": it["label"], "key": f"{it['key']} mirrored"}

    before = recordmill.open(pets_dataset)
    extra = beam.Create([{"image": noise(40, 50, 3), "label": "dog", "key": "new"}])
    steps = beam.FlatMap(with_mirror_image), beam.Reshuffle()
    data = written(tmp_path / "out", [*both_splits(pets_dataset), extra], *steps)
    expected = splits(before) | {"new": "train"}
    assert splits(data) == expected | {f"{key} mirrored": it for key, it in expected.items()}
    assert (data.classes, data.schema["image"]) == (before.classes, before.schema["image"])
    found = records(data)
    assert found["new"]["label"] == [1]
    for key, record in records(before).items():
        assert found[key] == record
        mirrored = tf_decode(found[f"{key} mirrored"]["image"][0])
        assert_same(mirrored, before[expected[key]][key]["image"][:, ::-1])


def test_a_step_that_batches_must_keep_the_entry_of_the_split(pets_dataset, tmp_path):
    def keys(batch):
        return [{"key": it["key"]} for it in batch]

    with pytest.raises(Exception, match=r"without '__split__'.*any of train, val"):
        written(tmp_path / "a", both_splits(pets_dataset), beam.BatchElements(), beam.FlatMap(keys))
    steps = beam.BatchElements(), beam.FlatMap(list)
    data = written(tmp_path / "b", [ReadDataset(pets_dataset, "train[:3]+val[:2]")], *steps)
    before = recordmill.open(pets_dataset)
    assert splits(data) == {
        it["key"]: name for name, n in [("train", 3), ("val", 2)] for it in before[name][:n]
    }


def test_changed_pixels_are_stored_exactly(pets, tmp_path):
    def change(it):
        it["image"][0, 0] += 1
        return it

    source = recordmill.Images(pets, size=16, resize="fit", encoding="jpeg")
    before = recordmill.build(source, tmp_path / "first", val_ratio=0, workers=1)
    data = written(tmp_path / "out", [ReadDataset(before)], beam.Map(change))
    assert_alike(examples(data), {key: change(it) for key, it in examples(before).items()})
    assert data.summary.splits == {"train": 40, "val": 10}


def test_ids_of_different_classes_are_not_mixed(pets_dataset, tmp_path):
    others = recordmill.Images(draw_photos(tmp_path / "in", ["ant/0.jpg", "cat/x.jpg"]))
    with pytest.raises(
        Exception, match=r"'label' was read with the classes .* and with the classes"
    ):
        written(tmp_path / "out", [ReadDataset(pets_dataset), ReadExamples(others)])


def test_pixels_that_remember_their_file_act_as_any_array():
    file = encoded(picture(), "JPEG")
    plain = np.array(picture())
    pixels = pickle.loads(pickle.dumps(with_jpeg(plain, file), pickle.HIGHEST_PROTOCOL))
    assert (pixels.jpeg, pixels[1:].jpeg) == (file, None)
    for compute in np.mean, np.max, np.sum, np.std, lambda it: it / 255, lambda it: it[0, 0, 0]:
        assert type(compute(pixels)) is type(compute(plain))
    assert Image.fromarray(pixels) == picture()
