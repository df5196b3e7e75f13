"""What `export` can write. The command takes this list too, without importing the writers."""

from typing import Literal

ExportFormat = Literal[
    "npz",
    "pkl",
    "parquet",
    "images",
    "audio",
    "coco",
    "voc",
    "yolo",
    "huggingface",
    "webdataset",
    "arrayrecord",
]
