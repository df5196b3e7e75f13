"""`--mask-classes`: the name of each class, with its color or value if the file has one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from recordmill.errors import BadInputError, DataError
from recordmill.formats.images.mask_files import COLOR
from recordmill.schemas.inputs import Input
from recordmill.sources.annotations.texts import as_text, class_name, read_whole
from recordmill.sources.delimited import guess_delimiter, parse_rows
from recordmill.text import printable, quoted

TABLE_FILE = re.compile(
    r"(?i)(.*/)?_?(class(es|_dict|_names)|label(s|map|_colors|_class_dict))\.(csv|txt)"
)

_MAX_BYTES = 2**23
_NAME = re.compile(r"(class|label|category)?(es|s|names?)?")
_VALUE = re.compile(r"(class|label|pixel|gr[ae]y)?(idx?|index|value|level)")
_COLOR = re.compile(r"r|g|b|red|green|blue|(hex|rgb)?(colou?r)?(rgb|hex|code|values?)?")
_HEX = re.compile(r"#([0-9a-fA-F]{6})")
_NUMBERS = re.compile(r"[(\[]?\d{1,5}([ ,;]+\d{1,3}){0,2}[)\]]?")


class MaskClass(NamedTuple):
    """One row."""

    name: str
    value: int | None = None
    color: int | None = None


def read_mask_table(item: Input) -> list[MaskClass]:
    """Return the classes in the file's order. Raises DataError."""
    line = 0
    try:
        if item.size > _MAX_BYTES:
            raise BadInputError(f"{item.size:,} bytes is over the limit of {_MAX_BYTES:,}")
        rows, classes = _rows(as_text(read_whole(item)), item.key), []
        start = next((n for n, (_, cells) in enumerate(rows[:5]) if _is_header(cells)), None)
        header = [] if start is None else list(map(_plain, rows[start][1]))
        for line, cells in rows if start is None else rows[start + 1 :]:  # noqa: B007
            classes.append(_by_header(cells, header) if header else _by_content(cells))
        line = 0
        classes = [each for each in classes if each.name != "__ignore__"]  # LabelMe's id -1.
        _check(classes)
    except BadInputError as error:
        raise DataError(
            f"{printable(item.path)}{f', line {line}' if line else ''}: {error}."
        ) from None
    return classes


def _rows(text: str, name: str) -> list[tuple[int, list[str]]]:
    # CVAT writes `name:r,g,b::`, and CamVid `r g b name`.
    text = re.sub(r"(?m)^# .*", "", text)
    text = re.sub(r"(?m)^([^:\n]+):(\d+),(\d+),(\d+):.*", r"\1\t\2\t\3\t\4", text)
    text = re.sub(r"(?m)^(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+(?=\D)", r"\1\t\2\t\3\t", text)
    text = re.sub(r"(?m)^(\d+):? +(?=[^\W\d])", r"\1\t", text)
    delimiter = guess_delimiter(text, '"', name) if re.search(r"\d", text) else None
    has_columns = delimiter != " " or re.search(r"(?m) \d+\s*$", text)
    rows = parse_rows(text, delimiter if delimiter and has_columns else "\x1d", '"')
    return [(row.line, row.cells) for row in rows]


def _plain(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _is_header(cells: list[str]) -> bool:
    names = list(filter(None, map(_plain, cells)))
    return any(map(_NAME.fullmatch, names)) and not any(name.isdigit() for name in names)


def _by_header(cells: list[str], header: Sequence[str]) -> MaskClass:
    def under(pattern: re.Pattern[str]) -> dict[str, str]:
        return {
            it: cell
            for it, cell in zip(header, cells, strict=False)
            if it and pattern.fullmatch(it)
        }

    names, values, colors = under(_NAME), under(_VALUE), under(_COLOR)
    name = max(names.values(), key=lambda cell: not cell.isdigit(), default="")
    values = values or {it: cell for it, cell in names.items() if cell.isdigit() and cell != name}
    parts = sorted(colors.keys() - values.keys(), key=lambda it: "rgb".find(it[0]))
    value, color = _by_content([name, *list(values.values())[:1]], 1), [colors[it] for it in parts]
    found = _by_content([name, *color], 1)
    return found._replace(value=value.value if values else found.value)


def _by_content(cells: list[str], names: int = 0) -> MaskClass:
    """The first `names` cells are a name, even if they are numbers."""
    words, numbers = cells[:names], list[int]()
    for cell in filter(None, cells[names:]):
        if match := _HEX.fullmatch(cell):
            numbers += bytes.fromhex(match[1])
        elif len(cells) > 1 and _NUMBERS.fullmatch(cell):
            numbers += map(int, re.findall(r"\d+", cell))
        else:
            words.append(cell)
    if (
        len(words) != 1
        or len(numbers) not in (0, 1, 3, 4)
        or max(numbers[-3:][: 3 * (len(numbers) > 2)], default=0) > 255
    ):
        raise BadInputError(
            f"found {quoted(', '.join(cells))}, expected a name with a value or a color as r, g, b"
        )
    color = COLOR + int.from_bytes(bytes(numbers[-3:])) if len(numbers) > 2 else None
    return MaskClass(class_name(words[0]), numbers[0] if len(numbers) in (1, 4) else None, color)


def _check(classes: list[MaskClass]) -> None:
    if len({(each.value is None, each.color is None) for each in classes}) != 1:
        raise BadInputError("expected a row for each class, and the same cells in every row")
    names: dict[object, str] = {}
    for name, *key in classes:
        if key != [None, None] and names.setdefault(tuple(key), name) != name:
            raise BadInputError(
                f"{quoted(names[tuple(key)])} and {quoted(name)} have the same pixels"
            )
