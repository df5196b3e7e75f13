"""Images that would lose their levels, their pages or their whole drawing."""

import numpy as np
import pytest
from PIL import Image

import recordmill
from media_support import Project
from support import assert_same, encoded, picture

pytestmark = pytest.mark.usefixtures("in_sequence")

PLAIN = "--labels none --val-ratio 0"
RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
SCANS = {
    "a.png": encoded(Image.fromarray(RAMP), "PNG"),
    "b.tif": encoded(Image.fromarray(RAMP.T), "TIFF"),
}
PHOTO = {"z.png": encoded(picture(64, 64), "PNG")}


def rgb(gray):
    return gray[..., None].repeat(3, 2)


def test_16_bits_are_kept_and_a_later_file_of_8_stops(tmp_path):
    project = Project(tmp_path, SCANS)
    found = project.build("images", PLAIN)
    assert_same(found["a.png"]["image"], rgb(RAMP))
    assert_same(found["b.tif"]["image"], rgb(RAMP.T))
    assert "keeps the 16 bits" in project.said

    project.add({"c.png": encoded(Image.fromarray(RAMP[::-1]), "PNG")})
    assert_same(project.build("images", PLAIN)["c.png"]["image"], rgb(RAMP[::-1]))
    assert project.data.summary.processed == 1

    project.add(PHOTO)
    assert "z.png has 8 bits a channel, but the dataset has 16" in project.stop("images", PLAIN)
    found = project.build("images", f"{PLAIN} --depth 8 --allow-schema-change")
    assert_same(found["a.png"]["image"], rgb(np.rint(RAMP / 257).astype(np.uint8)))


def test_load_keeps_16_bits_without_a_build(tmp_path):
    source = recordmill.Images(Project(tmp_path, SCANS).source, labels="none", channels=1)
    found = recordmill.load(source, "train", val_ratio=0).as_numpy_iterator()
    assert_same({it["key"]: it["image"] for it in found}[b"a.png"], RAMP[..., None])


def test_faint_scans_are_not_taken_for_copies(tmp_path):
    scans = [np.asarray(picture(seed=n, mode="L"), np.uint16) // 2 for n in (0, 1, 2)]
    files = {f"{n}.png": encoded(Image.fromarray(it), "PNG") for n, it in enumerate(scans)}
    project = Project(tmp_path, files | {"copy.png": encoded(Image.fromarray(scans[0] + 1), "PNG")})
    assert len(project.build("images", f"{PLAIN} --near-duplicates drop")) == 3


def test_mixed_depths_stop_until_answered_once(tmp_path):
    project = Project(tmp_path, SCANS | PHOTO)
    assert "Pass --depth 16" in project.stop("images", f"{PLAIN} --dry-run")
    project.build("images", f"{PLAIN} --depth 16")
    found = project.build("images", PLAIN)
    assert_same(found["a.png"]["image"], rgb(RAMP))
    assert_same(found["z.png"]["image"], np.asarray(picture(64, 64), np.uint16) * 257)


def test_16_bits_that_fill_their_range_or_are_flat_go_with_8(tmp_path):
    deep = {"full.png": RAMP * 16, "flat.png": RAMP * 0 + 257}
    files = {name: encoded(Image.fromarray(it), "PNG") for name, it in deep.items()}
    found = Project(tmp_path, files | PHOTO).build("images", PLAIN)
    for name, values in deep.items():
        assert_same(found[name]["image"], rgb(np.rint(values / 257).astype(np.uint8)))


def test_each_column_of_images_has_its_own_depth(tmp_path):
    project = Project(tmp_path, SCANS | PHOTO | {"t.csv": "id,color,range\n1,z.png,a.png\n"})
    flags = "--key id --type color=image --type range=image --val-ratio 0"
    (found,) = project.build("table", flags, "t.csv").values()
    assert_same(found["color"], np.asarray(picture(64, 64)))
    assert_same(found["range"], rgb(RAMP))


def tiff(*pages):
    return encoded(pages[0], "TIFF", save_all=True, append_images=pages[1:])


@pytest.mark.parametrize(("name", "flags"), [("z.tif", "--dry-run"), ("z.png", "")])
def test_pages_stop_until_answered_once(name, flags, tmp_path):
    pages = [picture(seed=n) for n in range(5)]
    photos = {f"{n}.png": encoded(picture(8, 8, n), "PNG") for n in range(9)}
    project = Project(tmp_path, photos | {name: tiff(*pages)})
    assert f"{name} has several pages" in project.stop("images", f"{PLAIN} {flags}")
    project.build("images", f"{PLAIN} --first-page")
    assert_same(project.build("images", PLAIN)[name]["image"], np.asarray(pages[0]))


def test_a_thumbnail_is_no_page(tmp_path):
    thumbnail = picture(8, 6)
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    found = Project(tmp_path, {"a.tif": tiff(picture(), thumbnail)}).build("images", PLAIN)
    assert_same(found["a.tif"]["image"], np.asarray(picture()))


def drawing(level):
    pixels = np.full((8, 8, 4), level, np.uint8)
    pixels[..., 3] = np.eye(8) * 255
    return encoded(Image.fromarray(pixels), "PNG")


def test_a_drawing_that_would_vanish_stops_until_answered_once(tmp_path):
    project, line = Project(tmp_path, {"black.png": drawing(0)}), rgb(np.eye(8, dtype=np.uint8))
    assert_same(project.build("images", PLAIN)["black.png"]["image"], 255 - 255 * line)
    project.add({"white.png": drawing(255)})
    assert "white.png is drawn on transparency" in project.stop("images", PLAIN)
    assert "black.png is drawn on" in project.stop("images", f"{PLAIN} --background black")
    project.build("images", f"{PLAIN} --background gray")
    assert_same(project.build("images", PLAIN)["white.png"]["image"], 128 + 127 * line)
