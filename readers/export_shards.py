"""A split as the shards that other loaders stream: WebDataset's tar files, and ArrayRecord."""

import io
import json
import re
import shutil
import tarfile
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordmill.features.kinds import codec_for
from recordmill.readers.export_files import file_suffix
from recordmill.readers.requirements import require
from recordmill.readers.split import Split
from recordmill.readers.values import read_examples
from recordmill.schemas.schema import Schema
from recordmill.storage.files import storage_for


def in_shards(split: Split, suffix: str) -> Iterator[tuple[str, int, Split]]:
    """Yield as many even parts as the split has shards, each after its name and first position."""
    count = max(min(len(split.files), len(split)), 1)
    for number in range(count):
        start, stop = (len(split) * each // count for each in (number, number + 1))
        yield f"{split.name}-{number:05d}-of-{count:05d}.{suffix}", start, split[start:stop]


def to_array_record(split: Split, folder: str) -> Iterator[str]:
    """Write the serialized Examples as they are, each readable alone, as Grain asks."""
    require("array_record", "--to arrayrecord")
    from array_record.python.array_record_module import ArrayRecordWriter

    file: Any
    for name, _, part in in_shards(split, "array_record"):
        with tempfile.NamedTemporaryFile() as local:  # Its writer takes only a local path.
            writer = ArrayRecordWriter(local.name, "group_size:1")
            for _, record in part.records():
                writer.write(record)
            writer.close()
            with storage_for(folder).create(f"{folder}/{name}") as file:
                shutil.copyfileobj(local, file)
        yield name


def to_webdataset(split: Split, folder: str) -> Iterator[str]:
    """Write tar files in which the members of an example are named for its position."""
    file: Any
    for name, start, part in in_shards(split, "tar"):
        with storage_for(folder).create(f"{folder}/{name}") as file:
            examples = read_examples(part.reader.blocks(), part.schema, fill=False, media=False)
            for position, example in enumerate(examples, start):
                for suffix, data in _members(example, split.schema).items():
                    member = tarfile.TarInfo(f"{position:09d}.{suffix}")
                    member.size = len(data)  # TarFile would keep every member in memory.
                    file.write(member.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE))
            file.write(bytes(2 * tarfile.BLOCKSIZE))
        yield name


def _members(example: dict[str, Any], schema: Schema) -> dict[str, bytes]:
    """Return an example's files by their suffixes, which tell WebDataset how to decode them."""
    members, plain, media = {}, {}, [n for n, it in schema.features.items() if it.is_media]
    for name, value in example.items():
        feature, stem = schema[name], _stem(name, schema)
        if feature.is_media:
            data = codec_for(feature).export_file(value)
            suffix = "mjpeg" if feature.is_list_of_files else file_suffix(data)
            members[suffix if media == [name] else f"{stem}.{suffix}"] = data
        elif isinstance(value, bytes):
            members[f"{stem}.bin"] = value
        elif feature.shape and feature.dtype != "string":
            np.save(array := io.BytesIO(), value, allow_pickle=False)
            members[f"{stem}.npy"] = array.getvalue()
        else:
            plain[name] = value.tolist() if hasattr(value, "tolist") else value
    if schema.classes and schema.label in plain:
        members["cls"] = b"%d" % plain[schema.label]
    text = json.dumps(plain, ensure_ascii=False, default=lambda it: b64encode(it).decode())
    return members | {"json": text.encode()}


def _stem(name: str, schema: Schema) -> str:
    """WebDataset ignores letter case, and a name must not lead out of the archive's folder."""
    if re.fullmatch(r"[a-z][a-z0-9_]*", name):
        return name
    return f"{list(schema.features).index(name)}-{re.sub(r'[^a-z0-9]', '_', name.lower())[:60]}"
