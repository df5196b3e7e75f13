"""Daft's own image functions, to Parquet. Arguments: the photos, the output.

It takes no filter and no JPEG quality.
"""

import sys

import daft
from daft.functions import decode_image, download, encode_image, resize

photos, output = sys.argv[1:]
image = encode_image(resize(decode_image(download(daft.col("path"))), 208, 208), "JPEG")
daft.from_glob_path(f"{photos}/*/*.jpg").with_column("image", image).write_parquet(output)
