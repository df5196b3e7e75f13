"""Files of arrays as a source."""

import functools
from collections.abc import Iterator
from typing import Any

from recordmill.errors import CannotAppendError
from recordmill.planning.append_cache import remembered
from recordmill.planning.results import Keyed, Merged, Stats
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.schemas.arrays import Arrays
from recordmill.schemas.inputs import Input
from recordmill.sources.arrays.files import ArrayFile, array_filter, describe_file, unpack_files
from recordmill.sources.arrays.row_ranges import Range, arrange
from recordmill.sources.arrays.single import Files
from recordmill.sources.examples.reader import ExampleReader
from recordmill.sources.globs import Accept
from recordmill.sources.rows import Portion
from recordmill.store.parts import for_each_file


class Headers(Stats):
    """What each file holds, by which a later build can tell where new files fit in."""

    files: list[ArrayFile] = []

    def update(self, other: "Headers") -> None:
        self.files += other.files


class ArrayReader(ExampleReader[Arrays]):
    """The headers of all files meet on one worker, since an example may have parts in several."""

    passes = ("list_files", "read_headers", "cut_files", "parse_portions")

    def accepts(self, paths: list[str]) -> Accept:
        return array_filter(paths, self.source)

    def read_headers(self, files: list[Input]) -> Iterator[Keyed]:
        """Find the arrays in some files."""
        describe = functools.partial(
            describe_file, settings=self.source, scratch=self.context.scratch
        )
        return (Keyed("", found) for found in for_each_file(describe, files))

    def inputs_of(self, files: list[ArrayFile]) -> list[Input]:
        return [file.input for file in files]

    def cut(self, files: list[ArrayFile]) -> Iterator[Range | Files | Stats | Finding]:
        yield Headers(files)
        files = unpack_files(files, self.context.scratch)
        if earlier := Merged(remembered(self.context) or ())[Headers].files:
            yield from self._only_new(earlier, files)
        else:
            yield from arrange(files, self.source)

    def parse_portions(self, tasks: list[Any]) -> Iterator[Keyed | Stats | Finding]:
        yield from super().parse_portions(tasks)
        # The rows are converted from their files. A checkpoint must not name this run's copies.
        yield from (Keyed(p.part.origin.order, p.part) for p in tasks if isinstance(p, Portion))

    def memory(self, stats: Merged) -> list[Stats]:
        return [*super().memory(stats), stats[Headers]]

    def _only_new(
        self, earlier: list[ArrayFile], fresh: list[ArrayFile]
    ) -> Iterator[Range | Files | Finding]:
        """Arrange all files as a full build would, and leave out the examples that are stored."""
        blocks = (it for it in arrange(earlier, self.source) if not isinstance(it, Finding))
        stored = {made_of for block in blocks for made_of in block.contents()}
        missing, unread = set(stored), {file.input.key for file in earlier}
        for found in arrange(earlier + fresh, self.source):
            if not isinstance(found, Finding):
                missing.difference_update(found.contents())
                yield from filter(None, [found.without(stored)])
            elif not (isinstance(found, Reject) and found.key in unread):  # Those are carried over.
                yield found
        if missing:
            raise CannotAppendError("The new files change how the earlier ones are read.")
