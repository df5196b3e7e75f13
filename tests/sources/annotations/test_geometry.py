"""Shapes that are drawn are found under their boxes, masks and keypoints, whatever moved them."""

import numpy as np
import pytest
from PIL import Image

import recordmill
from annotation_support import (
    CAT,
    EVERYTHING,
    HEIGHT,
    WIDTH,
    as_stored,
    build,
    coco,
    drawn,
    mask_file,
    objects_in,
    repairs,
    voc,
)
from support import (
    assert_same,
    encoded,
)

MODES = ["stretch", "crop", "pad", "fit", "crop-or-pad"]


def scenes(random, count):
    """The files of images of all orientations and many sizes, each with one rectangle."""
    files = {"classes.txt": "background\ncat"}
    for n in range(count):
        width, height = random.integers(40, 130, 2).tolist()
        left, top = random.integers(0, [width - 20, height - 20]).tolist()
        right, bottom = random.integers([left + 16, top + 16], [width + 1, height + 1]).tolist()
        cat, mask = ("cat", left, top, right, bottom), np.zeros((height, width), np.uint8)
        mask[top:bottom, left:right] = 1
        points = {"keypoints": [left + 5, top + 5, 2, right - 5, bottom - 5, 2]}
        files[f"images/{n}.png"] = drawn([cat], width, height, orientation=1 + n % 8)
        files[f"masks/{n}.png"] = mask_file(mask)
        files[f"boxes/{n}_.json"] = coco(
            {f"{n}.png": [(*cat, points)]}, (width, height), keypoints=["left", "right"]
        )
    return files


def build_scenes(tmp_path, seed, **settings):
    files = scenes(np.random.default_rng(seed), 16)
    return build(
        tmp_path, files, **EVERYTHING | {"annotations": "boxes", "val_ratio": 0}, **settings
    )


def check(example, is_tight=True):
    """Return whether the example still has its object."""
    red, (height, width) = example["image"][..., 0].astype(int), example["image"].shape[:2]
    surely, maybe, mask = red > 200, red > 55, example["mask"][..., 0]
    assert set(np.unique(mask)) <= {0, 1, 255}
    if not len(example["boxes"]):
        assert not surely.any()
        return False
    for found in mask == 1, example["masks"][0] == 1:
        assert not (surely & ~grown(found)).any()
        assert not (found & ~grown(maybe)).any()
    box = example["boxes"][0] * [height, width, height, width]
    if (red > 127).any():
        rows, columns = np.nonzero(red > red.max() / 2)  # A sliver at the edge is never fully red.
        around = np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1])
        assert ((around - box) * [1, 1, -1, -1] > -0.75).all()
        assert not is_tight or np.abs(around - box).max() < 0.75
    for y, x, visibility in example["keypoints"][0]:
        assert (
            not visibility
            or maybe[min(int(y * height), height - 1), min(int(x * width), width - 1)]
        )
    return True


def grown(mask):
    padded = np.pad(mask, 1)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).any((2, 3))


@pytest.mark.parametrize("mode", MODES)
def test_every_resize_and_orientation(tmp_path, mode):
    data = build_scenes(tmp_path, MODES.index(mode), width=72, height=50, resize=mode)
    kept = list(map(check, data["train"]))
    causes = [cause for *_, cause in repairs(data)]
    assert (len(kept), kept.count(False)) == (16, causes.count("cropped_away"))
    assert ("cut" in causes) == ("crop" in mode)
    for each in data["train"]:
        assert_same(each["mask"][..., 0] == 255, (each["image"] == 0).all(-1))


@pytest.fixture(scope="module")
def unsized(tmp_path_factory):
    return build_scenes(tmp_path_factory.mktemp("scenes"), 9)


@pytest.mark.parametrize(
    "settings",
    [
        {"flip": "both", "crop": 0.4},
        {"flip": True, "scale": 0.4, "crop": 56},
        {"rotation": 180, "scale": 0.3, "crop": 0.7},
    ],
)
def test_every_augmentation(unsized, settings):
    augmented = recordmill.load(unsized, augment=recordmill.Augment(**settings), seed=1, epochs=4)
    found = list(augmented.as_numpy_iterator())
    assert sum(check(each, "rotation" not in settings) for each in found) > 48
    for each in found:
        assert (
            len({len(each[name]) for name in ("boxes", "labels", "masks", "keypoints", "is_crowd")})
            == 1
        )
        (_, left, seen), (_, right, also) = [*each["keypoints"], np.zeros((2, 3))][0]
        assert settings.get("flip") is not True or left < right or not (seen and also)


def test_a_rotated_photo_is_labelled_upright(tmp_path):
    data = build(tmp_path, {"a.png": drawn([CAT], orientation=6), "a.xml": voc([CAT])})
    assert objects_in(data) == {"a.png": [CAT]}


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_what_fits_only_the_unturned_pixels_is_turned_with_them(tmp_path, orientation):
    wide, mask = ("cat", 5, 10, 75, 25), Image.new("L", (WIDTH, HEIGHT))
    mask.paste(1, wide[1:])
    stored = as_stored(mask, orientation)
    files = {
        "images/a.png": drawn([wide], orientation=orientation),
        "masks/a.png": encoded(stored, "PNG"),
    }
    files["a.json"] = coco({"a.png": [("cat", *stored.getbbox())]}, stored.size)
    data = build(tmp_path, files, **EVERYTHING | {"keypoints": None})
    assert objects_in(data) == {"a.png": [wide]}
    for found in data["train"][0]["mask"][..., 0], data["train"][0]["masks"][0]:
        assert_same(found, np.asarray(mask))
    assert [cause for *_, cause in repairs(data)] == ["turned", "turned"]


@pytest.mark.parametrize("mode", MODES)
def test_predicted_boxes_go_back_to_the_photo(tmp_path, mode):
    middle = "cat", 32, 22, 50, 40
    files = {"a.png": drawn([middle], orientation=6), "a.xml": voc([middle])}
    data = build(tmp_path, files, width=48, height=70, resize=mode)
    found = data["train"].to_numpy(box_format="xywh")["boxes"][0].tolist()
    back = recordmill.Preprocessor(data.schema).original_boxes
    boxes = back([*found, [-1] * 4], tmp_path / "in/a.png", box_format="xywh")
    np.testing.assert_allclose(boxes, [[32, 22, 18, 18], [-1] * 4], atol=1e-4)
    with pytest.raises(recordmill.UsageError, match="For pixels, pass box_format"):
        back([*found, *[[-1] * 4] * 9], tmp_path / "in/a.png")
    assert back([[-0.2, 0, 1.3, 1.1]], tmp_path / "in/a.png").shape == (1, 4)
