"""The settings that say where the boxes, masks and keypoints of images are."""

import dataclasses
from typing import Literal

from recordmill.errors import UsageError
from recordmill.schemas.flags import BOXES, LABELS, flag, switch
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.settings import Location

ANNOTATION_PATHS = ("annotations", "masks", "mask_classes")
OF_BOX_TABLES = ("header", "names", "delimiter", "skip_rows", "decimal", "text_encoding")
_OTHER_LABELS = ("label_pattern", "task", "captions", "split_tables")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnnotatedFiles(LabelledFiles):
    """`annotations` and `masks` may be the source's own path. See docs/reference/boxes.md."""

    annotations: Location | None = flag(
        BOXES,
        "FILE|FOLDER",
        "Where the boxes are: COCO JSON, Pascal VOC XML, YOLO text, LabelMe JSON or CSV. By "
        "default they are looked for in the source.",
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

    @property
    def is_annotated(self) -> bool:
        """Whether it says where annotations or masks are."""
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
    def annotation_paths(self) -> dict[str, str]:
        """The paths that are given, by the name of their setting."""
        return {name: str(path) for name in ANNOTATION_PATHS if (path := getattr(self, name))}

    @property
    def other_paths(self) -> list[str]:
        paths = self.annotation_paths.values()
        return [*self.tables, *(path for path in paths if path != self.path)]

    def _takes(self, setting: str) -> bool:
        if setting in ("only_listed", *OF_BOX_TABLES):
            return self.may_be_annotated
        return bool(self.annotations) and setting in ("file_column", "label_column")

    def _check_labels(self) -> None:
        super()._check_labels()
        if self.needs_annotations and not self.may_be_annotated:
            raise UsageError(
                "Boxes and masks are the labels of their images. Drop --labels, --label-pattern, "
                "--task, --captions and --split-table."
            )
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
