"""Resuming after a crash: work is named by a hash of its inputs, and reused if it is there."""

import contextlib
import io
import pickle
from collections.abc import Iterable
from typing import Any

from recordmill.formats.checksums import crc32c, digest
from recordmill.formats.scratch import Blob, PlainUnpickler
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file, write_file
from recordmill.store.builds import BuildContext
from recordmill.store.layout import FINISHED

_LOST = (*UNREADABLE, pickle.UnpicklingError, EOFError, ValueError)


def resumed(context: BuildContext, name: object, results: Iterable[Any], scratch: str) -> list[Any]:
    """Return what the dead run finished under this name, or else go through `results`.

    `name` must change with everything that they depend on, other than the recipe. `scratch` is
    where they are staged.
    """
    # A temporary folder does not outlive its run, and nothing tells that memory holds the same.
    if scratch != context.staging.folder or not context.recipe.source.has_files:
        return list(results)
    file = f"{FINISHED}/{digest(ascii(name).encode())[-32:]}"
    found = _read_sealed(f"{context.resumes}/{file}", scratch) if context.resumes else None
    found = list(results) if found is None else found
    _write_sealed(f"{scratch}/{file}", found)
    return found


def _write_sealed(path: str, value: object) -> None:
    """Write plain data, which may refer to blobs, with a checksum."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {Blob: lambda blob: (_SavedBlob, tuple(blob))}
    pickler.dump(value)
    data = buffer.getvalue()
    write_file(path, crc32c(data).to_bytes(4) + data, durable=False)


def _read_sealed(path: str, scratch: str) -> Any:
    """Return what `_write_sealed` was given, or None if it or any of its blobs is damaged or gone.

    The blobs are linked into `scratch`.
    """

    def restore(*fields: Any) -> Blob:
        if not (blob := Blob(*fields)).is_intact():
            raise ValueError(f"{blob.path} is damaged")
        return blob.linked_into(scratch)

    class Unpickler(PlainUnpickler):
        def find_class(self, module: str, name: str) -> Any:
            return restore if name == _SavedBlob.__name__ else super().find_class(module, name)

    with contextlib.suppress(*_LOST):
        data = read_file(path)
        if crc32c(data[4:]).to_bytes(4) == data[:4]:
            return Unpickler(io.BytesIO(data[4:])).load()
    return None


class _SavedBlob:
    """Marks a blob in a saved value, so that reading the value checks the blob."""
