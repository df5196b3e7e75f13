"""A reference to one input, which is all that a pipeline shuffles."""

import msgspec

from recordmill.schemas.manifest import Facts, Label, class_names

NO_REVISION = -1
"""The revision of a file that the next build must read, whatever its listing says."""

MAX_FILE_BYTES = 2**30


class RecordPosition(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """The record that the previous version made of a file's bytes."""

    shard: int
    """Its shard, counted over all splits."""
    number: int
    fits: bool
    """Whether it also has the file's key, label and cells, so that it can stay as it is."""


class RecordRef(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """Where to take stored files from: the `number`th record of a member of some file."""

    path: str
    start: int
    size: int
    crc: int
    compressed: bool
    number: int
    digest: str | None
    facts: Facts
    fingerprint: bytes | None = None


class Input(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """One source file, or a row of a table that names files, and what is known of it so far."""

    key: str
    """Its path under the source. Being relative, it survives moving the source."""
    path: str
    name: str
    """Its path under its split's folder, which is what labels are read from."""
    size: int
    revision: int
    split: str | None = None
    """Its ready-made split, if any, until every input is given its own."""
    previous: str | None = None
    """Its split in the previous version."""
    label: Label = None
    group: str | None = None
    digest: str | None = None
    replaced: bool = False
    """Whether its bytes are new, so that it has any `previous` only by its key."""
    rejected: str | None = None
    """Why the previous version rejected the same bytes."""
    seat: RecordPosition | None = None
    copy: RecordRef | None = None
    shared_revision: int | None = None
    """Its revision as any machine sees it, if it comes from a listing."""
    fallback_split: str | None = None
    """The split of a removed file of its name or group. The rest of its group overrules it."""
    stored_size: int = 0
    """About how many bytes its record will take."""
    listed: bool = False
    """Whether a table has a row for it."""
    cells: bytes | None = None
    """Its values from a table, as MessagePack."""
    order: str | None = None
    """What it sorts by in a split that is not shuffled, if not by its key."""
    ids: str | None = None
    """Its values in the columns that look like groups, to warn if one crosses splits."""
    files: "tuple[Input | None, ...]" = ()
    """The files of a row. Its own size, revision and digest then stand for them all."""
    start: int | None = None
    """Where its bytes start in `path`, if that is a scratch file which holds others too."""
    annotation: bytes | None = None
    """Its objects and its mask, as MessagePack. Its `cells` then only show when those change."""
    fingerprint: bytes | None = None
    """That of its first image, once that has been decoded."""
    fold: int | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names in its label."""
        return class_names(self.label)

    @property
    def held_out(self) -> bool:
        """Whether it has a split other than train."""
        return self.split not in (None, "train")
