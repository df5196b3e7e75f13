"""The flags that say how to read tables, arrays and TFRecords."""

import dataclasses
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from recordmill.cli.flags import (
    COLUMNS,
    FEATURES,
    FILES,
    LABELS,
    PIXELS,
    SOUND,
    Flags,
    PathText,
    Repeated,
    choice,
    flag,
    listed,
    read_pairs,
    several_pairs,
)
from recordmill.cli.media_flags import ENCODING, ImageFileFlags, PixelFlags, SoundFlags


@dataclasses.dataclass(kw_only=True)
class ClassFlags(Flags):
    task: Annotated[Literal["classify", "regress"] | None, flag(LABELS)] = None
    """Whether a label that is a number is a class, or a value to regress on. Guessed by default."""
    classes: Annotated[str | None, flag(LABELS, "A,B,...")] = None
    """The classes, in the order of their ids. Sorted by default."""
    distinct_classes: Annotated[bool, flag(LABELS)] = False
    """Keep classes apart whose names differ only in case or in a final period."""

    def given(self) -> dict[str, Any]:
        settings = super().given()
        if self.classes is not None:
            settings["classes"] = listed(self.classes)
        return settings


@dataclasses.dataclass(kw_only=True)
class CellFlags(ClassFlags):
    columns: Annotated[Repeated, flag(COLUMNS, "A,B,...")] = ()
    """The columns of the label file to store as features, besides the label."""
    type: Annotated[Repeated, flag(COLUMNS, "COLUMN=TYPE")] = ()
    (
        "A column's type: int64, float32, float64, text, category, bool, date or timestamp. May "
        "be repeated."
    )
    min_count: Annotated[int | None, flag(COLUMNS, "N")] = None
    (
        "In a category column, give an id only to values that train has at least this often. 1 by "
        "default."
    )
    default: Annotated[Repeated, flag(COLUMNS, "COLUMN=VALUE")] = ()
    """Store this value where the column's cell is missing. May be repeated."""
    map: Annotated[Repeated, flag(COLUMNS, "COLUMN=A:1,B:0")] = ()
    """Replace a column's values, here A by 1 and B by 0. May be repeated."""
    na: Annotated[
        Repeated, Parameter(group=COLUMNS, metavar="A,B,...", allow_leading_hyphen=True)
    ] = ()
    """Words or numbers that stand for a missing value, such as ? or -999."""
    not_na: Annotated[
        Repeated, Parameter(group=COLUMNS, metavar="A,B,...", allow_leading_hyphen=True)
    ] = ()
    """Words or numbers that are real values, though they look like missing ones."""
    header: Annotated[bool | None, Parameter(group=FILES, negative="--no-header")] = None
    """Whether the table's first row names the columns. Guessed by default."""
    names: Annotated[str | None, flag(FILES, "A,B,...")] = None
    """The columns' names, in place of any in the file."""
    skip_rows: Annotated[int | None, flag(FILES, "N")] = None
    """How many lines to skip above the table. Guessed by default."""
    delimiter: Annotated[str | None, flag(FILES, "CHAR")] = None
    ("What separates cells: a character, tab, or space for any run of spaces. Guessed by default.")
    quote: Annotated[str | None, flag(FILES, "CHAR")] = None
    """The character that cells are quoted with, or none."""
    multiline_cells: Annotated[bool, flag(FILES)] = False
    """Read quoted text as one cell, even if its lines look like rows."""
    decimal: Annotated[str | None, flag(FILES, "CHAR")] = None
    """The decimal mark: a point or a comma."""
    date_order: Annotated[str | None, choice(FILES, "dmy", "mdy", "ymd")] = None
    """The order of day, month and year in dates like 01/02/2024."""
    text_encoding: Annotated[str | None, flag(FILES, "NAME")] = None
    """The table's text encoding, such as gbk. Guessed by default."""
    sheet: Annotated[str | None, flag(FILES, "NAME")] = None
    (
        "The sheet of an Excel workbook, or a pattern such as '*' for several. By default, the "
        "first that holds a table and all others with its header."
    )

    def given(self) -> dict[str, Any]:
        settings = super().given()
        if self.header is not None:
            settings["header"] = self.header
        if self.names is not None:
            settings["names"] = listed(self.names)
        for name in {"columns", "drop", "na", "not_na"} & settings.keys():
            settings[name] = list(dict.fromkeys(n for each in settings[name] for n in listed(each)))
        for name, form in ("type", "COLUMN=TYPE"), ("default", "COLUMN=VALUE"):
            several = [several_pairs(value) for value in settings.get(name, ())]
            settings[name] = read_pairs(f"--{name}", form, sum(several, ()), may_be_blank=True)
        settings["map"] = {
            column: read_pairs("--map", "OLD:NEW", tuple(listed(pairs)), ":")
            for column, pairs in read_pairs("--map", "COLUMN=OLD:NEW,...", self.map).items()
        }
        return settings


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class TableFlags(ImageFileFlags, SoundFlags, CellFlags):
    label: Annotated[str | None, flag(LABELS, "COLUMN")] = None
    """The column to predict."""
    label_separator: Annotated[str | None, flag(LABELS, "TEXT")] = None
    """What separates several classes in one cell of the label, or none."""
    key: Annotated[str | None, flag(COLUMNS, "COLUMN")] = None
    """A column of unique ids. With it, a row keeps its split when its other cells are edited."""
    columns: Annotated[Repeated, flag(COLUMNS, "A,B,...")] = ()
    """Store only these columns, the label and the key."""
    drop: Annotated[Repeated, flag(COLUMNS, "A,B,...")] = ()
    """Leave out these columns."""
    type: Annotated[Repeated, flag(COLUMNS, "COLUMN=TYPE")] = ()
    (
        "A column's type: int64, float32, float64, text, category, bool, date or timestamp. With "
        "image, audio or file, each cell names a file to load. May be repeated."
    )
    stack: Annotated[Repeated, flag(COLUMNS, "NAME=GLOB[:SHAPE]")] = ()
    """Join many columns into one array, as in 'image=pixel*:28x28'. May be repeated."""
    files_in: Annotated[PathText | None, flag(FILES, "PATH")] = None
    """The folder, glob or archive with the files that cells name. The table's folder by default."""
    allow_outside_paths: Annotated[bool, flag(FILES)] = False
    """Read the files that cells name even if they are outside that folder."""
    channels: Annotated[int | None, flag(PIXELS, "N")] = None
    (
        "For a column of images 1, 3 (the default) or 4. For a column of recordings, 1 is mono "
        "and 2 is stereo."
    )
    audio_channels: Annotated[int | None, flag(SOUND, "N")] = None
    """The channels of the recordings, in a table that has a column of images too."""

    def given(self) -> dict[str, Any]:
        return super().given() | {"stack": read_pairs("--stack", "NAME=GLOB[:SHAPE]", self.stack)}


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class TensorFlags(ClassFlags):
    label: Annotated[str | None, flag(LABELS, "NAME")] = None
    """The feature to predict."""
    key: Annotated[str | None, flag(FEATURES, "NAME")] = None
    """A feature that holds a unique id for each example."""
    drop: Annotated[Repeated, flag(FEATURES, "A,B,...")] = ()
    """Leave out these features."""
    feature: Annotated[Repeated, flag(FEATURES, "NAME=DTYPE:SHAPE")] = ()
    ("Give a feature's raw bytes a type and a shape, as in image=uint8:208x208x3. May be repeated.")

    def given(self) -> dict[str, Any]:
        settings = super().given()
        settings["feature"] = read_pairs("--feature", "NAME=DTYPE:SHAPE", self.feature)
        if self.drop:
            settings["drop"] = [name for each in self.drop for name in listed(each)]
        return settings


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class RecordFlags(TensorFlags):
    boxes: Annotated[bool, flag(FEATURES)] = False
    """Read records of TensorFlow's Object Detection API as images with boxes."""


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class ArrayFlags(PixelFlags, TensorFlags):
    layout: Annotated[str | None, choice(FILES, "cifar10", "cifar100", "mnist")] = None
    """Read the files as those of this dataset. Their usual names are recognised without it."""
    npy: Annotated[str | None, choice(FILES, "example", "feature", "rows", "class")] = None
    (
        "What each of several .npy files holds: one example, one feature, more rows of the "
        "same feature, or the rows of one class. Guessed by default."
    )
    feature: Annotated[Repeated, flag(FILES, "NAME=DTYPE:SHAPE")] = ()
    (
        "The next field of a fixed-length binary record, as in wave=float32:2x64. Repeat it for "
        "each field."
    )
    header_bytes: Annotated[int | None, flag(FILES, "N")] = None
    """How many bytes to skip before the first binary record."""
    byte_order: Annotated[str | None, choice(FILES, "little", "big")] = None
    """The byte order of binary records. little by default."""
    image: Annotated[str | None, flag(PIXELS, "NAME")] = None
    """Treat this uint8 array as images, so that it can be resized and augmented."""
    channels: Annotated[int | None, flag(PIXELS, "N")] = None
    """1 for gray, 3 for RGB or 4 for RGBA. By default, as many as the array has."""
    encoding: Annotated[str | None, ENCODING] = None
    """How images are stored. As raw pixels by default."""
