"""Finding the image of each annotation, mask and line of a split's list."""

import hashlib
import operator
import posixpath
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence

import msgspec

from recordmill.errors import DataError
from recordmill.formats.images.signatures import suffix
from recordmill.reporting.findings import IGNORED, CountedWarning, Finding
from recordmill.schemas.inputs import Input
from recordmill.sources.annotations import paths
from recordmill.sources.annotations.mask_survey import MaskFile
from recordmill.sources.annotations.model import (
    Annotation,
    Object,
    Origin,
)
from recordmill.sources.annotations.repairs import Repair, Repaired, account_for
from recordmill.sources.annotations.split_lists import Listed
from recordmill.sources.files.labels import normalized
from recordmill.store.layout import split_order
from recordmill.text import printable, quoted, some

Found = Annotation | MaskFile | Listed
"""What is to be paired with an image."""

_CONTENT = operator.attrgetter(*(name for name in Object.__struct_fields__ if name != "where"))
_UNKNOWN = "Files among the annotations that are in no known format"
_SEVERAL_LISTS = (
    "Images in the lists of several splits, which went to the first of train, val and test"
)


class Targets(msgspec.Struct, gc=False, array_like=True):
    """All that was found for one image. An Input's `annotation` holds this."""

    annotation: Annotation | None = None
    mask: MaskFile | None = None
    listed_in: str | None = None
    drawn_on: str | None = None

    def digest(self) -> bytes:
        """Return bytes that change with what is stored, but not with where it came from."""
        found, mask = self.annotation, self.mask
        objects = list(map(_CONTENT, found.objects)) if found else []
        size = (found.size, found.in_fractions) if found and objects else None
        content: list[object] = [objects, size, mask and (mask.survey.digest, mask.ids)]
        content += ["stored"] if self.drawn_on == "stored" else []
        return hashlib.blake2b(msgspec.msgpack.encode(content), digest_size=16).digest()


decode_targets = msgspec.msgpack.Decoder(Targets).decode


class _Images:
    """Finds images by a name and by the folders of the file that gives it."""

    def __init__(self, images: Iterable[Input]) -> None:
        self._by: defaultdict[object, list[Input]] = defaultdict(list)
        for image in images:
            base, folder = paths.base_of(image.key), posixpath.dirname(image.key)
            for key in base, (base, posixpath.basename(folder)), (base, *_place(image)):
                self._by[key].append(image)

    def find(self, found: Found) -> Input | None:
        """Return the one image that fits best. Raises DataError if several do."""
        origin, name = found.origin, normalized(found.image).replace("\\", "/")
        base, folder = paths.base_of(name), posixpath.basename(posixpath.dirname(name))
        keys = (base, folder or None), (base, origin.folders, origin.split), base
        for candidates in filter(None, map(self._by.get, keys)):
            ranked = [(rank, it) for it in candidates if (rank := _rank(found, name, it))]
            if len(ranked) > 1:
                best = max(rank for rank, _ in ranked)
                ranked = [each for each in ranked if each[0] == best]
            if len(ranked) > 1:
                raise DataError(
                    f"{printable(origin.key)}: {quoted(name)} could be any of "
                    f"{some(sorted(it.key for _, it in ranked))}. Give those images different "
                    "names."
                )
            if ranked:
                return ranked[0][1]
        return None


def pair(
    images: list[Input], found: Sequence[Found], scratch: str
) -> Generator[Finding, None, list[tuple[Input, Targets]]]:
    """Return each image with its targets, and yield a warning for whatever has no image."""
    index, pairs = _Images(images), {image.key: (image, Targets()) for image in images}
    orphans, lost = set[tuple[str, str]](), defaultdict[str, list[Repaired]](list)
    matches = list(map(index.find, found))
    beaten = _beaten_names(found, matches)
    for each, image in zip(found, matches, strict=True):
        image = None if (each.origin.key, each.image) in beaten else image
        if image is None and isinstance(each, Annotation) and each.embedded:
            image = pairs.setdefault(each.embedded.key, (each.embedded, Targets()))[0]
        if image:
            yield from _add(each, image.key, pairs[image.key][1])
        elif isinstance(each, Annotation) and not each.format:
            is_suspect = suffix(each.origin.key) in ("json", "xml")
            yield from (
                CountedWarning(it, each.origin.key) for it in (IGNORED, _UNKNOWN)[: 1 + is_suspect]
            )
        else:
            orphans.add((each.origin.key, each.image))
            if not isinstance(each, Listed):
                lost[each.image] += dropped(_as_targets(each), Repair.NO_IMAGE)
    yield from account_for(lost, scratch)
    for file, name in orphans:
        example = file if paths.base_of(name) in file.casefold() else f"{name} in {file}"
        yield CountedWarning("Images that are annotated or listed, but were not found", example)
    return list(pairs.values())


def dropped(targets: Targets, why: Repair) -> list[Repaired]:
    """Return all of an image's objects and its mask, as dropped for one reason."""
    found, mask = targets.annotation, targets.mask
    objects = (
        [Repaired(found.origin.key, it.where, it.name, [why]) for it in found.objects]
        if found
        else []
    )
    return [*objects, Repaired(mask.origin.key, "", "", [why])] if mask else objects


def _as_targets(found: Annotation | MaskFile) -> Targets:
    return Targets(found) if isinstance(found, Annotation) else Targets(mask=found)


def _place(image: Input) -> tuple[frozenset[str], str | None]:
    folder = posixpath.dirname(image.key)
    return paths.folders_of(folder), paths.split_of(folder)


def _rank(found: Found, name: str, image: Input) -> tuple[int, ...] | None:
    """Return how well an image fits a name, or None if it cannot be the one."""
    origin, place, key = found.origin, _place(image), normalized(image.key)
    own, wanted, is_mask = paths.stem_of(key), paths.stem_of(name), isinstance(found, MaskFile)
    if own.casefold() != wanted.casefold() and not is_mask:
        return None
    is_its_path = "/" in name and key == name.removeprefix("./")
    if not is_its_path and (_contradicts(origin, *place) or _has_other_folder(name, key)):
        return None
    shared = 0 if is_mask else _shared_end(key, name)
    return own == wanted, shared, place == (origin.folders, origin.split)


def _contradicts(origin: Origin, folders: frozenset[str], split: str | None) -> bool:
    """Whether a file and an image are in different splits or subsets."""
    is_nested = folders <= origin.folders or folders >= origin.folders
    return not is_nested or bool(split and origin.split and split != origin.split)


def _has_other_folder(name: str, key: str) -> bool:
    """Whether a path such as `video2/1.jpg` is of another folder than `images/video1/1.jpg`."""
    if "/" not in name:
        return False
    folders = [posixpath.dirname(each) for each in (name, key)]
    inner = [[n for n in it.split("/") if paths.folders_of(n.strip("."))][-1:] for it in folders]
    splits = list(map(paths.split_of, folders))
    return any(one and other and one != other for one, other in (inner, splits))


def _shared_end(path: str, other: str) -> int:
    """Return how many names, from the last, two paths share."""
    return len(posixpath.commonprefix([path.split("/")[::-1], other.split("/")[::-1]]))


def _beaten_names(found: Sequence[Found], images: Sequence[Input | None]) -> set[tuple[str, str]]:
    """Return each file's names that lose to another of its names for the same image."""
    names = defaultdict(set)
    for each, image in zip(found, images, strict=True):
        if image and isinstance(each, Annotation):
            names[each.origin.key, image.path].add(each.image)
    beaten = set()
    for (file, path), own in names.items():
        if len(own) == 1:
            continue
        fits = {name: _shared_end(path, name.replace("\\", "/")) for name in own}
        longest = max(fits.values())
        best = sorted(name for name in own if fits[name] == longest)
        if len(best) > 1:
            raise DataError(
                f"{printable(file)}: {some(map(quoted, best))} could each be {printable(path)}. "
                "Write each image's path relative to SOURCE."
            )
        beaten |= {(file, name) for name in fits if name not in best}
    return beaten


def _add(found: Found, key: str, targets: Targets) -> Iterator[Finding]:
    if isinstance(found, Listed):
        if targets.listed_in not in (None, found.split):
            yield CountedWarning(_SEVERAL_LISTS, printable(key))
        targets.listed_in = min(targets.listed_in or found.split, found.split, key=split_order)
    elif isinstance(found, MaskFile):
        if targets.mask:
            raise _twice(key, targets.mask, found, "--masks")
        targets.mask = found
    elif (first := targets.annotation) is None:
        targets.annotation = found
    elif first.origin.key == found.origin.key:
        first.objects += found.objects
        first.fault = first.fault or found.fault
    elif first.format and found.format:
        raise _twice(key, first, found, "--annotations")
    else:  # One is such as a caption.
        other, targets.annotation = sorted([first, found], key=lambda each: bool(each.format))
        yield CountedWarning(IGNORED, other.origin.key)


def _twice(key: str, one: Found, other: Found, flag: str) -> DataError:
    return DataError(
        f"{printable(key)} is annotated in both {printable(one.origin.key)} and "
        f"{printable(other.origin.key)}. Choose one file, folder or quoted glob with {flag}."
    )
