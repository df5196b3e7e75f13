"""Columns that Spark, Hive and pyarrow keep in the names of folders, such as `country=DE`."""

import re
import urllib.parse
from collections.abc import Generator

import pyarrow as pa

from recordmill.reporting.findings import Guess
from recordmill.schemas.settings import SPLIT_NAMES
from recordmill.sources.tables.parsed import Cells
from recordmill.text import find_column, quoted

_PARTITION = re.compile(r"([^=]+)=([^=]*)")
_NULL = ("", "__HIVE_DEFAULT_PARTITION__")


def with_partitions(cells: Cells) -> Generator[Guess, None, Cells]:
    """Return a block with a column for each such folder above its file."""
    for folder in cells.origin.file.split("/")[:-1]:
        if not (match := _PARTITION.fullmatch(folder)):
            continue
        name, value = map(urllib.parse.unquote, match.groups())
        is_split = cells.origin.split and value.lower() in SPLIT_NAMES
        if not (is_split or find_column(name, cells.columns)):
            cell = pa.scalar(None if value in _NULL else value, pa.string())
            columns = {**cells.columns, name: pa.repeat(cell, len(cells.lines))}
            cells = cells._replace(columns=columns, loose=cells.loose | {name})
            yield Guess({}, f"Took the column {quoted(name)} from the names of the folders.")
    return cells
