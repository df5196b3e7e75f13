"""No record says where or by whom a photo was taken, and no pixel changes for that."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from annotation_support import voc
from media_support import Project
from support import assert_same, encoded, picture, psnr, tf_decode, tf_read

pytestmark = pytest.mark.usefixtures("in_sequence")

SECRET = b"Ada Secret"
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def exif(orientation=1):
    tags = Image.Exif()
    tags[0x013B], tags[0x0112] = SECRET.decode(), orientation
    tags.get_ifd(0x8825).update({1: "N", 2: (48.0, 51.0, 29.0)})
    return tags


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def jpeg(seed, **options):
    """It has EXIF, XMP, IPTC, comments, two thumbnails, and a film after its end."""
    data = encoded(picture(seed=seed), "JPEG", exif=exif(), xmp=SECRET, comment=SECRET, **options)
    thumbnail = encoded(picture(8, 8), "JPEG", comment=SECRET)
    start = segment(0xED, b"Photoshop 3.0\0" + SECRET) + segment(0xE0, b"JFXX\0\x10" + thumbnail)
    if data[6:10] == b"JFIF":
        start = segment(0xE0, data[6:18] + b"\4\1" + SECRET.ljust(12)) + start
        data = data[:2] + data[20:]
    last_scan = data.rindex(b"\xff\xda")
    parts = data[2:last_scan], segment(0xFE, SECRET), data[last_scan:-2], segment(0xE5, SECRET)
    return b"".join([data[:2], start, *parts, data[-2:], thumbnail, SECRET])


def png(seed, mode="RGB"):
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Author", SECRET.decode())
    texts.add_text("Place", SECRET.decode(), zip=True)
    texts.add_itxt("XML:com.adobe.xmp", SECRET.decode())
    data = encoded(picture(seed=seed, mode=mode), "PNG", pnginfo=texts, exif=exif())
    late = b"prVt" + SECRET
    chunk = len(SECRET).to_bytes(4) + late + zlib.crc32(late).to_bytes(4)
    return data[:-12] + chunk + data[-12:] + SECRET


PHOTOS = {
    "usual.jpg": jpeg(0, icc_profile=SRGB),
    "progressive.jpg": jpeg(1, progressive=True),
    "restarts.jpg": jpeg(2, restart_marker_rows=1),
    "rgb.jpg": jpeg(3, keep_rgb=True),
    "usual.png": png(4),
    "palette.png": png(5, "P"),
}
TURNED = encoded(picture(seed=6), "JPEG", exif=exif(6))
TABLE = "key,image\n" + "".join(f"{name},{name}\n" for name in [*PHOTOS, "turned.jpg"])
BOXES = {"rgb.xml": voc([("cat", 8, 8, 24, 24)], (64, 48))}


@pytest.mark.parametrize(
    ("command", "flags", "others"),
    [
        ("images", "--labels none", {}),
        ("images", "--labels none --encoding original", {}),
        ("table", "--type image=image --key key", {"t.csv": TABLE}),
        ("images", "", BOXES),
    ],
    ids=["default", "original", "table", "annotated"],
)
def test_records_hold_only_the_picture(command, flags, others, tmp_path):
    photos = {"rgb.jpg": PHOTOS["rgb.jpg"]} if others is BOXES else PHOTOS | {"turned.jpg": TURNED}
    project = Project(tmp_path, photos | others)
    project.build(command, f"{flags} --val-ratio 0", "t.csv" * (command == "table"))
    records = tf_read(project.data.path, "train")
    assert len(records) == len(photos)
    for record in records:
        name, (data,) = record["key"][0].decode(), record["image"]
        stored, own = (Image.open(io.BytesIO(it)) for it in (data, photos[name]))
        assert own.getexif().get_ifd(0x8825)
        assert SECRET not in data
        assert not stored.getexif()
        assert not getattr(stored, "text", None)
        expected = np.asarray(ImageOps.exif_transpose(own).convert("RGB"))
        if name == "turned.jpg":
            assert psnr(tf_decode(data, 3), expected) > 35
        else:
            assert_same(np.asarray(stored.convert("RGB")), expected)
            assert_same(tf_decode(data, 3), tf_decode(photos[name], 3))
