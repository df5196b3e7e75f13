"""What all annotations together show, and the schema that follows from it."""

import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import msgspec

from recordmill.errors import DataError
from recordmill.features.class_ids import (
    announce_new,
    ask_about_spellings,
    number_classes,
    respelled,
    sort_classes,
)
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.reporting.stats import Stats
from recordmill.schemas.annotation_features import Boxes, InstanceMasks, Keypoints, ObjectFlag
from recordmill.schemas.features import ClassLabel, Feature
from recordmill.schemas.images import Images
from recordmill.schemas.schema import Schema
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations import mask_runs, voc, yolo
from recordmill.sources.annotations.model import (
    Declared,
    is_dropped,
)
from recordmill.sources.annotations.targets import Targets
from recordmill.sources.corrections import Corrections
from recordmill.text import some

_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}
_MOST_POSES = 0.9


class Place(NamedTuple):
    """Where an image is, and the splits that its folder, a list and its annotation's path name."""

    folder: str
    own: str | None
    listed: str | None
    of_file: str | None

    @classmethod
    def of(cls, image: SourceFile, targets: Targets) -> "Place":
        """Return that of an image."""
        found = targets.annotation or targets.mask
        of_file = found.origin.split if found else None
        return cls(image.key.rpartition("/")[0], image.split, targets.listed_in, of_file)


class AnnotationStats(Stats):
    """Of any number of images."""

    formats: set[str] = set()
    classes: set[str] = set()
    keypoints: set[str] = set()
    flags: set[str] = set()
    declared: dict[str, Declared] = {}
    voc_corners: Counter[str] = msgspec.field(default_factory=Counter)
    yolo_polygons: Counter[tuple[int, bool]] = msgspec.field(default_factory=Counter)
    """By how many numbers they have, and by whether they may be poses."""
    annotated: set[Place] = set()
    with_mask: set[Place] = set()
    listed: set[str] = set()
    yaml_splits: set[str] = set()
    """Those other than train to which data.yaml gives a list or a folder."""
    split_folders: dict[str, str] = {}

    def add(self, image: SourceFile, targets: Targets) -> None:
        """Take in one image."""
        self.listed.update(filter(None, [targets.listed_in]))
        if mask := targets.mask:
            self.with_mask.add(Place.of(image, targets))
            self.formats.update([mask_runs.NAME] if mask.runs is not None else [])
        if not ((found := targets.annotation) and found.format):
            return
        self.formats.add(found.format)
        self.annotated.add(Place.of(image, targets))
        if found.format == voc.NAME:
            voc.count_corners(found, self.voc_corners)
        if found.format == yolo.NAME:
            polygons = (it for each in found.objects if not each.repair for it in each.polygons)
            self.yolo_polygons.update((len(it), yolo.may_be_pose(it)) for it in polygons)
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
    yield from _check_polygons(stats.yolo_polygons, source)
    if stats.formats == {yolo.NAME} and listed == list(map(str, range(len(listed)))):
        yield Guess(
            {}, "Found no names in a data.yaml or classes.txt, so YOLO's ids are the names."
        )
        listed = listed or list(map(str, range(max(map(int, stats.classes), default=-1) + 1)))
    elif stats.formats == {yolo.NAME}:
        yield Guess({}, f"Took the class names from {some(each.file for each in declared)}.")
        if list(previous) == list(map(str, range(min(len(previous), len(listed))))):
            # Ids that had no names get them.
            previous = list(dict.fromkeys(listed))[: len(previous)]
    asked = corrections.in_place([str(name) for name in source.classes or ()])
    yield from corrections.matched([*listed, *stats.classes, *previous])
    found = corrections.changed(stats.classes)
    previous = yield from corrections.kept_ids(previous, [*found, *corrections.changed(listed)])
    previous = respelled(previous, [*found, *asked])
    asked = asked or list(
        dict.fromkeys([*previous, *corrections.changed(listed), *sort_classes(found)])
    )
    classes = number_classes(found, asked, previous)
    yield from ask_about_spellings(found, source)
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


def _check_polygons(counts: Counter[tuple[int, bool]], source: Images) -> Iterator[Finding]:
    """Poses without visibilities are written as polygons are, but all have one length."""
    if not counts or source.instance_masks:
        return
    (length, *others), is_open = {length for length, _ in counts}, not source.yolo_rows
    if is_open and not others and counts[length, True] >= _MOST_POSES * counts.total():
        yield Question(
            f"YOLO's rows of {length + 1} numbers may be polygons, or boxes with keypoints, and no "
            "data.yaml has a kpt_shape. Pass --yolo-rows polygons or --yolo-rows poses."
        )
    yield Guess(
        {}, "Stored the boxes around YOLO's polygons (--instance-masks keeps the outlines)."
    )


def _keypoints(stats: AnnotationStats, declared: list[Declared], before: Schema) -> Keypoints:
    if not stats.keypoints:
        raise DataError(
            "--keypoints: found none. They are read from COCO, from LabelMe's points, and from "
            "YOLO if data.yaml has a kpt_shape or with --yolo-rows poses."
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
