"""Photos with fine detail, their altered copies, and the lists that a version keeps of them."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from support import encoded

ALTERED = {
    "again": lambda it: Image.open(io.BytesIO(encoded(it, "JPEG", quality=30))),
    "small": lambda it: it.resize((it.width // 2, it.height // 2)),
    "mirrored": ImageOps.mirror,
    "gray": lambda it: it.convert("L"),
    "bright": lambda it: ImageEnhance.Brightness(it).enhance(1.25),
    "cropped": lambda it: ImageOps.crop(it, (it.width // 20, it.height // 20)),
}


def scene(seed, width=120, height=80):
    """Patches of color with sharp edges, which are different for each seed."""
    patches = np.random.default_rng(seed).integers(30, 200, (7, 9, 3), np.uint8)
    return Image.fromarray(patches).resize((width, height), Image.Resampling.NEAREST)


def jpeg(image):
    return encoded(image, "JPEG", quality=90)


def copy_of(seed, how="again"):
    return jpeg(ALTERED[how](scene(seed)))


def scenes(count, start=0):
    """Files of two classes: cat/0.jpg, dog/1.jpg, cat/2.jpg and so on."""
    return {key_of(n): jpeg(scene(n)) for n in range(start, start + count)}


def key_of(seed, end=""):
    return f"{('cat', 'dog')[seed % 2]}/{seed}{end}.jpg"


def lines_of(summary, name):
    return list(map(json.loads, Path(summary.path, name).read_text().splitlines()))


def pairs_of(summary):
    return {frozenset((it["a"], it["b"])) for it in lines_of(summary, "near_duplicates.jsonl")}


def splits_of(nights):
    return {key: split for key, (split, *_) in nights.examples().items()}
