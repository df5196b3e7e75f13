"""Images with boxes, masks or keypoints as a source."""

import functools
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import BadInputError, DataError
from recordmill.features.class_ids import announce_new
from recordmill.formats.lists import values_of, with_columns
from recordmill.reporting.findings import (
    ANNOTATIONS_READ,
    ANNOTATIONS_WRITTEN,
    IGNORED,
    CountedWarning,
    Finding,
    Guess,
    Increment,
    Part,
    Question,
)
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.annotation_features import Boxes, ClassMask
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Schema
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations import coco, mask_runs, voc, yolo
from recordmill.sources.annotations.finding import Finder, Page, read_page
from recordmill.sources.annotations.loading import Annotator, StoredTargets, findings_of_annotations
from recordmill.sources.annotations.mask_classes import MaskRule, MaskValues, plan_masks
from recordmill.sources.annotations.model import Object, has_outline, is_dropped
from recordmill.sources.annotations.model_garden import detection_columns, with_detection_features
from recordmill.sources.annotations.repairs import Repair, account_for
from recordmill.sources.annotations.splits import SplitRule, plan_splits
from recordmill.sources.annotations.stats import AnnotationStats, Place, object_features
from recordmill.sources.annotations.targets import (
    FOUND_TYPES,
    Targets,
    collect_targets,
    decode_targets,
    dropped,
)
from recordmill.sources.files.decoding import FileExample, renamed
from recordmill.sources.files.join import Joined
from recordmill.sources.files.labelled import LabelPlan
from recordmill.sources.files.reader import Values
from recordmill.sources.files.table import FileTable, columns_from, encode_labels, files_in
from recordmill.sources.globs import Accept
from recordmill.sources.grouping import KV
from recordmill.sources.images import dicom
from recordmill.sources.images.reader import ImageReader
from recordmill.store.builds import SourcePlan
from recordmill.store.layout import LABEL_MAP
from recordmill.store.other_tools.label_map import label_map
from recordmill.text import counted, printable

_NO_OBJECTS = "Images that were kept as having no objects"
_LACKING = "it has no {} (--only-listed ignores such images, and --keep-unlisted keeps them)"
_NO_OUTLINE = "it has a box but no outline, which --instance-masks needs"
_UNLISTED = "Images in no split's list, which were left out (--no-split-by-name ignores the lists)"


class AnnotationPlan(NamedTuple):
    """How to complete each image's targets."""

    splits: SplitRule
    annotated: set[str | None]
    """The predefined splits, and None for the rest, in which any image is annotated."""
    formats: set[str]
    voc_origin: int
    masks: MaskRule | None


class _Labelled(NamedTuple):
    row: int
    split: str | None
    label: tuple[str, ...] | None = None
    annotation: bytes | None = None
    annotation_digest: bytes | None = None


class AnnotatedReader(ImageReader):
    """Annotations are read before the split, which needs their classes, and placed last.

    An image's label is the names of its classes.
    """

    annotation_types = FOUND_TYPES

    def accepts(self, paths: list[str]) -> Accept:
        return lambda path: self._finder.accepts_photo(path)  # Only once all is unpacked.

    def find_files(self) -> Iterator[KV | Finding]:
        for found in self._finder.find():
            if isinstance(found, Finding):
                yield found
            else:  # Only the next pass can hand on stats.
                yield (f"page {found.number}" if isinstance(found, Page) else "stats", found)
        if not self._finder.has_only_records:
            yield from super().find_files()

    def read_parts(self, parts: list[Any]) -> Iterator[Any]:
        if isinstance(parts[0], Page):
            return read_page(parts[0], self.source, self.context.scratch)
        return iter(parts) if isinstance(parts[0], Stats) else super().read_parts(parts)

    def with_annotations(
        self, files: FileTable, joined: Joined
    ) -> Generator[Stats | Counter[Any] | Finding, None, FileTable]:
        by_key = yield from collect_targets(joined, self.context.scratch)
        stats, values, packed = AnnotationStats(), MaskValues(), []
        for image in files_in(files):
            stats.add(image, targets := by_key[image.key])
            if targets.mask:
                values.update(MaskValues.of(targets.mask.survey))
            packed.append(msgspec.msgpack.encode(targets))
        yield from (stats, values, Counter(annotation_bytes=sum(map(len, packed))))
        return with_columns(files, annotation=pa.array(packed, pa.binary()))

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        context, source, found = self.context, self.source, stats[AnnotationStats]
        before = context.version.schema.as_read if context.previous else Schema(features={})
        base = yield from super().plan(stats)
        self._check_found(found, base.file_count)
        features: dict[str, Feature] = {}
        if source.annotations:
            yield Guess({}, f"Read the annotations as {' and '.join(sorted(found.formats))}.")
            previous = (
                context.previous_classes if before.name_of(Boxes) or not before.annotations else ()
            )
            features = yield from object_features(found, source, before, previous, self.corrections)
        masks = None
        if source.masks:
            earlier = before.find(ClassMask)
            masks = yield from plan_masks(stats[MaskValues], earlier, source.preprocessing)
            masks = masks.changed(self.corrections.changes, has_boxes=bool(source.annotations))
            yield from self.corrections.matched(masks.feature.classes)
            yield from announce_new(masks.feature.classes, len(earlier.classes) if earlier else 0)
            features["mask"] = masks.feature
        splits = yield from plan_splits(found, context)
        if splits == SplitRule() and not source.only_listed:
            yield from self.check_folders(stats, source)
        plan = AnnotationPlan(
            splits,
            set(map(splits.choose, found.annotated | found.with_mask)),
            found.formats,
            (yield from self._voc_origin(found)),
            masks,
        )
        return base._replace(
            schema=replace(base.schema, features=base.schema.features | features),
            details=base.details._replace(annotations=plan),
            annotation_bytes=stats[Counter]["annotation_bytes"],
        )

    def with_labels(self, files: FileTable, plan: LabelPlan) -> Generator[Finding, None, FileTable]:
        own: AnnotationPlan = plan.annotations
        files = yield from self._without_excluded(files)
        kept, unlisted = list[_Labelled](), {}
        for row, (image, packed) in enumerate(
            zip(files_in(files), values_of(files["annotation"]), strict=True)
        ):
            targets = decode_targets(packed)
            image = replace(image, split=own.splits.choose(Place.of(image, targets)))
            is_annotated = targets.annotation or targets.mask or image.split in own.annotated
            if not image.split and "train" in own.splits.listed:
                unlisted[image.key] = dropped(targets.annotation, Repair.NO_SPLIT) + dropped(
                    targets.mask, Repair.NO_SPLIT
                )
                yield from (CountedWarning(it, printable(image.key)) for it in (IGNORED, _UNLISTED))
            elif image.held_out and not is_annotated:
                kept.append(_Labelled(row, image.split))
            elif (label := (yield from self._complete(image, targets, own))) is not None:
                packed = msgspec.msgpack.encode(targets)
                kept.append(_Labelled(row, image.split, label, packed, targets.digest()))
        yield from account_for(unlisted, self.context.scratch)
        types = {"split": pa.string(), "annotation": pa.binary(), "annotation_digest": pa.binary()}
        files = with_columns(
            files.take(pa.array([it.row for it in kept], pa.int64())),
            label=encode_labels(it.label for it in kept),
            **columns_from(kept, types),
        )
        return (yield from dicom.with_headers(files, self.context))[0]

    def targets(
        self, draft: Schema, stats: Merged
    ) -> Generator[Finding, None, tuple[str | None, dict[str, Feature]]]:
        optional = ("type", "NoneType") in stats[Counter]
        targets = {
            n: replace(f, optional=optional)
            for n, f in draft.features.items()
            if n != "image" and n not in draft.cells
        }
        if self._adds_detection_features:
            yield Part(LABEL_MAP, "", label_map(targets["labels"].class_names or ()))
        return "labels" if self.source.annotations else "mask", targets

    def as_stored(self, schema: Schema) -> Schema:
        return super().as_stored(
            with_detection_features(schema) if self._adds_detection_features else schema
        )

    def values(
        self, examples: list[FileExample], files: FileTable
    ) -> Generator[Finding, None, Values]:
        if self.context.dry_run:
            columns, _ = yield from super().values(examples, files)
            return columns | self._planned_label(examples), examples
        rows, targets, recipe = [], [], self.context.recipe
        for row, example in enumerate(examples):
            try:
                # A record whose fold changes is written again.
                stored = self._annotate(
                    example, draws=bool(self.context.folds) or not example.is_stored
                )
            except BadInputError as error:
                yield Reject.of(example.input, str(error), classes=example.classes)
                continue
            if stored and example.facts:
                example.facts = replace(
                    example.facts, mask_ids=stored.mask_ids, mask_boxes=stored.mask_boxes
                )
            rows.append(row)
            targets.append(stored)
        valid = [examples[row] for row in rows]
        columns, _ = yield from super().values(valid, files.take(pa.array(rows, pa.int64())))
        if self._adds_detection_features:
            added = detection_columns(self.context.schema, [it.input.key for it in valid], targets)
            columns |= renamed(added, recipe.rename)
        return columns | self._annotator.columns(targets), valid

    def review_examples(
        self, examples: list[FileExample], splits: list[str]
    ) -> Iterator[Counter[Any] | Finding]:
        if self.context.dry_run:
            found = [decode_targets(it.annotation) for it in examples if it.annotation]
            yield Increment(
                ANNOTATIONS_WRITTEN, sum(len(_names(it)) + bool(it.mask) for it in found)
            )
        else:
            targets = [self._annotate(it, draws=False) for it in examples]
            yield from findings_of_annotations(
                [it.input.key for it in examples], targets, self.context.scratch
            )

    def _annotate(self, example: FileExample, draws: bool) -> StoredTargets | None:
        if not (example.annotation and example.facts):
            return None
        return self._annotator.annotate(example.facts, decode_targets(example.annotation), draws)

    def _planned_label(self, examples: list[FileExample]) -> dict[str, pa.Array]:
        """Return the label as a dry run counts it, which has not placed any object."""
        label = str(self.context.schema.label)
        if self.source.annotations:
            names = [it.annotation and _names(decode_targets(it.annotation)) for it in examples]
            return {label: pa.array(names, pa.list_(pa.string()))}
        ids = {name: id_ for id_, name in enumerate(self.context.schema.classes)}
        found = pa.array(
            [it.annotation and [ids[n] for n in it.classes] for it in examples],
            pa.list_(pa.int64()),
        )
        return {label: found, f"{label}/ids": found}

    @property
    def _adds_detection_features(self) -> bool:
        return bool(self.context.recipe.feature_names and self.source.annotations)

    @functools.cached_property
    def _finder(self) -> Finder:
        return Finder(self.context, self.source)

    @functools.cached_property
    def _annotator(self) -> Annotator:
        return Annotator(self.context.schema, self.source.preprocessing)

    def _check_found(self, found: AnnotationStats, images: int) -> None:
        source = self.source
        for flag, path, paired, rule in (
            (
                "annotations",
                ", ".join(source.annotation_sources),
                found.annotated,
                "in COCO, Pascal VOC, YOLO, LabelMe, or a CSV with xmin, ymin, xmax and ymax",
            ),
            (
                "masks",
                source.masks,
                found.with_mask,
                "named like their images, with or without _mask at the end, or in a CSV with "
                "ImageId and EncodedPixels",
            ),
        ):
            if path and not paired:
                raise DataError(
                    f"Found no {flag} in {printable(path)} for any of the "
                    f"{counted(images, 'image')} in {printable(source.path)}. "
                    f"Expected them {rule}. Check --{flag}, or pass --labels none."
                )

    def _without_excluded(self, files: FileTable) -> Generator[Finding, None, FileTable]:
        for row in self.corrections.rows.values():
            if not row.exclude:
                raise DataError(
                    f"{self.corrections.where}: {printable(row.key)} is given a label, but boxes "
                    "and masks are its labels. Edit its annotation, or exclude it."
                )
        return (yield from self.corrected(files))

    def _change_classes(self, key: str, objects: Iterable[Object]) -> None:
        for each in (it for it in objects if not is_dropped(it)):
            if (name := self.corrections.class_of(key, each.name)) is None:
                each.repair = Repair.DROPPED_CLASS
            else:
                each.name = name

    def _voc_origin(self, found: AnnotationStats) -> Generator[Finding, None, int]:
        if self.source.voc_origin is not None or voc.NAME not in found.formats:
            return self.source.voc_origin or 0
        origin = voc.origin_of(found.voc_corners)
        yield Guess(
            {"voc_origin": origin},
            f"Counted Pascal VOC's pixels from {origin} (see --voc-origin).",
        )
        return origin

    def _complete(
        self, image: SourceFile, targets: Targets, plan: AnnotationPlan
    ) -> Generator[Finding, None, tuple[str, ...] | None]:
        """Apply the plan to an image's targets. Return its classes, or None if it is left out."""
        source, found, mask, key = (
            self.source,
            targets.annotation,
            targets.mask,
            printable(image.key),
        )
        if not (found if source.annotations else mask):
            if source.only_listed:
                yield CountedWarning(IGNORED, key)
                return None
            if not (yield from self._keeps_unlisted(key, plan.formats)):
                yield Reject.of(
                    image, _LACKING.format("annotation" if source.annotations else "mask")
                )
                return None
        if source.masks and source.keep_unlisted and not mask:
            mask = targets.mask = mask_runs.blank(image.key)
            yield Increment(ANNOTATIONS_READ)
        if fault := self._fault(targets):
            yield Reject.of(image, fault)
            return None
        if source.annotations and not (found and found.objects):
            yield CountedWarning(_NO_OBJECTS, key)
        targets.drawn_on = source.drawn_on
        if found and found.format == voc.NAME and plan.voc_origin:
            voc.count_from_one(found)
        if found and self.corrections.changes:
            self._change_classes(image.key, found.objects)
        names = set(_names(targets))
        if mask and plan.masks:
            mask.ids, classes = plan.masks.ids_of(mask.survey), plan.masks.feature.classes
            if not source.annotations:
                names = {classes[id_] for id_ in mask.ids if id_ is not None and id_ < len(classes)}
        return tuple(sorted(names))

    def _keeps_unlisted(self, key: str, formats: set[str]) -> Generator[Finding, None, bool]:
        """Whether an image that nothing annotates shows only background.

        That is YOLO's rule, while COCO lists such images. In the other formats it may be either.
        """
        if self.source.keep_unlisted or formats == {yolo.NAME}:
            return True
        if formats - {coco.NAME}:
            yield Question(
                f"Some images, such as {key}, have no annotation. Pass --keep-unlisted if they "
                "show only background, or --only-listed to leave them out as not yet annotated.",
                "unlisted",
            )
        return False

    def _fault(self, targets: Targets) -> str:
        """Return why an image's annotation or mask cannot be stored, if it cannot."""
        found, mask = targets.annotation, targets.mask
        if found and found.fault:
            return found.fault
        for each in found.objects if found and self.source.instance_masks else ():
            if found and not (is_dropped(each) or has_outline(each)):
                return f"{found.origin.key}, {each.where}: {_NO_OUTLINE}"
        if self.source.masks:
            return mask.survey.fault if mask else "it has no mask"
        return ""


def _names(targets: Targets) -> list[str]:
    """Return the class of each object that is kept."""
    objects = targets.annotation.objects if targets.annotation else ()
    return [each.name for each in objects if not is_dropped(each)]
