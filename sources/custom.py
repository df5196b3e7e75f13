"""Files that a user's subclass of `recordmill.Source` reads."""

import re
from collections.abc import Iterator
from typing import Any

from recordmill.errors import DataError, RunError
from recordmill.schemas.custom import Source
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.examples.memory import blocks_of_dicts
from recordmill.sources.examples.reader import WholeFileReader
from recordmill.sources.examples.stats import Loaded
from recordmill.sources.globs import Accept, named_or
from recordmill.storage.files import open_file
from recordmill.text import counted, printable


class CustomReader(WholeFileReader[Source]):
    """Holds the subclass's dicts to the rules for data in memory."""

    def accepts(self, paths: list[str]) -> Accept:
        endings = "|".join(map(re.escape, self.source.suffixes))
        return named_or(re.compile(f".*({endings})", re.IGNORECASE | re.DOTALL), paths)

    def read(self, item: SourceFile) -> Iterator[Loaded]:
        return blocks_of_dicts(self._examples(item))

    def _examples(self, item: SourceFile) -> Iterator[Any]:
        count = 0
        with open_file(item.path) as file:
            try:
                for count, example in enumerate(self.source.read(file, item.key), 1):  # noqa: B007
                    yield example
            except RunError:  # The storage has failed, and not the file.
                raise
            except Exception as error:
                raise DataError(
                    f"{printable(item.key)}: {self.source.kind}.read failed after "
                    f"{counted(count, 'example')} with {type(error).__name__}: {printable(error)}"
                ) from error
