"""An array in a file, which any worker can read a range of rows from."""

import functools
import math
import pickle
import shutil
import tempfile
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import DataError
from recordmill.sources.examples.elements import as_text_if_it_is
from recordmill.sources.examples.stats import Values, rows_in_a_block
from recordmill.storage.files import is_remote, new_path, open_file, read_file, storage_for
from recordmill.text import printable

_MOST_CHANNELS = 4


class Packed(NamedTuple):
    """Where an array is in a compressed file."""

    key: str
    """The file's name in messages."""
    allowed: int
    """The most bytes that it may unpack to."""
    member: str | None = None
    """Its member of an .npz file. Without one, the whole file is gzipped."""


class Strided(NamedTuple):
    """An array whose rows are `stride` bytes apart, or adjacent if that is None."""

    path: str
    offset: int
    dtype: str
    shape: tuple[int, ...]
    stride: int | None = None
    axes: tuple[int, ...] = ()
    """The order in which to give a row's axes, if it is not the file's."""
    fortran: bool = False
    packed: Packed | None = None
    """Set if only its header has been read. `files.unpacked` then makes its rows readable."""

    @property
    def rows(self) -> int:
        """The length of its first axis."""
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        """The size of one row."""
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    @property
    def end(self) -> int:
        """The size of a file that ends with this array."""
        return self.offset + math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def read_whole(self) -> NDArray[Any]:
        """Return the array, which may be one value without any axis."""
        rows = self._replace(shape=self.shape or (1,))
        return rows.read(0, rows.rows).reshape(self.shape)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Return some rows. Strings become objects."""
        assert not self.packed, "It must be unpacked first."
        shape, stride = (stop - start, *self.shape[1:]), self.stride or self.row_bytes
        if not math.prod(shape) * self.row_bytes:
            values = np.zeros(shape, self.dtype)
        elif self.fortran:  # A row is strewn over the whole file.
            whole = np.memmap(_on_disk(self.path), self.dtype, "r", self.offset, self.shape, "F")
            values = np.array(whole[start:stop], order="C")
        else:
            size = (shape[0] - 1) * stride + self.row_bytes
            data = read_file(self.path, self.offset + start * stride, size)
            if len(data) != size:
                raise DataError(f"{printable(self.path)} shrank while it was being read.")
            rows = np.ndarray((shape[0], self.row_bytes), np.uint8, data, strides=(stride, 1))
            values = rows.view(self.dtype).reshape(shape)
        if self.axes:
            values = values.transpose(0, *(axis + 1 for axis in self.axes))
            if 0 < values.shape[-1] <= _MOST_CHANNELS:  # NumPy is slow to copy a short last axis.
                values = np.stack(
                    list(np.moveaxis(values, -1, 0)), -1, np.empty(values.shape, values.dtype)
                )
        if values.dtype.kind == "b":  # NumPy lets a true byte be any but 0.
            return values.view(np.uint8).astype(bool)
        return as_text_if_it_is(values.astype(object)) if values.dtype.kind in "US" else values


class Paged(NamedTuple):
    """Values of varying shapes, or strings, in pages of a scratch file."""

    path: str
    rows: int
    row_bytes: int
    page_rows: int
    offsets: list[int]

    def read(self, start: int, stop: int) -> Values:
        """Return some rows. This run wrote the pickles, and no user's file is ever read so."""
        first, last = start // self.page_rows, -(-stop // self.page_rows)
        spans = zip(self.offsets[first:last], self.offsets[first + 1 :], strict=False)
        pages = (pickle.loads(read_file(self.path, a, b - a)) for a, b in spans)
        return [row for page in pages for row in page][start % self.page_rows :][: stop - start]


class Repeated(NamedTuple):
    """One text for every row."""

    text: str
    rows: int
    row_bytes: int = 0

    def read(self, start: int, stop: int) -> Values:
        """Return some rows."""
        return np.full(stop - start, self.text, object)


Stored = Strided | Paged | Repeated


def store(values: Values, scratch: str) -> Stored:
    """Write values that are in memory to scratch."""
    path = new_path(scratch, "arrays")
    with storage_for(path).create(path, durable=False) as file:
        if isinstance(values, np.ndarray) and values.dtype != object:
            file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)  # type: ignore[arg-type]
            return Strided(path, 0, values.dtype.str, values.shape)
        rows = [
            each if each is None else np.asarray(each, getattr(each, "dtype", object))
            for each in values
        ]
        size = sum(each.nbytes for each in rows if each is not None) // (len(rows) or 1)
        step, offsets = rows_in_a_block(size), [0]
        for start in range(0, len(rows), step):
            offsets.append(offsets[-1] + file.write(pickle.dumps(rows[start : start + step])))
    return Paged(path, len(rows), size, step, offsets)


def _on_disk(path: str) -> str | IO[bytes]:
    return _download(path, storage_for(path).stat(path)) if is_remote(path) else path


@functools.lru_cache(4)
def _download(path: str, state: object) -> IO[bytes]:
    """Return a local copy of a file in this `state`, which lasts while the cache holds it."""
    # It has no name, so a worker that is killed leaves nothing behind.
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with open_file(path) as original:
        shutil.copyfileobj(original, copy)
    copy.flush()
    return copy
