"""The settings that say where the boxes, masks and keypoints of images are."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

from recordmill.errors import UsageError
from recordmill.schemas.flags import BOXES, LABELS, flag, switch
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.settings import Location

ANNOTATION_PATHS = ("annotations", "masks", "mask_classes")
_OF_BOX_TABLES = ("header", "names", "delimiter", "skip_rows", "decimal", "text_encoding")
_OTHER_LABELS = ("label_pattern", "task", "captions", "split_tables")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnnotatedFiles(LabelledFiles):
    """`annotations` and `masks` may be the source's own path. See docs/reference/boxes.md."""

    annotations: Location | Sequence[Location] | None = flag(
        BOXES,
        "FILE|FOLDER",
        "Where the boxes are: COCO JSON, Pascal VOC XML, YOLO text, LabelMe JSON or CSV. May be "
        "repeated. By default they are looked for in the source.",
    )
    instance_masks: bool | None = switch(BOXES, "Also store a mask for each object.")
    keypoints: bool | None = switch(BOXES, "Also store each object's keypoints.")
    voc_origin: Literal[0, 1] | None = flag(
        BOXES, "0|1", "Whether Pascal VOC files count pixels from 0 or from 1. Guessed by default."
    )
    yolo_rows: Literal["polygons", "poses"] | None = flag(
        BOXES,
        "NAME",
        "What YOLO's long rows are, if data.yaml has no kpt_shape. Guessed by default.",
    )
    drawn_on: Literal["upright", "stored"] | None = flag(
        BOXES,
        "NAME",
        "Whether a photo with an EXIF rotation was annotated upright, or as its pixels are stored. "
        "Guessed by default.",
    )
    keep_unlisted: bool | None = switch(
        BOXES, "Keep the images that have no annotation or mask, as showing only background."
    )
    masks: Location | None = flag(
        BOXES,
        "FOLDER|FILE",
        "Where the segmentation masks are: images named like their photos, or a CSV of runs.",
    )
    mask_classes: Location | None = flag(
        BOXES,
        "FILE",
        "A list of the masks' classes: each name with its color or value, or the names in the "
        "order of their ids.",
    )
    only_listed: bool | None = switch(
        LABELS, "Ignore the images that have no annotation, no mask, or no row in the label file."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.annotations, tuple):
            self._check_names("annotations", may_be_empty=False)
            if len(self.annotations) == 1:
                self._set("annotations", self.annotations[0])

    @property
    def is_annotated(self) -> bool:
        return bool(self.annotations or self.masks)

    @property
    def needs_annotations(self) -> bool:
        """Whether any setting makes sense only with annotations or masks."""
        return bool(self.is_annotated or self.instance_masks or self.keypoints or self.mask_classes)

    @property
    def may_be_annotated(self) -> bool:
        """Whether no setting says that its labels are of another kind."""
        return self.labels == "auto" and not any(getattr(self, name) for name in _OTHER_LABELS)

    @property
    def annotation_sources(self) -> list[str]:
        """Each path of `annotations`."""
        given = self.annotations
        return [str(it) for it in (given if isinstance(given, tuple) else [given]) if it]

    @property
    def annotation_paths(self) -> list[str]:
        """Those, and the paths of any masks and their classes."""
        return [
            *self.annotation_sources,
            *(str(it) for it in (self.masks, self.mask_classes) if it),
        ]

    @property
    def other_paths(self) -> list[str]:
        return [*self.tables, *(path for path in self.annotation_paths if path != self.path)]

    @property
    def box_table_settings(self) -> dict[str, Any]:
        """How to read a CSV of boxes. If there is a label file, these settings are for that."""
        names = () if self.label_file else ("file_column", *_OF_BOX_TABLES)
        return {name: getattr(self, name) for name in names}

    def _takes(self, setting: str) -> bool:
        if setting in ("only_listed", *_OF_BOX_TABLES):
            return self.may_be_annotated
        return bool(self.annotations) and setting in ("file_column", "label_column")

    def _check_labels(self) -> None:
        super()._check_labels()
        has_table = self.label_file and self.is_annotated
        of_others = [getattr(self, name) for name in (*_OTHER_LABELS, "label_separator")]
        if self.needs_annotations and (any(of_others) or not (has_table or self.labels == "auto")):
            raise UsageError(
                "Boxes and masks are the labels of their images. Drop --label-pattern, --task, "
                "--label-separator, --captions and --split-table, and use --labels only for a "
                "table beside --annotations or --masks."
            )
        if has_table and self.label_column and not self.annotations:
            raise UsageError("Masks are the labels of their images. Drop --label-column.")
        if self.keep_unlisted and self.only_listed:
            raise UsageError("--keep-unlisted contradicts --only-listed. Give only one.")
        if (self.instance_masks or self.keypoints) and self.masks and not self.annotations:
            raise UsageError("--instance-masks and --keypoints need --annotations.")
        if self.mask_classes and self.annotations and not self.masks:
            raise UsageError(
                "--mask-classes needs --masks. To name the classes of boxes, use --classes."
            )
        if self.classes and self.mask_classes and not self.annotations:
            raise UsageError("--classes and --mask-classes each name the classes. Give only one.")
