"""A ZIP or tar archive as a source: unpacked into scratch, and then listed like any folder."""

import contextlib
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple

from recordmill.errors import DataError, RecordmillError
from recordmill.formats.encodings import OF_ZIP_NAMES, guess_encoding
from recordmill.reporting.findings import CountedWarning, DatasetWarning, Finding, Guess
from recordmill.reporting.rejects import Reject
from recordmill.sources.encodings import sample_of
from recordmill.sources.listing import is_hidden
from recordmill.storage.files import open_file, read_file, storage_for
from recordmill.text import printable, some

MAX_EXPANSION = 200
MIN_ALLOWANCE = 2**30
MAX_MEMBERS = 20_000_000

_SUFFIX = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))(?=/|$)", re.IGNORECASE)
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
    OSError,
    ValueError,
)
_ENCRYPTED, _NAMED_IN_UTF8 = 0x1, 0x800
_COPY_BYTES = 2**20
_REPEATED = "Names that an archive holds more than once, of which the last was read"


class Share(NamedTuple):
    """One of some equal runs of a ZIP's files, counted from 0."""

    number: int
    total: int

    def of(self, names: list[str]) -> list[str]:
        """Return its part of all the files."""
        start, stop = (len(names) * n // self.total for n in (self.number, self.number + 1))
        return names[start:stop]


WHOLE = Share(0, 1)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None
    """None for a link or a device."""


def allowance(size: int) -> int:
    """Return how many bytes a packed file of this size may unpack to."""
    return max(MAX_EXPANSION * size, MIN_ALLOWANCE)


def find_archive(path: str) -> tuple[str, str] | None:
    """Return the archive that a source is or is in, and its path within that.

    The name decides, since .npz and .xlsx are ZIP files too.
    """
    for suffix in _SUFFIX.finditer(path):
        archive = path[: suffix.end()]
        if (entry := storage_for(path).stat(archive)) and entry.kind == "file":
            return archive, path[suffix.end() + 1 :]
    return None


def is_zip(archive: str) -> bool:
    """Whether an archive is a ZIP, whose files can be read in any order, and not a tar."""
    return read_file(archive, 0, 2) == b"PK"


def choose_zip_encoding(
    paths: Iterable[str], given: str | None
) -> Generator[Finding, None, str | None]:
    """Return the encoding of the names that ZIP archives do not mark as UTF-8, and show a few."""
    found = {path: each for path in paths if is_zip(path) and (each := _unflagged_names(path))}
    if not found:
        return None
    # Each name counts once, or a folder's would outweigh the others' by the number of its files.
    names = b"\n".join(dict.fromkeys(name for each in found.values() for name in each))
    encoding = given or guess_encoding(names, OF_ZIP_NAMES)
    where = some(path.rpartition("/")[2] for path in found)
    try:
        sample = sample_of(names.decode(encoding), encoding)
    except UnicodeError:
        raise DataError(
            f"Found names in {where} that are not {encoding}. Name their encoding with "
            "--zip-encoding, such as gbk, shift_jis or cp437."
        ) from None
    yield Guess({"zip_encoding": encoding})
    if encoding != "utf-8":
        said = f"Read the names in {where} as {sample} (--zip-encoding names another encoding)."
        yield Guess({}, said) if given else DatasetWarning(said)
    return encoding


def unpack(
    path: str, folder: str, zip_encoding: str | None = None, share: Share | None = WHOLE
) -> Generator[Finding, None, str]:
    """Unpack an archive under `folder`, and return the folder that stands for it.

    That is the archive's one top folder, if it has just one. Only plain files are ever created,
    and so no member can lead another out of `folder`. Of a ZIP, only a `share` is written, if any.
    """
    where, entry, any_order = printable(path), storage_for(path).stat(path), is_zip(path)
    allowed = left = allowance(entry.size if entry else 0)
    tops, files = set(), {}
    with _naming_damage(path), open_file(path) as file:
        for number, member in enumerate(_members(file, path, allowed, zip_encoding)):
            parts = [part for part in re.split(r"[/\\]", member.name) if part not in ("", ".")]
            if (left := left - member.size) < 0 or number == MAX_MEMBERS:
                raise _too_large(where, allowed)
            if ".." in parts or not parts or re.match(r"[/\\]|[a-zA-Z]:[/\\]", member.name):
                yield Reject(printable(member.name), "its path leads out of the archive")
            elif member.open is None:
                yield Reject(printable(member.name), "it is a link or a device, not a file")
            else:
                name = "/".join(parts)
                if name in files:
                    yield CountedWarning(_REPEATED, printable(name))
                files[name] = member.open
                tops |= set() if is_hidden(parts[0]) else {parts[0] if parts[1:] else ""}
                if not any_order:
                    _copy(member.open(), f"{folder}/{name}")
        for name in share.of(list(files)) if share and any_order else ():
            _copy(files[name](), f"{folder}/{name}")
    if not files:
        raise DataError(f"{where} holds no files.")
    return f"{folder}/{tops.pop()}".rstrip("/") if len(tops) == 1 else folder


@contextlib.contextmanager
def _naming_damage(path: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, RecordmillError) or getattr(error, "errno", None):
            raise
        cause = printable(str(error).partition("\n")[0].rstrip(":")) or "it is cut short"
        raise DataError(f"{printable(path)} is a damaged archive: {cause}.") from None


def _unflagged_names(path: str) -> list[bytes]:
    """Return the names of files and folders that are neither ASCII nor marked as UTF-8."""
    with _naming_damage(path), open_file(path) as file:
        members = zipfile.ZipFile(file, metadata_encoding="latin-1").infolist()
    unflagged = (each.orig_filename for each in members if not each.flag_bits & _NAMED_IN_UTF8)
    parts = (part for name in unflagged for part in name.split("/") if not part.isascii())
    return [part.encode("latin-1") for part in parts]


def _members(
    file: IO[bytes], path: str, allowed: int, zip_encoding: str | None
) -> Iterator[_Member]:
    if is_zip(path):
        zipped = zipfile.ZipFile(file, metadata_encoding=zip_encoding)
        yield from _zip_members(zipped, allowed, printable(path))
        return
    with tarfile.open(fileobj=file) as archive:
        for each in archive:
            if not each.isdir():
                opener = partial(archive.extractfile, each) if each.isfile() else None
                yield _Member(each.name, each.size, opener)
        # tarfile takes a cut between members for the end, and leaves gzip's CRC unread.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it is cut short")
        archive.fileobj.read(_COPY_BYTES)


def _zip_members(archive: zipfile.ZipFile, allowed: int, where: str) -> Iterator[_Member]:
    # The list of members has no checksum, and zipfile lets a wrong length in it hide the rest.
    if any(b"PK\1\2" in each.comment for each in archive.infolist()):
        raise zipfile.BadZipFile("its list of files is corrupt")
    members = [each for each in archive.infolist() if each.file_size or not each.is_dir()]
    if sum(each.file_size for each in members) > allowed:
        raise _too_large(where, allowed)
    for each in members:
        if each.flag_bits & _ENCRYPTED:
            raise DataError(f"{where} is encrypted. Unpack it first.")
        is_file = not stat.S_ISLNK(each.external_attr >> 16)
        yield _Member(
            each.filename, each.file_size, partial(archive.open, each) if is_file else None
        )


def _copy(source: IO[bytes] | None, path: str) -> None:
    assert source is not None
    with source, storage_for(path).create(path, durable=False) as file:
        while part := source.read(_COPY_BYTES):
            file.write(part)


def _too_large(where: str, allowed: int) -> DataError:
    return DataError(
        f"{where} unpacks to more than its limit of {allowed:,} bytes or {MAX_MEMBERS:,} files. "
        "If you trust it, unpack it yourself."
    )
