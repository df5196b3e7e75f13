"""The splits of files that have left the source, so that one that returns gets its split back.

Only hashes are kept, so a deleted file leaves neither its name nor its content behind.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from recordmill.formats.draws import draw
from recordmill.reporting.findings import Part
from recordmill.schemas.inputs import Input
from recordmill.store.layout import CARVED, REMOVED
from recordmill.store.parts import GROUP_HASH
from recordmill.store.versions import Version

ROW = np.dtype([("key", "<u8"), ("digest", "<u8"), ("group", "<u8"), ("split", "u1")])


class File(Protocol):
    """What is remembered of a file."""

    @property
    def key(self) -> str: ...
    @property
    def digest(self) -> str | None: ...
    @property
    def group(self) -> str | None: ...
    @property
    def split(self) -> str | None: ...


class RemovedFiles:
    """The rows of a version's `index/removed`, sorted for lookups. Later rows overrule earlier."""

    def __init__(self, data: bytes) -> None:
        rows = np.frombuffer(data, ROW)[::-1]
        columns = {name: rows[name] for name in ("key", "digest", "group")}
        columns["both"] = rows["key"] ^ rows["digest"]
        self._lookups: dict[str, tuple[NDArray[Any], NDArray[Any]]] = {}
        for name, column in columns.items():
            hashes, first = np.unique(column, return_index=True)
            self._lookups[name] = hashes, rows["split"][first]

    def with_earlier_split(self, item: Input) -> Input:
        """Return an input that the previous version lacks, with the split of an earlier one."""
        key, digest, group = _hashes(item)
        # Identical files can be in different splits, so the name tells which of them this is.
        if digest and (split := self._find("both", key ^ digest) or self._find("digest", digest)):
            return replace(item, previous=split)
        return replace(item, fallback_split=self._find("key", key) or self._find("group", group))

    def _find(self, column: str, value: int) -> str | None:
        hashes, splits = self._lookups[column]
        at = hashes.searchsorted(np.uint64(value))
        found = value and at < len(hashes) and int(hashes[at]) == value
        return str(CARVED[splits[at]]) if found else None


def read_removed(version: Version) -> bytes:
    """Return the rows that a version has, if any."""
    return version.read(REMOVED) if version.has(REMOVED) else b""


def removed_rows(files: Iterable[File]) -> bytes:
    """Return the rows for some files. Any split but train, val and test needs no remembering."""
    rows = [(*_hashes(each), CARVED.index(each.split)) for each in files if each.split in CARVED]
    return np.array(rows, ROW).tobytes()


def with_removed(parts: Sequence[Part], previous: Version | None, forget: bool) -> list[Part]:
    """Return a version's parts, with the newly removed files added to those of `previous`."""
    others = [part for part in parts if part.name != REMOVED]
    new = sorted(part.data for part in parts if part.name == REMOVED)
    if forget or previous is None or not (data := read_removed(previous) + b"".join(new)):
        return others
    # A disk that comes and goes must not make the file grow each time.
    rows = np.frombuffer(data, ROW)[::-1]
    _, latest = np.unique(rows["key"] ^ rows["digest"], return_index=True)
    return [*others, Part(REMOVED, "", rows[np.sort(latest)][::-1].tobytes())]


def _hashes(file: File) -> tuple[int, ...]:
    """Return the hashes of a file's key, digest and group, with 0 for one that it lacks."""
    facts = {"key": file.key, "digest": file.digest, "group": file.group}
    hashes = {name: 0 if text is None else draw(0, name, text) for name, text in facts.items()}
    # A version's list has the group's hash. A new file, or an older list, has its name.
    if stored := re.fullmatch(f"{GROUP_HASH}([0-9a-f]{{16}})", file.group or ""):
        hashes["group"] = int(stored[1], 16)
    return tuple(hashes.values())
