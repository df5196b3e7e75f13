"""A reference to one input, which is all that a pipeline shuffles."""

import msgspec

from recordmill.schemas.manifest import Label, class_names

NO_REVISION = -1
"""The revision of a file that the next build must read, whatever its listing says."""

MAX_FILE_BYTES = 2**30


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
    """Its predefined split, if any."""
    label: Label = None
    group: str | None = None
    digest: str | None = None
    shared_revision: int | None = None
    """Its revision as any machine sees it, if it comes from a listing."""
    listed: bool = False
    """Whether a table has a row for it."""
    cells: bytes | None = None
    """Its values from a table, as MessagePack."""
    table: str | None = None
    line: int | None = None
    """With `table`, its place in a split that is not shuffled, if that is not by its key."""
    ids: str | None = None
    """Its values in the columns that look like groups, to warn if one crosses splits."""
    files: "tuple[Input | None, ...]" = ()
    """The files of a row. Its own size, revision and digest then stand for them all."""
    start: int | None = None
    """Where its bytes start in `path`, if that is a scratch file which holds others too."""
    annotation: bytes | None = None
    """Its objects and its mask, as MessagePack."""
    annotation_digest: bytes | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names in its label."""
        return class_names(self.label)

    @property
    def held_out(self) -> bool:
        """Whether it has a split other than train."""
        return self.split not in (None, "train")
