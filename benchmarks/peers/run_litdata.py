"""LitData's `optimize`, with Pillow on every core. Arguments: the photos, the output."""

import io
import os
import sys
from pathlib import Path

import litdata
from PIL import Image


def resize(path):
    with Image.open(path) as photo:
        small = photo.convert("RGB").resize((208, 208), Image.Resampling.BICUBIC)
    small.save(file := io.BytesIO(), "JPEG", quality=95)
    return {"image": file.getvalue(), "label": Path(path).parent.name}


if __name__ == "__main__":
    photos, output = sys.argv[1:]
    paths = list(map(str, Path(photos).glob("*/*.jpg")))
    options = {"chunk_bytes": "64MB", "num_workers": os.cpu_count(), "start_method": "fork"}
    litdata.optimize(resize, paths, output, **options)
