"""The cells of a table's column of files: a path, a file's bytes, or Hugging Face's struct."""

import contextlib
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import DataError
from recordmill.formats.checksums import digest
from recordmill.formats.images.signatures import sniff, suffix
from recordmill.formats.lists import is_list
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.tables import Table
from recordmill.sources.files.names import FileIndex, file_name, split_named_by
from recordmill.sources.globs import Selection
from recordmill.sources.listing import file_at
from recordmill.sources.origin import Origin
from recordmill.sources.tables.parsed import Cells
from recordmill.sources.tables.reading import Reading, read_cells
from recordmill.sources.tables.words import MISSING
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import absolute, is_remote, new_path, storage_for
from recordmill.text import find_column, printable, quoted

_URL = re.compile(r"(?i)[a-z][a-z0-9+.-]+://|data:")


class RowFiles(NamedTuple):
    """What the columns of files hold in one block, by column and then by line."""

    names: dict[str, dict[int, str]]
    """The cells that name a file."""
    held: dict[str, dict[int, SourceFile]]
    """The files whose bytes are in their cells, and now in a scratch file."""


def take_files(cells: Cells, table: Table, scratch: str) -> tuple[Cells, RowFiles]:
    """Return a block in which each column of files is one of their names, and those files."""
    columns, files, lines = dict(cells.columns), RowFiles({}, {}), cells.lines.tolist()
    for asked in table.file_types:
        parts = [find_column(asked + end, columns) for end in ("", ".bytes", ".path")]
        if not (taken := [name for name in parts if name]):
            continue
        column = parts[0] or taken[0].rpartition(".")[0]
        names: list[Any] = [None] * len(lines)
        data = list(names)
        for name in taken:
            values = columns[name]
            if is_list(values) or name in cells.unsupported:
                raise DataError(
                    f"{printable(cells.origin.file)}: {quoted(name)} holds lists, expected the "
                    "path or the bytes of one file in each row."
                )
            if pa.types.is_binary(values.type):
                data = values.to_pylist()
            elif values.null_count < len(values):
                names = read_cells(values, Reading("text")).values.to_pylist()
        missing = {"", *(MISSING if table.na is None else table.na)}
        names = [None if it is None or it.strip() in missing else it.strip() for it in names]
        rows = list(zip(lines, names, data, strict=True))
        files.names[asked] = {line: name for line, name, held in rows if name and held is None}
        files.held[asked] = _stage([it for it in rows if it[2] is not None], cells.origin, scratch)
        texts = pa.array(names, pa.string())
        columns = {
            column if name in taken else name: texts if name in taken else values
            for name, values in columns.items()
        }
    return cells._replace(columns=columns), files


def find_at(name: str, folder: str, table: Table) -> SourceFile | str:
    """Return the file that a path leads to from a table's folder, or else why there is none."""
    name = name.replace("\\", "/")
    if _URL.match(name) and not (is_remote(folder) and name.startswith(f"{folder}/")):
        return f"{quoted(name)} is a URL, and none is fetched; download it first"
    with contextlib.suppress(*UNREADABLE, ValueError):
        path = storage_for(folder).resolve(absolute(name, folder))
        if not (table.allow_outside_paths or Selection(folder).holds(path)):
            return f"{quoted(name)} leads out of the table's folder; see --allow-outside-paths"
        if file := file_at(path, name):
            return file
    return f"there is no file {quoted(name)} from the table's folder; see --files-in"


def find_among(
    name: str, index: FileIndex, origin: Origin, suffixes: Collection[str]
) -> list[SourceFile]:
    """Return the files of `--files-in` that a cell could name."""
    own = split_named_by(origin.file)
    matches = index.find(name := file_name(name), origin.split or own)
    if own and "/" not in name:  # Competitions number train and test alike.
        matches = [file for file in matches if {file.split, own} != {"train", "test"}]
    # Without an extension, `1` is `1.jpg` and not the `1.json` beside it.
    return [file for file in matches if suffix(file.key) in suffixes] or matches


def _stage(rows: list[tuple[int, Any, Any]], origin: Origin, scratch: str) -> dict[int, SourceFile]:
    if not rows:
        return {}
    path, files, start = new_path(scratch, "files"), {}, 0
    with storage_for(path).create(path, durable=False) as file:
        for line, name, data in rows:
            key, found = name or origin.key(line), digest(data)
            revision = int(found[-15:], 16)
            # Its name tells its format, as a file's own would.
            held = SourceFile(key, path, f"{key}.{sniff(data)}", len(data), revision)
            files[line] = replace(held, digest=found, start=start)
            start += file.write(data)
    return files
