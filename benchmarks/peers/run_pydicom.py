"""Saves each slice's rescaled values at 224x224, compressed. Arguments: source, output."""

import functools
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image


def convert(path, output):
    data = pydicom.dcmread(path)
    values = pydicom.pixels.apply_modality_lut(data.pixel_array, data).astype(np.float32)
    np.savez_compressed(output / path.stem, np.asarray(Image.fromarray(values).resize((224, 224))))


if __name__ == "__main__":
    source, output = map(Path, sys.argv[1:])
    output.mkdir()
    with ProcessPoolExecutor() as pool:
        list(
            pool.map(functools.partial(convert, output=output), source.rglob("*.dcm"), chunksize=8)
        )
