import io
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
import simplejpeg
from PIL import Image, ImageCms, ImageOps

from recordmill import Images
from recordmill.errors import BadInputError
from recordmill.formats.images.metadata import without_metadata
from recordmill.formats.images.stored import decode_stored, prepare_image
from support import encoded, picture, png_file, psnr, tf_decode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

PHOTO = picture(96, 64)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def heic(image):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(image).save(buffer, quality=90)
    return buffer.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


FILES = {
    "jpeg": (encoded(PHOTO, "JPEG", quality=95), False),
    "progressive": (encoded(PHOTO, "JPEG", quality=95, progressive=True), False),
    "cmyk": (encoded(PHOTO.convert("CMYK"), "JPEG", quality=95), False),
    "ycck": (simplejpeg.encode_jpeg(255 - np.asarray(PHOTO.convert("CMYK")), 95, "CMYK"), False),
    "two pictures": (
        encoded(PHOTO, "MPO", quality=95, save_all=True, append_images=[picture(8, 8)]),
        False,
    ),
    "png": (encoded(PHOTO, "PNG"), True),
    "bmp": (encoded(PHOTO, "BMP"), True),
    "ppm": (encoded(PHOTO, "PPM"), True),
    "gif": (encoded(PHOTO, "GIF"), True),
    "tiff": (encoded(PHOTO, "TIFF"), True),
    "lzw tiff": (encoded(PHOTO, "TIFF", compression="tiff_lzw"), True),
    "jpeg tiff": (encoded(PHOTO, "TIFF", compression="jpeg", quality=95), False),
    "webp": (encoded(PHOTO, "WEBP", quality=95), False),
    "lossless webp": (encoded(PHOTO, "WEBP", lossless=True), True),
    "avif": (encoded(PHOTO, "AVIF", quality=95), False),
    "heic": (heic(PHOTO), False),
}


def prepare(data, **settings):
    return prepare_image(data, Images("source", **settings).preprocessing)


def pixels(data, **settings):
    prepared = prepare(data, encoding="raw", **settings)
    return np.frombuffer(prepared.data, np.uint8).reshape(prepared.height, prepared.width, -1)


@pytest.mark.parametrize("name", FILES)
def test_auto_stores_jpeg_or_png_and_lossless_stays_lossless(name):
    data, lossless = FILES[name]
    stored = prepare(data).data
    assert stored.startswith(b"\x89PNG" if lossless else b"\xff\xd8")
    assert psnr(tf_decode(stored), PHOTO) > 28
    if lossless:
        assert np.array_equal(tf_decode(stored), Image.open(io.BytesIO(data)).convert("RGB"))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("encoding", "channels"),
    [
        (e, c)
        for e in ("auto", "jpeg", "png", "original")
        for c in (1, 3, 4)
        if (e, c) != ("jpeg", 4)
    ],
)
def test_whatever_is_stored_decodes_alike_in_tensorflow_and_numpy(name, encoding, channels):
    stored = prepare(FILES[name][0], encoding=encoding, channels=channels).data
    assert tf_decode(stored).shape == (64, 96, channels)
    assert np.array_equal(tf_decode(stored, channels), decode_stored(stored, channels))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.75])
@pytest.mark.parametrize("settings", [{"encoding": "original"}, {"size": 4}])
def test_a_truncated_file_is_rejected(name, share, settings):
    data = FILES[name][0]
    with pytest.raises(BadInputError, match=r"empty|truncated|starts with"):
        prepare(data[: int(len(data) * share)], **settings)


def damaged_files():
    jpeg, png = FILES["jpeg"][0], FILES["png"][0]
    half = len(jpeg) * 3 // 4
    yield jpeg[:half] + b"\xff\xd9"
    yield jpeg[:half].ljust(len(jpeg), b"\0")
    yield jpeg[:20] + b"\0\0" + jpeg[20:half] + b"\xff\xd9"
    yield jpeg[:half] + bytes(10 * len(jpeg)) + b"\xff\xd9"
    yield png[:-12]
    yield png[:-13] + bytes([png[-13] ^ 1]) + png[-12:]
    yield png_file(2, 3, 8, 0, [b"ab", b"cd"])
    yield png_file(2, 1, 8, 0, [b"ab"], [(b"ZZZZ", b"")])


@pytest.mark.parametrize("data", [*damaged_files()], ids=range(8))
def test_damage_that_pillow_would_let_through_is_rejected(data):
    with pytest.raises(BadInputError, match=r"truncated|damaged"):
        prepare(data)


def untidy_files():
    bmp, palette = FILES["bmp"][0], (b"PLTE", bytes(12))
    gray = png_file(2, 1, 8, 0, [b"\1\2"])
    header = gray[12:26] + b"\1" + gray[27:29]
    yield bmp + b"\0\0"
    yield png_file(2, 1, 8, 3, [b"\1\2"], [palette, palette])
    yield png_file(2, 1, 8, 3, [b"\1\2"], [(b"PLTE", bytes(13))])
    yield gray[:12] + header + struct.pack(">I", zlib.crc32(header)) + gray[33:]
    yield png_file(2, 1, 8, 0, [b"\1\2"], [(b"zTXt", b"note\0\0" + zlib.compress(bytes(2**22)))])
    yield png_file(
        2, 1, 8, 0, [b"\1\2"], [(b"iTXt", b"note\0\1\0en\0\0" + zlib.compress(bytes(2**22)))]
    )


@pytest.mark.parametrize("data", [*untidy_files()], ids=range(6))
def test_a_whole_but_untidy_file_is_stored_so_that_both_readers_decode_it(data):
    stored = prepare(data, encoding="original").data
    assert np.array_equal(tf_decode(stored, 3), pixels(data))
    assert np.array_equal(decode_stored(stored, 3), pixels(data))


def test_harmless_flaws_in_a_jpeg_are_mended_and_noted():
    jpeg = FILES["jpeg"][0]
    for flawed in jpeg[:20] + b"\0\0" + jpeg[20:], jpeg[:-2] + bytes(100) + jpeg[-2:]:
        assert np.array_equal(pixels(flawed), pixels(jpeg))
        assert "break the standard" in prepare(flawed).remarks[0]


@pytest.mark.parametrize(
    ("data", "settings", "kept"),
    [
        (FILES["jpeg"][0], {}, True),
        (FILES["jpeg"][0], {"size": "96x64", "resize": "crop"}, True),
        (FILES["jpeg"][0], {"size": "96x65", "resize": "crop-or-pad"}, False),
        (FILES["jpeg"][0], {"encoding": "png"}, False),
        (FILES["progressive"][0], {"encoding": "jpeg"}, True),
        (FILES["png"][0], {}, True),
        (FILES["bmp"][0], {}, False),
        (FILES["bmp"][0], {"encoding": "original"}, True),
        (FILES["tiff"][0], {"encoding": "original"}, False),
        (encoded(PHOTO, "JPEG", exif=exif(1), icc_profile=SRGB), {}, True),
        (encoded(PHOTO, "JPEG", exif=exif(6)), {"encoding": "original"}, False),
        (encoded(PHOTO.convert("L"), "JPEG"), {}, False),
        (encoded(PHOTO.convert("L"), "JPEG"), {"channels": 1}, True),
        (encoded(PHOTO.convert("L"), "JPEG"), {"encoding": "original"}, True),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_a_files_own_bytes_are_kept_when_nothing_has_to_change(data, settings, kept):
    prepared = prepare(data, **settings)
    assert (prepared.data == without_metadata(data)) == kept
    assert bool(prepared.remarks) == (settings.get("encoding") == "original" and not kept)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format_", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_orientation_is_applied_once_and_no_tag_is_left(orientation, format_):
    data = (
        encoded(PHOTO, format_, exif=exif(orientation), quality=95)
        if format_ != "TIFF"
        else (encoded(PHOTO, format_, exif=exif(orientation)))
    )
    upright = ImageOps.exif_transpose(
        Image.open(io.BytesIO(encoded(PHOTO, "PNG", exif=exif(orientation))))
    )
    stored = prepare(data).data
    assert psnr(tf_decode(stored), upright) > 28
    assert Image.open(io.BytesIO(stored)).getexif().get(0x0112, 1) == 1


@pytest.mark.parametrize("format_", ["PNG", "TIFF", "PPM"])
def test_16_bit_gray_is_scaled_and_not_clipped(format_):
    data = encoded(Image.fromarray(np.array([[0, 32768, 65535]], np.uint16)), format_)
    assert tf_decode(prepare(data, channels=1).data).ravel().tolist() == [0, 128, 255]
    assert pixels(data)[0, 1].tolist() == [128, 128, 128]


def test_floats_are_scaled_only_where_their_range_is_clear():
    def tiff(*values):
        return encoded(Image.fromarray(np.array([values], np.float32)), "TIFF")

    assert pixels(tiff(0, 0.5, 1), channels=1).ravel().tolist() == [0, 128, 255]
    with pytest.raises(BadInputError, match=r"from 0\.0 to 900\.0"):
        pixels(tiff(0, 900))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_blended_over_the_background_or_kept(mode):
    image = Image.new(mode, (3, 1))
    image.putalpha(Image.frombytes("L", (3, 1), bytes([0, 128, 255])))
    data = encoded(image, "PNG")
    assert tf_decode(prepare(data).data)[0, :, 0].tolist() == [255, 127, 0]
    assert pixels(data, channels=1).ravel().tolist() == [255, 127, 0]
    assert pixels(data, background="#f00")[0, 0].tolist() == [255, 0, 0]
    assert tf_decode(prepare(data, channels=4).data)[0, :, 3].tolist() == [0, 128, 255]


@pytest.mark.parametrize(
    ("depth", "color_type", "row", "key"),
    [
        (1, 0, b"\x80", [1]),
        (4, 0, b"\x32", [3]),
        (8, 0, b"\x07\x08", [7]),
        (16, 0, b"\x01\x02\x01\x03", [258]),
        (8, 2, b"\1\2\3\1\2\4", [1, 2, 3]),
        (16, 2, b"\1\2\1\2\1\2\1\2\1\2\1\3", [258] * 3),
    ],
)
def test_a_transparent_color_works_at_every_depth(depth, color_type, row, key):
    data = png_file(2, 1, depth, color_type, [row], [(b"tRNS", struct.pack(f">{len(key)}H", *key))])
    assert pixels(data, channels=4)[0, :, 3].tolist() == [0, 255]


@pytest.mark.parametrize("format_", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_color_profile_is_applied(format_):
    swapped = SRGB.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    data = encoded(Image.new("RGB", (16, 16), (200, 90, 20)), format_, icc_profile=swapped)
    assert np.abs(tf_decode(prepare(data).data) - np.array([20, 90, 200])).max() <= 4


def test_a_broken_profile_or_a_second_frame_is_noted():
    assert "profile" in prepare(encoded(PHOTO, "JPEG", icc_profile=b"nonsense")).remarks[0]
    frames = [Image.new("RGB", (4, 4), color) for color in ("red", "blue")]
    for format_ in "GIF", "PNG", "TIFF":
        prepared = prepare(encoded(frames[0], format_, save_all=True, append_images=frames[1:]))
        assert tf_decode(prepared.data)[0, 0].tolist() == [255, 0, 0]
        assert "of which the first" in prepared.remarks[0]


def test_the_pixel_limit_is_read_from_the_header():
    with pytest.raises(BadInputError, match=r"20000x20000 is over the limit of 250,000,000 pixels"):
        prepare(png_file(20_000, 20_000, 8, 2, []))
    for data, _ in FILES.values():
        with pytest.raises(BadInputError, match="--max-pixels"):
            prepare(data, max_pixels=96 * 64 - 1)


@pytest.mark.parametrize(
    "data",
    [
        *(FILES[name][0] for name in ("jpeg", "png", "gif", "tiff", "lzw tiff")),
        encoded(PHOTO.convert("P"), "TIFF", exif=exif(6)),
        encoded(PHOTO.convert("P"), "TIFF", compression="tiff_lzw"),
    ],
    ids=range(7),
)
def test_pillows_own_lower_limit_neither_applies_nor_changes(data, monkeypatch):
    expected = pixels(data)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert np.array_equal(pixels(data), expected)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_where_pillows_limit_holds_the_file_is_not_called_damaged(monkeypatch):
    data = encoded(PHOTO, "GIF", disposal=2)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(BadInputError, match="Pillow's own limit holds for a GIF"):
        prepare(data)


def test_heic_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(BadInputError, match='the "heic" extra'):
        prepare(FILES["heic"][0])


def test_postscript_and_web_pages_are_never_opened():
    for data in encoded(PHOTO, "EPS"), b"<!DOCTYPE html>":
        with pytest.raises(BadInputError, match="it starts with"):
            prepare(data)


def test_randomly_damaged_files_are_rejected_or_stored_soundly():
    random = np.random.default_rng(0)
    for data, _ in FILES.values():
        for _ in range(40):
            damaged = bytearray(data)
            damaged[random.integers(min(len(data), random.choice([200, 10**6])))] = random.integers(
                256
            )
            try:
                prepared = prepare(bytes(damaged), encoding="original", max_pixels=10**6)
            except BadInputError:
                continue
            assert tf_decode(prepared.data, 3).shape == (prepared.height, prepared.width, 3)
