"""The kinds of feature that say what is where in an image."""

from typing import Any, Literal

from recordmill.schemas.base_feature import BaseFeature
from recordmill.text import some


class _OfObjects(BaseFeature, frozen=True, kw_only=True):
    """It has an entry for each object, in the order of the label's class ids."""

    per_object = True


class Boxes(_OfObjects, frozen=True, kw_only=True, tag="boxes"):
    """Each object's ymin, xmin, ymax and xmax, as fractions of the stored image."""

    dtype: Literal["float32"] = "float32"
    shape: tuple[None, Literal[4]] = (None, 4)

    padding = -1

    def describe(self) -> str:
        return f"float32 {self.shape}: each object's ymin, xmin, ymax, xmax, as fractions"


class Keypoints(_OfObjects, frozen=True, kw_only=True, tag="keypoints"):
    """Each object's points as y, x and visibility: 0 is absent, 1 hidden and 2 visible."""

    dtype: Literal["float32"] = "float32"
    shape: tuple[None, int, Literal[3]]
    names: tuple[str, ...]
    mirrored: tuple[int, ...]
    """The point that each becomes in a mirror image, as the left eye becomes the right."""

    padding = -1

    def describe(self) -> str:
        return f"float32 {self.shape}: y, x and visibility of {some(self.names, 3)}"


class ObjectFlag(_OfObjects, frozen=True, kw_only=True, tag="object_flag"):
    """Whether each object is a crowd, as COCO has it, or difficult, as Pascal VOC has it."""

    dtype: Literal["bool"] = "bool"
    shape: tuple[None] = (None,)
    meaning: Literal["crowd", "difficult"]

    def describe(self) -> str:
        return f"list of bool: whether each object is marked as {self.meaning}"


class InstanceMasks(_OfObjects, frozen=True, kw_only=True, tag="instance_masks"):
    """Each object's pixels as 1, and all others as 0. A record holds a PNG for each object."""

    dtype: Literal["uint8"] = "uint8"
    shape: tuple[None, int | None, int | None]

    is_list_of_files = True
    packed = True
    is_file = True

    @property
    def stores_shape(self) -> bool:
        return None in self.shape[1:]  # Without an object, no PNG would tell the size.

    def describe(self) -> str:
        return f"uint8 {self.shape}: 1 on each object's pixels; stored as PNG"


class ClassMask(BaseFeature, frozen=True, kw_only=True, tag="mask"):
    """Each pixel's index into `classes`, or else `ignore`. A record holds a gray PNG."""

    dtype: Literal["uint8", "uint16"] = "uint8"
    shape: tuple[int | None, int | None, Literal[1]]
    classes: tuple[str, ...]
    ignore: int = 255
    """The value of padding, and of pixels that have no class."""
    source_values: dict[str, int] = {}
    """The id that each gray level or color of the source became. Empty if they were ids."""

    is_annotation = True
    packed = True
    is_file = True

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes

    @property
    def padding(self) -> Any:
        return self.ignore

    def describe(self) -> str:
        return f"{self.dtype} {self.shape}: class ids, and {self.ignore} to ignore; stored as PNG"

    def extra_names(self, name: str) -> list[str]:
        return [f"{name}/ids"]


AnnotationFeature = Boxes | Keypoints | ObjectFlag | InstanceMasks | ClassMask
