"""Finding the files that a name could mean."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from recordmill.errors import DataError
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.labels import normalized
from recordmill.sources.grouping import bucket_of
from recordmill.text import printable, quoted, some

_EXTENSION = re.compile(r"(?<=[^/])\.[A-Za-z][A-Za-z0-9]{0,4}$")
_SPLIT = re.compile(r"(?i)(?:^|/)(train|test)(?:ing)?(?:[-_][^/]*$|[./])")
_EXTENSIONS = re.compile(r"(?<=.)(\.[A-Za-z][A-Za-z0-9]{0,4})+$")

MASK_WORDS = r"masks?|seg(?:m|mentation)?|label(?:s|(?:train)?ids)?|lbl|gt|annot(?:ation)?"
PHOTO_WORDS = "leftimg8bit|sat|image|img|rgb"
"""What the name of a mask or a photo may have that the other's lacks."""
_UNSHARED = re.compile(
    rf"(?:\.[a-z][a-z0-9]{{0,4}}|(?:^|[-_. ])(?:{MASK_WORDS}|{PHOTO_WORDS}|color|gtfine|l))"
    r"(?![^-_. ])|[-_. ]"
)
_BUCKETS = 64

Spellings = Callable[[SourceFile], Iterable[Hashable]]
"""Gives the names of one kind that a file goes by."""


def file_name(cell: str) -> str:
    """Return a path as a table spells it, in the spelling of a key."""
    return normalized(cell).replace("\\", "/").removeprefix("./")


def bare_name(name: str) -> str:
    """Return a file's name without its folders and extensions."""
    return _EXTENSIONS.sub("", normalized(name).rpartition("/")[2])


def bucket_for(name: str) -> str:
    """Return the bucket that a file's key shares with every name that could mean it."""
    last = file_name(name).rpartition("/")[2].casefold()
    return bucket_of(_UNSHARED.sub("", last), _BUCKETS)


def ambiguous(where: str, name: str, files: Iterable[SourceFile], advice: str) -> DataError:
    """Return the error for a name that fits several files."""
    keys = some(sorted(file.key for file in files))
    return DataError(f"{printable(where)}: {quoted(name)} could be any of {keys}. {advice}")


def without_extension(path: str) -> str:
    """Return a path without what looks like its extension, which `cat.1` does not have."""
    return _EXTENSION.sub("", path)


def split_named_by(table: str) -> str | None:
    """Return `train` or `test`, if a table's name or that of its folder says which it describes."""
    found = {match.lower() for match in _SPLIT.findall("/".join(table.split("/")[-2:]))}
    return found.pop() if len(found) == 1 else None


class FileIndex:
    """Files by their names. Each way of spelling those is indexed when it is first asked for."""

    def __init__(self, files: Iterable[SourceFile]) -> None:
        self.by_key = {file.key: file for file in files}
        self._by: dict[Spellings, dict[Hashable, list[SourceFile]]] = {}

    def get(self, spellings: Spellings, name: Hashable) -> list[SourceFile]:
        """Return the files that have a name among their `spellings`."""
        if (files := self._by.get(spellings)) is None:
            files = self._by[spellings] = defaultdict(list)
            for file in self.by_key.values():
                for spelling in spellings(file):
                    files[spelling].append(file)
        return files.get(name, [])

    def find(self, name: str, split: str | None = None) -> list[SourceFile]:
        """Return the files that a cell fits. Those of `split`, or else of train, come alone."""
        matches = self.get(by_key, name) or self._by_ending(name)
        if len(matches) < 2:
            return matches
        # Competitions number train and test alike.
        own = [file for file in matches if split and file.split == split]
        return own or [file for file in matches if not file.held_out] or matches

    def _by_ending(self, name: str) -> list[SourceFile]:
        alike = self.get(by_name, name.rpartition("/")[2])
        if not (alike and "/" in name):
            return alike
        matches, rest = self.get(_by_ending, name), name
        # A path from another machine still ends with the source's folder and the key.
        while not matches and (rest := rest.partition("/")[2]):
            matches = self.get(_by_source, rest)
        return matches


def by_key(file: SourceFile) -> set[str]:
    """Return a file's key, with and without its extension."""
    return _either_way(normalized(file.key))


def by_name(file: SourceFile) -> set[str]:
    """The same, without its folders."""
    return _either_way(normalized(file.key).rpartition("/")[2])


def _by_ending(file: SourceFile) -> list[str]:
    paths = (path.split("/") for path in _either_way(normalized(file.path)))
    return ["/".join(parts[start:]) for parts in paths for start in range(len(parts) - 1)]


def _by_source(file: SourceFile) -> set[str]:
    return _either_way("/".join(normalized(file.path).split("/")[-file.key.count("/") - 2 :]))


def _either_way(path: str) -> set[str]:
    return {path, without_extension(path)}
