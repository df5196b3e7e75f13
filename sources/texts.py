"""Text files as a source."""

import re

from recordmill.features.document import DocumentCodec
from recordmill.formats.images.signatures import head_of, suffix
from recordmill.schemas.texts import Texts
from recordmill.sources.files.labelled import LabelledReader
from recordmill.sources.globs import Accept, but_for

_BESIDE_IMDB = re.compile(r".*/(imdbEr\.txt|(train|test)/urls_\w+\.txt|train/unsup/\w+\.txt)")
"""What the IMDB reviews come with: lists, and reviews without a label that would be a class."""
_ABOUT_THE_DATA = re.compile(r"(?i)(.*/)?(readme|licen[cs]e|copying)(\.\w+)?")


class TextReader(LabelledReader[Texts]):
    """A file without an extension counts if it has no NUL, as in 20 Newsgroups."""

    def is_own(self, path: str) -> bool:
        if _ABOUT_THE_DATA.fullmatch(path):
            return False
        ending = suffix(path)
        return ending in DocumentCodec.suffixes or (
            not ending.strip("0123456789") and 0 not in head_of(path)
        )

    def accepts(self, paths: list[str]) -> Accept:
        def is_labelled(path: str) -> bool:
            return not _BESIDE_IMDB.fullmatch(path) and self.is_own(path)

        accept: Accept = self.is_own if any("unsup" in it for it in paths) else is_labelled
        for path in (*self.source.tables, *(it.path for it in self.context.split_lists)):
            accept = but_for(path, accept)
        return accept
