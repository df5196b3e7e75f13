"""Reading many small tables as one block. A block takes milliseconds, however few its rows."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recordmill.schemas.source_file import SourceFile
from recordmill.sources.origin import FILE_LINES, Origin
from recordmill.sources.rows import FileSet
from recordmill.sources.tables.parsed import Cells, TablePart
from recordmill.text import natural_order

SMALL_BYTES = 2**15
_FILES_A_SET, _LEAST_FILES = 128, 32
_OWN: Any = dict.fromkeys(("origin", "columns", "lines", "rejects", "warnings"))


class Parts(NamedTuple):
    """The parts of some small files in one folder, as one part."""

    parts: list[TablePart]

    @property
    def origin(self) -> Origin:
        return self.parts[0].origin

    def read(self) -> Iterator[Cells]:
        """Yield one block for each run of files whose cells are to be read alike."""
        blocks = (cells for part in self.parts for cells in part.read())
        return (_joined(list(run)) for _, run in itertools.groupby(blocks, _layout))


def file_sets(files: Iterable[SourceFile], earlier: Mapping[str, str]) -> Iterator[FileSet]:
    """Divide the small files of one folder. Those that are unchanged stay with each other."""
    sets = defaultdict[str | None, list[SourceFile]](list)
    for file in sorted(files, key=lambda it: natural_order(it.key)):
        sets[earlier.get(file.key)].append(file)
    new = sets.pop(None, [])
    size = _FILES_A_SET if len(new) >= _LEAST_FILES else 1
    yield from map(FileSet.of, sets.values())
    yield from (FileSet.of(new[start : start + size]) for start in range(0, len(new), size))


def _layout(cells: Cells) -> Any:
    if (
        cells.filled or sum(it.nbytes for it in cells.columns.values()) > 8 * SMALL_BYTES
    ):  # Unpacked.
        return cells.origin
    types = [(name, column.type) for name, column in cells.columns.items()]
    return cells.origin.split, types, list(cells.as_json), cells._replace(**_OWN, as_json={})


def _joined(blocks: list[Cells]) -> Cells:
    first, *others = blocks
    starts = list(zip(itertools.count(0, FILE_LINES), blocks))
    return first._replace(
        origin=first.origin._replace(others=tuple(it.origin.file for it in others)),
        columns={n: pa.concat_arrays([it.columns[n] for it in blocks]) for n in first.columns},
        as_json={n: pa.concat_arrays([it.as_json[n] for it in blocks]) for n in first.as_json},
        lines=np.concatenate([it.lines + start for start, it in starts]),
        rejects={start + line: why for start, it in starts for line, why in it.rejects.items()},
        warnings=[warning for it in blocks for warning in it.warnings],
    )
