"""What all annotations together show, and the schema that follows from it."""

import re
from collections import Counter
from collections.abc import Generator, Sequence

import msgspec

from recordmill.errors import DataError
from recordmill.features.class_ids import announce_new, number_classes, sort_classes, warn_of_case
from recordmill.planning.results import Stats
from recordmill.reporting.findings import DatasetWarning, Finding, Guess
from recordmill.schemas.annotation_features import Boxes, InstanceMasks, Keypoints, ObjectFlag
from recordmill.schemas.features import ClassLabel, Feature
from recordmill.schemas.images import Images
from recordmill.schemas.inputs import Input
from recordmill.schemas.schema import Schema
from recordmill.sources.annotations import voc, yolo
from recordmill.sources.annotations.model import (
    Declared,
    is_dropped,
)
from recordmill.sources.annotations.pairing import Targets
from recordmill.sources.corrections import Corrections
from recordmill.text import some

_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


class AnnotationStats(Stats):
    """Of any number of images. A split is None for images that have no ready-made one."""

    formats: set[str] = set()
    classes: set[str] = set()
    keypoints: set[str] = set()
    flags: set[str] = set()
    declared: dict[str, Declared] = {}
    voc_from_zero: set[bool] = set()
    annotated: set[tuple[str | None, str | None, str | None]] = set()
    """The splits of images with an annotation: by their folder, by a list and by their file."""
    with_mask: set[tuple[str | None, str | None, str | None]] = set()
    listed: set[str] = set()
    split_folders: dict[str, str] = {}
    sizes: Counter[int] = msgspec.field(default_factory=Counter)

    def add(self, image: Input, targets: Targets) -> None:
        """Take in one image."""
        self.listed.update(filter(None, [targets.listed_in]))
        if mask := targets.mask:
            self.with_mask.add((image.split, targets.listed_in, mask.origin.split))
        if not ((found := targets.annotation) and found.format):
            return
        self.formats.add(found.format)
        self.annotated.add((image.split, targets.listed_in, found.origin.split))
        if found.format == voc.NAME and True not in self.voc_from_zero:
            self.voc_from_zero.add(voc.counts_from_zero(found))
        for each in found.objects if not found.fault else ():
            if (each.name not in self.classes or each.keypoints) and not is_dropped(each):
                self.classes.add(each.name)
                self.keypoints.update(each.keypoints or ())
            if each.crowd is not None:
                self.flags.add("crowd")
            if each.difficult is not None:
                self.flags.add("difficult")

    def update(self, other: "AnnotationStats") -> None:
        for name in self.__struct_fields__:
            getattr(self, name).update(getattr(other, name))


def object_features(
    stats: AnnotationStats,
    source: Images,
    before: Schema,
    previous: Sequence[str],
    corrections: Corrections,
) -> Generator[Finding, None, dict[str, Feature]]:
    """Return the features of objects. Classes and keypoints keep the places that they had."""
    declared = [each for _, each in sorted(stats.declared.items())]
    listed = [name for each in declared for name in each.classes]
    if stats.formats == {yolo.NAME} and not declared:
        yield DatasetWarning(
            "Found no data.yaml or classes.txt, so YOLO's ids are the class names."
        )
        listed = list(map(str, range(max(map(int, stats.classes), default=-1) + 1)))
    elif stats.formats == {yolo.NAME}:
        yield Guess({}, f"Took the class names from {some(each.file for each in declared)}.")
        if list(previous) == list(map(str, range(min(len(previous), len(listed))))):
            # Ids that had no names get them.
            previous = list(dict.fromkeys(listed))[: len(previous)]
    asked = corrections.in_place([str(name) for name in source.classes or ()])
    yield from corrections.matched([*listed, *stats.classes])
    found = corrections.changed(stats.classes)
    previous = yield from corrections.kept_ids(previous, [*found, *corrections.changed(listed)])
    asked = asked or list(
        dict.fromkeys([*previous, *corrections.changed(listed), *sort_classes(found)])
    )
    classes = number_classes(found, asked, previous)
    yield from warn_of_case(classes)
    yield from announce_new(classes, len(previous))
    features: dict[str, Feature] = {
        "boxes": Boxes(),
        "labels": ClassLabel(classes=classes, shape=(None,)),
    }
    had = {each.meaning for each in before.features.values() if isinstance(each, ObjectFlag)}
    if "crowd" in stats.flags | had:
        features["is_crowd"] = ObjectFlag(meaning="crowd")
    if "difficult" in stats.flags | had:
        features["is_difficult"] = ObjectFlag(meaning="difficult")
    if source.instance_masks:
        height, width, _ = source.preprocessing.shape
        features["masks"] = InstanceMasks(shape=(None, height, width))
    if source.keypoints:
        features["keypoints"] = _keypoints(stats, declared, before)
    return features


def _keypoints(stats: AnnotationStats, declared: list[Declared], before: Schema) -> Keypoints:
    if not stats.keypoints:
        raise DataError(
            "--keypoints: found none. They are read from COCO, from LabelMe's points, and from "
            "YOLO if data.yaml has a kpt_shape."
        )
    earlier = found.names if (found := before.find(Keypoints)) else ()
    lists = earlier, *(each.keypoints for each in declared), sort_classes(stats.keypoints)
    names = tuple(dict.fromkeys(name for each in lists for name in each))
    places = {name.lower(): place for place, name in enumerate(names)}
    mirrored = [places.get(_other_side(name.lower()), place) for place, name in enumerate(names)]
    for each in declared:
        if sorted(each.mirrored) == list(range(len(names))):
            mirrored = list(each.mirrored)
    return Keypoints(shape=(None, len(names), 3), names=names, mirrored=tuple(mirrored))


def _other_side(name: str) -> str:
    return re.sub(r"left|right|(?<![a-z])[lr](?![a-z])", lambda match: _SIDES[match[0]], name)
