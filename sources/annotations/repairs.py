"""Why an annotation is mended or dropped, and the account that a version keeps of those."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from recordmill.reporting.findings import (
    ANNOTATIONS_MENDED,
    CountedWarning,
    Finding,
    Increment,
)
from recordmill.store.layout import ANNOTATIONS
from recordmill.store.parts import stage_part
from recordmill.text import natural_order


class Repair(enum.Enum):
    """The value is the `cause` in annotations.jsonl."""

    OUTSIDE = "outside"
    CORNERS = "corners"
    ROTATED_BOX = "rotated_box"
    RESCALED = "rescaled"
    TURNED = "turned"
    CUT = "cut"
    KEYPOINT_OUTSIDE = "keypoint_outside"
    BLURRED = "blurred"
    UNKNOWN_VALUES = "unknown_values"
    NO_AREA = "no_area"
    WHOLLY_OUTSIDE = "wholly_outside"
    CROPPED_AWAY = "cropped_away"
    NO_CLASS = "no_class"
    DROPPED_CLASS = "dropped_class"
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
    Repair.TURNED: "the file is for the photo before its EXIF rotation, so it is turned too",
    Repair.CUT: "the crop cuts the object, which is clipped",
    Repair.KEYPOINT_OUTSIDE: "a keypoint is outside the stored image, and is marked as absent",
    Repair.BLURRED: "the black and white mask has gray edges, which go to the nearer of the two",
    Repair.UNKNOWN_VALUES: "the mask has values that its list of classes lacks, which are ignored",
}
_DROPS = {
    Repair.NO_AREA: "the object has no area",
    Repair.WHOLLY_OUTSIDE: "the box is wholly outside its image",
    Repair.CROPPED_AWAY: "the crop removes the object",
    Repair.NO_CLASS: "the shape is labelled __ignore__ or _background_",
    Repair.DROPPED_CLASS: "--drop-class leaves its class out",
    Repair.NO_IMAGE: "the image was not found",
    Repair.NO_SPLIT: "the image is in no split's list",
}
_REASONS = _MENDS | _DROPS


class Repaired(NamedTuple):
    """One object or mask, and what was wrong with it."""

    file: str
    where: str
    name: str
    repairs: Sequence[Repair]
    box: Sequence[float] = ()
    """Where in the stored image an object is or, if it was dropped, would be."""


def account_for(repaired: Mapping[str, Sequence[Repaired]], scratch: str) -> Iterator[Finding]:
    """Yield some images' lines of annotations.jsonl, their warnings, and how many were mended."""
    lines, keys = [], sorted(filter(repaired.get, repaired), key=natural_order)
    for key in keys:
        for file, where, name, repairs, box in repaired[key]:
            for repair in repairs:
                outcome, reason = "dropped" if repair.drops else "mended", _REASONS[repair]
                line = {"key": key, "file": file, "where": where, "class": name, "outcome": outcome}
                line |= {"cause": repair.value, "reason": reason}
                lines.append(msgspec.json.encode({**line, "box": box} if box else line))
                done = "dropped" if repair.drops else "repaired"
                yield CountedWarning(
                    f"Annotations {done} because {reason}", f"{file} {where}".strip()
                )
    if keys:
        order = f"{natural_order(keys[0])}\0{repaired[keys[0]][0].file}"
        yield stage_part(ANNOTATIONS, order, b"\n".join([*lines, b""]), scratch)
        yield Increment(
            ANNOTATIONS_MENDED, sum(not it.repairs[0].drops for key in keys for it in repaired[key])
        )
