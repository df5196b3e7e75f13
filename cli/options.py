"""The flags of the commands, and how they become a recipe's settings."""

import contextlib
import csv
import dataclasses
import json
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from recordmill.errors import UsageError

_LABELS = Group("Labels", sort_key=0)
_BOXES = Group("Boxes and masks", sort_key=1)
_PIXELS = Group("Pixels", sort_key=2)
_SOUND = Group("Sound", sort_key=3)
_COLUMNS = Group("Columns", sort_key=4)
_FEATURES = Group("Features", sort_key=5)
_FILES = Group("Files", sort_key=6)
_SPLITS = Group("Splits", sort_key=7)
_CLEANING = Group("Cleaning", sort_key=8)
_OUTPUT = Group("Output", sort_key=9)
_LATER = Group("Later versions", sort_key=10)
_RUN = Group("Run", sort_key=11)
_USUAL_AUGMENT = {"flip": True, "rotation": 15, "crop": 0.8, "brightness": 0.2, "contrast": 0.2}

Repeated = tuple[str, ...]


def _flag(group: Group, metavar: str | None = None) -> Parameter:
    return Parameter(group=group, metavar=metavar)


@dataclasses.dataclass(kw_only=True)
class Flags:
    """A flag that is None or empty was not given, and leaves the recipe's default in place."""

    def given(self) -> dict[str, Any]:
        """Return the flags that were given, by the name of their setting."""
        flags = dataclasses.asdict(self).items()
        return {name: value for name, value in flags if not (value is False or value in (None, ()))}


@dataclasses.dataclass(kw_only=True)
class ClassFlags(Flags):
    task: Annotated[Literal["classify", "regress"] | None, _flag(_LABELS)] = None
    """Whether labels that are numbers are classes or values."""
    classes: Annotated[str | None, _flag(_LABELS, "A,B,...")] = None
    """The classes in id order. Sorted by default."""

    def given(self) -> dict[str, Any]:
        settings = super().given()
        if self.classes is not None:
            settings["classes"] = _listed(self.classes)
        return settings


@dataclasses.dataclass(kw_only=True)
class PixelFlags(Flags):
    size: Annotated[str | None, _flag(_PIXELS, "WxH")] = None
    """WIDTHxHEIGHT, or one number for a square. Without it, images keep their sizes."""
    resize: Annotated[str | None, _flag(_PIXELS, "MODE")] = None
    """stretch (the default), crop, pad, fit or crop-or-pad."""
    filter: Annotated[str | None, _flag(_PIXELS, "NAME")] = None
    """bicubic (the default), bilinear, lanczos, box or nearest."""
    channels: Annotated[int | None, _flag(_PIXELS, "N")] = None
    """1 for gray, 3 for RGB or 4 for RGBA. 3 for files by default, and an array's own."""
    background: Annotated[str | None, _flag(_PIXELS, "COLOR")] = None
    """What shows through transparency. White by default."""
    pad_color: Annotated[str | None, _flag(_PIXELS, "COLOR")] = None
    """The color of padding. Black by default."""
    encoding: Annotated[str | None, _flag(_PIXELS, "NAME")] = None
    """auto (the default), jpeg, png, raw or original."""
    quality: Annotated[int | None, _flag(_PIXELS, "N")] = None
    """JPEG quality from 1 to 100. 95 by default."""
    max_pixels: Annotated[int | None, _flag(_PIXELS, "N")] = None
    """Reject larger images. 250000000 by default."""


@dataclasses.dataclass(kw_only=True)
class ImageFileFlags(PixelFlags):
    depth: Annotated[int | None, _flag(_PIXELS, "BITS")] = None
    """8 (the default), or 16 to keep the exact values of 16-bit images."""


@dataclasses.dataclass(kw_only=True)
class SoundFlags(Flags):
    sample_rate: Annotated[int | None, _flag(_SOUND, "HZ")] = None
    """Resample to this rate. Without it, all recordings must have the same."""
    duration: Annotated[float | None, _flag(_SOUND, "SECONDS")] = None
    """Cut each recording to this length, or pad it with silence."""


@dataclasses.dataclass(kw_only=True)
class CellFlags(ClassFlags):
    columns: Annotated[Repeated, _flag(_COLUMNS, "A,B,...")] = ()
    """The columns of the table to store, besides the label."""
    type: Annotated[Repeated, _flag(_COLUMNS, "COLUMN=TYPE")] = ()
    """int64, float32, float64, text, category, bool, date or timestamp. May be repeated."""
    min_count: Annotated[int | None, _flag(_COLUMNS, "N")] = None
    """Give an id only to those words of a category that train has this often. 1 by default."""
    default: Annotated[Repeated, _flag(_COLUMNS, "COLUMN=VALUE")] = ()
    """Write this where a value is missing. May be repeated."""
    map: Annotated[Repeated, _flag(_COLUMNS, "COLUMN=A:1,B:0")] = ()
    """Replace each of a column's values. May be repeated."""
    na: Annotated[
        Repeated, Parameter(group=_COLUMNS, metavar="A,B,...", allow_leading_hyphen=True)
    ] = ()
    """Words or numbers that stand for a missing value, such as ? or -999."""
    header: Annotated[bool | None, Parameter(group=_FILES, negative="--no-header")] = None
    """Whether the first row names the columns."""
    names: Annotated[str | None, _flag(_FILES, "A,B,...")] = None
    """The columns' names, in place of any in the file."""
    skip_rows: Annotated[int | None, _flag(_FILES, "N")] = None
    """How many lines stand above the table."""
    delimiter: Annotated[str | None, _flag(_FILES, "CHAR")] = None
    """One character, or tab, or space for any run of spaces."""
    quote: Annotated[str | None, _flag(_FILES, "CHAR")] = None
    """What cells are quoted with, or none."""
    multiline_cells: Annotated[bool, _flag(_FILES)] = False
    """Read quoted text as one cell, even if its lines look like rows."""
    decimal: Annotated[str | None, _flag(_FILES, "CHAR")] = None
    """The decimal mark: a point or a comma."""
    date_order: Annotated[str | None, _flag(_FILES, "ORDER")] = None
    """dmy, mdy or ymd, for dates like 01/02/2024."""
    text_encoding: Annotated[str | None, _flag(_FILES, "NAME")] = None
    """The table's encoding, such as gbk."""
    sheet: Annotated[str | None, _flag(_FILES, "NAME")] = None
    """The sheet of a workbook. The first with a table by default."""

    def given(self) -> dict[str, Any]:
        settings = super().given()
        if self.header is not None:
            settings["header"] = self.header
        if self.names is not None:
            settings["names"] = _listed(self.names)
        for name in {"columns", "drop", "na"} & settings.keys():
            settings[name] = list(
                dict.fromkeys(n for each in settings[name] for n in _listed(each))
            )
        for name, form in ("type", "COLUMN=TYPE"), ("default", "COLUMN=VALUE"):
            several = [_several_pairs(value) for value in settings.get(name, ())]
            settings[name] = _pairs(f"--{name}", form, sum(several, ()), may_be_blank=True)
        settings["map"] = {
            column: _pairs("--map", "OLD:NEW", tuple(_listed(pairs)), ":")
            for column, pairs in _pairs("--map", "COLUMN=OLD:NEW,...", self.map).items()
        }
        return settings


@dataclasses.dataclass(kw_only=True)
class LabelFlags(CellFlags):
    task: Annotated[Literal["classify", "regress", "none"] | None, _flag(_LABELS)] = None  # type: ignore[assignment]
    """Whether labels that are numbers are classes or values. none has no label, as for captions."""
    labels: Annotated[str | None, _flag(_LABELS, "RULE|FILE")] = None
    """auto (the default), folder, filename, none, or a table such as train.csv."""
    label_pattern: Annotated[str | None, _flag(_LABELS, "REGEX")] = None
    """Take the label from the pattern's first group in each file's name or path."""
    file_column: Annotated[str | None, _flag(_LABELS, "NAME")] = None
    """The table's column of file names."""
    label_column: Annotated[str | None, _flag(_LABELS, "NAME,...")] = None
    """The table's column of labels. Several are a class each, or numbers to regress on."""
    label_separator: Annotated[str | None, _flag(_LABELS, "TEXT")] = None
    """What separates several classes in one cell, or none."""
    only_listed: Annotated[bool, _flag(_LABELS)] = False
    """Ignore the files that have no row in the table, or no annotation."""
    captions: Annotated[bool, _flag(_LABELS)] = False
    """Store the text of the .txt file beside each file as its caption."""
    split_table: Annotated[Repeated, _flag(_SPLITS, "NAME=FILE")] = ()
    """A split's own table, such as test=test.csv, whose order it keeps. May be repeated."""

    def given(self) -> dict[str, Any]:
        settings = super().given()
        if settings.pop("split_table", ()):
            settings["split_tables"] = _pairs("--split-table", "NAME=FILE", self.split_table)
        return settings


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class ImageFlags(ImageFileFlags, LabelFlags):
    annotations: Annotated[str | None, _flag(_BOXES, "FILE|FOLDER")] = None
    """Boxes in COCO JSON, Pascal VOC XML, YOLO text, LabelMe JSON or a CSV of a row for each."""
    instance_masks: Annotated[bool, _flag(_BOXES)] = False
    """Also store a mask for each object."""
    keypoints: Annotated[bool, _flag(_BOXES)] = False
    """Also store each object's keypoints."""
    voc_origin: Annotated[int | None, _flag(_BOXES, "0|1")] = None
    """The number of the first pixel in Pascal VOC files. Guessed by default."""
    masks: Annotated[str | None, _flag(_BOXES, "FOLDER")] = None
    """Images that give each pixel's class, named like the photos."""
    mask_classes: Annotated[str | None, _flag(_BOXES, "FILE")] = None
    """The masks' classes: names with colors or values, or else in the order of their ids."""


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class AudioFlags(SoundFlags, LabelFlags):
    channels: Annotated[int | None, _flag(_SOUND, "N")] = None
    """1 for mono or 2 for stereo. Without it, all recordings must have the same number."""


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class TableFlags(ImageFileFlags, SoundFlags, CellFlags):
    label: Annotated[str | None, _flag(_LABELS, "COLUMN")] = None
    """The column to predict."""
    key: Annotated[str | None, _flag(_COLUMNS, "COLUMN")] = None
    """The column that tells rows apart. It is always stored."""
    drop: Annotated[Repeated, _flag(_COLUMNS, "A,B,...")] = ()
    """Store all but these."""
    type: Annotated[Repeated, _flag(_COLUMNS, "COLUMN=TYPE")] = ()
    """int64, float32, float64, text, category, bool, date or timestamp. Or image, audio or file,
    to load what each cell names or holds. May be repeated."""
    stack: Annotated[Repeated, _flag(_COLUMNS, "NAME=GLOB[:SHAPE]")] = ()
    """Make one array of many columns, as in 'image=pixel*:28x28', or of a cell of many numbers."""
    files_in: Annotated[str | None, _flag(_FILES, "PATH")] = None
    """The folder, glob or archive with the files that cells name. The table's folder by default."""
    allow_outside_paths: Annotated[bool, _flag(_FILES)] = False
    """Read files that cells name even if they are somewhere else."""
    channels: Annotated[int | None, _flag(_PIXELS, "N")] = None
    """For images 1, 3 (the default) or 4. For recordings, 1 is mono and 2 is stereo."""
    audio_channels: Annotated[int | None, _flag(_SOUND, "N")] = None
    """--channels for the recordings alone, in a table that has images too."""

    def given(self) -> dict[str, Any]:
        return super().given() | {"stack": _pairs("--stack", "NAME=GLOB[:SHAPE]", self.stack)}


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class TensorFlags(ClassFlags):
    label: Annotated[str | None, _flag(_LABELS, "NAME")] = None
    """The feature to predict."""
    key: Annotated[str | None, _flag(_FEATURES, "NAME")] = None
    """The feature that tells examples apart."""
    drop: Annotated[Repeated, _flag(_FEATURES, "A,B,...")] = ()
    """Store all but these."""
    feature: Annotated[Repeated, _flag(_FEATURES, "NAME=DTYPE:SHAPE")] = ()
    """What some raw bytes are, such as image=uint8:208x208x3. May be repeated."""

    def given(self) -> dict[str, Any]:
        settings = super().given()
        settings["feature"] = _pairs("--feature", "NAME=DTYPE:SHAPE", self.feature)
        if self.drop:
            settings["drop"] = [name for each in self.drop for name in _listed(each)]
        return settings


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class RecordFlags(TensorFlags):
    boxes: Annotated[bool, _flag(_FEATURES)] = False
    """Adopt records of the Object Detection API as images with boxes."""


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class ArrayFlags(PixelFlags, TensorFlags):
    layout: Annotated[str | None, _flag(_FILES, "NAME")] = None
    """cifar10, cifar100 or mnist."""
    npy: Annotated[str | None, _flag(_FILES, "ROLE")] = None
    """What each of several single arrays is: an example, a feature, or more rows."""
    header_bytes: Annotated[int | None, _flag(_FILES, "N")] = None
    """How many bytes come before the first of the records that --feature describes."""
    byte_order: Annotated[str | None, _flag(_FILES, "ORDER")] = None
    """little (the default) or big, for those records."""
    image: Annotated[str | None, _flag(_PIXELS, "NAME")] = None
    """The uint8 array that holds images."""


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class BuildFlags(Flags):
    val_ratio: Annotated[float | None, _flag(_SPLITS, "R")] = None
    """The share of examples for val. 0.2 by default."""
    test_ratio: Annotated[float | None, _flag(_SPLITS, "R")] = None
    """The share of examples for test. 0 by default."""
    split: Annotated[Repeated, _flag(_SPLITS, "NAME=PATH")] = ()
    """Add a ready-made split. May be repeated."""
    zip_encoding: Annotated[str | None, _flag(_FILES, "NAME")] = None
    """The encoding of the names in a ZIP archive, such as gbk."""
    split_by_name: Annotated[
        bool | None, Parameter(group=_SPLITS, negative="--no-split-by-name")
    ] = None
    """Whether names such as Training/, data/dev/ or test.csv make ready-made splits."""
    split_column: Annotated[str | None, _flag(_SPLITS, "COLUMN")] = None
    """Take each example's split from this column, with values such as train, valid or Testing."""
    map_split: Annotated[Repeated, _flag(_SPLITS, "VALUE=SPLIT")] = ()
    """The split that another value of that column means, or none to leave its rows out."""
    split_by_time: Annotated[str | None, _flag(_SPLITS, "COLUMN")] = None
    """Put the latest examples in test and those before them in val, by this column."""
    val_from: Annotated[str | None, _flag(_SPLITS, "DATE")] = None
    """With --split-by-time, start val at this date or number, in place of a ratio."""
    test_from: Annotated[str | None, _flag(_SPLITS, "DATE")] = None
    """The same for test."""
    folds: Annotated[int | None, _flag(_SPLITS, "K")] = None
    """Also divide train and val into this many folds, for cross-validation."""
    group_by: Annotated[str | None, _flag(_SPLITS, "COLUMN|REGEX")] = None
    """Keep together the examples that share this column's value, or files that share a match."""
    dedupe: Annotated[bool, _flag(_CLEANING)] = False
    """Keep one of each set of identical files or rows."""
    near_duplicates: Annotated[str | None, _flag(_CLEANING, "report|group|drop|off")] = None
    """What to do with images that look the same: list them (the default), keep them in one split,
    or keep only the best."""
    near_duplicate_threshold: Annotated[float | None, _flag(_CLEANING, "SCORE")] = None
    """How alike two images must be for that, from 0.7 to 1. 0.87 by default."""
    min_size: Annotated[str | None, _flag(_CLEANING, "WxH")] = None
    """Reject image files that are narrower or lower than this. One number is for both."""
    corrections: Annotated[str | None, _flag(_CLEANING, "FILE")] = None
    """A table of key, label and exclude, such as the one that the report downloads."""
    map_class: Annotated[Repeated, _flag(_CLEANING, "OLD=NEW")] = ()
    """Rename a class, or merge it into another. May be repeated."""
    drop_class: Annotated[Repeated, _flag(_CLEANING, "NAME")] = ()
    """Leave out the examples or objects of a class. May be repeated."""
    retire_class: Annotated[Repeated, _flag(_CLEANING, "NAME")] = ()
    """Remove a class that has no examples left. Later classes get lower ids. May be repeated."""
    seed: Annotated[int | None, _flag(_SPLITS, "N")] = None
    """Decides the split and the order. 0 by default."""
    resplit: Annotated[bool, _flag(_LATER)] = False
    """Assign splits and class ids afresh, whatever the previous version has."""
    no_shuffle: Annotated[bool, _flag(_OUTPUT)] = False
    """Keep every split in the source's order."""
    shards: Annotated[int | None, _flag(_OUTPUT, "N")] = None
    """Shards for each split. About one for every 100 MB by default."""
    compression: Annotated[str | None, _flag(_OUTPUT, "NAME")] = None
    """gzip (the default) or none."""
    feature_names: Annotated[str | None, _flag(_OUTPUT, "NAME")] = None
    """model-garden gives photos image/encoded, image/class/label and their companions."""
    rename: Annotated[Repeated, _flag(_OUTPUT, "OLD=NEW")] = ()
    """Rename a feature. May be repeated."""
    max_rejects: Annotated[str | None, _flag(_RUN, "N|P%")] = None
    """Fail if more inputs than this are rejected. The larger of 10 and 1% by default."""
    rebuild: Annotated[bool, _flag(_LATER)] = False
    """Process every file again, changed or not. Splits and class ids stay."""
    allow_schema_change: Annotated[bool, _flag(_LATER)] = False
    """Publish even if a feature is gone, or has another type or shape."""
    allow_shrink: Annotated[bool, _flag(_LATER)] = False
    """Publish even if over half of the examples are gone."""
    forget_removed: Annotated[bool, _flag(_LATER)] = False
    """Drop the hashes by which removed examples would return to their splits."""
    keep: Annotated[int | None, _flag(_LATER, "N")] = None
    """Then remove all but the newest N versions."""
    workers: Annotated[int | None, _flag(_RUN, "N")] = None
    """All usable cores by default."""
    shared_disk: Annotated[bool, _flag(_RUN)] = False
    """A cluster's workers see the local paths too."""

    def given(self) -> dict[str, Any]:
        settings = super().given()
        if self.split_by_name is not None:
            settings["split_by_name"] = self.split_by_name
        if settings.pop("no_shuffle", False):
            settings["shuffle"] = False
        if settings.pop("split", ()):
            settings["splits"] = _pairs("--split", "NAME=PATH", self.split)
        if self.map_split:
            pairs = sum(map(_several_pairs, self.map_split), ())
            settings["map_split"] = _pairs("--map-split", "VALUE=SPLIT", pairs)
        if self.map_class:
            pairs = sum(map(_several_pairs, self.map_class), ())
            settings["map_class"] = _pairs("--map-class", "OLD=NEW", pairs)
        if self.rename:
            settings["rename"] = _pairs("--rename", "OLD=NEW", self.rename)
        if self.max_rejects and self.max_rejects.isdecimal():
            settings["max_rejects"] = int(self.max_rejects)
        return settings


DryRun = Annotated[bool, Parameter(group=_RUN, help="Show the labels and splits. Publish nothing.")]
Json = Annotated[bool, Parameter(group=_RUN, help="Print the result as JSON.")]


def augment_settings(words: list[str]) -> dict[str, Any]:
    """Read `flip,rotation=15`. Without any words, it is a usual mix."""
    settings: dict[str, Any] = {}
    for word in (word for each in words for word in _listed(each)):
        name, found, text = word.partition("=")
        settings[name] = text if found else True
        with contextlib.suppress(ValueError):
            settings[name] = json.loads(text.lower())
    return settings or _USUAL_AUGMENT


def _listed(text: str) -> list[str]:
    """Split at commas, but not at those inside double quotes."""
    names = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True))
    return [name.strip() for name in names]


def _several_pairs(text: str) -> Repeated:
    """Split `a=1,b=2`, but not `a=1,5`."""
    parts = _listed(text)
    return tuple(parts) if len(parts) > 1 and all("=" in part for part in parts) else (text,)


def _pairs(
    flag: str, form: str, values: Repeated, mark: str = "=", may_be_blank: bool = False
) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for value in values:
        # What is replaced may itself hold a colon, as a time does.
        name, found, target = value.rpartition(mark) if mark == ":" else value.partition(mark)
        if not (name and found and (target or may_be_blank)) or name in pairs:
            raise UsageError(f"{flag}: found {value!r}, expected {form}, each name once.")
        pairs[name] = target
    return pairs
