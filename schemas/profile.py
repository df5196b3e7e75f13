"""profile.json: what a build saw of its sources and of the version before, for the report."""

import itertools
from typing import Literal

import msgspec

from recordmill.schemas.base_feature import ClassName

LISTED = 100
"""How many duplicates of each kind a profile names."""

SIZE_LIMITS = 32, 96
"""As in COCO, a box is small below the area of the first square, and large from the second."""

Size = tuple[int, int]
"""Width and height."""


class Example(msgspec.Struct, frozen=True, order=True):
    """One of two identical inputs. Its split is empty if it was dropped before it had one."""

    key: str
    split: str = ""
    label: str = ""


class Duplicate(msgspec.Struct, frozen=True, order=True):
    """An input that repeats another, under the worst `kind` that applies."""

    kind: Literal["conflicting_labels", "across_splits", "plain"]
    copy: Example
    original: Example

    @classmethod
    def of(cls, copy: Example, original: Example) -> "Duplicate":
        """Return the pair, with its kind."""
        if copy.label and original.label and copy.label != original.label:
            return cls("conflicting_labels", copy, original)
        return cls("plain" if copy.split == original.split else "across_splits", copy, original)


class Sizes(msgspec.Struct):
    """How many source images have each width and each height, and roughly each size."""

    widths: dict[int, int] = {}
    heights: dict[int, int] = {}
    rough: dict[str, int] = {}
    """By WIDTHxHEIGHT, each cut to two leading digits, so that there is a limit to how many."""

    def add(self, width: int, height: int, count: int = 1) -> None:
        """Count images of one size."""
        rough = f"{_rough(width)}x{_rough(height)}"
        self.widths[width] = self.widths.get(width, 0) + count
        self.heights[height] = self.heights.get(height, 0) + count
        self.rough[rough] = self.rough.get(rough, 0) + count

    def update(self, other: "Sizes") -> None:
        """Take in another's images."""
        for name in self.__struct_fields__:
            mine = getattr(self, name)
            for key, count in getattr(other, name).items():
                mine[key] = mine.get(key, 0) + count


class Previous(msgspec.Struct, frozen=True):
    """The counts of the version before, which may since have been pruned."""

    run: str
    splits: dict[str, int]
    classes: tuple[ClassName, ...]
    class_counts: tuple[int, ...]


class Profile(msgspec.Struct, frozen=True, kw_only=True):
    """The document."""

    original_sizes: Sizes = msgspec.field(default_factory=Sizes)
    conflicting_labels: int = 0
    duplicates: tuple[Duplicate, ...] = ()
    previous: Previous | None = None
    object_sizes: dict[str, tuple[int, int, int]] | msgspec.UnsetType = msgspec.UNSET
    """How many objects of each class are small, medium and large."""


def first_of_each_kind(duplicates: list[Duplicate]) -> list[Duplicate]:
    """Return those that a profile names."""
    kinds = itertools.groupby(sorted(duplicates), lambda each: each.kind)
    return [each for _, alike in kinds for each in itertools.islice(alike, LISTED)]


def _rough(side: int) -> int:
    unit: int = 10 ** max(len(str(side)) - 2, 0)
    return side - side % unit
