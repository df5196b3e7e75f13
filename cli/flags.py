"""The flags that settings declare, as parameters of a command, and how their values are read."""

import contextlib
import csv
import dataclasses
import functools
import inspect
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter

from recordmill.errors import UsageError
from recordmill.schemas.flags import GROUPS, flag_name
from recordmill.schemas.settings import Settings, choices_of

HEADINGS = {title: Group(title, sort_key=place) for place, title in enumerate(GROUPS)}
_PLACES = {
    "task": -3,
    "classes": -2,
    **dict.fromkeys(("distinct_classes", "shuffle", "rebuild"), -1),
    **dict.fromkeys(("seed", "layout", "npy", "header_bytes", "byte_order"), 1),
}
"""The flags that come before or after the others of their group, which are in the fields' order."""
_NEGATABLE = ("header", "split_by_name")
_LISTED_ONCE = ("classes", "names")
"""The lists whose order matters. Their flags cannot be repeated."""
_USUAL_AUGMENT = {"flip": True, "rotation": 15, "crop": 0.8, "brightness": 0.2, "contrast": 0.2}

Repeated = tuple[str, ...]
PathText = str | os.PathLike[str]
"""It is parsed as a str, since a Path would spoil s3://. PathLike makes a shell complete files."""


def flag_fields(kind: type[Settings]) -> list[dataclasses.Field[Any]]:
    """Return the settings that have a flag, in the order of the help."""
    # `dataclasses.fields` would leave out `size`, which is an InitVar.
    fields = [field for field in kind.__dataclass_fields__.values() if "flag" in field.metadata]
    return sorted(fields, key=lambda field: _PLACES.get(field.name, 0))


@functools.cache
def parameter(field: dataclasses.Field[Any], change: Parameter | None = None) -> inspect.Parameter:
    """Return a setting's flag. `change` overrides how it appears in one command's help."""
    name, (group, metavar, help) = field.name, field.metadata["flag"]
    # A metavar such as 0|1 or BITS says the choices itself.
    choices = choices_of(field.type) if metavar in ("NAME", "CHOICE") else ()
    flag = Parameter(
        name="--no-shuffle" if name == "shuffle" else flag_name(name),
        negative=flag_name(f"no_{name}") if name in _NEGATABLE else (),
        group=HEADINGS[group],
        metavar=metavar or None,
        help=help,
        choices=choices or None,
        allow_leading_hyphen=name in ("na", "not_na", "dicom_window"),
    )
    annotation = Annotated[_flag_type(field), flag, change]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def read_settings(kind: type[Settings], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the given flags that are settings of `kind`, as it takes them."""
    settings = {}
    for field in flag_fields(kind):
        value = given.get(field.name)
        # `--dedupe=false` is the same as no flag.
        if value is not None and (value is not False or field.name in _NEGATABLE):
            settings[field.name] = _read(field.name, field.metadata["flag"].metavar, value)
    return settings


def _flag_type(field: dataclasses.Field[Any]) -> Any:
    """Return the type that a flag is parsed as. What may be text is left to its setting."""
    types = _types_in(field.type)
    if os.PathLike in types:
        return tuple[PathText, ...] if Sequence in types else PathText
    if types in ({Mapping}, {Sequence}) and field.name not in _LISTED_ONCE:
        return Repeated
    return types.pop() if types in ({bool}, {int}, {float}) else str


def _types_in(annotation: Any) -> set[Any]:
    """Return the types that an annotation allows, other than None, without their limits."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return set(map(type, arguments))
    if origin is Annotated:
        return {arguments[0]}
    if origin in (None, Mapping, Sequence, os.PathLike):
        return {origin or annotation} - {type(None)}
    return {kind for option in arguments for kind in _types_in(option)}


def _read(name: str, metavar: str, value: Any) -> Any:
    if name == "shuffle":
        return False
    if name == "max_rejects" and value.isdecimal():
        return int(value)
    if name in _LISTED_ONCE:
        return listed(value)
    if metavar == "A,B,...":
        return list(dict.fromkeys(word for each in value for word in listed(each)))
    if name == "map":
        return {
            column: read_pairs("--map", "OLD:NEW", listed(pairs), ":")
            for column, pairs in read_pairs("--map", "COLUMN=OLD:NEW,...", value).items()
        }
    if name in ("map_split", "map_class", "type", "default"):
        value = [pair for each in value for pair in several_pairs(each)]
    if "=" in metavar:
        return read_pairs(flag_name(name), metavar, value, may_be_blank=name in ("type", "default"))
    return value


def augment_settings(words: list[str]) -> dict[str, Any]:
    """Read `flip,rotation=15`. Without any words, it is a usual mix."""
    settings: dict[str, Any] = {}
    for word in (word for each in words for word in listed(each)):
        name, found, text = word.partition("=")
        settings[name] = text if found else True
        with contextlib.suppress(ValueError):
            settings[name] = json.loads(text.lower())
    return settings or _USUAL_AUGMENT


def listed(text: str) -> list[str]:
    """Split at commas, but not at those inside double quotes."""
    names = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True))
    return [name.strip() for name in names]


def several_pairs(text: str) -> list[str]:
    """Split `a=1,b=2`, but not `a=1,5`."""
    parts = listed(text)
    return parts if len(parts) > 1 and all("=" in part for part in parts) else [text]


def read_pairs(
    flag: str, form: str, values: Sequence[str], mark: str = "=", may_be_blank: bool = False
) -> dict[str, str]:
    """Read a flag's values of the form NAME=VALUE."""
    pairs: dict[str, str] = {}
    for value in values:
        # What is replaced may itself hold a colon, as a time does.
        name, found, target = value.rpartition(mark) if mark == ":" else _partition(value)
        if not (name and found and (target or may_be_blank)) or name in pairs:
            raise UsageError(f"{flag}: found {value!r}, expected {form}, each name once.")
        pairs[name] = target
    return pairs


def _partition(pair: str) -> tuple[str, str, str]:
    """Split at the first `=`, but not at that of a name such as `<=50K`."""
    match = re.fullmatch(r"(.*?)(?<![<>])=(.*)", pair, re.DOTALL)
    return (match[1], "=", match[2]) if match else pair.partition("=")
