"""A SOURCE as a user spells it: a file, a folder or a glob."""

import fnmatch
import functools
import glob
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from recordmill.errors import DataError
from recordmill.storage.files import absolute, storage_for
from recordmill.text import printable

Accept = Callable[[str], bool | None]
"""Tells from a file's path whether it is an input. None is for one that is read in another way."""


class Selection(NamedTuple):
    """The files under `folder` that `pattern` matches, or that are in a folder that it matches."""

    folder: str
    pattern: tuple[str, ...] = ()

    @classmethod
    def parse(cls, source: str) -> "Selection":
        """Read a file, a folder or a glob. Whatever part of it exists is taken literally."""
        folder = absolute(source)
        storage = storage_for(folder)
        pattern: list[str] = []
        while (entry := storage.stat(folder)) is None:
            folder, name = posixpath.split(folder)
            pattern.insert(0, name)
        if pattern and (entry.kind != "folder" or not glob.has_magic(pattern[0])):
            raise DataError(f"{printable(posixpath.join(folder, pattern[0]))} does not exist.")
        if entry.kind != "folder":
            folder, name = posixpath.split(folder)
            pattern = [glob.escape(name)]
        return cls(storage.resolve(folder), tuple(pattern))

    @property
    def is_glob(self) -> bool:
        """Whether it is neither a folder nor one file."""
        return any(map(glob.has_magic, self.pattern))

    def match(self, relative: str) -> bool | None:
        """Whether a path under the folder is selected, or None if only what is below may be."""
        return _match(self.pattern, relative.split("/")) if self.pattern else True

    def holds(self, path: str) -> bool:
        """Whether a resolved path is selected."""
        if path == self.folder:
            return not self.pattern
        inside = self.folder.rstrip("/") + "/"
        return path.startswith(inside) and bool(self.match(path[len(inside) :]))


def named_or(usual: re.Pattern[str], sources: Iterable[str]) -> Accept:
    """Accept the files with a usual name, and any that one of `sources` names."""
    names = ((posixpath.basename(each), storage_for(each).stat(each)) for each in sources)
    last = (glob.escape(name) if exists else name for name, exists in names)
    return functools.partial(_is_named, usual, [name for name in last if name.strip("*.")])


def but_for(file: str, accept: Accept) -> Accept:
    """Accept what `accept` does, except one file that is read in another way."""
    folder, name = posixpath.split(file)
    listed = posixpath.join(storage_for(folder).resolve(folder), name)
    return lambda path: None if path == listed else accept(path)


def _is_named(usual: re.Pattern[str], patterns: list[str], path: str) -> bool:
    name = path.rpartition("/")[2]
    return bool(usual.fullmatch(name)) or any(fnmatch.fnmatchcase(name, p) for p in patterns)


def _match(pattern: tuple[str, ...], names: list[str]) -> bool | None:
    if not pattern:
        return True
    if not names:
        return None
    if pattern[0] == "**":
        return _match(pattern[1:], names) or _match(pattern, names[1:])
    return fnmatch.fnmatchcase(names[0], pattern[0]) and _match(pattern[1:], names[1:])
