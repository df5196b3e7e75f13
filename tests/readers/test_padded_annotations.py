"""In a batch of photos of two sizes, fractions are those of the image as it is padded."""

import json

import numpy as np
import pytest

import recordmill
from annotation_support import CAT, DOG, build, coco, drawn


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A cat in a photo of 80x60, and a cat and a dog in one of 160x180."""
    cat = (*CAT, {"keypoints": [12, 25, 2]})
    document = json.loads(coco({"a.png": [cat], "b.png": [cat, DOG]}, keypoints=["eye"]))
    document["images"][1] |= {"width": 160, "height": 180}
    files = {"a.json": json.dumps(document), "a.png": drawn([CAT]), "b.png": drawn([CAT], 160, 180)}
    settings = {"annotations": "a.json", "keypoints": True, "val_ratio": 0, "shuffle": False}
    return build(tmp_path_factory.mktemp("sizes"), files, **settings)


def from_both(data, **options):
    yield next(data["train"].batches(2, **options))
    yield next(recordmill.load(data, batch_size=2, **options).as_numpy_iterator())


@pytest.mark.parametrize(
    ("box_format", "box"),
    [
        (None, [20 / 180, 10 / 160, 50 / 180, 30 / 160]),
        ("rel_xywh", [10 / 160, 20 / 180, 20 / 160, 30 / 180]),
        ("xyxy", [10, 20, 30, 50]),
    ],
)
def test_boxes_and_keypoints_lie_on_their_objects(data, box_format, box):
    for images, targets in from_both(data, box_format=box_format, as_supervised=True):
        assert images.shape == (2, 180, 160, 3)
        np.testing.assert_allclose(targets["boxes"][:, 0], [box] * 2, 1e-5)
        np.testing.assert_allclose(
            targets["keypoints"][:, 0, 0], [[25 / 180, 12 / 160, 2]] * 2, 1e-5
        )
        assert {*targets["boxes"][0, 1], *targets["keypoints"][0, 1, 0]} == {-1}
        assert targets["boxes"].dtype == targets["keypoints"].dtype == np.float32


def test_in_dicts_too_but_not_where_nothing_is_padded(data):
    fitted = [20 / 180, 10 / 160, 50 / 180, 30 / 160]
    for plain, keras in zip(from_both(data), from_both(data, as_keras_dict=True), strict=True):
        np.testing.assert_allclose(plain["boxes"][0, 0], fitted, 1e-5)
        np.testing.assert_allclose(keras["bounding_boxes"]["boxes"][0, 0], fitted, 1e-5)
    whole = data["train"].to_numpy()["boxes"][0]
    np.testing.assert_allclose(whole, [[20 / 60, 10 / 80, 50 / 60, 30 / 80]], 1e-5)
