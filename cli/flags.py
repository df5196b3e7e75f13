"""What all flags share: their groups in the help, and how lists and pairs are spelled.

A flag's help is the string below it. A long one is in parentheses, because the help would keep the
line breaks of a docstring.
"""

import contextlib
import csv
import dataclasses
import json
import os
import re
from typing import Any

from cyclopts import Group, Parameter

from recordmill.errors import UsageError

LABELS = Group("Labels", sort_key=0)
BOXES = Group("Boxes and masks", sort_key=1)
COLUMNS = Group("Columns", sort_key=2)
FEATURES = Group("Features", sort_key=3)
FILES = Group("Reading the files", sort_key=4)
PIXELS = Group("Images", sort_key=5)
SOUND = Group("Recordings", sort_key=6)
SPLITS = Group("Splits", sort_key=7)
CLEANING = Group("Cleaning", sort_key=8)
OUTPUT = Group("Output", sort_key=9)
LATER = Group("Later builds", sort_key=10)
RUN = Group("Running", sort_key=11)
_USUAL_AUGMENT = {"flip": True, "rotation": 15, "crop": 0.8, "brightness": 0.2, "contrast": 0.2}

Repeated = tuple[str, ...]
PathText = str | os.PathLike[str]
"""It is parsed as a str, since a Path would spoil s3://. PathLike makes a shell complete files."""


def flag(group: Group, metavar: str | None = None) -> Parameter:
    """Return how a flag appears in the help."""
    return Parameter(group=group, metavar=metavar)


def choice(group: Group, *choices: str) -> Parameter:
    """The same, for a flag that takes one of a few words."""
    return Parameter(group=group, choices=choices, metavar="NAME")


@dataclasses.dataclass(kw_only=True)
class Flags:
    """A flag that is None or empty was not given, and leaves the recipe's default in place."""

    def given(self) -> dict[str, Any]:
        """Return the flags that were given, by the name of their setting."""
        flags = dataclasses.asdict(self).items()
        return {name: value for name, value in flags if not (value is False or value in (None, ()))}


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


def several_pairs(text: str) -> Repeated:
    """Split `a=1,b=2`, but not `a=1,5`."""
    parts = listed(text)
    return tuple(parts) if len(parts) > 1 and all("=" in part for part in parts) else (text,)


def read_pairs(
    flag: str, form: str, values: Repeated, mark: str = "=", may_be_blank: bool = False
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
