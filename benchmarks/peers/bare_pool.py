"""The limit: hash, decode, resize and encode every photo on all cores, and write nothing.

It uses Recordmill's libraries, with the settings of `--size 208`.

    python bare_pool.py PHOTOS
"""

import hashlib
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cykooz_resizer as simd
import numpy as np
import simplejpeg

SIDE = 208
RESIZER = simd.Resizer()
BICUBIC = simd.ResizeOptions(simd.ResizeAlg.convolution(simd.FilterType.catmull_rom))


def prepare(path):
    data = path.read_bytes()
    hashlib.sha256(data).hexdigest()
    pixels = simplejpeg.decode_jpeg(data, min_height=3 * SIDE, min_width=3 * SIDE, min_factor=2)
    height, width, _ = pixels.shape
    source = simd.ImageData(width, height, simd.PixelType.U8x3, pixels.tobytes())
    result = simd.ImageData(SIDE, SIDE, simd.PixelType.U8x3)
    RESIZER.resize(source, result, BICUBIC)
    resized = np.frombuffer(result.get_buffer(), np.uint8).reshape(SIDE, SIDE, 3)
    return len(simplejpeg.encode_jpeg(resized, 95, "RGB", "420"))


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(sum(pool.map(prepare, Path(sys.argv[1]).glob("*/*.jpg"), chunksize=16)))
