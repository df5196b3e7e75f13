"""manifest.json: which files make up a version, and how it came to be."""

import hashlib
from typing import Annotated, Any, Literal

import msgspec

Compression = Literal["gzip", "none"]
Count = Annotated[int, msgspec.Meta(ge=0)]

# No name may lead a reader out of the version's folder.
_FileName = Annotated[str, msgspec.Meta(pattern=r"^(\w[\w.-]*/)*\w[\w.-]*$(?!\n)")]


class FileInfo(msgspec.Struct, frozen=True, kw_only=True):
    """One file, named relative to the version's folder."""

    name: _FileName
    size: Count
    checksum: str


class ShardInfo(FileInfo, frozen=True, kw_only=True):
    """One shard. Its fingerprint, a checksum of both ends, exposes a swap without a full read."""

    records: Count
    fingerprint: str
    members: FileInfo
    index: FileInfo | None = None
    sources: FileInfo | None = None
    """What formats 1 to 3 have in place of `index`, if each example is a file."""
    offsets: FileInfo | None = None

    @property
    def index_files(self) -> list[FileInfo]:
        """The files that describe this shard alone."""
        return [file for file in (self.members, self.index, self.sources, self.offsets) if file]


class Pixels(msgspec.Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """What decoding an image showed, so that its record can be copied without decoding."""

    height: int
    width: int
    moments: list[Any]
    remarks: list[str]
    original: tuple[int, int]
    """The width and height of the file's picture, upright."""
    orientation: int = 1
    """The EXIF orientation by which it was turned upright."""


class FileFacts(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """What decoding a file of any kind showed."""

    pixels: Pixels | None = None
    warnings: tuple[str, ...] = ()
    content: int = 0
    """A hash of the stored bytes, unless the file is an image and its example has no other."""


class ExampleFacts(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """What decoding an example's files showed."""

    files: list[FileFacts | None]
    """In the order of `Schema.files`. None is a file that the example lacks."""
    mask_ids: tuple[int, ...] | None = None
    """The class ids in its stored mask."""
    mask_boxes: bytes | None = None
    """Where its classes other than 0 lie, as the index holds boxes."""


Label = str | tuple[str | int | float, ...] | int | float | None
"""A class name, several class names, one or several numbers to regress on, or no label."""


class SourceRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A line of index/sources.jsonl: one file of rows. `split` is its predefined one, if any."""

    key: str
    split: str | None
    size: int
    revision: int
    digest: str | None
    file_set: str | None = None
    """The name of the files that it was read with."""


def class_names(label: object) -> tuple[str, ...]:
    """Return the class names in a label, which may also be a number or None."""
    if isinstance(label, str):
        return (label,)
    return tuple(n for n in label if isinstance(n, str)) if isinstance(label, tuple) else ()


def label_text(label: Label) -> str:
    """Return a label as people read it."""
    parts = () if label is None else label if isinstance(label, tuple) else (label,)
    return ", ".join(map(str, parts))


class SplitInfo(msgspec.Struct, frozen=True, kw_only=True):
    """One split. In a split that is not `labelled`, no record has the label."""

    records: Count
    labelled: bool
    class_counts: tuple[Count, ...] = ()
    missing: dict[str, Count] = {}
    added: Count = 0
    """How many examples have been put at its end since it was last shuffled whole."""
    shards: tuple[ShardInfo, ...] = ()


class InputCounts(msgspec.Struct, frozen=True, kw_only=True):
    """What became of the inputs."""

    processed: Count = 0
    rejected: Count = 0
    ignored: Count = 0
    leaks_left_out: Count = 0
    duplicates: Count = 0
    duplicates_across_splits: Count = 0
    near_duplicates: Count = 0
    near_duplicates_across_splits: Count = 0
    suspects: dict[str, Count] = {}
    """How many images or columns have each flag."""


class AnnotationCounts(msgspec.Struct, frozen=True):
    """What became of the objects and masks. Those that were mended are among the written."""

    written: Count = 0
    mended: Count = 0
    dropped: Count = 0


class Erasure(msgspec.Struct, frozen=True):
    """That `erase` altered a version: when, how many records it lost, and its digest before."""

    time: str
    records: Count
    old_digest: str


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """A version's table of contents. A folder is a version once it holds one."""

    format_version: int = 1
    version: int
    parent: int | None
    run: str
    created: str
    created_by: str
    schema_digest: str
    compression: Compression
    splits: dict[str, SplitInfo]
    files: tuple[FileInfo, ...] = ()
    inputs: InputCounts = InputCounts()
    annotations: AnnotationCounts | msgspec.UnsetType = msgspec.UNSET
    guesses: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    codes: tuple[str, ...] | None = None
    """What later builds must know of the guesses and warnings. Release 0.1 recorded none."""
    erasures: tuple[Erasure, ...] | msgspec.UnsetType = msgspec.UNSET
    is_erasing: bool | msgspec.UnsetType = msgspec.UNSET
    """Whether its files are being replaced, so that readers must go to its folder `erasing`."""

    @property
    def digest(self) -> str:
        """A short hash of the schema and the records. A copy or an exact rebuild has the same."""
        shards = [(s.name, s.size, s.checksum) for it in self.splits.values() for s in it.shards]
        return hashlib.sha256(msgspec.json.encode([self.schema_digest, shards])).hexdigest()[:12]

    def all_files(self) -> list[FileInfo]:
        """Return every file of the version but this one and the schema."""
        shards = [shard for split in self.splits.values() for shard in split.shards]
        return [*shards, *(file for shard in shards for file in shard.index_files), *self.files]
