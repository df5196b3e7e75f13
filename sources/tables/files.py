"""Which files are tables, and of what format. The format comes from the bytes, not the name."""

import codecs
import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence

from recordmill.errors import DataError
from recordmill.reporting.findings import Finding, Guess, NamedWarning
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.tables import Table
from recordmill.sources.encodings import GUESSED, sample_of, stated
from recordmill.sources.globs import Accept, named_or
from recordmill.sources.origin import Origin
from recordmill.sources.tables import limits, workbook
from recordmill.sources.tables.csv_files import cut_csv, with_dialect
from recordmill.sources.tables.json_lines import cut_json_lines
from recordmill.sources.tables.parquet import cut_parquet
from recordmill.sources.tables.parsed import SHEET, TablePart
from recordmill.sources.tables.sheet_cells import SheetCells
from recordmill.sources.tables.spans import COMPRESSED, OtherEncodingError, TextFile
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file, storage_for
from recordmill.text import printable

_PACKED = rf"({COMPRESSED}|\.zip|\.7z)"
_TABLE = re.compile(
    r"(?!~\$|_|(readme|license|licence|changelog)\b)"
    rf".*\.((csv|tsv|tab|psv|txt|data|dat|jsonl|ndjson){_PACKED}?|parquet|pq|xlsx|xlsm|xls)",
    re.IGNORECASE | re.DOTALL,
)
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as .xlsx or CSV",
    rb"7z\xbc\xaf": "a 7z archive. Unpack it",
    rb"ARROW1|SQLite format|%PDF-|\x93NUMPY|\x89PNG|\xff\xd8\xff": (
        "not in a supported table format. Save it as CSV"
    ),
    rb"(?i)\s*<(!doctype|html|\?xml)": "HTML or XML, as a failed download often is",
    rb"version https://git-lfs": "a Git LFS pointer. Run git lfs pull",
}
_NOTHING = re.compile("")
_HEAD_BYTES = 2**18
_HEAD_LINES = 12


def table_filter(sources: Iterable[str]) -> Accept:
    """Return what tells a table by its name: it has such a suffix, or one of `sources` names it."""
    sources = list(sources)
    return functools.partial(_is_table, named_or(_TABLE, sources), named_or(_NOTHING, sources))


def _is_table(is_named: Accept, is_given: Accept, path: str) -> bool:
    """A packed file is passed over if it has been unpacked beside itself."""
    unpacked = re.sub(f"(?i){_PACKED}$", "", path)
    is_copy = unpacked != path and not is_given(path) and storage_for(path).stat(unpacked)
    return bool((is_named(path) or _is_json_lines(path)) and not is_copy)


def _is_json_lines(path: str) -> bool:
    """Other JSON beside tables, such as dataset_info.json, describes them."""
    with contextlib.suppress(*UNREADABLE):
        is_json = path.lower().endswith(".json")
        return is_json and bool(re.match(rb"\{[^\n]*\}\s*\n\{", read_file(path, 0, _HEAD_BYTES)))
    return False


def cut_file(
    item: SourceFile,
    table: Table,
    scratch: str,
    held: Table | None = None,
    encodings: Sequence[str] = (),
) -> Iterator[TablePart | Finding]:
    """Yield the portions of one file, and what was guessed. A `held` dialect is tried first.

    With `encodings`, text that is not Unicode is taken to be in one of those.
    """
    origin, where = Origin(item.key, 1, item.split), printable(item.key)
    try:
        magic = read_file(item.path, 0, 64)
    except UNREADABLE as error:
        raise DataError(f"{where} cannot be read: {error.strerror}.") from None
    for pattern, what in _OTHER_FORMATS.items():
        if re.match(pattern, magic):
            raise DataError(f"{where} is {what}.")
    if magic.startswith(b"PAR1\x15") or re.search(r"\.(parquet|pq)$", item.key, re.IGNORECASE):
        yield from cut_parquet(item.path, origin, table.json_columns)
    elif magic.startswith(b"PK\x03\x04"):
        yield from _cut_workbook(item.path, origin, table, scratch, held.sheet if held else None)
    else:
        try:
            text = TextFile(item.path, table.text_encoding, where, encodings)
            found = list(_cut_text(text, origin, table, scratch, held))
        except OtherEncodingError as other:
            text = TextFile(item.path, str(other), where)
            found = list(_cut_text(text, origin, table, scratch, held))
            if not text.encoding.startswith("utf"):
                part = next(p for p in text.parts(limits.BLOCK_BYTES) if not p.isascii())
                found.append(
                    NamedWarning(GUESSED, item.key, sample_of(part.decode(), text.encoding))
                )
        yield from found


def _cut_text(
    text: TextFile,
    origin: Origin,
    table: Table,
    scratch: str,
    held: Table | None,
    sheet: SheetCells = SheetCells(),  # noqa: B008
) -> Iterator[TablePart | Finding]:
    where = printable(origin.file)
    head = _head(text, _HEAD_LINES + (table.skip_rows or 0))
    named_json = re.search(rf"\.(jsonl?|ndjson)({COMPRESSED})?$", origin.file, re.IGNORECASE)
    if re.match(r'\s*(\[\s*\{|\{\s*\n)\s*"', head) or (named_json and re.match(r"\s*\[", head)):
        raise DataError(
            f"{where} is one JSON document, but JSON Lines has an object on each line. "
            "Convert it, as with jq -c '.[]'."
        )
    if head.strip() and (named_json or re.match(r'\s*\{\s*"[^"]*"\s*:', head)):
        yield from cut_json_lines(text, origin, scratch, table.json_columns)
    else:
        yield from cut_csv(
            text, head, origin, with_dialect(table, held, head, origin), scratch, sheet
        )
    name = codecs.lookup(text.encoding).name
    yield Guess({"text_encoding": table.text_encoding or name})
    yield from stated(name)


def _head(text: TextFile, lines: int) -> str:
    """Return the whole lines that a text starts with: enough to find its header in."""
    head, found = b"", 0
    for part in text.parts(_HEAD_BYTES):
        if found >= lines or len(head) > limits.MAX_ROW_BYTES // 4:
            return head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 or None].decode(
                errors="ignore"
            )
        head, found = head + part, found + max(part.count(b"\n"), part.count(b"\r"))
    return head.decode()


def _cut_workbook(
    path: str, origin: Origin, table: Table, scratch: str, usual: str | None
) -> Iterator[TablePart | Finding]:
    sheets, findings = workbook.export_sheets(path, table, printable(origin.file), scratch, usual)
    yield from findings
    table = dataclasses.replace(table, delimiter=SHEET, quote='"', multiline_cells=True)
    for number, sheet in enumerate(sheets):
        own = origin._replace(file=f"{origin.file}#{sheet.title}") if number else origin
        text = TextFile(sheet.path, "utf-8", printable(own.file))
        for found in _cut_text(text, own, table, scratch, None, sheet.cells):
            if isinstance(found, Guess):  # Of a text file's settings, only these are a sheet's.
                kept = {k: v for k, v in found.settings.items() if k in ("header", "skip_rows")}
                found = Guess(kept, re.sub(r"cells separated by '.*?'", "the cells", found.text))
            yield found
