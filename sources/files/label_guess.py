"""`--labels auto`: choosing a rule from the paths, or stopping where it would invent classes."""

import dataclasses
import re
from collections import Counter
from collections.abc import Generator
from typing import Any, NoReturn

from recordmill.errors import DataError
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.schemas.labels import LabelledFiles
from recordmill.sources.files.labels import ELIDED, is_placeholder
from recordmill.sources.folder_names import DATE, NOT_A_CLASS_FOLDER, SPLIT
from recordmill.text import printable, quoted, some

_NOT_A_CLASS_PREFIX = re.compile(
    r"_?(img|image|imag|im|mvimg|cimg|_mg|dsc[a-z]?|pxl|gopr|dji|sam|pict?|picture|photo|foto|vid"
    r"|screen ?shot|scan|frame|file|sample|untitled|download|capture|snapshot|whatsapp image"
    r"|training|val|valid|test)([-_ .].*)?",
    re.IGNORECASE,
)
_STARTS_AS_SPLIT = re.compile(rf"((?i:{SPLIT}|dev))(?![a-z])")
_PARTS = "parts of a dataset (--split NAME=PATH adds a predefined split)"
_WAYS = (
    "Say where the labels are: --labels folder, --labels filename, --labels FILE.csv or "
    "--label-pattern REGEX; or pass --labels none."
)


def guess_labels(
    layout: Counter[Any], source: LabelledFiles
) -> Generator[Finding, None, LabelledFiles]:
    """Return `source` with the rule that its paths call for, and yield a sentence that says so."""
    paths = _Paths(layout)
    try:
        rule, why = _choose(paths, printable(source.path))
    except DataError as doubt:
        yield Question(str(doubt))
        return dataclasses.replace(source, labels="none")
    if rule != "none" and len(names := paths.names(rule)) == 1 and not source.classes:
        # The rule is not recorded, so a later build that finds a second class guesses again.
        said = f"every file would have the class {quoted(names[0])} (--labels {rule} keeps it)"
        yield Guess({}, f"--labels auto chose none: {said}.")
        return dataclasses.replace(source, labels="none")
    yield Guess({"labels": rule}, f"--labels auto chose {rule}: {why}.")
    return dataclasses.replace(source, labels=rule)


class _Paths:
    """The counted names. Held-out splits may lack labels, so they are consulted last."""

    def __init__(self, layout: Counter[Any]) -> None:
        self._layout = layout
        self._held_out = all(held_out for _, held_out, _ in layout)

    def deciding(self, kind: str) -> Counter[Any]:
        keys = (key for key in self._layout if key[:2] == (kind, self._held_out))
        return Counter({key[2]: self._layout[key] for key in keys})

    def names(self, kind: str) -> list[str]:
        names = {name for each, _, name in self._layout if each == kind and name}
        return sorted(name for name in names if not is_placeholder(name, kind, self._layout))

    def mostly_have(self, kind: str) -> bool:
        counts = self.deciding(kind)
        return counts[None] * 2 <= counts.total() > 0


def _choose(paths: _Paths, source: str) -> tuple[str, str]:
    folders = [name for name in paths.deciding("folder") if name]
    in_folders, named = paths.mostly_have("folder"), paths.mostly_have("filename")
    by_folder = "folder", "each class has a folder"
    if len(folders) > 1 and (in_folders or not named):
        if doubt := _folder_doubt(paths):
            _stop(source, "folders", *doubt)
        return by_folder
    if len(folders) == 1 and in_folders:
        if paths.deciding("inner"):
            raise DataError(
                f"{source}: the files are in folders inside {folders[0]!r}, so it would be the "
                f"only class. Make that folder the SOURCE. Or: {_WAYS}"
            )
        # One folder may be a class, or may only wrap the files.
        if not (named and len(paths.names("filename")) > 1 and not _prefix_doubt(paths)):
            if DATE.fullmatch(folders[0]):
                _stop(source, "folders", folders, "dates")
            if folders[0].isalpha() and paths.names("folder") and not _folder_doubt(paths):
                return by_folder
    if not named or not paths.names("filename"):
        return "none", "neither folders nor file names give classes"
    if doubt := _prefix_doubt(paths):
        _stop(source, "file names", *doubt)
    return "filename", "names are a class and a number, like cat.0.jpg"


def _folder_doubt(paths: _Paths) -> tuple[list[str], str] | None:
    names, inner = paths.names("folder"), paths.deciding("inner")
    dates = [name for name in names if DATE.fullmatch(name)]
    if dates and len(dates) * 2 >= len(names):
        return dates, "dates"
    odd = [name for name in names if NOT_A_CLASS_FOLDER.fullmatch(name)] or _split_like(names)
    # Among other classes, a train is a vehicle.
    vehicle = [name.lower() for name in odd] == ["train"] and odd[0] not in dict(inner.keys())
    if odd and not (vehicle and len(names) > 1):
        return odd, _PARTS
    shared = sorted(
        name for name, n in Counter(name for _, name in inner).items() if name and n > 1
    )
    if len(shared) > 1:
        return names, f"only one of two levels: they share the folders {some(shared)}"
    return None


def _prefix_doubt(paths: _Paths) -> tuple[list[str], str] | None:
    names = paths.names("filename")
    if ids := [name for name in names if name.endswith(ELIDED)]:
        return ids, "dates or ids"
    odd = [name for name in names if _NOT_A_CLASS_PREFIX.fullmatch(name)]
    if len(names) == 1 and (names[0].isupper() or NOT_A_CLASS_FOLDER.fullmatch(names[0])):
        odd = names
    if odd:
        return odd, "a camera's or a program's prefixes"
    if parts := _split_like(names):
        return parts, _PARTS
    if len(names) > 10 and paths.deciding("filename").total() < 2 * len(names):
        return names, "titles, with one or two files each"
    return None


def _split_like(names: list[str]) -> list[str]:
    """Return names like trainA and test-jpg, unless they are a few, like `test tube`, of many."""
    matches = [match for name in names if (match := _STARTS_AS_SPLIT.match(name))]
    several = len({match[1].lower() for match in matches}) > 1 and len(matches) * 2 >= len(names)
    return [match.string for match in matches] if several else []


def _stop(source: str, where: str, names: list[str], likeness: str) -> NoReturn:
    raise DataError(
        f"{source}: the {where} would give classes such as {some(names)}, which look like "
        f"{likeness}. {_WAYS}"
    )
