"""Finding the file that a cell names."""

import re
from collections import defaultdict
from collections.abc import Iterable

from recordmill.schemas.inputs import Input
from recordmill.sources.files.labels import normalized

_EXTENSION = re.compile(r"(?<=[^/])\.[A-Za-z][A-Za-z0-9]{0,4}$")
_SPLIT = re.compile(r"(?i)(?:^|/)(train|test)(?:ing)?(?:[-_][^/]*$|[./])")
_EXTENSIONS = re.compile(r"(?<=.)(\.[A-Za-z][A-Za-z0-9]{0,4})+$")


def file_name(cell: str) -> str:
    """Return a path as a table spells it, in the spelling of a key."""
    return normalized(cell).replace("\\", "/").removeprefix("./")


def join_key(name: str) -> str:
    """Return what a file's key shares with any cell that could name it."""
    return _EXTENSIONS.sub("", normalized(name).rpartition("/")[2])


def without_extension(path: str) -> str:
    """Return a path without what looks like its extension, which `cat.1` does not have."""
    return _EXTENSION.sub("", path)


def split_named_by(table: str) -> str | None:
    """Return `train` or `test`, if a table's name or that of its folder says which it describes."""
    found = {match.lower() for match in _SPLIT.findall("/".join(table.split("/")[-2:]))}
    return found.pop() if len(found) == 1 else None


class FileIndex:
    """Finds files by their key, or by the end of their path, with or without the extension."""

    def __init__(self, files: Iterable[Input]) -> None:
        self._by_key, self._by_name = defaultdict(list), defaultdict(list)
        for file in files:
            key = normalized(file.key)
            for spelling in {key, without_extension(key)}:
                self._by_key[spelling].append(file)
                self._by_name[spelling.rpartition("/")[2]].append(file)
        self._endings: dict[str, tuple[dict[str, list[Input]], ...]] = {}

    def find(self, name: str, split: str | None = None) -> list[Input]:
        """Return the files that a name fits. Those of `split`, or else of train, come alone."""
        matches = self._by_key.get(name) or self._by_ending(name)
        if len(matches) < 2:
            return matches
        # Competitions number train and test alike.
        own = [file for file in matches if split and file.split == split]
        return own or [file for file in matches if not file.held_out] or matches

    def splits_with(self, name: str) -> set[str | None]:
        """Return the ready-made splits, and None for the rest, that have a file of this name."""
        return {file.split for file in self._by_name.get(name, ())}

    def _by_ending(self, name: str) -> list[Input]:
        last = name.rpartition("/")[2]
        if last == name:
            return self._by_name.get(name, [])
        if last not in self._endings:
            self._endings[last] = _endings_of(self._by_name.get(last, []))
        by_ending, by_source = self._endings[last]
        matches, rest = by_ending.get(name, []), name
        # A path from another machine still ends with the source's folder and the key.
        while not matches and (rest := rest.partition("/")[2]):
            matches = by_source.get(rest, [])
        return matches


def _endings_of(files: list[Input]) -> tuple[dict[str, list[Input]], ...]:
    by_ending, by_source = defaultdict(list), defaultdict(list)
    for file in files:
        parts = normalized(file.path).split("/")
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        for spelling in {*endings, *map(without_extension, endings)}:
            by_ending[spelling].append(file)
        with_source = "/".join(parts[-file.key.count("/") - 2 :])
        for spelling in {with_source, without_extension(with_source)}:
            by_source[spelling].append(file)
    return by_ending, by_source
