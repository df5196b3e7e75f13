"""Stored boxes to the formats that Keras names, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.schemas.read_options import BoxFormat

STORED: BoxFormat = "rel_yxyx"

_YMIN, _XMIN, _YMAX, _XMAX = np.eye(4, dtype=np.float32)
_X, _Y, _WIDTH, _HEIGHT = (_XMIN + _XMAX) / 2, (_YMIN + _YMAX) / 2, _XMAX - _XMIN, _YMAX - _YMIN
_COLUMNS = {
    "yxyx": (_YMIN, _XMIN, _YMAX, _XMAX),
    "xyxy": (_XMIN, _YMIN, _XMAX, _YMAX),
    "xywh": (_XMIN, _YMIN, _WIDTH, _HEIGHT),
    "center_xywh": (_X, _Y, _WIDTH, _HEIGHT),
    "center_yxhw": (_Y, _X, _HEIGHT, _WIDTH),
}


def in_pixels(box_format: BoxFormat) -> bool:
    """Whether a format's numbers are pixels, and not fractions of the image."""
    return not box_format.startswith("rel_")


def from_stored(boxes: Any, box_format: BoxFormat, sides: Any) -> Any:
    """Convert an array or tensor of boxes. `sides` is the image's height, width, height, width."""
    return (boxes * sides if in_pixels(box_format) else boxes) @ _matrix(box_format)


def to_stored(boxes: NDArray[Any], box_format: BoxFormat, sides: Any) -> Any:
    """The inverse of `from_stored`."""
    return boxes @ np.linalg.inv(_matrix(box_format)) / (sides if in_pixels(box_format) else 1)


def _matrix(box_format: BoxFormat) -> NDArray[np.float32]:
    return np.stack(_COLUMNS[box_format.removeprefix("rel_")], axis=1)
