"""Why an annotation is mended or dropped, and the account that a version keeps of those."""

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from recordmill.reporting.findings import (
    ANNOTATIONS_MENDED,
    CountedWarning,
    Finding,
    Increment,
    Part,
)
from recordmill.store.layout import ANNOTATIONS
from recordmill.text import natural_order


class Repair(enum.Enum):
    """The value is the `cause` in annotations.jsonl."""

    OUTSIDE = "outside"
    CORNERS = "corners"
    ROTATED_BOX = "rotated_box"
    RESCALED = "rescaled"
    TURNED = "turned"
    CUT = "cut"
    NO_OUTLINE = "no_outline"
    KEYPOINT_OUTSIDE = "keypoint_outside"
    BLURRED = "blurred"
    UNKNOWN_VALUES = "unknown_values"
    NO_AREA = "no_area"
    WHOLLY_OUTSIDE = "wholly_outside"
    CROPPED_AWAY = "cropped_away"
    NO_CLASS = "no_class"
    NO_IMAGE = "no_image"
    NO_SPLIT = "no_split"

    @property
    def drops(self) -> bool:
        """Whether the annotation is left out."""
        return self in _DROPS


_MENDS = {
    Repair.OUTSIDE: "the box reaches outside its image, and is clipped",
    Repair.CORNERS: "the box's corners are in the wrong order",
    Repair.ROTATED_BOX: "the box is rotated, and the upright box around it is stored",
    Repair.RESCALED: "the file is for another size of the image, so it is rescaled",
    Repair.TURNED: "the file fits the photo only before its EXIF rotation, so it is turned too",
    Repair.CUT: "the crop cuts the object, which is clipped",
    Repair.NO_OUTLINE: "the object has a box but no outline, so its mask is empty",
    Repair.KEYPOINT_OUTSIDE: "a keypoint is outside the stored image, and is marked as absent",
    Repair.BLURRED: "the black and white mask has gray edges, which go to the nearer of the two",
    Repair.UNKNOWN_VALUES: "the mask has values that its list of classes lacks, which are ignored",
}
_DROPS = {
    Repair.NO_AREA: "the object has no area",
    Repair.WHOLLY_OUTSIDE: "the box is wholly outside its image",
    Repair.CROPPED_AWAY: "the crop removes the object",
    Repair.NO_CLASS: "the shape is labelled __ignore__ or _background_",
    Repair.NO_IMAGE: "the image was not found",
    Repair.NO_SPLIT: "the image is in no split's list",
}


class Repaired(NamedTuple):
    """One object or mask, and what was wrong with it."""

    file: str
    where: str
    name: str
    repairs: Sequence[Repair]


def account_for(image: str, repaired: Sequence[Repaired]) -> Iterator[Finding]:
    """Yield an image's lines of annotations.jsonl, their warnings, and how many were mended."""
    lines = []
    for file, where, name, repairs in repaired:
        for repair in repairs:
            outcome, reason = (
                ("dropped", _DROPS[repair]) if repair.drops else ("mended", _MENDS[repair])
            )
            line = {"key": image, "file": file, "where": where, "class": name}
            lines.append(line | {"outcome": outcome, "cause": repair.value, "reason": reason})
            yield CountedWarning(
                f"Annotations {outcome} because {reason}", f"{file} {where}".strip()
            )
    if lines:
        data = msgspec.json.Encoder().encode_lines(lines)
        yield Part(
            ANNOTATIONS, f"{natural_order(image)}\0{repaired[0].file} {repaired[0].where}", data
        )
        yield Increment(ANNOTATIONS_MENDED, sum(not each.repairs[0].drops for each in repaired))
