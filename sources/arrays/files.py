"""One file to the arrays in it. Only headers are read, where the format has any."""

import contextlib
import functools
import gzip
import io
import math
import os
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from recordmill.errors import BadInputError, DataError
from recordmill.schemas.arrays import Arrays
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.specs import DTYPES, Spec
from recordmill.sources.archives import allowance
from recordmill.sources.arrays.objects import named_arrays
from recordmill.sources.arrays.pickles import unpickle
from recordmill.sources.arrays.presets import PRESETS, Preset
from recordmill.sources.arrays.stored import Packed, Stored, Strided, store
from recordmill.sources.examples.stats import Roles
from recordmill.sources.globs import Accept, named_or
from recordmill.storage.base import UNREADABLE, in_threads
from recordmill.storage.files import new_path, open_file, read_file, storage_for
from recordmill.text import printable, quoted, some

Name = TypeVar("Name")
Named = dict[str | None, Stored]
"""A file's arrays. One that is alone in its file has no name."""

_NAMES = r".*\.(npy|npz|pkl|pickle|p|idx)(\.gz)?"
_BINARY_NAMES = r".*\.(bin|dat|data|raw)(\.gz)?"
_NPY = np.lib.format.MAGIC_PREFIX
_OBJECTS = "|O"
"""The dtype of an .npy file that has a pickle after its header."""
_HEAD_BYTES = 68
_MAX_HEADER_BYTES = 2**14
_IDX = re.compile(rb"\0\0([\x08\x09\x0b-\x0e])([\x01-\x10])")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError)


class ArrayFile(NamedTuple):
    """What a file holds or, in `fault`, why it cannot be read."""

    input: SourceFile
    format: str = ""
    arrays: Mapping[str | None, Stored] = {}
    layout: str | None = None
    skipped: Sequence[str] = ()
    """The names of entries that are no arrays."""
    fault: str | None = None
    paired: Roles | None = None
    """Set if its array is one feature, and the other features are in the files beside it."""


def array_filter(sources: Iterable[str], settings: Arrays) -> Accept:
    """Return what tells a file of arrays by its name."""
    presets = [PRESETS[settings.layout]] if settings.layout else PRESETS.values()
    patterns = [_BINARY_NAMES] if settings.feature else [each.files.pattern for each in presets]
    if settings.layout in ("cifar10", "cifar100"):
        patterns.append(r".*\.bin(\.gz)?")
    elif not (settings.layout or settings.feature):
        patterns.append(_NAMES)
    return named_or(re.compile("|".join(patterns), re.IGNORECASE), sources)


def describe_file(item: SourceFile, settings: Arrays, scratch: str) -> ArrayFile:
    """Find a file's arrays. Those that are compressed cannot be read until they are `unpacked`."""
    try:
        with _damage_as_bad_input():
            return _describe(item, settings, scratch)
    except BadInputError as error:
        return ArrayFile(item, fault=str(error))


def unpacked(arrays: Mapping[Name, Stored], scratch: str) -> dict[Name, Stored]:
    """Return arrays whose rows can be read. Each call copies the compressed ones into scratch.

    Raises DataError for a damaged file, with that file's fault as its cause.
    """
    result = dict(arrays)
    archive = functools.cache(lambda path: zipfile.ZipFile(open_file(path)))
    for name, array in arrays.items():
        if isinstance(array, Strided) and array.packed:
            key, allowed, member = array.packed
            try:
                with _damage_as_bad_input():
                    file = archive(array.path).open(member) if member else _gunzip(array.path)
                    path, size = _unpack(file, allowed, scratch)
                    result[name] = _whole(array._replace(path=path, packed=None), size)
            except BadInputError as fault:
                raise DataError(f"{printable(key)}: {fault}.") from fault
    return result


def unpack_files(files: list[ArrayFile], scratch: str) -> list[ArrayFile]:
    """Return files whose arrays are `unpacked`. One that proves to be damaged gets a `fault`."""

    def unpack(file: ArrayFile) -> ArrayFile:
        try:
            return file._replace(arrays=unpacked(file.arrays, scratch))
        except DataError as error:
            return ArrayFile(file.input, fault=str(error.__cause__))

    arrays = (array for file in files for array in file.arrays.values())
    if not any(isinstance(array, Strided) and array.packed for array in arrays):
        return files
    return list(in_threads(unpack, files, os.cpu_count() or 1))


@contextlib.contextmanager
def _damage_as_bad_input() -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise BadInputError(f"it cannot be read: {error.strerror}") from None
    except _DAMAGE as error:
        raise BadInputError(f"it is damaged or cut short: {printable(error)}") from None


def _describe(item: SourceFile, settings: Arrays, scratch: str) -> ArrayFile:
    path, size, name = item.path, item.size, item.key.rpartition("/")[2]
    by_name = [layout for layout, each in PRESETS.items() if each.files.fullmatch(name)]
    layout = settings.layout or min(by_name, default=None)
    cifar = PRESETS[layout] if layout and PRESETS[layout].record else None
    # A binary record may start with any bytes, so there the name must say so too.
    if read_file(path, 0, 3) == b"\x1f\x8b\x08" and (name.endswith(".gz") or not settings.feature):
        if not (settings.feature or cifar) and (found := _gzipped_array(item, layout)):
            return found
        path, size = _unpack(_gunzip(path), allowance(size), scratch)
    head = read_file(path, 0, _HEAD_BYTES)
    if settings.feature:
        if head.startswith((_NPY, b"PK\x03\x04")) or re.fullmatch(_NAMES, name):
            raise BadInputError("it describes itself, but --feature is for raw records. Drop that")
        return ArrayFile(item, "binary", _records(path, size, settings.feature, settings))
    if cifar:
        if ".bin" in name or head[:1] not in (b"\x80", b"(", b"}"):
            fields = _records(path, size, cifar.record, settings)
            return ArrayFile(item, "binary", {"image": fields["image"], **fields}, layout)
        return ArrayFile(item, "pickle", _cifar(_pickled(path, size), cifar, scratch), layout)
    if array := _idx(path, head):
        return ArrayFile(item, "IDX", {None: _whole(array, size)}, layout)
    if layout:
        raise BadInputError("it does not start as an IDX file does. Check --layout")
    if head.startswith(b"PK"):
        return _npz(item, path, size, settings.drop or (), scratch)
    array = _npy(path, open_file(path)) if head.startswith(_NPY) else None
    if array and array.dtype != _OBJECTS:
        return ArrayFile(item, "npy", {None: _whole(array, size)})
    arrays, skipped = named_arrays(_pickled(path, size, array.offset if array else 0))
    return ArrayFile(
        item, "pickle", {n: store(a, scratch) for n, a in arrays.items()}, None, skipped
    )


def _gzipped_array(item: SourceFile, layout: str | None) -> ArrayFile | None:
    """Describe a gzipped .npy or IDX file by its header, if its trailer states the same size.

    Any other file has to be unpacked, to tell what it holds or what is wrong with it.
    """
    packed = Packed(item.key, allowance(item.size))
    with contextlib.suppress(BadInputError, *_DAMAGE), _gunzip(item.path) as file:
        head = file.read(_MAX_HEADER_BYTES)
        format_, array = "IDX", _idx(item.path, head)
        if head.startswith(_NPY) and not layout:
            format_, array = "npy", _npy(item.path, io.BytesIO(head))
        stated = int.from_bytes(read_file(item.path, item.size - 4, 4), "little")
        if array and array.dtype != _OBJECTS and array.end % 2**32 == stated:
            _check_size(array.end, packed.allowed)
            array = _whole(array._replace(packed=packed), array.end)
            return ArrayFile(item, format_, {None: array}, layout)
    return None


def _records(path: str, size: int, fields: Mapping[str, str], settings: Arrays) -> Named:
    header = settings.header_bytes or 0
    specs = {name: Spec.parse(name, text) for name, text in fields.items()}
    sizes = [math.prod(spec.shape) * np.dtype(spec.dtype).itemsize for spec in specs.values()]
    rows, rest = divmod(size - header, sum(sizes))
    if rest or rows < 0:
        after = f" after the {header:,}-byte header" if header else ""
        raise BadInputError(
            f"{size - header:,} bytes{after} is not a multiple of the {sum(sizes):,}-byte record. "
            f"Check {'--feature' if settings.feature else '--layout'}"
        )
    arrays: Named = {}
    for place, (name, spec) in enumerate(specs.items()):
        offset = header + sum(sizes[:place])
        dtype = np.dtype(spec.dtype).newbyteorder(settings.byte_order or "little").str
        arrays[name] = Strided(path, offset, dtype, (rows, *spec.shape), sum(sizes), spec.axes)
    return arrays


def _cifar(held: Any, preset: Preset, scratch: str) -> Named:
    arrays = named_arrays(held)[0] if isinstance(held, dict) else {}
    if lacking := [name for name in ("data", *preset.labels) if name not in arrays]:
        raise BadInputError(f"it has no {some(map(quoted, lacking))}. Check --layout")
    pixels = arrays["data"]
    if not isinstance(pixels, np.ndarray) or pixels.dtype != "u1" or pixels.shape[1:] != (3072,):
        raise BadInputError("its 'data' is not rows of 3,072 uint8 values. Check --layout")
    found: Named = {"image": store(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), scratch)}
    for name, feature in preset.labels.items():  # As in the binary form, so both give one dataset.
        ids = np.asarray(arrays[name])
        if ids.dtype.kind not in "iu" or (ids.astype(np.uint8) != ids).any():
            raise BadInputError(f"its {quoted(name)} is not class ids. Check --layout")
        found[feature] = store(ids.astype(np.uint8), scratch)
    return found


def _idx(path: str, head: bytes) -> Strided | None:
    if not _IDX.match(head):
        return None
    code, rank = head[2:4]
    shape = struct.unpack_from(f">{rank}I", head.ljust(_HEAD_BYTES, b"\0"), 4)
    return Strided(path, 4 + 4 * rank, _IDX_TYPES[code], shape)


def _npy(path: str, file: IO[bytes]) -> Strided:
    """Return the array that the header of an open file describes."""
    readers = np.lib.format.read_array_header_1_0, np.lib.format.read_array_header_2_0
    try:
        shape, fortran, dtype = readers[np.lib.format.read_magic(file) > (1, 0)](file)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise BadInputError(f"its header is damaged: {printable(error)}") from None
    if dtype.name not in DTYPES and dtype.kind not in "OUS":
        raise BadInputError(f"it holds {printable(dtype)}, expected {', '.join(DTYPES)} or strings")
    return Strided(path, file.tell(), dtype.str, shape, fortran=fortran and len(shape) > 1)


def _npz(item: SourceFile, path: str, size: int, dropped: Sequence[str], scratch: str) -> ArrayFile:
    arrays: Named = {}
    skipped, allowed = [], allowance(size)
    archive = zipfile.ZipFile(open_file(path))
    _check_size(sum(member.file_size for member in archive.infolist()), allowed)
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        as_numpy_packs = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if member.flag_bits & 1 or not as_numpy_packs or name == member.filename:
            raise BadInputError(f"its member {quoted(name)} is not a plain .npy file")
        try:
            held = _npy(path, archive.open(member))
            if held.dtype == _OBJECTS:
                held = _pickled(*_unpack(archive.open(member), allowed, scratch), held.offset)
            else:
                packed = Packed(item.key, allowed, member.filename)
                held = _whole(held._replace(packed=packed), member.file_size)
        except BadInputError as error:
            if name not in dropped:
                raise BadInputError(f"in {quoted(name)}, {error}") from None
            held = Strided("", 0, "u1", (0,))  # It is never read.
        if isinstance(held, Strided) and held.shape:
            arrays[name] = held
        elif not isinstance(held, Strided) and name in (values := named_arrays({name: held})[0]):
            arrays[name] = store(values[name], scratch)
        else:
            skipped.append(name)
    return ArrayFile(item, "npz", arrays, skipped=skipped)


def _pickled(path: str, size: int, offset: int = 0) -> Any:
    with open_file(path) as file:
        file.seek(offset)
        return unpickle(file, size)


def _whole(array: Strided, size: int) -> Strided:
    if size != array.end or min(array.shape, default=0) < 0:
        raise BadInputError(
            f"found {size:,} bytes, but its header's {np.dtype(array.dtype).name} {array.shape} "
            f"makes {array.end:,}"
        )
    return array


def _gunzip(path: str) -> gzip.GzipFile:
    return gzip.GzipFile(fileobj=open_file(path))


def _unpack(packed: IO[bytes] | gzip.GzipFile, allowed: int, scratch: str) -> tuple[str, int]:
    path, size = new_path(scratch, "arrays"), 0
    with packed, storage_for(path).create(path, durable=False) as file:
        while part := packed.read(2**20):
            size += file.write(part)
            _check_size(size, allowed)
    return path, size


def _check_size(size: int, allowed: int) -> None:
    if size > allowed:
        raise BadInputError(f"it unpacks to more than its limit of {allowed:,} bytes")
