"""The annotations, masks and lines of splits' lists that have found one image."""

import hashlib
import operator
from collections import defaultdict
from collections.abc import Generator, Iterator

import msgspec

from recordmill.errors import DataError
from recordmill.formats.images.signatures import suffix
from recordmill.reporting.findings import IGNORED, CountedWarning, Finding
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations import paths
from recordmill.sources.annotations.image_names import shared_end
from recordmill.sources.annotations.mask_survey import MaskFile
from recordmill.sources.annotations.model import (
    Annotation,
    Object,
)
from recordmill.sources.annotations.repairs import Repair, Repaired, account_for
from recordmill.sources.files.join import Joined
from recordmill.sources.files.listed import listed_splits
from recordmill.text import printable, quoted, some

Found = Annotation | MaskFile
FOUND_TYPES = Annotation, MaskFile

_CONTENT = operator.attrgetter(*(name for name in Object.__struct_fields__ if name != "where"))
_UNKNOWN = "Files among the annotations that are in no known format"


class Targets(msgspec.Struct, gc=False, array_like=True):
    """All that was found for one image. Its `annotation` column holds this."""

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


def collect_targets(joined: Joined, scratch: str) -> Generator[Finding, None, dict[str, Targets]]:
    """Return each image's targets by its key, and yield a warning for whatever has no image."""
    listed, alone = (yield from listed_splits(joined)), list[Found]()
    targets = {key: Targets(listed_in=listed.get(key)) for key in joined.files.by_key}
    for kind in FOUND_TYPES:
        for key, found in joined.found[kind].items():
            if key is None:
                alone += found
                continue
            image = joined.files.by_key[key]
            beaten = _beaten_names(found, image) if kind is Annotation and found[1:] else ()
            for each in sorted(found, key=lambda it: it.origin.key):
                if (each.origin.key, each.name) in beaten:
                    alone.append(each)
                else:
                    yield from _add(each, key, targets[key])
    yield from _without_images(sorted(alone, key=lambda it: it.origin.key), scratch)
    return targets


def _without_images(found: list[Found], scratch: str) -> Iterator[Finding]:
    orphans, lost = set[tuple[str, str]](), defaultdict[str, list[Repaired]](list)
    for each in found:
        if isinstance(each, Annotation) and not each.format:
            yield CountedWarning(IGNORED, each.origin.key)
            if suffix(each.origin.key) in ("json", "xml"):
                yield CountedWarning(_UNKNOWN, each.origin.key)
        else:
            orphans.add((each.origin.key, each.name))
            lost[each.name] += dropped(each, Repair.NO_IMAGE)
    yield from account_for(lost, scratch)
    for file, name in orphans:
        example = file if paths.base_of(name) in file.casefold() else f"{name} in {file}"
        yield CountedWarning("Images that are annotated, but were not found", example)


def dropped(found: Found | None, why: Repair) -> list[Repaired]:
    """Return all objects of an annotation, or a mask, as dropped for one reason."""
    if isinstance(found, Annotation):
        return [Repaired(found.origin.key, it.where, it.name, [why]) for it in found.objects]
    return [Repaired(found.origin.key, "", "", [why])] if isinstance(found, MaskFile) else []


def _beaten_names(found: list[Annotation], image: SourceFile) -> set[tuple[str, str]]:
    """Return each file's names for an image that lose to another of its names for it."""
    names, path, beaten = defaultdict(set), image.path, set()
    for each in found:
        names[each.origin.key].add(each.name)
    for file, own in names.items():
        fits = {name: shared_end(path, name.replace("\\", "/")) for name in own}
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
    if isinstance(found, MaskFile):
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
