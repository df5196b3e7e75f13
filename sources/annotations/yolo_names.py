"""The data.yaml or classes.txt that names the classes of YOLO's files."""

import posixpath
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from recordmill.errors import BadInputError, DataError
from recordmill.features.class_ids import MAX_CLASSES
from recordmill.formats.images.signatures import suffix
from recordmill.reporting.findings import Finding
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations import paths, yolo
from recordmill.sources.annotations.model import Declared
from recordmill.sources.annotations.texts import class_name, load_yaml, read_text
from recordmill.sources.listing import file_at
from recordmill.text import printable

NAMES_FILE = re.compile(r"(?i)(.*/)?((class(es|_names)|labels)\.txt|.*\.(names|labels|ya?ml))")
_USUAL = "data.yaml", "dataset.yaml", "classes.txt", "obj.names"
_NULLS = "", "~", "null"
_SPLITS = {"train": "train", "val": "val", "validation": "val", "test": "test"}


class NamesFile(NamedTuple):
    """One such file."""

    item: SourceFile
    declared: Declared
    has_names: bool
    """If not, it gives only their number, and the classes are named by their ids."""
    split_paths: list[tuple[str, list[str]]]
    """Each split with the parts of the path of a folder or of a list of images."""


def read_names(
    files: Iterable[SourceFile], encoding: str | None
) -> Generator[Finding, None, list[NamesFile]]:
    """Return those of some files that list or count classes. Raises DataError."""
    found = []
    for item in files:
        try:
            settings = _settings(item.key, (yield from read_text(item, encoding)))
            has_names = settings.get("names", "") not in _NULLS
            if has_names or {"nc", "train"} <= settings.keys():  # A model's file has `nc` too.
                declared = _declared(settings, item.key, has_names)
                found.append(NamesFile(item, declared, has_names, list(_split_paths(settings))))
        except BadInputError as error:
            raise DataError(f"{printable(item.path)}: {error}.") from None
    return found


def files_above(folder: str) -> Iterator[SourceFile]:
    """Yield the files of the usual names in the two folders above one such as `labels/train`."""
    for _ in range(2):
        folder = posixpath.dirname(folder)
        yield from filter(None, [file_at(f"{folder}/{name}", name) for name in _USUAL])


def by_folder(files: Sequence[NamesFile], given: Declared | None) -> dict[str, NamesFile]:
    """Return the file to use in each folder: data.yaml, or else any if they agree.

    One without names takes those of another, or those `given`.
    """
    chosen: dict[str, NamesFile] = {}
    names = next((it.declared for it in files if it.has_names), given)
    for each in sorted(files, key=lambda it: (not _is_main(it), not _is_yaml(it.item.key))):
        if names and not each.has_names:
            declared = replace(each.declared, file=names.file, classes=names.classes)
            each = each._replace(declared=declared)
        first = chosen.setdefault(posixpath.dirname(each.item.key), each)
        if first.declared.classes != each.declared.classes and not _is_main(first):
            raise DataError(
                f"{printable(first.item.key)} and {printable(each.item.key)} list different "
                "classes. Remove one, or rename the correct file to data.yaml."
            )
    return chosen


def _is_main(file: NamesFile) -> bool:
    return posixpath.basename(file.item.key) == "data.yaml"


def split_lists(file: NamesFile, root: str) -> Iterator[tuple[SourceFile, str]]:
    """Yield the lists of images that a file names, each with its split.

    Its paths are often another machine's, so their ends are tried beside it and under `root`.
    """
    folders = posixpath.dirname(file.item.path), root
    for split, parts in file.split_paths:
        ends = ["/".join(parts[n:]) for n in range(len(parts)) if suffix(parts[-1]) == "txt"]
        found = (file_at(f"{folder}/{end}", end) for end in ends for folder in folders)
        if item := next(filter(None, found), None):
            yield item, split


def split_folders(file: NamesFile, photo_folders: Collection[str]) -> dict[str, str]:
    """Return the split of each folder of photos that a file names, as in `/images/day1/`."""
    found: dict[str, str] = {}
    for split, parts in file.split_paths:
        ends = ["/".join(["", *parts[n:], ""]) for n in range(max(len(parts) - 1, 1))]
        if end := next((it for it in ends if any(it in own for own in photo_folders)), None):
            found.setdefault(end, split)
    # A folder whose own name is that of a split needs no other.
    return {end: split for end, split in found.items() if paths.split_of(end) in (None, "train")}


def nearest(names: dict[str, Declared], key: str) -> Declared | None:
    """Return the names in a file's own folder or the nearest above it, or else any."""
    while key:
        if (key := posixpath.dirname(key)) in names:
            return names[key]
    return next(iter(names.values()), None)


def _is_yaml(key: str) -> bool:
    return suffix(key) in ("yaml", "yml")


def _settings(key: str, text: str) -> dict[str, Any]:
    if _is_yaml(key):
        found = load_yaml(text) if re.search(r"\b(names|nc)\W*:", text) else {}
        return found if isinstance(found, dict) else {}
    if yolo.SIGNATURE.search(text):  # It is for an image of this name.
        return {}
    lines = [line.strip() for line in text.rstrip().splitlines()]
    if "" in lines:
        raise BadInputError(
            f"line {lines.index('') + 1} is empty, which some tools count as a class and others do "
            "not. Remove it, or write a name there"
        )
    return {"names": lines}


def _declared(settings: dict[str, Any], key: str, has_names: bool) -> Declared:
    try:
        count = 0 if has_names else min(int(float(settings["nc"])), MAX_CLASSES)
        names = settings["names"] if has_names else list(range(count))
        if isinstance(names, dict):
            by_id = {int(id_): name for id_, name in names.items()}
            names = [by_id.get(id_, id_) for id_ in range(min(max(by_id) + 1, MAX_CLASSES))]
        points, dimensions = map(int, settings.get("kpt_shape") or (0, 3))
        mirrored = list(map(int, settings.get("flip_idx") or ()))
        if isinstance(names, list) and 0 <= points <= MAX_CLASSES and dimensions in (2, 3):
            keypoints = list(map(str, range(points)))
            return Declared(key, list(map(class_name, names)), keypoints, mirrored, dimensions)
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadInputError(
        "expected `names` as a list or by id, and any `nc`, `kpt_shape` and `flip_idx` as numbers"
    )


def _split_paths(settings: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    for key, split in _SPLITS.items():
        given = settings.get(key, "")
        for path in given if isinstance(given, list) else [given]:
            names = re.split(r"[/\\]", path) if isinstance(path, str) else ()
            if parts := [name for name in names if name.strip(".") and "\0" not in name]:
                yield split, parts
