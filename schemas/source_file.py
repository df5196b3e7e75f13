"""A file of the source, as a listing gives it."""

import msgspec

MAX_FILE_BYTES = 2**30


class SourceFile(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """Where a file is, and what shows whether it has changed."""

    key: str
    """Its path under the source. Being relative, it survives moving the source."""
    path: str
    name: str
    """Its path under its split's folder, which is what labels are read from."""
    size: int
    revision: int
    split: str | None = None
    """Its predefined split, if any."""
    digest: str | None = None
    shared_revision: int | None = None
    """Its revision as any machine sees it, if it comes from a listing."""
    start: int | None = None
    """Where its bytes start in `path`, if that is a scratch file which holds others too."""
    segment: int | None = None
    """Which clip or frame the example is, from 0. Such a file is never read into memory whole."""

    @property
    def held_out(self) -> bool:
        """Whether it has a split other than train."""
        return self.split not in (None, "train")
