"""`--depth 16`. TensorFlow's PNG decoder reads what is stored."""

import struct

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from recordmill import Images, UsageError
from recordmill.errors import BadInputError
from recordmill.formats.images.stored import decode_stored, prepare_image
from support import assert_same, encoded, picture, png_file

VALUES = np.random.default_rng(0).integers(0, 2**16, (6, 8, 4), np.uint16)


def png(values):
    color_type = {1: 0, 2: 4, 3: 2, 4: 6}[values.shape[2]]
    rows = [row.astype(">u2").tobytes() for row in values]
    return png_file(values.shape[1], len(values), 16, color_type, rows)


def rgb_tiff(values, end):
    data, (height, width, _) = values.astype(f"{end}u2").tobytes(), values.shape
    tags = {256: width, 257: height, 258: 16, 259: 1, 262: 2, 273: 8, 277: 3, 279: len(data)}
    entries = b"".join(struct.pack(f"{end}HHII", tag, 4, 1, it) for tag, it in tags.items())
    start = {"<": b"II", ">": b"MM"}[end] + struct.pack(f"{end}HI", 42, 8 + len(data))
    return start + data + struct.pack(f"{end}H", len(tags)) + entries + bytes(4)


def stored(data, **settings):
    steps = Images("source", depth=16, **settings).preprocessing
    stored.image = image = prepare_image(data, steps)
    pixels = tf.io.decode_png(image.data, steps.channels, tf.uint16).numpy()
    assert_same(decode_stored(image.data, steps.channels, "uint16"), pixels)
    wide = pixels.reshape(-1, steps.channels).astype(object)
    assert image.moments == [len(wide), *wide.sum(0), *(wide**2).sum(0)]
    return pixels


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_png_keeps_every_value(channels):
    assert_same(stored(png(VALUES[..., :channels]), channels=channels), VALUES[..., :channels])
    assert stored.image.remarks == []


@pytest.mark.parametrize("end", "<>")
def test_a_color_tiff_keeps_every_value(end):
    assert_same(stored(rgb_tiff(VALUES[..., :3], end)), VALUES[..., :3])


@pytest.mark.parametrize(
    ("format_", "options"), [("TIFF", {}), ("TIFF", {"compression": "tiff_lzw"}), ("PPM", {})]
)
def test_gray_is_repeated_in_three_channels(format_, options):
    data = encoded(Image.fromarray(VALUES[..., 0]), format_, **options)
    assert_same(stored(data), VALUES[..., :1].repeat(3, 2))


def test_gray_with_alpha():
    assert_same(stored(png(VALUES[..., :2]), channels=4), VALUES[..., [0, 0, 0, 1]])
    clear = VALUES[..., :2] * np.uint16([1, 0])
    assert set(stored(png(clear), channels=1).ravel()) == {65_535}


@pytest.mark.parametrize("filter_", ["bicubic", "bilinear", "lanczos", "box", "nearest"])
def test_resizing_loses_no_low_bit(filter_):
    flat = np.full((9, 12, 3), [1001, 40_003, 65_535], np.uint16)
    assert_same(stored(png(flat), size=4, filter=filter_), flat[:4, :4])


def test_resizing_agrees_with_tensorflow():
    expected = tf.image.resize(VALUES[..., :3], (3, 4), "bilinear", antialias=True)
    found = stored(png(VALUES[..., :3]), size="4x3", filter="bilinear")
    np.testing.assert_allclose(found, expected, atol=0.51)


def test_padding_has_the_color_at_this_depth():
    found = stored(png(VALUES[..., :3]), size=8, resize="pad", pad_color="255,0,1")
    assert_same(found[1:7], VALUES[..., :3])
    assert found[0, 0].tolist() == [65_535, 0, 257]


def test_eight_bits_fill_the_range_with_a_warning():
    assert_same(stored(encoded(picture(), "PNG")), np.asarray(picture(), np.uint16) * 257)
    assert "257" in stored.image.remarks[0]


def test_what_16_bits_cannot_hold_is_refused():
    with pytest.raises(BadInputError, match="run from -5 to 7"):
        stored(encoded(Image.fromarray(np.int32([[-5, 7]])), "TIFF"))
    with pytest.raises(UsageError, match="--depth 16 needs --encoding png or raw"):
        Images("source", depth=16, encoding="jpeg")
