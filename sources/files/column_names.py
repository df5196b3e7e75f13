"""What the names and first cells of a label file's columns suggest that they hold."""

import re

from recordmill.features.kinds import file_codec
from recordmill.formats.images.signatures import suffix
from recordmill.schemas.labels import LabelledFiles
from recordmill.sources.files.labels import parse_number

LABEL_NAMES = (r"(label|class|target|category|tag)(s|es)?(name|id)?",)


def plain_name(name: str) -> str:
    """Return a column's name in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", name.lower())


def file_names(source: LabelledFiles) -> tuple[str, ...]:
    """Return patterns for the name of the column of files, the likeliest first."""
    nouns = source.nouns
    return rf"({nouns}|file)*(file|path|filename)s?", rf"({nouns})(name|id|index)?", "id|name"


def has_suffix(cell: str, source: LabelledFiles) -> bool:
    """Whether a cell ends as the names of the source's files do."""
    return suffix(cell) in file_codec(source.file_features[""]).suffixes


def find_named(header: list[str], patterns: tuple[str, ...]) -> int | None:
    """Return the only column that the first pattern to match any does match.

    Names are matched in lower case, without spaces or underscores.
    """
    names = list(map(plain_name, header))
    for pattern in patterns:
        if matches := [n for n, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return matches[0] if len(matches) == 1 else None
    return None


def is_header(first: list[str], source: LabelledFiles) -> bool:
    """Whether a file's first row names its columns. pandas leaves its index's name blank."""
    if any(has_suffix(cell, source) for cell in first):
        return False
    named = source.file_column in first and not str(source.file_column).isdigit()
    if named or find_named(first, file_names(source)) is not None:
        return True
    if source.names:
        return list(source.names) == first
    return not (first and first[0] and any(parse_number(cell) is not None for cell in first))
