"""The flags that say how to label and annotate a folder of images or recordings."""

import dataclasses
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from recordmill.cli.flags import (
    BOXES,
    LABELS,
    SOUND,
    SPLITS,
    PathText,
    Repeated,
    choice,
    flag,
    read_pairs,
)
from recordmill.cli.media_flags import ImageFileFlags, SoundFlags
from recordmill.cli.table_flags import CellFlags


@dataclasses.dataclass(kw_only=True)
class LabelFlags(CellFlags):
    task: Annotated[Literal["classify", "regress", "none"] | None, flag(LABELS)] = None  # type: ignore[assignment]
    (
        "Whether a label that is a number is a class, or a value to regress on. With none there "
        "is no label, as for captions."
    )
    labels: Annotated[PathText | None, flag(LABELS, "RULE|FILE")] = None
    (
        "Where the labels are: folder, filename, none, or a label file such as train.csv. Guessed"
        " by default (auto)."
    )
    label_pattern: Annotated[str | None, flag(LABELS, "REGEX")] = None
    """Take the label from each file's name or path: it is the first group of this pattern."""
    file_column: Annotated[str | None, flag(LABELS, "NAME")] = None
    """The label file's column that names the files."""
    label_column: Annotated[str | None, flag(LABELS, "NAME,...")] = None
    (
        "The label file's column that has the labels. Name several if each class has a column of "
        "0 and 1."
    )
    label_separator: Annotated[str | None, flag(LABELS, "TEXT")] = None
    """What separates several classes in one cell, or none."""
    only_listed: Annotated[bool, flag(LABELS)] = False
    """Ignore the files that the label file has no row for, instead of rejecting them."""
    captions: Annotated[bool, flag(LABELS)] = False
    """Store a caption with each file, from the .txt file of the same name."""
    split_table: Annotated[Repeated, flag(SPLITS, "NAME=FILE")] = ()
    """Make a split of the files that another table lists, as in test=test.csv. May be repeated."""

    def given(self) -> dict[str, Any]:
        settings = super().given()
        if settings.pop("split_table", ()):
            settings["split_tables"] = read_pairs("--split-table", "NAME=FILE", self.split_table)
        return settings


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class ImageFlags(ImageFileFlags, LabelFlags):
    annotations: Annotated[PathText | None, flag(BOXES, "FILE|FOLDER")] = None
    (
        "Where the boxes are: COCO JSON, Pascal VOC XML, YOLO text, LabelMe JSON or CSV. By "
        "default they are looked for in the source."
    )
    instance_masks: Annotated[bool, flag(BOXES)] = False
    """Also store a mask for each object."""
    keypoints: Annotated[bool, flag(BOXES)] = False
    """Also store each object's keypoints."""
    voc_origin: Annotated[int | None, flag(BOXES, "0|1")] = None
    """Whether Pascal VOC files count pixels from 0 or from 1. Guessed by default."""
    yolo_rows: Annotated[str | None, choice(BOXES, "polygons", "poses")] = None
    """What YOLO's long rows are, if data.yaml has no kpt_shape. Guessed by default."""
    drawn_on: Annotated[str | None, choice(BOXES, "upright", "stored")] = None
    (
        "Whether a photo with an EXIF rotation was annotated upright, or as its pixels are "
        "stored. Guessed by default."
    )
    keep_unlisted: Annotated[bool, flag(BOXES)] = False
    """Keep the images that have no annotation or mask, as showing only background."""
    masks: Annotated[PathText | None, flag(BOXES, "FOLDER|FILE")] = None
    """Where the segmentation masks are: images named like their photos, or a CSV of runs."""
    mask_classes: Annotated[PathText | None, flag(BOXES, "FILE")] = None
    (
        "A list of the masks' classes: each name with its color or value, or the names in the "
        "order of their ids."
    )
    only_listed: Annotated[bool, flag(LABELS)] = False
    """Ignore the images that have no annotation, no mask, or no row in the label file."""


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class AudioFlags(SoundFlags, LabelFlags):
    channels: Annotated[int | None, flag(SOUND, "N")] = None
    (
        "1 for mono or 2 for stereo. Without it, all recordings must have the same number of "
        "channels."
    )
