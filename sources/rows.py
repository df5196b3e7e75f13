"""What all sources with many examples in a file share."""

import abc
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import msgspec
import pyarrow as pa

from recordmill.formats.checksums import digest
from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Stats
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.base import S, SourceReader
from recordmill.sources.row_blocks import ExampleBatch


class FileSet(NamedTuple):
    """One file, or a few that belong together. A later build skips or reads it whole."""

    name: str
    """It changes with the names of its files, and with how they are put together."""
    files: list[SourceFile]
    content: Any = None
    """Whatever else the reader needs to cut it."""

    @classmethod
    def of(cls, files: list[SourceFile], how: object = None, content: Any = None) -> "FileSet":
        """Name some files."""
        described = ascii(([(file.key, file.split) for file in files], how))
        return cls(digest(described.encode())[-16:], files, content)


class RowReader(SourceReader[S]):
    """A subclass cuts files into parts, parses those into blocks, plans, and converts those."""

    converts_parts: ClassVar[bool] = False
    """Whether `parse` only takes stats, and `convert` reads the same part again."""

    def divide(
        self, files: list[SourceFile], earlier: Mapping[str, str]
    ) -> Iterator[FileSet | Finding]:
        """Yield the file sets of some files. `earlier` names that of each unchanged one."""
        return (FileSet.of([file]) for file in files)

    @abc.abstractmethod
    def cut(self, file_set: FileSet) -> Iterator[Any]:
        """Yield the parts of a file set that can each be parsed alone. Each has an Origin."""

    @abc.abstractmethod
    def parse(self, part: Any) -> Iterator[Any]:
        """Yield the staged blocks of one part, each with an Origin, and their Stats."""

    def to_keep(self, stats: Stats) -> Stats:
        """Return what a version may keep of some of those Stats."""
        return stats

    @abc.abstractmethod
    def convert(self, block: Any) -> Iterator[ExampleBatch | Stats | Finding]:
        """Yield a parsed block as examples."""


def digest_of_plan(*details: object) -> str:
    """Return the `conversion` of a SourcePlan."""

    def plain(value: Any) -> object:
        return value.to_pylist() if isinstance(value, pa.Array) else repr(value)

    return digest(msgspec.json.encode(details, enc_hook=plain, order="deterministic"))[-16:]
