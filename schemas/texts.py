"""The settings of a folder of text files."""

import dataclasses
from typing import ClassVar

from recordmill.errors import UsageError
from recordmill.schemas.features import Document, Feature
from recordmill.schemas.flags import FILES, flag
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.settings import Filled


@dataclasses.dataclass(frozen=True)
class Texts(LabelledFiles):
    """Text files, and how to label them. See docs/reference/text.md.

    Args:
        path: A folder, a file, an archive or a glob, on disk or in a bucket.
        split_tables: A table for each of some splits, such as `{"test": "test.csv"}`. The split
            then has the files that its table lists.
    """

    kind: ClassVar[str] = "text"
    unit: ClassVar[str] = "text files"
    feature: ClassVar[str] = "text"
    nouns: ClassVar[str] = "document|doc|article|review"

    _: dataclasses.KW_ONLY
    file_encoding: Filled | None = flag(
        FILES, "NAME", "The encoding of the files that are not UTF-8. Guessed by default."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_encoding("file_encoding")
        if self.captions:
            raise UsageError("--captions is not for text, where each .txt file is an example.")

    @property
    def file_features(self) -> dict[str, Feature]:
        return {"": Document(preprocessing=self.file_encoding)}
