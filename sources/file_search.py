"""Finding a source's files, in folders, globs and archives."""

import os
import posixpath
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

from recordmill.errors import UsageError
from recordmill.reporting.findings import FILES_LISTED, Finding, Increment
from recordmill.schemas.source_file import SourceFile
from recordmill.sources import listing
from recordmill.sources.archives import (
    WHOLE,
    Share,
    choose_zip_encoding,
    find_archive,
    is_zip,
    unpack,
)
from recordmill.sources.globs import Accept
from recordmill.sources.grouping import KV, bucket_of
from recordmill.sources.listing import Branch
from recordmill.sources.split_names import Naming
from recordmill.storage.files import one_after_another, storage_for
from recordmill.text import printable

_SHARE_BYTES = 2**23
_MOST_SHARES = 16


class FileSearch(NamedTuple):
    """Where to look for files, and which to accept. Nothing under `output` is found."""

    source: str
    splits: Mapping[str, str]
    output: str | None
    accept: Accept
    naming: Naming
    zip_encoding: str | None
    unzipped: bool = False
    """Whether `unzip` has been called with every share."""
    unpacked: Mapping[str, str] = {}
    """The result of `unpack`, if that has been called."""
    others: Sequence[str] = ()
    """Further paths, which are unpacked along with these but not listed."""

    def zip_shares(self) -> list[Share]:
        """Return the shares in which to unpack its ZIP archives, if it has any."""
        archives = {found[0] for found in self._archives().values() if is_zip(found[0])}
        entries = (storage_for(path).stat(path) for path in archives)
        # Each share reads the whole list of files, so there is at most one for each core.
        most = sum(entry.size // _SHARE_BYTES + 1 for entry in entries if entry)
        count = min(most, os.cpu_count() or 1, _MOST_SHARES)
        return [Share(number, count) for number in range(count)]

    def unzip(self, share: Share, scratch: str) -> None:
        """Unpack a share of each ZIP archive. `find_branches` will tell what was amiss in them."""
        list(self._unpacked(scratch, share, with_tars=False))

    def unpack(self, scratch: str | None) -> Generator[Finding, None, Mapping[str, str]]:
        """Unpack archives to `scratch`, and return the folder that stands for each path in one."""
        share = None if self.unzipped else WHOLE
        return self.unpacked or (yield from self._unpacked(scratch, share))

    def find_branches(self, scratch: str | None) -> Iterator[KV | Finding]:
        """Yield the parts that can each be listed alone. Archives are unpacked to `scratch`."""
        folders = yield from self.unpack(scratch)
        main = folders.get(self.source, self.source)
        splits = {name: folders.get(path, path) for name, path in self.splits.items()}
        for found in listing.find_branches(main, splits, self.output, self.accept, self.naming):
            yield (bucket_of(ascii(found.top)), found) if isinstance(found, Branch) else found

    def list_branches(self, branches: Sequence[Branch]) -> Iterator[SourceFile | Finding]:
        """Yield the files of some parts, and count all that is ignored in them."""
        listings, files = (listing.list_branch(branch, self.accept) for branch in branches), 0
        for found in one_after_another(listings, branches[0].selection.folder):
            files += isinstance(found, SourceFile)
            yield found
        yield Increment(FILES_LISTED, files)

    def _archives(self) -> dict[str, tuple[str, str]]:
        paths = self.source, *self.splits.values(), *self.others
        return {path: found for path in paths if (found := find_archive(path))}

    def _unpacked(
        self, scratch: str | None, share: Share | None, with_tars: bool = True
    ) -> Generator[Finding, None, dict[str, str]]:
        folders, archives = dict[str, str](), self._archives()
        paths = sorted({archive for archive, _ in archives.values()})
        encoding = yield from choose_zip_encoding(paths, self.zip_encoding)
        for number, archive in enumerate(paths):
            if scratch is None:
                raise UsageError(f"{printable(archive)} is an archive, which needs scratch=.")
            if with_tars or is_zip(archive):
                root = f"{scratch}/archives/{number}/{posixpath.basename(archive)}"
                top = yield from unpack(archive, root, encoding, share)
                inside = {name: inner for name, (it, inner) in archives.items() if it == archive}
                folders |= {name: f"{root}/{it}" if it else top for name, it in inside.items()}
        return folders
