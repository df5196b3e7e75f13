"""How a setting declares its flag, so that its type, default and help are in one place."""

import dataclasses
import functools
from typing import Any, NamedTuple

GROUPS = (
    COMMON := "Most used",
    LABELS := "Labels",
    PIXELS := "Images",
    SOUND := "Recordings",
    VIDEO := "Video",
    TOKENS := "Tokens",
    BOXES := "Boxes and masks",
    COLUMNS := "Columns",
    FEATURES := "Features",
    SPLITS := "Splits",
    CLEANING := "Cleaning",
    OUTPUT := "Output",
    LATER := "Later builds",
    RUN := "Running",
    FILES := "Reading the files",
)
"""The headings in the help, in their order."""


class Flag(NamedTuple):
    """How a setting appears in the help."""

    group: str
    metavar: str
    """What stands for its value. `A,B,...` is read as a list, and a form with `=` as a dict."""
    help: str


def flag(group: str, metavar: str, help: str, default: object = None) -> Any:
    """Return the dataclass field of a setting that is also a flag."""
    metadata = {"flag": Flag(group, metavar, help)}
    if default == {}:
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def switch(group: str, help: str, default: bool | None = None) -> Any:
    """The same, for a flag that takes no value."""
    return flag(group, "", help, default)


def flag_name(setting: str) -> str:
    """Return how the command line spells a setting."""
    singular = {"splits": "split", "split_tables": "split_table"}.get(setting, setting)
    return "--" + singular.replace("_", "-")


# Several kinds of source have these settings, and each needs a field of its own.
task_flag = functools.partial(
    flag,
    LABELS,
    "CHOICE",
    "Whether a label that is a number is a class, or a value to regress on. Guessed by default.",
)
classes_flag = functools.partial(
    flag, LABELS, "A,B,...", "The classes, in the order of their ids. Sorted by default."
)
distinct_classes_flag = functools.partial(
    switch, LABELS, "Keep classes apart whose names differ only in case or in a final period."
)
