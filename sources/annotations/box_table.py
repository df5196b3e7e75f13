"""A table with a row for each box, such as `filename,width,height,class,xmin,ymin,xmax,ymax`."""

import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recordmill.errors import BadInputError, DataError
from recordmill.reporting.findings import Finding, Guess, Question, with_findings
from recordmill.schemas.images import Images
from recordmill.sources.annotations.model import (
    Annotation,
    AnnotationFile,
    Box,
    Object,
    Options,
    centered_box,
    declared_size,
)
from recordmill.sources.annotations.texts import ask_decimal, class_name
from recordmill.sources.files.column_names import plain_name
from recordmill.sources.files.label_table import LabelTable, read_label_table
from recordmill.sources.tables.numbers import SPELLINGS, read_numbers
from recordmill.sources.tables.words import MISSING
from recordmill.text import quoted, some

NAME = "CSV"
SIGNATURE = re.compile(
    r"(?im)^(?=.{0,999}\b(x[ _]?(min|1)|(bb?ox[ _]?)x)\b)"
    r"(?=.{0,999}\b(y[ _]?(max|2)|(bb?ox[ _]?)y)\b)"
    r"|^(?=.{0,999}\b(x[ _]?center|center[ _]?x|cx)\b)(?=.{0,999}\b(w|width)\b)"
    r'|[,;\t]"?x"?[,;\t]"?y"?[,;\t]"?w(idth)?"?[,;\t]"?h(eight)?\b'
    # Without a header. The digits tell a second corner from the 0 and 1 of several labels.
    r'|\.(jpe?g|png|bmp|tiff?|webp)"?([,;\t] *([-+\d.eE]+|"[\d.,]+")){2}'
    r'([,;\t] *([-+\d.eE]{2,}|"[\d.,]+")){2}[,;\t]("[^"\n]+"|[^,;\t\n.]+)[,;\t]?$'
)

_CORNERS = "xmin|x1", "ymin|y1", "xmax|x2", "ymax|y2"
_CORNER_AND_SIZE = (
    "(bb?ox)?x",
    "(bb?ox)?y",
    "(bb?ox)?w|bb?oxwidth|width",
    "(bb?ox)?h|bb?oxheight|height",
)
_CENTER_AND_SIZE = "xcenter|centerx|cx", "ycenter|centery|cy", *_CORNER_AND_SIZE[2:]
_FILE = "filename|file(path)?|(image|img)(name|path|file)?|path|(image|img)id|frame|name"
_CLASS = "class(name)?|label(name)?|category(name)?|name|(class|category|label)(id)?s?"
_SIZE = "(image|img)(width|w)|width", "(image|img)(height|h)|height"
_ONE_CLASS = "object"
_WITHOUT_HEADER = ["path", "x1", "y1", "x2", "y2", "class"]  # As keras-retinanet has it.
_MOST_PIXELS = 10_000


def read(file: AnnotationFile, options: Options) -> Iterator[Annotation | Finding]:
    """Yield an annotation for each image. A row without a box names an image without objects."""
    path, source = file.item.path, options.source
    settings = Images(path, labels=path, **source.box_table_settings)
    reading = read_label_table(path, settings, None, options.scratch)
    table = yield from with_findings(reading, _without_settings)
    if is_unnamed := table.header == list("123456"):
        table = table._replace(header=_WITHOUT_HEADER)
    shapes = ((it, _columns(table, it)) for it in (_CORNERS, _CORNER_AND_SIZE, _CENTER_AND_SIZE))
    shape, box_at = next((each for each in shapes if each[1]), (_CORNERS, []))
    file_at = _named(table, settings.file_column, "--file-column") or _columns(table, [_FILE])
    if not (box_at and file_at):
        raise DataError(
            f"{table.where}: found the columns {some(table.header, 12)}, expected filename, class, "
            "xmin, ymin, xmax and ymax. --names gives them other names."
        )
    size_at = _columns(table, _SIZE, box_at)
    class_at = yield from _class_column(table, source, file_at, [*box_at, *size_at])
    numbers = yield from _numbers(table, [*box_at, *size_at], source.decimal)
    images: dict[str, Annotation] = {}
    for row, (x, y, a, b, *size) in zip(table.rows, numbers, strict=True):
        cells = row.cells
        name, where = cells[file_at[0]], f"line {row.line}"
        found = images.get(name) or images.setdefault(name, Annotation(name, file.origin, NAME))
        try:
            if size:
                found.size = declared_size(*size)
            if None not in (x, y, a, b):
                label = class_name(cells[class_at[0]]) if class_at else _ONE_CLASS
                box = (x, y, a, b) if shape == _CORNERS else (x, y, x + a, y + b)
                box = centered_box(x, y, a, b) if shape == _CENTER_AND_SIZE else box
                found.objects.append(Object(where, label, box))
            elif any(cells[n] and cells[n] not in MISSING for n in box_at):
                texts = [cells[n] for n in box_at]
                raise BadInputError(f"found {quoted(texts)} as its box, expected numbers")
        except BadInputError as error:
            found.fault = found.fault or f"{file.origin.key}, {where}: {error}"
    boxes = [it.box for each in images.values() for it in each.objects]
    if is_unnamed:
        yield from _check_corners(table, boxes)
    if in_fractions := 0 < max(map(max, boxes), default=0) < 2:  # A box may reach a little past 1.
        yield Guess({}, f"Took the boxes of {table.name} as fractions of their images.")
    for found in images.values():
        found.in_fractions = in_fractions
        yield found


def _class_column(
    table: LabelTable, source: Images, file_at: list[int], others: list[int]
) -> Generator[Finding, None, list[int]]:
    """Return the column of classes, or nothing if all boxes are of one."""
    if source.label_column == "none" and table.find("none") is None:
        return []
    named = _named(table, source.label_column, "--label-column")
    if found := named or _columns(table, [_CLASS], file_at):
        return found
    used = {*file_at, *others, *table.unnamed}
    spare = [name for n, name in enumerate(table.header) if n not in used]
    if spare:
        yield Question(
            f"{table.where} has no column named class or label, but has {some(spare)}. With "
            "--annotations, pass --label-column NAME if one holds the classes, or --label-column "
            "none if all boxes are of one class.",
            "label_column",
        )
    yield Guess({}, f"{table.name} has no column of classes, so each box is an {_ONE_CLASS!r}.")
    return []


def _numbers(
    table: LabelTable, columns: list[int], decimal: str | None
) -> Generator[Finding, None, list[list[Any]]]:
    """Return each row's numbers, with None for any other cell. All columns have one spelling."""
    texts = pa.array([row.cells[n] for row in table.rows for n in columns], pa.string())
    may_differ = table.style == ";" or pc.any(pc.match_substring(texts, ",")).as_py()
    marks = [decimal] if decimal else SPELLINGS if may_differ else ["."]
    readings = (read_numbers(texts, "float64", mark) for mark in marks)
    values, *others = sorted(readings, key=lambda each: each.null_count)
    for other in (it for it in others if it.null_count == values.null_count):
        doubts = texts.filter(pc.not_equal(values, other))
        # Between commas, "1,040" has its thousands separated, if a photo can be that large.
        if len(doubts) and not (table.style == "," and pc.max(values).as_py() < _MOST_PIXELS):
            yield ask_decimal(table.where, doubts[0].as_py())
    flat = pc.if_else(pc.is_finite(values), values, None).to_pylist()
    return [flat[start : start + len(columns)] for start in range(0, len(flat), len(columns))]


def _check_corners(table: LabelTable, boxes: list[Box]) -> Iterator[Finding]:
    """A table without a header may have a width and a height in place of the second corner."""
    names = ",".join(_WITHOUT_HEADER)
    if 10 * sum(x2 < x1 or y2 < y1 for x1, y1, x2, y2 in boxes) > len(boxes):
        yield Question(
            f"{table.where} has no header, and its numbers may not be corners. Pass --names "
            f"path,x,y,w,h,class or --names {names}.",
            "names",
        )
    yield Guess({}, f"Took the columns of {table.name} as {names} (see --names).")


def _without_settings(found: Finding) -> Finding:
    """Keep what reading a table says, but no settings: those are for a label file."""
    return Guess({}, found.text) if isinstance(found, Guess) else found


def _named(table: LabelTable, name: str | Sequence[str] | None, flag: str) -> list[int]:
    return [table.require(str(name), flag)] if name else []


def _columns(table: LabelTable, patterns: Sequence[str], but: Sequence[int] = ()) -> list[int]:
    """Return the column that each pattern names, by its first choice that fits, or else nothing."""
    names = {n: plain_name(it) for n, it in enumerate(table.header) if n not in but}
    found = []
    for pattern in patterns:
        choices = re.split(r"\|(?![^(]*\))", pattern)
        fitting = (n for it in choices for n, name in names.items() if re.fullmatch(it, name))
        if (column := next(fitting, None)) is None:
            return []
        found.append(column)
    return found
