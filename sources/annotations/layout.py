"""A first look at a source, to see whether its images come with annotations or masks."""

import contextlib
import dataclasses
import itertools
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

from recordmill.errors import BadInputError, DataError
from recordmill.formats.images.mask_files import distinct_values, read_mask
from recordmill.formats.images.signatures import IMAGE_SUFFIXES, suffix
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.schemas.images import Images
from recordmill.schemas.source_file import MAX_FILE_BYTES
from recordmill.sources import listing
from recordmill.sources.annotations import formats, mask_runs, paths, yolo
from recordmill.sources.folder_names import may_be_class
from recordmill.sources.globs import Selection
from recordmill.sources.split_names import split_word
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file, storage_for
from recordmill.text import printable

_MOST_FOLDERS, _MOST_LEVELS = 100, 4
_OTHER_FOLDERS = 4
"""How many folders of no telling name are looked into, side by side."""
_SAMPLES, _NAMES_SAMPLED = 12, 500
_BOX_COLUMN = re.compile(r"(?i)\A.*\b(bbox(es)?|boxes|bounding[_ ]?box(es)?)\b")
_OF_ROBOFLOW = "_annotations."
_MOST_MASK_VALUES = 200
_OF_OTHER_TOOLS = re.compile(
    r'<(annotations|box|polygon|bndbox)\b|"(shape_attributes|rectanglelabels|polygonlabels|box2d'
    r'|bbox(es)?|bounding_?[bB]ox(es)?|geometryType|polygon|annotations)"\s*:'
)


class Layout(NamedTuple):
    """What was seen. Each is the key of a file."""

    annotations: str = ""
    masks: str = ""
    unknown: str = ""
    """One that looks like an annotation, but is in no known format."""
    has_class_folders: bool = False


def look_for_annotations(
    source: Images,
    selection: Selection,
    output: str | None = None,
) -> Generator[Finding, None, Images]:
    """Return the settings with any annotations or masks that are found, and say what those are.

    `selection` is where the source's files are, once it is unpacked.
    """
    if source.is_annotated or not source.may_be_annotated:
        return source
    outputs = [Selection(storage_for(output).resolve(output))] if output else []
    excluded = tuple(each for each in outputs if not each.holds(selection.folder))
    layout = _find_layout(listing.Branch(selection, excluded), source.max_pixels)
    return (yield from _with_layout(source, layout))


def _find_layout(root: listing.Branch, max_pixels: int) -> Layout:
    """Look at the first files of some folders."""
    selection = root.selection
    folders = dict(_walk(root))
    keys = [posixpath.join(folder, name) for folder, names in folders.items() for name in names]
    images = [key for key in keys if suffix(key) in IMAGE_SUFFIXES]
    others = [key for key in keys if suffix(key) in formats.SUFFIXES]
    # Photos too may have names like those of masks, as `shirt_L.jpg` has, but only a few of them.
    some_images = images[:: len(images) // _NAMES_SAMPLED + 1 | 1]
    by_affix = 4 * sum(map(paths.has_mask_affix, some_images)) > len(some_images)
    if not (others or by_affix or any(paths.is_in_mask_folder(f"{it}/") for it in folders)):
        return Layout()
    masks = list(filter(paths.is_named_as_mask if by_affix else paths.is_in_mask_folder, images))
    photos = [key for key in set(images) - set(masks) if not paths.is_no_photo(key)]
    bases = set(map(paths.base_of, photos))
    known, unknown = _find_annotations(selection.folder, others, bases)
    tops = {_top_folder(folder) for folder in set(map(posixpath.dirname, photos))} - {""}
    classes = list(filter(may_be_class, tops))
    paired = [key for key in masks if paths.base_of(key) in bases]
    if any("mask" in name.lower() for name in classes):  # Such as `mask` beside `no_mask`.
        paired = []
    mask = next((it for it in paired[:_SAMPLES] if _is_mask(selection.folder, it, max_pixels)), "")
    mask = mask or next((it for it in _samples(others) if _has_runs(selection.folder, it)), "")
    return Layout(known, mask, unknown, len(classes) > 1)


def _with_layout(source: Images, layout: Layout) -> Generator[Finding, None, Images]:
    """Return the settings that read a layout, and yield a sentence that says what they are."""
    where, seen = printable(source.path), printable(layout.annotations or layout.unknown)
    if layout.has_class_folders and not (source.needs_annotations or layout.masks):
        if layout.annotations:
            yield Question(
                f"{where} has both folders that may be classes, and annotations such as {seen}. "
                f"For the boxes, pass --annotations {shlex.quote(where)}. For the folders as "
                "labels, pass --labels folder."
            )
        elif seen:
            yield Guess({}, f"Files such as {seen} are in no known format, and were not read.")
        return source
    wants_objects = source.instance_masks or source.keypoints
    setting = {}
    if layout.annotations and (wants_objects or not source.mask_classes):
        setting["annotations"] = source.path
    if layout.masks and (source.mask_classes or not (setting or wants_objects)):
        setting["masks"] = source.path
    if setting:
        seen = printable(layout.annotations if "annotations" in setting else layout.masks)
        said = f"Found {' and '.join(setting)}, such as {seen} (--labels none leaves them out)."
        unread = layout.masks and "masks" not in setting
        said += " --masks reads the masks beside them." if unread else ""
        said += " The folders were not taken as classes." if layout.has_class_folders else ""
        yield Guess(setting, said)
    elif layout.unknown:
        known = ", ".join(each.name for each in formats.FORMATS)
        raise DataError(
            f"{where}: {seen} looks like an annotation, but is none of {known}. Export it as one "
            "of those or, to read the images without it, pass --labels none."
        )
    elif source.needs_annotations:
        raise DataError(
            f"{where}: found no annotations. Pass --annotations PATH or --masks FOLDER."
        )
    return dataclasses.replace(source, **setting)  # type: ignore[arg-type]


def _top_folder(folder: str) -> str:
    """Return the folder that would be a photo's class: the first below that of any split."""
    names = folder.split("/")
    splits = [place + 1 for place, name in enumerate(names) if split_word(name)]
    names = names[max(splits, default=0) :]
    return "" if any(map(paths.PHOTO_FOLDER.fullmatch, names)) else next(iter(names), "")


def _walk(root: listing.Branch) -> Iterator[tuple[str, list[str]]]:
    """Yield some folders, the nearest first, each with the names of its first files."""
    waiting = [""]
    for folder in itertools.islice(waiting, _MOST_FOLDERS):
        entries = sorted(next(listing.open_folder(root, folder) or iter(()), []))
        yield folder, [entry.name for entry in entries if entry.kind == "file"]
        names = [entry.name for entry in entries if entry.kind == "folder"]
        telling = [
            n for n in names if paths.LABEL_FOLDER.fullmatch(n) or paths.PHOTO_FOLDER.fullmatch(n)
        ]
        if folder.count("/") + 1 < _MOST_LEVELS:
            chosen = dict.fromkeys([*telling, *names[:_OTHER_FOLDERS]])
            waiting += (posixpath.join(folder, name) for name in chosen)


def _find_annotations(root: str, keys: Sequence[str], images: set[str]) -> tuple[str, str]:
    """Return a file that is in a known format, and one that only looks like an annotation."""
    unknown = ""
    for key in _samples(keys):
        try:
            start = formats.start_of(read_file(f"{root}/{key}", 0, formats.HEAD_BYTES))
        except UNREADABLE:
            continue
        folder, name = posixpath.split(key)
        has_image = paths.base_of(name.rpartition(".")[0]) in images
        # An empty text file is YOLO's only in a folder of labels. It may be a caption.
        in_labels = any(map(paths.LABEL_FOLDER.fullmatch, folder.split("/")))
        found = formats.format_of(key, start) if start.strip() or in_labels else None
        if found and (found.name != yolo.NAME or has_image or not images):
            return key, ""
        is_of_other_tool = suffix(key) in ("xml", "json") and _OF_OTHER_TOOLS.search(start)
        is_of_other_tool = is_of_other_tool or (suffix(key) == "csv" and _BOX_COLUMN.match(start))
        is_empty_xml = suffix(key) == "xml" and has_image and not start
        if (
            is_of_other_tool
            or is_empty_xml
            or (in_labels and has_image)
            or name.startswith(_OF_ROBOFLOW)
        ):
            unknown = unknown or key
    return "", unknown


def _samples(keys: Iterable[str]) -> Iterator[str]:
    """Yield a few files of each extension in each folder, spread over its list."""
    alike = defaultdict(list)
    for key in keys:
        alike[posixpath.dirname(key), suffix(key)].append(key)
    for each in alike.values():
        yield from each[:: max(len(each) // _SAMPLES, 1)]


def _has_runs(root: str, key: str) -> bool:
    with contextlib.suppress(*UNREADABLE):
        return mask_runs.is_table(key, f"{root}/{key}")
    return False


def _is_mask(root: str, key: str, max_pixels: int) -> bool:
    with contextlib.suppress(BadInputError, *UNREADABLE):
        values = read_mask(read_file(f"{root}/{key}", 0, MAX_FILE_BYTES), max_pixels).values
        return len(distinct_values(values)) <= _MOST_MASK_VALUES
    return False
