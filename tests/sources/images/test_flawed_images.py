"""What a build keeps, rejects and says of images that are flawed, deep or all of one size."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from PIL import Image

import recordmill
from recordmill.cli.main import main
from support import encoded, picture, png_file, psnr, tf_decode, tf_read, write

pytestmark = pytest.mark.usefixtures("in_sequence")

PHOTO = picture(160, 96)
JUNK = bytes(range(1, 100))
END = b"\xff\xd9"


def jpegs():
    """Yield each kind of JPEG. One ends in the gray with which libjpeg fills a truncated file."""
    letterboxed = PHOTO.copy()
    letterboxed.paste((128, 128, 128), (128, 80, 160, 96))
    usual = encoded(PHOTO, "JPEG", quality=95)
    yield "usual", usual
    yield "no tables", usual[: usual.index(b"\xff\xc4")] + usual[usual.index(b"\xff\xda") :]
    yield "optimized", encoded(PHOTO, "JPEG", quality=95, optimize=True, subsampling=0)
    yield "gray", encoded(PHOTO.convert("L"), "JPEG", quality=95)
    yield "letterboxed", encoded(letterboxed, "JPEG", quality=95)
    yield "restarts", encoded(PHOTO, "JPEG", quality=95, restart_marker_rows=2)
    yield "progressive", encoded(PHOTO, "JPEG", quality=95, progressive=True)


def inserted(data, marker, extra=JUNK):
    position = data.rindex(marker)
    return data[:position] + extra + data[position:]


def harmless_files():
    for kind, data in jpegs():
        yield f"{kind} with extra bytes at its end", inserted(data, END)
        yield f"{kind} with many extra bytes", inserted(data, END, JUNK * 99)
        yield f"{kind} with extra bytes in its header", inserted(data, b"\xff\xdb")
        yield f"{kind} of JFIF version 0", data[:11] + b"\0\0" + data[13:]
    yield "png with a row too many", png_file(2, 1, 8, 0, [b"ab", b"cd"])
    yield "gif with a stray byte", encoded(PHOTO, "GIF")[:-1] + b","


def with_picture_data_left_over(data, random):
    """Overwrite bytes in mid-file until libjpeg says just what it says of harmless extra bytes."""
    for _ in range(10_000):
        start = random.integers(len(data) // 3, len(data) // 2)
        damaged = data[:start] + bytes(random.integers(0, 255, 200, np.uint8)) + data[start + 200 :]
        try:
            simplejpeg.decode_jpeg(damaged)
        except ValueError as error:
            if re.search(r"(\d{3}|[4-9]\d) extraneous bytes before marker 0xd[0-79]", str(error)):
                return damaged
    raise AssertionError("No damage of that kind was found.")


def damaged_files():
    random = np.random.default_rng(0)
    for kind, data in jpegs():
        cut = data[: len(data) * 2 // 3] + END
        yield f"{kind} cut short after a harmless flaw", inserted(cut, b"\xff\xdb")
        for number in range(3 if kind != "progressive" else 0):
            damaged = with_picture_data_left_over(data, random)
            yield f"{kind} overwritten {number}", damaged
            yield f"{kind} overwritten {number} after a flaw", inserted(damaged, b"\xff\xdb")


def build(files, folder, **settings):
    source = recordmill.Images(write(folder / "in", files), labels="none", **settings)
    return recordmill.build(source, folder / "out", val_ratio=0, max_rejects=len(files))


@pytest.mark.parametrize("encoding", ["auto", "original"])
def test_harmless_flaws_are_kept_with_a_warning_and_damage_is_rejected(encoding, tmp_path, capfd):
    harmless = {f"{name}.jpg": data for name, data in harmless_files()}
    damaged = {f"{name}.jpg": data for name, data in damaged_files()}
    data = build(harmless | damaged, tmp_path, encoding=encoding)
    rejects = map(json.loads, Path(data.path, "rejects.jsonl").read_text().splitlines())
    assert {each["key"]: each["reason"][:25] for each in rejects} == dict.fromkeys(
        damaged, "truncated or damaged JPEG"
    )
    records = tf_read(data.path, "train")
    assert len(records) == len(harmless)
    for record in records:
        expected = Image.open(io.BytesIO(harmless[record["key"][0].decode()])).convert("RGB")
        assert psnr(tf_decode(record["image"][0], 3), expected) > 33
    assert "JPEG" not in capfd.readouterr().err  # TensorFlow prints libjpeg's warnings.
    warnings = " ".join(data.summary.warnings)
    assert f"break the standard, but decode to their end: {len(harmless) - 2} (" in warnings
    assert "last row, which was ignored: 1 (png with a row too many.jpg)" in warnings


def test_a_build_says_which_images_lose_levels(tmp_path):
    ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    color = [row.repeat(3).astype(">u2").tobytes() for row in ramp]
    narrow = {
        "a gray.png": encoded(Image.fromarray(ramp), "PNG"),
        "b color.png": png_file(64, 64, 16, 2, color),
        "c offset.tif": encoded(Image.fromarray(ramp + 2**15), "TIFF"),
        "d color.ppm": b"P6 # scan\n64 64 65535\n" + b"".join(color),
    }
    wide = {
        "float.tif": encoded(Image.fromarray((ramp / 4095).astype(np.float32)), "TIFF"),
        "full.png": encoded(Image.fromarray(ramp * 16), "PNG"),
        "twelve bits.pgm": b"P5 64 64 4095\n" + ramp.astype(">u2").tobytes(),
    }
    plain = {f"plain.{name}": encoded(PHOTO, name) for name in ("png", "tiff", "ppm")}
    few, reduced = build(narrow | wide | plain, tmp_path, depth=8).summary.warnings
    assert "keep 64 levels or fewer" in few
    assert few.endswith(": 4 (a gray.png, b color.png, c offset.tif, ...).")
    assert reduced.endswith(
        "256 levels (--depth 16 keeps them): 3 (float.tif, full.png, twelve bits.pgm)."
    )


def test_only_images_that_differ_in_size_are_said_to(tmp_path, capsys):
    def said(*flags, output="out"):
        paths = str(tmp_path / "in"), str(tmp_path / output)
        assert main(["images", *paths, "--val-ratio", "0", *flags]) == 0
        return capsys.readouterr().out

    write(tmp_path / "in", {f"cat/{n}.png": encoded(picture(32, 24, n), "PNG") for n in range(3)})
    assert "vary" not in said("--dry-run")
    assert "vary" not in said("--size", "16", "--resize", "fit", output="fitted")
    same = said()
    assert "Every image is 32x24. Pass --size 32x24" in same
    assert "vary" not in same
    write(tmp_path / "in", {"cat/9.png": encoded(picture(32, 25), "PNG")})
    assert "Images vary in size" in said()
