"""Public files from the wild. These tests are skipped where the files are absent."""

import io
import re
import shutil
from collections import Counter

import keras
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

import recordmill
from cleaning_support import pairs_of
from recordmill.formats.images.stored import decode_stored, prepare_image
from support import keys_of, psnr, tf_decode, tf_read


def stored(path, **settings):
    steps = recordmill.Images("source", **settings).preprocessing
    return prepare_image(path.read_bytes(), steps).data


def files(folder, pattern="*"):
    found = sorted(folder.glob(pattern))
    assert found
    return found


def test_cats_and_dogs_from_files_to_keras(real_data, tmp_path):
    source = real_data / "catsdogs"
    data = recordmill.build(recordmill.Images(source, size=208), tmp_path, val_ratio=0.08)
    assert pairs_of(data.summary) == {frozenset(("dog.74.jpg", "dog.180.jpg"))}  # A true copy.
    assert sum(data.summary.suspects.values()) < 10
    for split, each in ("train", 920), ("val", 80):
        records = tf_read(data.path, split)
        found = Counter((record["key"][0][:3], record["label"][0]) for record in records)
        assert found == {(b"cat", 0): each, (b"dog", 1): each}
    assert data.summary.size <= sum(file.stat().st_size for file in files(source)) / 2

    layers = keras.layers
    model = keras.Sequential([layers.Rescaling(1 / 255), layers.GlobalAvgPool2D(), layers.Dense(1)])
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True))
    train = recordmill.load(tmp_path, "train", batch_size=32, shuffle=True, as_supervised=True)
    model.fit(train, verbose=0)
    assert model.optimizer.iterations == 58


def test_a_night_of_changes_to_the_cats_and_dogs(real_data, tmp_path):
    def build():
        return recordmill.build(recordmill.Images(source, size=64), tmp_path / "out")

    source, spare = shutil.copytree(real_data / "catsdogs", tmp_path / "in"), tmp_path / "spare"
    spare.mkdir()
    cats, dogs = files(source, "cat.*"), files(source, "dog.*")
    spares = [dog.rename(spare / dog.name) for dog in dogs[:24]]
    first = build()
    places = [*dogs[:20], *(source / f"ant.{n}.jpg" for n in range(3)), cats[0]]
    for photo, place in zip(spares, places, strict=True):
        photo.replace(place)
    cats[1].rename(source / "dog.99999.jpg")
    for cat in cats[2:7]:
        cat.unlink()

    second, found = build(), recordmill.diff(tmp_path / "out")
    assert (second.summary.processed, second.classes) == (21 + 3, ["cat", "dog", "ant"])
    assert (len(found.added), len(found.removed)) == (23, 5)
    assert [each.how for each in found.changed] == [("content",), ("label", "key")]
    assert (len(first["val"]), len(second["val"])) == (396, 399)
    keys = [key for split in second for key in keys_of(second.path, split)]
    assert sorted(keys) == sorted(path.name for path in source.iterdir())


def test_every_png_of_pngsuite_equals_tensorflows_decoding(real_data):
    for path in files(real_data / "pngsuite", "*.png"):
        data = path.read_bytes()
        expected = tf_decode(data, 4).astype(int)
        if data[25] in (0, 2, 3) and b"tRNS" not in data:
            expected[..., 3] = 255  # TensorFlow fills in too low an alpha below 8 bits.
        assert np.abs(tf_decode(stored(path, channels=4)) - expected).max() <= 1, path.name
        for settings in {"channels": 1}, {"channels": 3}, {"channels": 3, "encoding": "original"}:
            kept, channels = stored(path, **settings), settings["channels"]
            assert np.array_equal(tf_decode(kept, channels), decode_stored(kept, channels)), (
                path.name
            )


def test_every_orientation_gives_the_upright_picture(real_data):
    for path in files(real_data / "exif_orientation"):
        expected = ImageOps.exif_transpose(Image.open(path)).resize((90, 60))
        assert psnr(tf_decode(stored(path, size="90x60", encoding="png")), expected) > 45, path.name


@pytest.mark.parametrize("folder", ["large_photos", "odd_images/jpeg_js", "odd_images/wide_gamut"])
def test_odd_and_large_photos_equal_pillows_in_srgb(real_data, folder):
    for path in files(real_data / folder):
        if path.name == "tree-cmyk-notransform.jpg":
            continue  # It is no color reference.
        image = ImageOps.exif_transpose(Image.open(path))
        if profile := image.info.get("icc_profile"):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
        expected = image.convert("RGB").resize((208, 208))
        assert psnr(tf_decode(stored(path, size=208, encoding="png")), expected) > 45, path.name


def test_phone_heic_becomes_jpeg(real_data):
    for path in files(real_data / "odd_images/heic"):
        data = stored(path, size=64)
        assert (data[:2], tf_decode(data).shape) == (b"\xff\xd8", (64, 64, 3))


def test_houses_have_four_captions_each(real_data, tmp_path):
    folder = real_data / "captions/houses"
    houses = recordmill.Images(folder, labels=folder / "metadata.jsonl", task="none", size=32)
    examples = [each for split in recordmill.build(houses, tmp_path).values() for each in split]
    assert len(examples) == 10
    for each in examples:
        texts = sorted(folder.glob(f"text/{each['key'][5:-4]}_prompt?.txt"))
        assert sorted(each["text"]) == sorted(text.read_text().strip() for text in texts)


def test_real_copies_are_found_and_nothing_else(real_data, tmp_path):
    source = recordmill.Images(real_data / "near_duplicates/imagededup", labels="none", size=64)
    summary = recordmill.build(source, tmp_path / "a", near_duplicates="drop").summary
    stems = [{re.search(r"ukbench\d+", key)[0] for key in pair} for pair in pairs_of(summary)]
    assert {len(each) for each in stems} == {1}
    assert sum(summary.splits.values()) == 11  # Ten photos, and a copy that is rotated.

    source = recordmill.Images(real_data / "yolo/cones_cubes/train", size=64)
    data = recordmill.build(source, tmp_path / "b", near_duplicates="group")
    frames = {(it["key"].partition(".rf.")[0], name) for name in data for it in data[name]}
    assert len(frames) == len(dict(frames))
    assert all(len({key.partition(".rf.")[0] for key in it}) == 1 for it in pairs_of(data.summary))
