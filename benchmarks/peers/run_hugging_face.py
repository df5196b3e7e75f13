"""Hugging Face datasets' `map`, with Pillow on every core. Arguments: the photos, the output.

It starts from a list of paths, which is quicker than its `imagefolder` loader.
"""

import io
import os
import sys
from pathlib import Path

import datasets
from PIL import Image


def resize(example):
    with Image.open(example["path"]) as photo:
        small = photo.convert("RGB").resize((208, 208), Image.Resampling.BICUBIC)
    small.save(file := io.BytesIO(), "JPEG", quality=95)
    return {"image": file.getvalue()}


if __name__ == "__main__":
    photos, output = map(Path, sys.argv[1:])
    output.mkdir()
    paths = list(photos.glob("*/*.jpg"))
    columns = {"path": list(map(str, paths)), "label": [it.parent.name for it in paths]}
    dataset = datasets.Dataset.from_dict(columns)
    dataset.map(resize, num_proc=os.cpu_count(), cache_file_name=str(output / "photos.arrow"))
