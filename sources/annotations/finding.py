"""Finding the files of annotations and masks, and sharing them out to be read."""

import itertools
import posixpath
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from recordmill.errors import DataError, UsageError
from recordmill.formats.images.signatures import IMAGE_SUFFIXES, is_image, suffix
from recordmill.reporting.findings import ANNOTATIONS_READ, Code, Finding, Guess, Increment
from recordmill.reporting.stats import Stats
from recordmill.schemas.annotation_features import ClassMask
from recordmill.schemas.images import Images
from recordmill.schemas.settings import Location
from recordmill.schemas.source_file import SourceFile
from recordmill.sources import listing
from recordmill.sources.annotations import formats, mask_runs, paths, yolo, yolo_names
from recordmill.sources.annotations.image_names import Origin
from recordmill.sources.annotations.mask_classes import MaskValues
from recordmill.sources.annotations.mask_survey import (
    MaskFile,
    Survey,
    earlier_surveys,
    survey_masks,
)
from recordmill.sources.annotations.mask_table import TABLE_FILE, MaskClass, read_mask_table
from recordmill.sources.annotations.model import (
    Annotation,
    AnnotationFile,
    Declared,
    Options,
)
from recordmill.sources.annotations.stats import AnnotationStats
from recordmill.sources.annotations.texts import read_text
from recordmill.sources.files.listed import Listed, read_lists
from recordmill.sources.globs import Accept, Selection, but_for
from recordmill.sources.records import is_record_file
from recordmill.sources.split_lists import LIST_FILE, find_lists
from recordmill.storage.files import concurrently
from recordmill.store.builds import BuildContext
from recordmill.store.codes import UNLISTED_FILES
from recordmill.text import printable

_PAGE_FILES, _PAGE_BYTES, _PAGE_MASKS, _PAGE_LINES = 250, 2**22, 100, 5000
# COCO and Cityscapes each have several files for the same images, of which one is read.
_CITYSCAPES_KIND = re.compile(r"(?<=_gtFine_)\w+(?=\.png$)")
_COCO_TASK = re.compile(
    r"(?<![^/])(instances|person_keypoints|stuff|panoptic|captions)(?=_[^/]*\.json$)"
)


class Page(NamedTuple):
    """Some AnnotationFiles, MaskFiles or lines of a split's list, for one worker."""

    number: int
    items: Sequence[Any]


class _YoloSettings(NamedTuple):
    """What files such as data.yaml say."""

    names: dict[str, Declared]
    """By the folder that they are in."""
    lists: list[tuple[SourceFile, str]]
    folders: dict[str, str]
    """Lists of images and folders of images, each with its split."""


class Finder:
    """Knows which files under a source's paths are photos, annotations and masks."""

    def __init__(self, context: BuildContext, source: Images) -> None:
        self._context, self._source = context, source
        self._annotations = [
            it for path in source.annotation_sources for it in self._selections(path)
        ]
        self._masks = self._selections(source.masks)
        (photos, *_) = self._selections(source.path)
        self._root = photos.folder
        self.has_only_records = False
        """Whether `find` has found that the source is TFRecords, which hold their images."""
        # Only their names tell masks from photos that are under the same path.
        self._masks_by_name = any(it == photos or it.holds(self._root) for it in self._masks)

    def accepts_photo(self, path: str) -> bool | None:
        """Whether a file is a photo, or None if it is read as something else."""
        if self._is_mask(path):
            return None
        if suffix(path) in IMAGE_SUFFIXES:
            return not paths.is_no_photo(path.removeprefix(self._root))
        if any(each.holds(path) for each in self._annotations):
            if suffix(path) in formats.SUFFIXES or yolo_names.NAMES_FILE.fullmatch(path):
                return None
            return is_image(path) or (None if is_record_file(path) else False)
        return None if LIST_FILE.fullmatch(path) else is_image(path)

    def find(self) -> Iterator[Page | Stats | Finding]:
        """Yield all that is to be read besides photos."""
        source, pages = self._source, list[Sequence[Any]]()
        listings = {
            it: self._list(it)
            for it in dict.fromkeys([*source.annotation_sources, source.masks])
            if it
        }
        if source.path not in listings:
            listings[source.path] = self._list(source.path, only_lists=True)
        (photos, *_) = self._selections(source.path)
        unmatched = find_lists(listing.Branch(photos, ())) if photos.is_glob else ()
        lists = {
            it.path: it for each in (unmatched, *listings.values()) for it in each if _is_list(it)
        }
        named, folders = list[tuple[SourceFile, str]](), dict[str, str]()
        files: dict[str, AnnotationFile] = {}
        for path in source.annotation_sources:
            listed = [it for it in listings[path] if it.path not in lists]
            found = yield from self._yolo_settings(listed, self._selections(path)[0].folder)
            named, folders = named + found.lists, folders | found.folders
            taken = {item.path for item, _ in named}
            own = self._annotation_files([it for it in listed if it.path not in taken], found.names)
            folder = self._own_folder(path)
            files |= {it.item.path: _under(folder, it) if folder else it for it in own}
        pages += _in_pages(list(files.values()))
        if source.masks:
            pages += _batched((yield from self._all_masks(listings[source.masks])), _PAGE_MASKS)
        lines = yield from read_lists(list(lists.values()), source, named, bool(source.masks))
        if {*folders.values(), *(line.split for line in lines)} - {"train"}:
            in_yaml = {*folders.values(), *(split for _, split in named)} - {"train"}
            yield AnnotationStats(split_folders=folders if in_yaml else {}, yaml_splits=in_yaml)
            pages += _batched(lines, _PAGE_LINES)
        yield from itertools.starmap(Page, enumerate(pages))

    def _selections(self, path: Location | None) -> list[Selection]:
        if not path:
            return []
        splits = self._context.recipe.splits.values() if path == self._source.path else ()
        return [Selection.parse(self._unpacked(each)) for each in (path, *splits)]

    def _own_folder(self, path: str) -> str:
        """Return the folders by which one path of `--annotations` differs from the others."""
        given = self._source.annotation_sources
        shared = len(posixpath.commonprefix([it.split("/")[:-1] for it in given]))
        own = "/".join(path.split("/")[shared:]).strip("/") if given[1:] else ""
        return posixpath.dirname(own) if self._selections(path)[0].pattern else own

    def _unpacked(self, path: Location) -> str:
        return self._context.unpacked.get(str(path), str(path))

    def _list(self, path: Location, only_lists: bool = False) -> list[SourceFile]:
        recipe = self._context.recipe
        given = recipe.splits.items() if path == self._source.path and not only_lists else ()
        splits = {name: self._unpacked(each) for name, each in given}
        accept: Accept = (lambda it: bool(LIST_FILE.fullmatch(it))) if only_lists else bool
        accept = but_for(str(recipe.corrections), accept) if recipe.corrections else accept
        found = listing.list_all(self._unpacked(path), splits, str(recipe.output), accept)
        return sorted((it for it in found if isinstance(it, SourceFile)), key=lambda item: item.key)

    def _is_mask(self, path: str) -> bool:
        root = next((each.folder for each in self._masks if each.holds(path)), None)
        if root is None or suffix(path) not in IMAGE_SUFFIXES:
            return False
        return not self._masks_by_name or paths.is_named_as_mask(path.removeprefix(root))

    def _annotation_files(
        self, listed: list[SourceFile], names: dict[str, Declared]
    ) -> list[AnnotationFile]:
        photos = [it.key for it in listed if suffix(it.key) in IMAGE_SUFFIXES]
        stems = {key.rpartition(".")[0] for key in photos}
        files = [it for it in listed if suffix(it.key) in formats.SUFFIXES]
        # Beside photos, TFRecords are what was made of them.
        others = [] if photos else [it for it in listed if suffix(it.key) not in formats.SUFFIXES]
        if records := [it for it in others if is_record_file(it.path)]:
            files, self.has_only_records = records, self._source.annotations == self._source.path
        elif len(listed) == 1:  # A file that the user has named may have any extension.
            files = listed
        files = [
            it
            for it in files
            if not yolo_names.NAMES_FILE.fullmatch(it.key) or it.key[:-4] in stems
        ]
        keys = {it.key for it in files}
        task = "person_keypoints" if self._source.keypoints else "instances"
        files = [it for it in files if not _has_sibling(it.key, _COCO_TASK, task, keys)]
        return [
            AnnotationFile(
                it, origin, yolo_names.nearest(names, it.key), it.key.rpartition(".")[0] in stems
            )
            for it, origin in zip(files, _origins(files, photos), strict=True)
        ]

    def _yolo_settings(
        self, listed: list[SourceFile], root: str
    ) -> Generator[Finding, None, _YoloSettings]:
        source = self._source
        if not any(suffix(it.key) == "txt" for it in listed):
            return _YoloSettings({}, [], {})
        given = Declared("--classes", list(map(str, source.classes))) if source.classes else None
        files = [it for it in listed if yolo_names.NAMES_FILE.fullmatch(it.key)]
        found = yield from yolo_names.read_names(files, source.text_encoding)
        if not (given or any(it.has_names for it in found)):
            above = yolo_names.files_above(root)
            outside = yield from yolo_names.read_names(above, source.text_encoding)
            found += sorted(outside, key=lambda it: not it.has_names)[:1]
            yield from [Code(UNLISTED_FILES)] if outside else []
        if given and not found:
            return _YoloSettings({"": given}, [], {})
        photo_folders = {
            f"/{posixpath.dirname(it.key)}/" for it in listed if suffix(it.key) in IMAGE_SUFFIXES
        }
        settings = _YoloSettings({}, [], {})
        for folder, each in yolo_names.by_folder(found, given).items():
            settings.names[folder] = each.declared
            settings.lists.extend(yolo_names.split_lists(each, root))
            settings.folders.update(yolo_names.split_folders(each, photo_folders))
        return settings

    def _all_masks(
        self, listed: list[SourceFile]
    ) -> Generator[Stats | Finding, None, list[MaskFile]]:
        table, masks = (yield from self._mask_table(listed)), self._mask_files(listed)
        if not masks:
            before = (
                self._context.version.schema.as_read.find(ClassMask)
                if self._context.previous
                else None
            )
            masks, table = yield from mask_runs.read_tables(listed, table, before, self._source)
        yield MaskValues(table=table)
        return masks

    def _mask_table(self, listed: list[SourceFile]) -> Generator[Finding, None, list[MaskClass]]:
        source = self._source
        if source.mask_classes:
            path = self._unpacked(source.mask_classes)
            if not (item := listing.file_at(path, path)):
                raise DataError(
                    f"--mask-classes: there is no file {printable(source.mask_classes)}."
                )
            return read_mask_table(path, (yield from read_text(item, source.text_encoding)))
        tables = [it for it in listed if TABLE_FILE.fullmatch(it.key) and not source.annotations]
        if not tables:
            return [MaskClass(str(it)) for it in source.classes or () if not source.annotations]
        table = min(tables, key=lambda item: item.key.count("/"))
        if source.classes:
            raise UsageError(
                f"--classes and {printable(table.key)} each name the classes. Drop --classes."
            )
        yield Guess(
            {}, f"Took the masks' classes from {printable(table.key)} (see --mask-classes)."
        )
        return read_mask_table(table.path, (yield from read_text(table, source.text_encoding)))

    def _mask_files(self, listed: list[SourceFile]) -> list[MaskFile]:
        images = [it for it in listed if suffix(it.key) in IMAGE_SUFFIXES]
        masks = [it for it in images if self._is_mask(it.path)]
        photos = {it.key for it in images} - {it.key for it in masks}
        keys = {it.key for it in masks}
        masks = [it for it in masks if not _has_sibling(it.key, _CITYSCAPES_KIND, "labelIds", keys)]
        known = earlier_surveys(self._context)
        states = [(it.key, it.size, it.revision) for it in masks]
        return [
            MaskFile(
                posixpath.basename(item.key), origin, item.path, known.get(state) or Survey(*state)
            )
            for item, origin, state in zip(masks, _origins(masks, photos), states, strict=True)
        ]


def read_page(page: Page, source: Images, scratch: str) -> Iterator[Any]:
    """Yield a page's annotations, masks or lines, and what its files declare."""
    total = 0
    for found in _read(page.items, Options(source, scratch)):
        total += (
            len(found.objects) if isinstance(found, Annotation) else isinstance(found, MaskFile)
        )
        yield (
            AnnotationStats(declared={found.file: found}) if isinstance(found, Declared) else found
        )
    yield Increment(ANNOTATIONS_READ, total)


def _read(items: Any, options: Options) -> Iterator[Any]:
    if isinstance(items[0], MaskFile):
        yield from survey_masks(items, options.source)
    elif isinstance(items[0], Listed):
        yield from items
    else:
        names = {}
        starts = concurrently(formats.read_start, (it.item for it in items), items[0].item.path)
        for file, start in zip(items, starts, strict=True):
            for found in formats.read_annotations(file, options._replace(data=start)):
                if file.names and isinstance(found, Annotation) and found.format == yolo.NAME:
                    names[file.names.file] = file.names
                yield found
        yield from names.values()


def _is_list(item: SourceFile) -> bool:
    """Whether a file is a split's list, and not the YOLO rows of an image such as `val.jpg`."""
    if not LIST_FILE.fullmatch(item.key):
        return False
    return not yolo.SIGNATURE.search(formats.start_of(formats.read_start(item)))


def _origins(files: Sequence[SourceFile], photos: Collection[str]) -> list[Origin]:
    """Return where files are. A folder counts only if it could tell some photos from others."""
    folders = [posixpath.dirname(item.key) for item in files]
    own = {folder: paths.folders_of(folder) for folder in set(folders)}
    if photos:
        telling = frozenset().union(*map(paths.folders_of, set(map(posixpath.dirname, photos))))
        # Beside such a folder, one that no photo shares is of photos that are missing.
        steps = {(posixpath.dirname(it), it) for folder in own for it in _and_above(folder)}
        parents = {parent for parent, it in steps if posixpath.basename(it) in telling}
        telling |= {posixpath.basename(it) for parent, it in steps if parent in parents}
    else:
        shared = frozenset.intersection(*own.values()) if own else frozenset()
        telling = frozenset().union(*own.values()) - shared
    own = {folder: names & telling for folder, names in own.items()}
    return [
        Origin(it.key, own[at], it.split or paths.split_of(at))
        for it, at in zip(files, folders, strict=True)
    ]


def _under(folder: str, file: AnnotationFile) -> AnnotationFile:
    """Return a file with a folder before its key. Other paths may have a file of the same name."""
    key, names = f"{folder}/{file.item.key}", file.names
    split = file.origin.split or paths.split_of(folder)
    return replace(
        file,
        item=replace(file.item, key=key),
        origin=replace(file.origin, key=key, split=split),
        names=names and replace(names, file=f"{folder}/{names.file}"),
    )


def _and_above(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = posixpath.dirname(folder)


def _has_sibling(key: str, part: re.Pattern[str], instead: str, keys: Collection[str]) -> bool:
    """Whether there is a file whose name has another word for a part of this one's."""
    return (other := part.sub(instead, key)) != key and other in keys


def _in_pages(files: Sequence[AnnotationFile]) -> Iterator[list[AnnotationFile]]:
    page, size = [], 0
    for file in files:
        page.append(file)
        if (size := size + file.item.size) > _PAGE_BYTES or len(page) == _PAGE_FILES:
            yield page
            page, size = [], 0
    yield from filter(None, [page])


def _batched(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
