"""What a table's row with files is known by, from one version to the next."""

import itertools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from recordmill.formats.lists import is_list
from recordmill.schemas.tables import Table
from recordmill.sources.files.cells import group_names
from recordmill.sources.files.file_cells import RowFiles
from recordmill.sources.files.names import file_name
from recordmill.sources.origin import Origin, repeated_key_error
from recordmill.sources.tables.parsed import Cells
from recordmill.sources.tables.reading import as_text
from recordmill.text import find_column, folded


class RowKeys(NamedTuple):
    """The keys of some rows of one block, by line."""

    origin: Origin
    keys: dict[int, str]


def keys_of(cells: Cells, files: RowFiles, table: Table) -> dict[int, str]:
    """Return each row's `--key` or, without that, the names of its files. They may repeat."""
    lines, origin = cells.lines.tolist(), cells.origin
    if table.key:
        column = cells.columns.get(find_column(table.key, cells.columns) or "")
        if column is None or is_list(column):
            return {}
        keys = group_names(as_text(column).to_pylist(), table.na)
        return {line: key for line, key in zip(lines, keys, strict=True) if key}
    folder, names = "" if table.files_in else posixpath.dirname(origin.file), defaultdict(list)
    for column in sorted(files.names, key=folded):
        for line, name in files.names[column].items():
            names[line].append(posixpath.join(folder, file_name(name)))
        for line, file in files.held[column].items():
            names[line].append(file.key)
    return {line: " + ".join(each) for line, each in names.items()}


def distinct_keys(found: list[RowKeys], table: Table) -> Iterator[RowKeys]:
    """Return new keys for the rows that repeat an earlier row's, such as `cat.jpg #2`."""
    seen: dict[str, str] = {}
    counts: Counter[str] = Counter()
    rows = ((it.origin, line, key) for it in found for line, key in it.keys.items())
    changed = defaultdict[Origin, dict[int, str]](dict)
    for origin, line, key in sorted(rows, key=lambda row: (row[0].file, row[1])):
        first, counts[key] = seen.setdefault(key, origin.key(line)), counts[key] + 1
        if counts[key] > 1 and table.key:
            raise repeated_key_error(table.key, origin.key(line), first)
        if counts[key] > 1:
            changed[origin][line] = f"{key} #{counts[key]}"
    return itertools.starmap(RowKeys, changed.items())
