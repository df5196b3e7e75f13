"""`--mask-classes`: the name of each class, with its color or value if the file has one."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from recordmill.errors import BadInputError, DataError
from recordmill.formats.images.mask_files import COLOR
from recordmill.formats.images.signatures import suffix
from recordmill.sources.annotations.texts import class_name, load_yaml
from recordmill.sources.delimited import guess_delimiter, parse_rows
from recordmill.sources.files.column_names import plain_name
from recordmill.text import printable, quoted

TABLE_FILE = re.compile(
    r"(?i)(.*/)?_?(class(es|_dict|_names)|label(s|map|_colors|_class_dict))\.(csv|txt)"
)

_NAME = re.compile(r"(class|label|category)?(es|s|names?)?")
_VALUE = re.compile(r"(class|label|pixel|gr[ae]y)?(idx?|index|value|level)")
_COLOR = re.compile(r"r|g|b|red|green|blue|(hex|rgb)?(colou?r)?(rgb|hex|code|values?)?")
_HEX = re.compile(r"#([0-9a-fA-F]{6})")
_NUMBERS = re.compile(r"[(\[]?\d{1,5}([ ,;]+\d{1,3}){0,2}[)\]]?")
_KEYS = "classes", "names", "labels", "class_names", "categories", "id2label", "label2id"
_YAML = re.compile(rf"(?m)\A\s*(\{{|\[['\x22])|^({'|'.join(_KEYS)}):\s*([\[{{]|$)")


class MaskClass(NamedTuple):
    """One row."""

    name: str
    value: int | None = None
    color: int | None = None


def read_mask_table(path: str, text: str) -> list[MaskClass]:
    """Return the classes in the file's order. Raises DataError."""
    line, is_yaml = 0, suffix(path) in ("yaml", "yml", "json") or _YAML.search(text)
    try:
        rows, classes = ([], _from_yaml(text)) if is_yaml else (_rows(text, path), [])
        # Under a title, one word such as `label` is a class and no header.
        firsts = ((n, cells) for n, (_, cells) in enumerate(rows[:5]) if not n or len(cells) > 1)
        start = next((n for n, cells in firsts if _is_header(cells)), None)
        header = [] if start is None else list(map(plain_name, rows[start][1]))
        for line, cells in rows if start is None else rows[start + 1 :]:  # noqa: B007
            classes.append(_by_header(cells, header) if header else _by_content(cells))
        line = 0
        classes = [each for each in classes if each.name != "__ignore__"]  # LabelMe's id -1.
        _check(classes)
    except BadInputError as error:
        raise DataError(f"{printable(path)}{f', line {line}' if line else ''}: {error}.") from None
    return classes


def _from_yaml(text: str) -> list[MaskClass]:
    """Read a list or a mapping, which is the whole file or is under a key such as `classes`."""
    found = load_yaml(text)
    if isinstance(found, dict):
        found = next((found[it] for it in _KEYS if isinstance(found.get(it), dict | list)), found)
    if isinstance(found, dict):
        return [_by_content([key, _cell(value)]) for key, value in found.items()]
    return [
        _by_header(list(map(_cell, it.values())), list(map(plain_name, it)))
        if isinstance(it, dict)
        else _class(_cell(it), [])
        for it in (found if isinstance(found, list) else ())
    ]


def _cell(value: Any) -> str:
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) for each in parts):
        raise BadInputError(f"expected names, values or colors, under one of {', '.join(_KEYS)}")
    return ",".join(parts)


def _rows(text: str, name: str) -> list[tuple[int, list[str]]]:
    # CVAT writes `name:r,g,b::`, and CamVid `r g b name`.
    text = re.sub(r"(?m)^# .*|(?<=\d)\.0+\b", "", text)  # pandas writes 128 as 128.0.
    text = re.sub(r"(?m)^([^:\n]+):(\d+),(\d+),(\d+):.*", r"\1\t\2\t\3\t\4", text)
    text = re.sub(r"(?m)^(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+(?=\D)", r"\1\t\2\t\3\t", text)
    text = re.sub(r"(?m)^(\d+):? +(?=[^\W\d])", r"\1\t", text)
    delimiter = guess_delimiter(text, '"', name) if re.search(r"\d", text) else None
    # Lines such as `organ 1` and `organ 2` are names, and not one class with two values.
    before_numbers = set(re.findall(r"(?m)^(.*) \d+\s*$", text))
    is_series = len(before_numbers) == 1 < len(re.findall(r"(?m) \d+\s*$", text))
    has_columns = delimiter != " " or (before_numbers and not is_series)
    rows = parse_rows(text, delimiter if delimiter and has_columns else "\x1d", '"')
    return [(row.line, row.cells) for row in rows]


def _is_header(cells: list[str]) -> bool:
    names = list(filter(None, map(plain_name, cells)))
    return any(map(_NAME.fullmatch, names)) and not any(name.isdigit() for name in names)


def _by_header(cells: list[str], header: Sequence[str]) -> MaskClass:
    def under(pattern: re.Pattern[str]) -> dict[str, str]:
        pairs = zip(header, cells, strict=False)
        return {column: cell for column, cell in pairs if column and pattern.fullmatch(column)}

    # A column such as `class` may hold the name, or the value beside another's name.
    name, *others = sorted(under(_NAME).values(), key=str.isdigit) or [""]
    values = under(_VALUE)
    value = [*values.values(), *filter(str.isdigit, others)][:1]
    parts = {column: cell for column, cell in under(_COLOR).items() if column not in values}
    color = [parts[column] for column in sorted(parts, key=lambda it: "rgb".find(it[0]))]
    return _class(name, [*value, *color])


def _by_content(cells: list[str]) -> MaskClass:
    cells = list(filter(None, cells)) or [""]
    name = next(
        (it for it in cells if not (_NUMBERS.fullmatch(it) or _HEX.fullmatch(it))), cells[-1]
    )
    cells.remove(name)
    return _class(name, cells)


def _class(name: str, cells: list[str]) -> MaskClass:
    """Return a class, from cells that hold its value, its color, or both in that order."""
    numbers = list[int]()
    for cell in cells:
        match = _HEX.fullmatch(cell)
        numbers += bytes.fromhex(match[1]) if match else map(int, re.findall(r"\d{1,5}", cell))
    value, color = numbers[: len(numbers) % 3], numbers[len(numbers) % 3 :]
    is_plain = all(_NUMBERS.fullmatch(cell) or _HEX.fullmatch(cell) for cell in cells)
    if not is_plain or len(value) > 1 or len(color) > 3 or max(color, default=0) > 255:
        raise BadInputError(
            f"found {quoted(', '.join([name, *cells]))}, expected a name with a value or with a "
            "color as r, g, b"
        )
    packed = COLOR + int.from_bytes(bytes(color)) if color else None
    return MaskClass(class_name(name), value[0] if value else None, packed)


def _check(classes: list[MaskClass]) -> None:
    if len({(each.value is None, each.color is None) for each in classes}) != 1:
        raise BadInputError("expected a row for each class, and the same cells in every row")
    names: dict[object, str] = {}
    for name, *key in classes:
        if key != [None, None] and names.setdefault(tuple(key), name) != name:
            raise BadInputError(
                f"{quoted(names[tuple(key)])} and {quoted(name)} have the same pixels"
            )
