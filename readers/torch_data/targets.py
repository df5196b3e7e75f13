"""An example's annotations as torchvision's models and transforms take them."""

from typing import Any

import numpy as np
import torch

from recordmill.errors import UsageError
from recordmill.readers.box_formats import from_stored
from recordmill.readers.requirements import require
from recordmill.readers.values import annotations_by_kind
from recordmill.readers.views import NUMPY
from recordmill.schemas.annotation_features import Boxes, ClassMask, InstanceMasks, Keypoints
from recordmill.schemas.schema import Schema


def torchvision_target(example: dict[str, Any], schema: Schema, image_id: int) -> Any:
    """Return a dict for detection, or else a mask of (height, width) class ids."""
    found = annotations_by_kind(example, schema)
    mask = found[ClassMask][..., 0].astype(np.int64) if ClassMask in found else None
    if Boxes not in found:
        return torch.from_numpy(mask)
    sides = NUMPY.sides(example[next(iter(schema.images))])
    boxes = from_stored(found[Boxes], "xyxy", sides)
    target = {
        "boxes": boxes,
        "labels": example[str(schema.label)] + 1,  # To torchvision, 0 is the background.
        "area": (boxes[:, 2:] - boxes[:, :2]).prod(axis=1),
        "iscrowd": found.get("crowd", np.zeros(len(boxes))).astype(np.int64),
        "masks": found.get(InstanceMasks),
        "mask": mask,
    }
    if Keypoints in found:
        target["keypoints"] = (found[Keypoints] * np.append(sides[:2], np.float32(1)))[
            ..., [1, 0, 2]
        ]
    tensors = {name: torch.from_numpy(each) for name, each in target.items() if each is not None}
    return {**tensors, "image_id": image_id}


def with_tv_images(images: dict[str, Any]) -> dict[str, Any]:
    """Return images that v2 transforms all change. Of plain tensors they change only the first."""
    require("torchvision", "A transform of several images")
    from torchvision import tv_tensors

    return {name: tv_tensors.Image(image) for name, image in images.items()}


def with_tv_types(target: Any, size: tuple[int, int]) -> Any:
    """Return a target whose parts torchvision's v2 transforms move along with the image."""
    require("torchvision", "A transform of boxes or masks")
    from torchvision import tv_tensors

    if not isinstance(target, dict):
        return tv_tensors.Mask(target)
    if "keypoints" in target:
        raise UsageError(
            "torchvision's transforms would not move keypoints that have a visibility. Pass "
            "no transform, or build without --keypoints."
        )
    masks = {name: tv_tensors.Mask(target[name]) for name in ("masks", "mask") if name in target}
    boxes = tv_tensors.BoundingBoxes(target["boxes"], format="XYXY", canvas_size=size)
    # The transforms would neither scale these, nor drop them along with their boxes.
    kept = {name: each for name, each in target.items() if name not in ("area", "iscrowd")}
    return kept | masks | {"boxes": boxes}
