"""The floor of any build: each file's own library decodes it, on all cores. Argument: a source."""

import gzip
import importlib
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

DECODERS = {
    ".csv": lambda path: importlib.import_module("pyarrow.csv").read_csv(path),
    ".jsonl": lambda path: importlib.import_module("pyarrow.json").read_json(path),
    ".json": lambda path: json.loads(path.read_bytes()),
    ".xml": lambda path: importlib.import_module("xml.etree.ElementTree").parse(path),
    ".npz": lambda path: dict(importlib.import_module("numpy").load(path)),
    ".gz": lambda path: gzip.decompress(path.read_bytes()),
    ".jpg": lambda path: importlib.import_module("simplejpeg").decode_jpeg(path.read_bytes()),
    ".png": lambda path: importlib.import_module("PIL.Image").open(path).load(),
    ".flac": lambda path: importlib.import_module("soundfile").read(path, dtype="float32"),
    ".mp4": lambda path: sum(1 for _ in importlib.import_module("av").open(path).decode(video=0)),
    ".dcm": lambda path: importlib.import_module("pydicom").dcmread(path).pixel_array,
    ".txt": Path.read_text,
}


def decode(path):
    DECODERS[path.suffix](path)


if __name__ == "__main__":
    source = Path(sys.argv[1])
    paths = [it for it in (source, *source.rglob("*")) if it.suffix in DECODERS]
    with ProcessPoolExecutor() as pool:
        list(pool.map(decode, paths, chunksize=8))
