"""Masks of class ids: their kinds, their names, and their lists of classes."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageFilter

from annotation_support import (
    HEIGHT,
    WIDTH,
    build,
    examples,
    mask_file,
    photo,
    rejects,
    repairs,
)
from recordmill.errors import DataError, UsageError
from recordmill.sources.annotations.mask_table import MaskClass, read_mask_table
from support import (
    assert_same,
    encoded,
    picture,
    tf_read,
    write,
)

RED, BLUE, BLACK = (200, 0, 0), (0, 0, 90), (0, 0, 0)


def stripes(*values):
    """A mask of the usual size, with an upright stripe of each value."""
    return np.array([np.repeat(values, WIDTH // len(values), axis=0)] * HEIGHT)


def masked(tmp_path, *masks, files=None, **settings):
    files = dict(files or {})
    for n, mask in enumerate(masks):
        files |= {f"images/{n}.jpg": photo(n), f"masks/{n}.png": mask}
    return build(tmp_path, files, **settings)


def ids(data, key="images/0.jpg"):
    return examples(data)[key]["mask"][..., 0]


@pytest.mark.parametrize(
    ("values", "mode", "expected", "classes"),
    [
        ((0, 1, 3, 255), None, (0, 1, 3, 255), ["0", "1", "2", "3"]),
        ((0, 40, 2, 255), "P", (0, 40, 2, 255), list(map(str, range(41)))),
        ((1, 2), "RGB", (1, 2), ["0", "1", "2"]),
        ((0, 255), None, (0, 1), ["0", "255"]),
        ((255, 0), "1", (1, 0), ["0", "255"]),
        ((0, 255), "P", (0, 1), ["0", "255"]),
        ((255, 0, 128, 64), None, (3, 0, 2, 1), ["0", "64", "128", "255"]),
        ((RED, BLACK, BLUE, RED), None, (2, 0, 1, 2), ["#000000", "#00005a", "#c80000"]),
        ((0, 255, 300, 65535), None, (0, 255, 300, 65535), list(map(str, range(301)))),
    ],
)
def test_each_kind_of_mask(tmp_path, values, mode, expected, classes):
    data = masked(tmp_path, mask_file(stripes(*values), mode))
    dtype = np.uint16 if len(classes) > 255 else np.uint8
    assert_same(ids(data), stripes(*expected).astype(dtype))
    assert (data.classes, data.schema["mask"].ignore) == (classes, np.iinfo(dtype).max)
    (record,) = tf_read(data.path, "train")
    assert_same(tf.io.decode_png(record["mask"][0], 0, dtype).numpy()[..., 0], ids(data))


def test_the_last_of_exactly_256_named_classes_is_not_ignored(tmp_path):
    names = [f"class {n}" for n in range(256)]
    write(tmp_path, {"names.txt": "\n".join(names)})
    data = masked(tmp_path, mask_file(stripes(0, 1, 254, 255)), mask_classes=tmp_path / "names.txt")
    assert (data.classes, data.schema["mask"].ignore) == (names, 65_535)
    assert_same(ids(data), stripes(0, 1, 254, 255).astype(np.uint16))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("train/a.jpg", "train_labels/a_L.png"),
        ("train/image/a.jpg", "train/label/a.png"),
        ("a.jpg", "a_mask.png"),
        ("CameraRGB/a.png", "CameraSeg/a.png"),
        ("img/img_1.jpg", "gt/mask_1.PNG"),
        ("leftImg8bit/ulm/a_leftImg8bit.png", "gtFine/ulm/a_gtFine_labelIds.png"),
    ],
)
def test_masks_are_found_by_the_usual_names(tmp_path, image, mask):
    data = build(tmp_path, {image: photo(), mask: mask_file(stripes(0, 1))})
    assert (list(examples(data)), data.summary.ignored) == ([image], 0)
    assert_same(ids(data, image), stripes(0, 1).astype(np.uint8))


@pytest.mark.parametrize(
    "text",
    [
        "name,r,g,b\nvoid,0,0,0\ntraffic light,200,0,0\n",
        "Classes of the masks\n\nB;G;R;Name\n0;0;0;void\n\n0;0;200;traffic light\n",
        "class,color\nvoid,#000000\ntraffic light,#C80000\n",
        'label,rgb\nvoid,"(0, 0, 0)"\ntraffic light,"(200, 0, 0)"\n',
        "0 0 0\tvoid\n200 0 0 traffic light\n",
        "# label:color_rgb:parts:actions\nvoid:0,0,0::\ntraffic light:200,0,0::\n",
    ],
)
def test_lists_of_colors(text):
    assert read_mask_table("c.csv", text) == [
        MaskClass("void", None, 0x1000000),
        MaskClass("traffic light", None, 0x1C80000),
    ]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("__ignore__\nsky\ntraffic light\n", [None, None]),
        ("Pixel Value, Class\n3, sky\n9, traffic light\n", [3, 9]),
        ("Idx,Ratio,Name\n1,0.5,sky\n2,0.25,traffic light\n", [1, 2]),
        ("0: sky\n1: traffic light\n", [0, 1]),
    ],
)
def test_lists_of_names(text, values):
    found = read_mask_table("c.txt", text)
    assert found == list(map(MaskClass, ["sky", "traffic light"], values))


def test_a_list_orders_the_colors_and_all_others_are_ignored(tmp_path):
    colors = Image.fromarray(stripes(BLACK, RED, BLUE, RED).astype(np.uint8))
    files = {"class_dict.csv": "name,r,g,b\nroof,200,0,0\nvoid,0,0,0\n"}
    data = masked(tmp_path, encoded(colors, "PNG"), encoded(colors.quantize(), "PNG"), files=files)
    for key in examples(data):
        assert_same(ids(data, key), stripes(1, 0, 255, 0).astype(np.uint8))
    assert (data.classes, repairs(data)[0]) == (
        ["roof", "void"],
        ("masks/0.png", "", "unknown_values"),
    )


@pytest.mark.parametrize("format_", ["JPEG", "PNG"])
def test_the_gray_edges_of_a_binary_mask_are_mended(tmp_path, format_):
    disc = (np.hypot(*np.mgrid[-30:30, -40:40]) < 15).astype(np.uint8)
    blurred = Image.fromarray(disc * 255).filter(ImageFilter.GaussianBlur(0.7))
    data = masked(tmp_path, encoded(blurred, format_), masks="masks")
    assert (ids(data) != disc).sum() < 10
    assert (data.classes, repairs(data)[0][2]) == (["0", "255"], "blurred")


def test_bad_masks_reject_their_images(tmp_path):
    good, jpeg = (
        mask_file(stripes(0, 1)),
        encoded(Image.fromarray(stripes(0, 2).astype(np.uint8)), "JPEG"),
    )
    bad = good[:60], mask_file(np.zeros((9, 9))), jpeg, encoded(picture(200, 150), "PNG")
    data = masked(tmp_path, good, *bad, files={"images/5.jpg": photo(5)}, masks="masks")
    reasons = (
        "truncated or damaged",
        "size of 9x9",
        "it is a JPEG",
        "over 4,096 colors",
        "has no mask",
    )
    assert list(examples(data)) == ["images/0.jpg"]
    assert [it in found for it, found in zip(reasons, rejects(data).values(), strict=True)] == [
        True
    ] * 5


def palette_of(*colors):
    image = Image.fromarray(stripes(0, 1).astype(np.uint8))
    image.putpalette(np.array(colors, np.uint8).tobytes())
    return encoded(image, "PNG")


@pytest.mark.parametrize(
    ("masks", "message", "table"),
    [
        (
            [mask_file(stripes(0, 1)), mask_file(stripes(0, 255))],
            "0.png holds 0 and 1, but",
            "value,name\n0,sky\n1,sea\n255,sea",
        ),
        (
            [palette_of(BLACK, RED), palette_of(BLACK, BLUE)],
            "give the index 1 different colors",
            "sky\nsea",
        ),
    ],
)
def test_masks_that_disagree_stop_the_run_until_a_list_decides(tmp_path, masks, message, table):
    with pytest.raises(DataError, match=message):
        masked(tmp_path, *masks)
    data = masked(tmp_path, *masks, files={"c.txt": table}, mask_classes="c.txt")
    assert data.classes == ["sky", "sea"]
    assert [ids(data, key).max() for key in examples(data)] == [1, 1]


def test_levels_keep_their_ids_when_another_comes_and_when_they_get_names(tmp_path):
    first, second = mask_file(stripes(0, 255)), mask_file(stripes(0, 100))
    masked(tmp_path, first)
    data = masked(tmp_path, first, second)
    assert (data.classes, ids(data).max(), ids(data, "images/1.jpg").max()) == (
        ["0", "255", "100"],
        1,
        2,
    )
    data = masked(
        tmp_path, files={"c.csv": "value,name\n100,sea\n0,sky\n255,sun\n"}, mask_classes="c.csv"
    )
    assert (data.classes, ids(data).max(), data.summary.processed) == (["sky", "sun", "sea"], 1, 0)


@pytest.mark.parametrize(("then", "now"), [(1, 255), (255, 1)])
def test_masks_that_are_all_saved_with_another_white_stop_the_run(tmp_path, then, now):
    masked(tmp_path, mask_file(stripes(0, then)))
    with pytest.raises(
        DataError, match=f"hold 0 and {now}, but the previous version's masks had 0 and {then}"
    ):
        masked(tmp_path, mask_file(stripes(0, now)))


def test_a_list_of_many_names_shows_that_sparse_values_are_ids(tmp_path):
    names = ["background", "label", *(f"c{n}" for n in range(2, 30))]
    data = masked(tmp_path, mask_file(stripes(0, 26)), files={"classes.txt": "\n".join(names)})
    assert (data.classes, ids(data).max()) == (names, 26)
    with pytest.raises(UsageError, match=r"--classes and classes\.txt each name"):
        masked(
            tmp_path / "b",
            mask_file(stripes(0, 1)),
            files={"classes.txt": "a\nb"},
            classes=["b", "a"],
        )
