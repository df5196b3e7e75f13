"""The lines of near_duplicates.jsonl and suspects.jsonl."""

from typing import Literal

import msgspec

Flag = Literal[
    "blank",
    "dark",
    "bright",
    "blurred",
    "tiny",
    "odd_shape",
    "wrong_label",
    "outlier",
    "label_leak",
    "constant",
    "drift",
]
FLAG_WORDS: dict[str, str] = {
    "blank": "blank",
    "dark": "very dark",
    "bright": "very bright",
    "blurred": "blurred",
    "tiny": "tiny",
    "odd_shape": "oddly shaped",
    "wrong_label": "likely mislabelled",
    "outlier": "unlike the others",
    "label_leak": "giving the label away",
    "constant": "constant",
    "drift": "differing between splits",
}
COLUMN_FLAGS = ("label_leak", "constant", "drift")


class NearDuplicate(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Two images that look the same. One that was dropped has no split."""

    a: str
    b: str
    score: float
    splits: tuple[str | None, str | None]
    labels: tuple[str, str]
    hashes: tuple[str, str] | None = None
    """The `image_hash` of each, where a version has no list of its examples' keys."""

    @property
    def is_across_splits(self) -> bool:
        """Whether both were written, and to different splits."""
        return None not in self.splits and self.splits[0] != self.splits[1]


class Suspect(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An image, which has a `key` and a `split`, or a `column`, that a person should look at."""

    key: str | None = None
    column: str | None = None
    flag: Flag
    reason: str
    split: str | None = None
    label: str | None = None
    hash: str | None = None
    score: float | None = None
    suggested: str | None = None
