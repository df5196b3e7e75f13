"""What a schema can ask of any kind of feature."""

from typing import Any, ClassVar

import msgspec

Shape = tuple[int | None, ...]
"""Dimensions in NumPy's order. None is one that varies."""
ClassName = str | int | float | bool


class BaseFeature(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    """`dtype` and `shape` are those of the value that readers give."""

    dtype: str
    shape: Shape = ()
    optional: bool = False

    is_media: ClassVar[bool] = False
    """Whether it is a picture or a sound, which a model takes as an input of its own."""
    has_pixels: ClassVar[bool] = False
    """Whether its last axes are height, width and channels."""
    is_whole_file: ClassVar[bool] = False
    """Whether each value is made of a file, though it is no picture or sound."""
    is_list_of_files: ClassVar[bool] = False
    """Whether a record holds a file for each entry of its first axis."""
    per_object: ClassVar[bool] = False
    """Whether its first axis has an entry for each object in the image."""

    @property
    def empty_shape(self) -> list[int]:
        """The shape of what stands in for a missing value: 0 wherever the size varies."""
        return [size or 0 for size in self.shape]

    @property
    def class_names(self) -> tuple[ClassName, ...] | None:
        """The class of each id, if its values are class ids."""
        return None

    @property
    def is_category(self) -> bool:
        """Whether it is text whose words have ids, which later versions keep."""
        return False

    @property
    def packed(self) -> bool:
        """Whether a record holds its numbers as one byte string, and not as a list."""
        return False

    @property
    def is_file(self) -> bool:
        """Whether that byte string is a compressed file, such as a JPEG."""
        return False

    @property
    def is_annotation(self) -> bool:
        """Whether it says what is where in the example's image, as boxes and masks do."""
        return self.per_object

    @property
    def padding(self) -> Any:
        """What fills a batch up to its largest member."""
        return padding_for(self.dtype)

    @property
    def stores_shape(self) -> bool:
        """Whether each record holds NAME/shape, without which its bytes have no shape."""
        return False

    def describe(self) -> str:
        """Return a few words for a summary."""
        return self._shaped(self.dtype)

    def settings(self) -> dict[str, object]:
        """Return the settings that shaped its values in a way that its type hides, by flag."""
        return {}

    def extra_names(self, name: str) -> list[str]:
        """Return the names that it takes besides its own, which no other feature may have."""
        return [f"{name}/shape"] if self.stores_shape else []

    def can_replace(self, old: "BaseFeature") -> bool:
        """Whether a model that took `old` takes this. Readers hide an image's encoding."""
        return (type(self), self.dtype) == (type(old), old.dtype) and fits(self.shape, old.shape)

    def shape_hint(self, expected: Shape) -> str | None:
        """Return the likely mistake of a reader who expects another shape, if there is one."""
        return None

    def _shaped(self, kind: str) -> str:
        if self.shape == (None,):
            return f"list of {kind}"
        return f"{kind} {self.shape}" if self.shape else kind


def fits(found: Shape, expected: Shape) -> bool:
    """Whether every value of shape `found` also has shape `expected`."""
    return len(found) == len(expected) and all(
        wanted in (None, size) for size, wanted in zip(found, expected, strict=True)
    )


def padding_for(dtype: str) -> Any:
    """Return what fills a batch up to its longest member. 0 would be a class, or a word's id."""
    return {"string": "", "bool": False}.get(dtype, -1 if dtype.startswith("int") else 0)
