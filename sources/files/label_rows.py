"""What the rows of a source's tables give the files that they have found."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from recordmill.errors import DataError
from recordmill.formats.lists import Mask, mask_of, values_of, with_columns
from recordmill.reporting.findings import IGNORED, CountedWarning, Finding, counted_warnings
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Stats
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.manifest import class_names
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.cells import differing, encode_rows
from recordmill.sources.files.join import Joined
from recordmill.sources.files.label_file import LabelRow
from recordmill.sources.files.names import FileIndex, by_name, split_named_by
from recordmill.sources.files.table import (
    FileTable,
    columns_from,
    encode_labels,
    files_in,
    held_out,
)
from recordmill.sources.split_column import LEFT_OUT
from recordmill.text import printable

_NO_ROW = LabelRow("", 0, "")


class Differing(Stats):
    """The positions of the kept columns in which the rows of some one file differ."""

    columns: set[int] = set()

    def update(self, other: "Differing") -> None:
        self.columns |= other.columns


class Strays(Stats):
    """Whether train's table could give a row to a file of test, which is numbered alike."""

    numbered_alike: bool = False
    first: str = ""
    """The error for the first row that has found only a file of test."""

    def update(self, other: "Strays") -> None:
        self.numbered_alike |= other.numbered_alike
        self.first = min(filter(None, (self.first, other.first)), default="")

    def check(self) -> None:
        """Raise if such a row is more likely to have lost its own file."""
        if self.numbered_alike and self.first:
            raise DataError(self.first)


def with_rows(files: FileTable, joined: Joined) -> Generator[Stats | Finding, None, FileTable]:
    """Return files with what their rows say, and yield a warning for each row without a file."""
    by_file = joined.found[LabelRow]
    if any(file.split == "test" for file in joined.files.by_key.values()):
        yield _find_strays(list(itertools.chain(*by_file.values())), joined.files)
    unmatched = defaultdict[str, list[str]](list)
    for row in by_file.get(None, ()):
        if row.split not in (None, "train", "val", LEFT_OUT):  # It is owed a prediction.
            why = f"{row.table}, line {row.line}: there is no such file"
            yield Reject(row.name, why, split=row.split)
        elif row.split != LEFT_OUT:
            unmatched[row.where].append(row.name)
    for where, names in unmatched.items():
        topic = f"Rows of {where.rpartition('/')[2]} that name no file"
        yield from counted_warnings(topic, heapq.nsmallest(3, names), len(names))
    rows, cells, stays = [], [], []
    for key in values_of(files["key"]):
        own = [_NO_ROW]
        if key in by_file:
            own = yield from _checked(joined.files.by_key[key], by_file[key])
        stays.append(bool(own))
        if own:
            rows.append(own[0])
            cells.append(encode_rows([row.cells for row in own]))
    files = files.filter(pa.array(stays, pa.bool_()))
    texts = dict.fromkeys(("split", "group", "fold"), pa.string())
    found = columns_from(rows, texts | {"ids": pa.binary()})
    lines = pa.array(
        [it.line if it.of_split or it.split == "test" else None for it in rows], pa.int64()
    )
    return with_columns(
        files,
        listed=pa.array([row is not _NO_ROW for row in rows], pa.bool_()),
        label=encode_labels(row.label for row in rows),
        split=pc.coalesce(found["split"], files["split"]),
        group=found["group"],
        fold_name=found["fold"],
        ids=found["ids"],
        cells=pa.array(cells, pa.binary()),
        table=pc.if_else(lines.is_valid(), "", pa.scalar(None, pa.string())),
        line=lines,
    )


def keep_listed(
    files: FileTable, source: LabelledFiles, listed_splits: Collection[str | None]
) -> Generator[Finding, None, FileTable]:
    """Deal with the files that have no row. A held-out split needs none unless it has some."""
    splits, has_labels = files["split"], bool(source.label_file)

    def among(names: Iterable[str | None]) -> Mask:
        return mask_of(pc.is_in(splits, pa.array(list(names), pa.string())))

    own_table, lacking = among(source.split_tables), ~mask_of(files["listed"])
    lacking &= own_table | (has_labels & (~held_out(files) | among(listed_splits)))
    # Any other has no label, and is rejected for that.
    needs_row = source.only_listed or source.task == "none" or source.is_annotated
    gone = lacking & (own_table | bool(needs_row))
    for item, is_gone in zip(files_in(files.filter(lacking)), gone[lacking], strict=True):
        path = source.split_tables.get(item.split or "", source.labels)
        table = printable(str(path).rpartition("/")[2])
        topic = f"Files that {table} has no row for (--only-listed ignores them)"
        yield CountedWarning(IGNORED if source.only_listed else topic, printable(item.key))
        if is_gone and not source.only_listed:
            yield Reject.of(item, f"{table} has no row for it")
    return files.filter(~gone)


def _checked(
    file: SourceFile, rows: list[LabelRow]
) -> Generator[Differing | Finding, None, list[LabelRow]]:
    """Return those of a file's rows whose cells differ, or none if the file is left out."""
    if rows[1:]:
        rows = sorted(rows, key=lambda row: row.line)
        rows = [row for row in rows if row.of_split and row.of_split == file.split] or rows
        _check_alike(file, rows)
        if rows[1:] and rows[0].of_split:
            topic = (
                f"Files that {rows[0].table} names in several rows, but that are one example each"
            )
            yield CountedWarning(topic, printable(file.key))
    first = rows[0]
    if first.split == LEFT_OUT:
        yield CountedWarning(IGNORED, printable(file.key))
        return []
    if file.held_out and first.split not in (None, file.split):
        raise DataError(
            f"{first.where}, line {first.line} puts {printable(file.key)} in {first.split}, but "
            f"its folder is the predefined split {file.split}. Move the file, or correct the row."
        )
    for row in rows:
        if row.fault:
            why = f"{row.table}, line {row.line}: {row.fault}"
            yield Reject(
                file.key, why, split=row.split or file.split, classes=class_names(row.label)
            )
            return []
    if rows[1:]:
        distinct: dict[str, LabelRow] = {}
        for row in rows:
            distinct.setdefault(repr(row.cells), row)
        rows = list(distinct.values())
        yield Differing(differing([row.cells for row in rows]))
    return rows


def _find_strays(rows: list[LabelRow], index: FileIndex) -> Strays:
    strays = Strays()
    of_train = {where for where in {row.where for row in rows} if split_named_by(where) == "train"}
    for row in (row for row in rows if row.where in of_train and not row.split):
        if (splits := {file.split for file in index.get(by_name, row.name)}) == {"test"}:
            error = (
                f"{row.where}, line {row.line}: {row.name!r} names a file only in test. Train and "
                "test use the same file names, so train's file is probably missing. Restore it, or "
                "remove the row."
            )
            strays.update(Strays(first=error))
        strays.numbered_alike |= splits > {"test"}
    return strays


def _check_alike(file: SourceFile, rows: list[LabelRow]) -> None:
    first = rows[0]
    for row in rows[1:]:
        lines = f"{first.where}: lines {first.line} and {row.line}"
        if row.where != first.where:
            lines = f"{first.where}, line {first.line} and {row.where}, line {row.line}"
        for what in "split", "group", "fold", "label":
            one, other = (getattr(each, what) for each in (first, row))
            if what == "split":
                one, other = one or "train", other or "train"
            if one != other:
                advice = " Keep one row, with several classes in one cell if need be."
                raise DataError(
                    f"{lines} give {printable(file.key)} conflicting {what}s, {one!r} and "
                    f"{other!r}.{advice * (what == 'label')}"
                )
