"""A dataset that is built from another's examples has their values, types and class names."""

import numpy as np
import pytest

import recordmill
from annotation_support import EVERYTHING, build, everything, mask_file, photo
from support import assert_alike, recording, tone, write

pytestmark = pytest.mark.usefixtures("in_sequence")
IN_ORDER = {"val_ratio": 0, "shuffle": False}


def assert_kept(split, folder, **settings):
    data = recordmill.build(split, folder / "copy", **IN_ORDER, **settings)
    kinds = [
        {name: type(it) for name, it in each.features.items()} for each in (split, data["train"])
    ]
    assert (data.classes, kinds[0]) == (split.schema.classes, kinds[1])
    assert_alike(list(data["train"]), list(split))
    return data


def test_photos_of_one_class_keep_its_id_and_their_pixels(pets, pets_dataset, tmp_path):
    val = recordmill.open(pets_dataset)["val"]
    data = assert_kept(val[val["label"] == 1], tmp_path, label="label", key="key")
    assert data.preprocess(pets / "cat/1.jpg").shape == (40, 50, 3)


def test_cells_and_recordings(tmp_path):
    write(tmp_path, {"a.wav": recording(tone(0.01))})
    rows = "1,2020-01-01,3,x,a.wav,no\n2,2020-01-02,,z,a.wav,yes\n"
    types = {"town": "category", "clip": "audio"}
    source = recordmill.Table(
        write(tmp_path, {"t.csv": f"id,day,kids,town,clip,y\n{rows}"}) / "t.csv",
        label="y",
        type=types,
    )
    train = recordmill.build(source, tmp_path / "first", **IN_ORDER)["train"]
    assert assert_kept(train, tmp_path, label="y", key="id").schema["town"].is_category


def test_annotations(tmp_path):
    train = build(tmp_path, everything(3), **EVERYTHING, **IN_ORDER)["train"]
    assert_kept(train, tmp_path, label="labels", key="key")


def test_a_dataset_of_bare_ids_goes_on_with_them(pets_dataset, tmp_path):
    val, roles = recordmill.open(pets_dataset)["val"], {"label": "label", "key": "key"}
    first = recordmill.build(iter(val), tmp_path, drop=["image"], **roles)
    second = recordmill.build(val, tmp_path, drop=["image"], **roles)
    assert (first.classes, second.classes) == ([0, 1], [0, 1])
    assert second["val"]["key"].tolist() == first["val"]["key"].tolist()


@pytest.mark.parametrize("settings", [{}, {"label": "mask"}])
def test_class_masks_stay_the_label(tmp_path, settings):
    files = {f"images/{n}.jpg": photo(n, 2, 2) for n in range(2)}
    files |= {f"masks/{n}.png": mask_file([[0, 1], [n, 2]]) for n in range(2)}
    data = recordmill.build(recordmill.Images(write(tmp_path / "in", files)), tmp_path / "out")
    recordmill.verify(assert_kept(data["train"], tmp_path, key="key", **settings))


def test_copies_with_a_blank_image_and_other_inputs_stay_together(tmp_path):
    values = np.random.default_rng(0).random((30, 8), np.float32).repeat(2, axis=0)
    arrays = {"image": np.zeros((60, 8, 8, 3), np.uint8), "x": values, "y": np.arange(60) % 2}
    np.savez(tmp_path / "a.npz", **arrays)
    source = recordmill.Arrays(tmp_path / "a.npz", image="image", label="y")
    data = recordmill.build(source, tmp_path / "out")
    train, val = ({it["x"].tobytes() for it in data[name]} for name in ("train", "val"))
    assert (len(train | val), train & val) == (30, set())
