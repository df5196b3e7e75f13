"""Reading `--corrections`: a table of keys, each with a label or a mark that excludes it."""

from collections.abc import Generator

from recordmill.errors import DataError
from recordmill.formats.formulas import unguarded
from recordmill.reporting.findings import Finding, NamedWarning
from recordmill.sources.corrections import plain_key
from recordmill.sources.files.column_names import plain_name
from recordmill.sources.files.label_table import LabelTable, read_named_columns
from recordmill.storage.files import storage_for
from recordmill.store.corrections import HEADER, MAX_BYTES, Correction
from recordmill.text import printable, quoted, some

_EXCLUDES = {
    **dict.fromkeys(("true", "yes", "y", "x", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "no", "n", "", "0", "0.0", "0,0", "na", "nan", "null"), False),
}
_UNUSED = "Columns of --corrections that are not key, label or exclude, and were not read"


def read_corrections(path: str, scratch: str) -> Generator[Finding, None, list[Correction]]:
    """Return the rows that ask for anything, in their order."""
    if (entry := storage_for(path).stat(path)) and entry.size > MAX_BYTES:
        raise DataError(
            f"{printable(path)} is over the limit of {MAX_BYTES:,} bytes for a corrections file."
        )
    table = yield from read_named_columns(path, "--corrections", scratch)
    keys, labels, marks = yield from _columns(table)
    if all(it.endswith(".0") and it[:-2].isdecimal() for it in labels if it):
        labels = [it[:-2] for it in labels]  # pandas writes 1 as 1.0 beside empty cells.
    found: dict[str, tuple[int, Correction]] = {}
    for row, (key, label, mark) in enumerate(zip(keys, labels, marks, strict=True)):
        if mark.lower() not in _EXCLUDES:
            raise DataError(
                f"{table.place(row)}: found {quoted(mark)} under exclude, expected true, false or "
                "an empty cell."
            )
        correction = Correction(
            plain_key(unguarded(key)), unguarded(label), _EXCLUDES[mark.lower()]
        )
        if not (correction.label or correction.exclude):
            continue
        if not key:
            raise DataError(
                f"{table.place(row)}: found no key, expected an example's key such as cat/1.jpg."
            )
        first, earlier = found.setdefault(correction.key, (row, correction))
        if earlier != correction:
            raise DataError(
                f"{table.place(row)}: {quoted(key)} has another correction on line "
                f"{table.rows[first].line}. Keep one of them."
            )
    return [correction for _, correction in found.values()]


def _columns(table: LabelTable) -> Generator[Finding, None, list[list[str]]]:
    names = list(map(plain_name, table.header))
    if "key" not in names or names.count("key") + names.count("label") + names.count("exclude") < 2:
        raise DataError(
            f"{table.where}: found the columns {some(table.header, 12) or 'none'}, expected key, "
            "and label or exclude."
        )
    for number, name in enumerate(names):
        if name in HEADER and names.count(name) > 1:
            raise DataError(f"{table.where} has several columns named {name}. Keep one.")
        if name not in HEADER and number not in table.unnamed:
            yield NamedWarning(_UNUSED, table.header[number])
    blank = [""] * len(table.rows)
    return [table.texts(names.index(name)) if name in names else blank for name in HEADER]
