"""The settings of an image source."""

import dataclasses
import importlib.util
from typing import ClassVar, Literal

from recordmill.schemas.annotations import AnnotatedFiles
from recordmill.schemas.features import Feature, Image
from recordmill.schemas.flags import PIXELS, flag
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
    """Image files, and how to label, resize and store them. See docs/reference/images.md.

    Args:
        path: A folder, a file, an archive or a glob, on disk or in a bucket.
        split_tables: A table for each of some splits, such as `{"test": "test.csv"}`. The split
            then has the files that its table lists.
        width: The width to resize to, if the size is not square.
        height: The height to resize to, if the size is not square.
        size: Resizes to a square of this many pixels, or to a size such as `"320x240"`. It takes no
            tuple, because Pillow and Keras order a pair differently.
    """

    kind: ClassVar[str] = "images"
    unit: ClassVar[str] = "images"
    feature: ClassVar[str] = "image"
    nouns: ClassVar[str] = "image|img|photo"

    _: dataclasses.KW_ONLY
    channels: Literal[1, 3, 4] | None = flag(
        PIXELS, "N", "1 for gray, 3 for RGB or 4 for RGBA. By default 3, and 1 for gray DICOM."
    )

    @property
    def file_features(self) -> dict[str, Feature]:
        return {"": Image.made_by(self.preprocessing)}

    def is_tag(self, name: str) -> bool:
        if not importlib.util.find_spec("pydicom"):
            return False
        from pydicom.datadict import tag_for_keyword

        return tag_for_keyword(name) is not None

    def _takes(self, setting: str) -> bool:
        are_tags = setting == "columns" and all(map(self.is_tag, self.columns or ()))
        return are_tags or super()._takes(setting)
