"""A dataset with everything wrong that a report shows, and ways to look at its page."""

import base64
import contextlib
import io
import json
import re
import shutil
import threading

import numpy as np
from PIL import Image

import recordmill
from recordmill.readers.report.page import Page
from recordmill.readers.report.server import listen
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


def examples_in(page):
    """The examples that a report holds."""
    return json.loads(re.search('id="settings">(.*?)</script>', page)[1])["examples"]


def file_in(url):
    return base64.b64decode(url.partition(",")[2])


def pixels_in(url):
    return np.asarray(Image.open(io.BytesIO(file_in(url))))


@contextlib.contextmanager
def serving(dataset, corrections=None, predictions=None):
    """Yields the address of `view`."""
    server, address = listen(Page(recordmill.open(dataset), predictions), 0, corrections)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield address
    finally:
        server.shutdown()
