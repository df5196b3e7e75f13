"""The settings of a table source."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from recordmill.errors import UsageError
from recordmill.schemas.audio import Channels, SoundSettings
from recordmill.schemas.cells import TYPES, CellSettings, Value
from recordmill.schemas.features import Bytes, Feature, Image
from recordmill.schemas.flags import (
    COLUMNS,
    FILES,
    LABELS,
    PIXELS,
    SOUND,
    classes_flag,
    flag,
    flag_name,
    switch,
    task_flag,
)
from recordmill.schemas.pixels import PixelSettings
from recordmill.schemas.schema import FILE_TYPES
from recordmill.schemas.settings import Filled, Location, Task, refuse
from recordmill.text import find_column, folded, quoted

STACK_TYPES = ("uint8", "int64", "float32", "float64")
_STACK = re.compile(r"(.+?)(?::([1-9]\d{0,8}(?:[xX][1-9]\d{0,8})*))?", re.DOTALL)
_OF_IMAGES = [field.name for field in dataclasses.fields(PixelSettings) if field.name != "channels"]
_NEEDED_TYPES = {
    **dict.fromkeys(_OF_IMAGES, ("image",)),
    **dict.fromkeys(("sample_rate", "duration", "long_clips", "audio_channels"), ("audio",)),
    **dict.fromkeys(("files_in", "allow_outside_paths"), FILE_TYPES),
    "channels": ("image", "audio"),
}
"""The settings that mean nothing unless a column has one of these types."""


class Stack(NamedTuple):
    """The columns to make one array of, and its shape if that was given."""

    glob: str
    shape: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Table(PixelSettings, SoundSettings, CellSettings):
    """CSV, Parquet, JSON Lines or Excel files, and how to read them. See docs/reference/tables.md.

    `type`, `default`, `map` and `stack` are dicts by name, such as `type={"zip": "category"}`. The
    settings for images and recordings apply to columns of the types `image` and `audio`.

    Args:
        path: A folder, a file, an archive or a glob, on disk or in a bucket.
        width: The width to resize to, if the size is not square.
        height: The height to resize to, if the size is not square.
        size: Resizes to a square of this many pixels, or to a size such as `"320x240"`. It takes no
            tuple, because Pillow and Keras order a pair differently.
    """

    kind: ClassVar[str] = "table"
    unit: ClassVar[str] = "rows"
    files_grow: ClassVar[bool] = True

    path: Location
    _: dataclasses.KW_ONLY
    label: Filled | None = flag(LABELS, "COLUMN", "The column to predict.")
    task: Task | None = task_flag()
    classes: Sequence[Value] | None = classes_flag()
    label_separator: Filled | None = flag(
        LABELS, "TEXT", "What separates several classes in one cell of the label, or none."
    )
    key: Filled | None = flag(
        COLUMNS,
        "COLUMN",
        "A column of unique ids. With it, a row keeps its split when its other cells are edited.",
    )
    columns: Sequence[Filled] | None = flag(
        COLUMNS, "A,B,...", "Store only these columns, the label and the key."
    )
    type: Mapping[str, str] = flag(
        COLUMNS,
        "COLUMN=TYPE",
        "A column's type: int64, float32, float64, text, category, bool, date, timestamp or json. "
        "With image, audio or file, each cell names a file to load. May be repeated.",
        default={},
    )
    drop: Sequence[Filled] | None = flag(COLUMNS, "A,B,...", "Leave out these columns.")
    stack: Mapping[str, Filled] = flag(
        COLUMNS,
        "NAME=GLOB[:SHAPE]",
        "Join many columns into one array, as in 'image=pixel*:28x28'. May be repeated.",
        default={},
    )
    files_in: Location | None = flag(
        FILES,
        "PATH",
        "The folder, glob or archive with the files that cells name. The table's folder by "
        "default.",
    )
    allow_outside_paths: bool | None = switch(
        FILES, "Read the files that cells name even if they are outside that folder."
    )
    channels: Channels | None = flag(
        PIXELS,
        "N",
        "For a column of images 1, 3 (the default) or 4. For a column of recordings, 1 is mono and "
        "2 is stereo.",
    )  # type: ignore[assignment]
    audio_channels: Channels | None = flag(
        SOUND, "N", "The channels of the recordings, in a table that has a column of images too."
    )

    def __post_init__(self, size: int | str | None) -> None:
        super().__post_init__(size)
        self._check_classes()
        self._check_names("drop", may_be_empty=True)
        for name in "task", "classes", "label_separator":
            if self.label is None and getattr(self, name):
                raise UsageError(f"{flag_name(name)} needs --label COLUMN.")
        if self.classes and self.task == "regress":
            raise UsageError("--classes needs class labels, not --task regress.")
        for name, stack in self.stacks.items():
            if not name.strip() or math.prod(stack.shape) > 2**24:
                refuse("stack", f"{name}={self.stack[name]}", "a name, and at most 2**24 numbers")
        self._check_files()

    @property
    def stacks(self) -> dict[str, Stack]:
        """What `stack` spells."""
        matches = ((name, _STACK.fullmatch(text)) for name, text in self.stack.items())
        return {
            name: Stack(match[1], tuple(map(int, re.findall(r"\d+", match[2] or ""))))
            for name, match in matches
            if match
        }

    @property
    def file_types(self) -> dict[str, str]:
        """The type of each column whose cells name or hold files."""
        return {name: kind for name, kind in self.type.items() if kind in FILE_TYPES}

    @property
    def json_columns(self) -> set[str]:
        """The folded names of the columns whose objects are to stay whole."""
        return {folded(name) for name, kind in self.type.items() if kind == "json"}

    @property
    def file_features(self) -> dict[str, Feature]:
        return {name: self.feature_of(kind) for name, kind in self.file_types.items()}

    @property
    def other_paths(self) -> list[str]:
        return [str(self.files_in)] if self.files_in else []

    def feature_of(self, file_type: str) -> Feature:
        """Return the feature that holds the files of a column."""
        if file_type == "image":
            return Image.made_by(self.preprocessing)
        if file_type == "file":
            return Bytes()
        # Beside images, 3 channels mean RGB.
        shared = "image" not in self.type.values() or self.channels == 1
        return self._waveform(self.audio_channels or (self.channels if shared else None))

    def _types_for(self, column: str) -> Sequence[str]:
        return STACK_TYPES if find_column(column, self.stack) else (*TYPES, "json", *FILE_TYPES)

    def _unused(self) -> list[str]:
        types = set(self.type.values())
        return [name for name, needed in _NEEDED_TYPES.items() if types.isdisjoint(needed)]

    def _recorded(self) -> dict[str, Any]:
        unused = self._unused()
        return {name: value for name, value in super()._recorded().items() if name not in unused}

    def _check_pixels(self) -> None:
        if "image" in self.type.values():
            if self.channels not in (None, 1, 3, 4):
                refuse("channels", self.channels, "1, 3 or 4 for images; see --audio-channels")
            super()._check_pixels()

    def _check_files(self) -> None:
        for name in self._unused():
            if getattr(self, name) not in (self.__dataclass_fields__[name].default, False):
                given = flag_name("size" if name in ("width", "height") else name)
                raise UsageError(f"{given} needs --type COLUMN={'|'.join(_NEEDED_TYPES[name])}.")
        if self.file_types and self.label and find_column(self.label, self.stack):
            raise UsageError(
                "In a table with a column of files, --label cannot be a feature that --stack makes."
            )
        uses = {"label": [self.label], "key": [self.key], "map": self.map, "default": self.default}
        for use, names in (uses | {"drop": self.drop or ()}).items():
            for column in names:
                if column and find_column(column, self.file_types):
                    raise UsageError(f"--{use} cannot take {quoted(column)}, a column of files.")
