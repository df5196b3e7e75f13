"""The settings of an image source."""

import dataclasses
from typing import ClassVar, Literal

from recordmill.schemas.annotations import AnnotatedFiles
from recordmill.schemas.features import Feature, Image
from recordmill.schemas.pixels import PixelSettings

MODEL_GARDEN_NAMES = {
    "image": "image/encoded",
    "height": "image/height",
    "width": "image/width",
    "label": "image/class/label",
    "key": "image/filename",
    "masks": "image/object/mask",
    "mask": "image/segmentation/class/encoded",
}


@dataclasses.dataclass(frozen=True)
class Images(PixelSettings, AnnotatedFiles):  # type: ignore[misc]
    """Image files, and how to label, resize and store them. See docs/images.md.

    `size` is one number for a square. Otherwise give `width` and `height`.
    """

    kind: ClassVar[str] = "images"
    unit: ClassVar[str] = "images"
    feature: ClassVar[str] = "image"

    _: dataclasses.KW_ONLY
    channels: Literal[1, 3, 4] = 3

    @property
    def file_features(self) -> dict[str, Feature]:
        return {"": Image.made_by(self.preprocessing)}
