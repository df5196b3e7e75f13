"""Bytes and values that wait between steps, so that Beam has only references to shuffle."""

import contextlib
import io
import pickle
import posixpath
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from isal import isal_zlib

from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import concurrently, new_path, read_file, storage_for

INLINE = ""
"""Stands for a scratch folder where there is none, so that blobs must hold their own bytes."""

_INLINE_BYTES = 2**14
_GAP_BYTES = 2**17
_PLAIN_TYPES = {
    "builtins": {"set", "frozenset", "range", "bytearray"},
    "collections": {"Counter"},
    "fractions": {"Fraction"},
    "msgspec": {"_rebuild", "rebuild", "UNSET"},
    "numpy": {
        "_reconstruct",
        "_frombuffer",
        "ndarray",
        "dtype",
        "scalar",
        "_mareconstruct",
        "MaskedArray",
    },
    "pyarrow": {"_restore_array", "py_buffer", "type_for_alias", "timestamp"},
}


class Blob(NamedTuple):
    """A range of a scratch file or, without a path, the bytes themselves."""

    path: str
    start: int = 0
    size: int | None = None
    crc: int = 0
    data: bytes = b""

    @property
    def end(self) -> int:
        """Where it ends in its file."""
        return self.start + (self.size or 0)

    def read(self) -> bytes:
        """Return its bytes."""
        return read_file(self.path, self.start, self.size) if self.path else self.data

    def is_intact(self) -> bool:
        """Whether it is as written. Scratch files are not synced, so a crash can harm one."""
        with contextlib.suppress(*UNREADABLE):
            return not self.path or isal_zlib.crc32(self.read()) == self.crc
        return False

    def linked_into(self, scratch: str) -> "Blob":
        """Return the same bytes in another folder, which may outlive this one's."""
        if not self.path:
            return self
        path = f"{scratch}/blobs/{posixpath.basename(self.path)}"
        if not storage_for(path).stat(path):
            storage_for(path).link(self.path, path)
        return self._replace(path=path)


def stage_bytes(parts: Sequence[Any], scratch: str) -> list[Blob]:
    """Write buffers to one file, unless they are small or `scratch` is INLINE."""
    if scratch == INLINE or sum(map(len, parts)) < _INLINE_BYTES:
        return [Blob("", data=bytes(part)) for part in parts]
    path, blobs, start = new_path(scratch, "blobs"), [], 0
    with storage_for(path).create(path, durable=False) as file:
        for part in parts:
            blobs.append(Blob(path, start, len(part), isal_zlib.crc32(part)))
            start += file.write(part)
    return blobs


def read_blobs(blobs: Sequence[Blob]) -> list[bytes]:
    """Return the bytes of many small blobs. Those that lie close together take one request."""
    runs: list[list[Blob]] = []
    for blob in sorted(set(blobs)):
        last = runs[-1][-1] if runs else None
        if last and last.path == blob.path and blob.start < last.end + _GAP_BYTES:
            runs[-1].append(blob)
        else:
            runs.append([blob])
    spans = [Blob(run[0].path, run[0].start, run[-1].end - run[0].start) for run in runs]
    read = concurrently(Blob.read, spans, spans[0].path) if spans else ()
    found = {
        blob: data[blob.start - run[0].start : blob.end - run[0].start]
        for run, data in zip(runs, read, strict=True)
        for blob in run
    }
    return [found[blob] for blob in blobs]


def stage_value(value: object, scratch: str) -> Blob:
    """Stage plain data: containers, arrays, and Recordmill's own tuples and structs."""
    return stage_bytes([pickle.dumps(value, pickle.HIGHEST_PROTOCOL)], scratch)[0]


def load_value(blob: Blob) -> Any:
    """Return what `stage_value` was given."""
    return PlainUnpickler(io.BytesIO(blob.read())).load()


class PlainUnpickler(pickle.Unpickler):
    """Loads only plain data. What an earlier run seems to have left may come from anyone."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if name in _PLAIN_TYPES.get(package, ()):
            return super().find_class(module, name)
        found = super().find_class(module, name) if package == "recordmill" else None
        if isinstance(found, type) and issubclass(found, tuple | msgspec.Struct):
            return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
