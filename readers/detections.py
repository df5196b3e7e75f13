"""A detector's outputs as boxes by key, and as the results that COCO's evaluation takes."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from recordmill.errors import UsageError
from recordmill.formats.images.outlines import encode_rle
from recordmill.readers.box_formats import from_stored, in_pixels, to_stored
from recordmill.readers.predictions import as_array
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.read_options import BoxFormat, View
from recordmill.storage.files import absolute, write_file

_EXPECTED = (
    "expected torchvision's list of dicts with boxes, labels and scores, or Keras's dict of "
    "boxes, labels and confidence"
)


class Found(NamedTuple):
    """The objects that a model found in one image."""

    boxes: Any
    ids: Any
    scores: Any
    box_format: BoxFormat
    masks: list[Any]


class Detections(Mapping[str, list[dict[str, Any]]]):
    """Maps each example's key to the objects that a detector found, in the split's order.

    Each is a dict of its class's name as `label`, its `score`, and its `box` as left, top, right
    and bottom, in the pixels of the stored image.
    """

    def __init__(
        self, found: Mapping[str, Found], image_ids: Sequence[int], classes: list[ClassName]
    ) -> None:
        self._found, self._image_ids, self.classes = found, image_ids, classes

    def __getitem__(self, key: str) -> list[dict[str, Any]]:
        objects = zip(*(it.tolist() for it in self._found[key][:3]), strict=True)
        return [{"label": self.classes[id_], "score": it, "box": box} for box, id_, it in objects]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def to_coco(self, path: str | os.PathLike[str]) -> None:
        """Write COCO results, with the ids that `export --to coco` gives to images and classes."""
        results = []
        for image_id, found in zip(self._image_ids, self._found.values(), strict=True):
            boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
            rows = zip(boxes.tolist(), found.ids.tolist(), found.scores.tolist(), strict=True)
            for number, (box, id_, score) in enumerate(rows):
                mask = {"segmentation": found.masks[number]} if found.masks else {}
                results.append(
                    {
                        "image_id": image_id,
                        "category_id": id_ + 1,
                        "bbox": box,
                        "score": score,
                        **mask,
                    }
                )
        write_file(absolute(path), msgspec.json.encode(results))


def found_in(outputs: Iterable[Any], box_format: BoxFormat | None, classes: int) -> Iterator[Found]:
    """Yield what is in each image of a model's outputs for some batches."""
    View(box_format=box_format)
    for batch in outputs:
        if isinstance(batch, Mapping):
            if box_format is None:
                raise UsageError('Pass the box_format of the model\'s boxes, such as "yxyx".')
            names = [
                it for it in ("boxes", "labels", "classes", "confidence", "scores") if it in batch
            ]
            rows = zip(*(as_array(batch[it]) for it in names), strict=False)
            counts = as_array(batch["num_detections"]) if "num_detections" in batch else None
            for number, row in enumerate(rows):
                end = None if counts is None else int(counts[number])
                yield _found(
                    {it: values[:end] for it, values in zip(names, row, strict=True)},
                    box_format,
                    0,
                    classes,
                )
        elif isinstance(batch, list | tuple) and all(isinstance(it, Mapping) for it in batch):
            yield from (_found(it, box_format or "xyxy", 1, classes) for it in batch)
        else:
            raise UsageError(f"Found outputs of {type(batch).__name__}, {_EXPECTED}.")


def with_corners(found: Found, size: Sequence[Any]) -> Found:
    """Return objects with their boxes as `xyxy`. Only fractions need the image's `size`."""
    sides = np.ones(4) if in_pixels(found.box_format) else np.array([*size[:2]] * 2, float)
    boxes = from_stored(to_stored(found.boxes, found.box_format, sides), "xyxy", sides)
    return found._replace(boxes=boxes, box_format="xyxy")


def _found(image: Mapping[str, Any], box_format: BoxFormat, first: int, classes: int) -> Found:
    """`first` is the number that the model gives to the first class."""
    given = (
        image.get("boxes"),
        image.get("labels", image.get("classes")),
        image.get("scores", image.get("confidence")),
    )
    boxes, ids, scores = map(as_array, given)
    if ids.ndim != 1 or scores.shape != ids.shape or boxes.size != 4 * ids.size:
        raise UsageError(f"Found outputs with {', '.join(map(str, image))}, {_EXPECTED}.")
    is_object = ids != -1  # That pads a batch.
    boxes, ids = boxes.reshape(-1, 4)[is_object].astype(float), ids[is_object].astype(np.int64)
    for wrong in ids[(ids < first) | (ids >= first + classes)]:
        raise UsageError(f"Found the label {wrong}, expected {first} to {first + classes - 1}.")
    if not (np.isfinite(boxes).all() and np.isfinite(scores := scores[is_object]).all()):
        raise UsageError("The outputs have NaN or infinite values.")
    masks = as_array(image["masks"])[is_object] if "masks" in image else ()
    rles = [encode_rle((it.reshape(it.shape[-2:]) > 0.5).astype(np.uint8)) for it in masks]
    return Found(boxes, ids - first, scores.astype(float), box_format, rles)
