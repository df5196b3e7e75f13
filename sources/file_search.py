"""Finding a source's files, in folders, globs and archives."""

import posixpath
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

from recordmill.errors import UsageError
from recordmill.planning.results import Keyed, bucket_of
from recordmill.reporting.findings import FILES_LISTED, Finding, Increment
from recordmill.schemas.inputs import Input
from recordmill.sources import listing
from recordmill.sources.archives import choose_zip_encoding, find_archive, unpack
from recordmill.sources.globs import Accept
from recordmill.sources.listing import Branch
from recordmill.sources.snapshot import Snapshot
from recordmill.sources.split_names import Naming
from recordmill.storage.files import one_after_another
from recordmill.text import printable


class FileSearch(NamedTuple):
    """Where to look for files, and which to accept. Nothing under `output` is found."""

    source: str
    splits: Mapping[str, str]
    output: str | None
    accept: Accept
    naming: Naming
    zip_encoding: str | None
    snapshot: Snapshot | None = None

    def find_branches(self, scratch: str | None) -> Iterator[Keyed | Finding]:
        """Yield the parts that can each be listed alone. Archives are unpacked to `scratch`."""
        folders = yield from self._unpacked({"": self.source, **self.splits}, scratch)
        main = folders.pop("")
        for found in listing.find_branches(
            main, folders, self.output, self.accept, self.naming, self.snapshot
        ):
            yield Keyed(bucket_of(ascii(found.top)), found) if isinstance(found, Branch) else found

    def list_branches(self, branches: Sequence[Branch]) -> Iterator[Input | Finding]:
        """Yield the files of some parts, and count all that is ignored in them."""
        listings, files = (listing.list_branch(branch, self.accept) for branch in branches), 0
        for found in one_after_another(listings, branches[0].selection.folder):
            files += isinstance(found, Input)
            yield found
        yield Increment(FILES_LISTED, files)

    def list_all(self) -> Iterator[Input | Finding]:
        """List every part here and now. It must not be in an archive."""
        return listing.list_all(
            self.source, self.splits, self.output, self.accept, self.naming, self.snapshot
        )

    def _unpacked(
        self, folders: dict[str, str], scratch: str | None
    ) -> Generator[Finding, None, dict[str, str]]:
        archives = {name: found for name, path in folders.items() if (found := find_archive(path))}
        paths = sorted({archive for archive, _ in archives.values()})
        encoding = yield from choose_zip_encoding(paths, self.zip_encoding)
        unpacked: dict[str, tuple[str, str]] = {}
        for name, (archive, inner) in archives.items():
            if scratch is None:
                raise UsageError(f"{printable(archive)} is an archive, which needs scratch=.")
            root = f"{scratch}/archives/{len(unpacked)}/{posixpath.basename(archive)}"
            if archive not in unpacked:
                unpacked[archive] = root, (yield from unpack(archive, root, encoding))
            folders[name] = f"{unpacked[archive][0]}/{inner}" if inner else unpacked[archive][1]
        return folders
