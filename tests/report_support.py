"""A dataset with everything wrong that a report shows."""

import shutil

import recordmill
from support import draw_photos, encoded, picture, write

MARKUP = "<img src=x onerror=alert(1)>&amp;\u202e"
SHOWN = "<img src=x onerror=alert(1)>&amp;\\u202e"


def build_untidy(folder):
    """Return the output of two builds. Class 0 is named MARKUP, and its photos are red."""
    photos = draw_photos(
        folder / "in", [f"train/cat/{n}.jpg" for n in range(24)] + ["test/cat/t.jpg"]
    )
    reds = {
        f"train/{MARKUP}/{n}.png": picture(300, 200 + n, n).point([255] * 256 + [0] * 512)
        for n in range(3)
    }
    write(photos, {name: encoded(red, "PNG") for name, red in reds.items()})
    write(photos, {f"train/cat/{MARKUP}.jpg": ""})
    shutil.copy(photos / "train/cat/1.jpg", photos / "test/cat/leak.jpg")
    shutil.copy(photos / f"train/{MARKUP}/0.png", photos / "train/cat/twice.png")
    source = recordmill.Images(photos, size=100)
    recordmill.build(source, folder / "pets", val_ratio=0, allow_leaks=True)
    draw_photos(photos, [f"train/cat/new{MARKUP}.jpg"])
    recordmill.build(source, folder / "pets", val_ratio=0, allow_leaks=True)
    return folder / "pets"
