"""The flags that every build takes, and how they become a recipe's settings.

All commands accept the same ones. Each command's class shows those that apply to its data.
"""

import dataclasses
from typing import Annotated, Any

from cyclopts import Parameter

from recordmill.cli.flags import (
    CLEANING,
    FILES,
    LATER,
    OUTPUT,
    RUN,
    SPLITS,
    Flags,
    PathText,
    Repeated,
    choice,
    flag,
    read_pairs,
    several_pairs,
)

DryRun = Annotated[
    bool, Parameter(group=RUN, help="Show what the build would do, and write nothing.")
]
Json = Annotated[bool, Parameter(group=RUN, help="Print the result as JSON.")]

_HIDDEN = Parameter(show=False)


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class BuildFlags(Flags):
    val_ratio: Annotated[float | None, flag(SPLITS, "R")] = None
    """The share of the examples that go to val. 0.2 by default."""
    test_ratio: Annotated[float | None, flag(SPLITS, "R")] = None
    """The share of the examples that go to test. 0 by default."""
    split: Annotated[Repeated, flag(SPLITS, "NAME=PATH")] = ()
    """Make the files at PATH a split of their own, such as test. May be repeated."""
    split_by_name: Annotated[
        bool | None, Parameter(group=SPLITS, negative="--no-split-by-name")
    ] = None
    (
        "Whether names such as Training, valid or test in the source are taken as splits. They "
        "are by default."
    )
    split_column: Annotated[str | None, flag(SPLITS, "COLUMN")] = None
    """Take each example's split from this column, whose values are like train, valid or Testing."""
    map_split: Annotated[Repeated, flag(SPLITS, "VALUE=SPLIT")] = ()
    (
        "What other values of --split-column mean, as in 0=train,1=val. The split none leaves "
        "examples out."
    )
    split_by_time: Annotated[str | None, flag(SPLITS, "COLUMN")] = None
    """Sort the examples by this column. The latest go to test, and those before them to val."""
    val_from: Annotated[str | None, flag(SPLITS, "DATE")] = None
    """With --split-by-time, start val at this date or number, in place of a ratio."""
    test_from: Annotated[str | None, flag(SPLITS, "DATE")] = None
    """With --split-by-time, start test at this date or number, in place of a ratio."""
    folds: Annotated[int | None, flag(SPLITS, "K")] = None
    """Also divide the examples of train and val into this many folds, for cross-validation."""
    group_by: Annotated[str | None, flag(SPLITS, "NAME")] = None
    """Keep examples in the same split if they have the same value of NAME, such as patient_id."""
    seed: Annotated[int | None, flag(SPLITS, "N")] = None
    """The seed for splitting and shuffling. 0 by default."""
    zip_encoding: Annotated[str | None, flag(FILES, "NAME")] = None
    """The encoding of the file names in a ZIP archive, such as gbk. Guessed by default."""
    dedupe: Annotated[bool, flag(CLEANING)] = False
    """Keep only one of each set of identical examples."""
    near_duplicates: Annotated[str | None, _HIDDEN] = None
    near_duplicate_threshold: Annotated[float | None, _HIDDEN] = None
    min_size: Annotated[str | None, _HIDDEN] = None
    corrections: Annotated[PathText | None, flag(CLEANING, "FILE")] = None
    """Relabel or exclude the examples that this CSV file lists. The report can write it for you."""
    map_class: Annotated[Repeated, flag(CLEANING, "OLD=NEW")] = ()
    """Rename a class, or merge it into another. May be repeated."""
    drop_class: Annotated[Repeated, flag(CLEANING, "NAME")] = ()
    """Leave out everything that has this class. May be repeated."""
    retire_class: Annotated[Repeated, flag(CLEANING, "NAME")] = ()
    (
        "Remove a class that has no examples left. The classes after it get lower ids. May be "
        "repeated."
    )
    no_shuffle: Annotated[bool, flag(OUTPUT)] = False
    """Store every split in the source's order."""
    shards: Annotated[int | None, flag(OUTPUT, "N")] = None
    """How many TFRecord files each split has. About one for every 100 MB by default."""
    compression: Annotated[str | None, choice(OUTPUT, "gzip", "none")] = None
    """How the TFRecord files are compressed. gzip by default."""
    feature_names: Annotated[str | None, _HIDDEN] = None
    rename: Annotated[Repeated, flag(OUTPUT, "OLD=NEW")] = ()
    """Store a feature under another name. May be repeated."""
    rebuild: Annotated[bool, flag(LATER)] = False
    """Process every file again, even if it has not changed. Splits and class ids stay."""
    resplit: Annotated[bool, flag(LATER)] = False
    """Forget the previous version's splits and class ids, and assign new ones."""
    allow_schema_change: Annotated[bool, flag(LATER)] = False
    """Build even if a feature of the previous version is gone, or has another type or shape."""
    allow_shrink: Annotated[bool, flag(LATER)] = False
    """Build even if over half of the previous version's examples, or of a class, are gone."""
    allow_recipe_change: Annotated[bool, flag(LATER)] = False
    (
        "Build even if a flag that left out or corrected data in the previous version is gone, or "
        "if --corrections now names other examples."
    )
    forget_removed: Annotated[bool, flag(LATER)] = False
    """Forget which splits removed examples were in. Any that come back are split as new ones."""
    keep: Annotated[int | None, flag(LATER, "N")] = None
    """After the build, keep only this many of the newest versions."""
    max_rejects: Annotated[str | None, flag(RUN, "N|P%")] = None
    (
        "Fail if more inputs than this cannot be used, in all or in one class. By default the "
        "larger of 10 and 1%, but at most half of a class, and none of a predefined test split."
    )
    workers: Annotated[int | None, flag(RUN, "N")] = None
    """How many workers run on this machine. One for each usable core by default."""
    shared_disk: Annotated[bool, flag(RUN)] = False
    """Allow local paths on a cluster, because every worker has the same files at those paths."""

    def given(self) -> dict[str, Any]:
        settings = super().given()
        if self.split_by_name is not None:
            settings["split_by_name"] = self.split_by_name
        if settings.pop("no_shuffle", False):
            settings["shuffle"] = False
        if settings.pop("split", ()):
            settings["splits"] = read_pairs("--split", "NAME=PATH", self.split)
        if self.map_split:
            pairs = sum(map(several_pairs, self.map_split), ())
            settings["map_split"] = read_pairs("--map-split", "VALUE=SPLIT", pairs)
        if self.map_class:
            pairs = sum(map(several_pairs, self.map_class), ())
            settings["map_class"] = read_pairs("--map-class", "OLD=NEW", pairs)
        if self.rename:
            settings["rename"] = read_pairs("--rename", "OLD=NEW", self.rename)
        if self.max_rejects and self.max_rejects.isdecimal():
            settings["max_rejects"] = int(self.max_rejects)
        return settings


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class ArrayBuildFlags(BuildFlags):
    near_duplicates: Annotated[str | None, choice(CLEANING, "report", "group", "drop", "off")] = (
        None
    )
    (
        "What to do with images that look the same: report lists them (the default), group keeps "
        "them in one split, and drop keeps only the best."
    )
    near_duplicate_threshold: Annotated[float | None, flag(CLEANING, "SCORE")] = None
    """How alike two images must be to count as near-duplicates, from 0.7 to 1. 0.87 by default."""


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class TableBuildFlags(ArrayBuildFlags):
    min_size: Annotated[str | None, flag(CLEANING, "WxH")] = None
    """Reject image files that are smaller than this, in width or in height. 32 means 32x32."""


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class FileBuildFlags(BuildFlags):
    group_by: Annotated[str | None, flag(SPLITS, "COLUMN|REGEX")] = None
    (
        "Keep files in the same split if they have the same value in this column of the label "
        "file, or if this pattern finds the same text in their paths."
    )


@Parameter(name="*")
@dataclasses.dataclass(kw_only=True)
class ImageBuildFlags(FileBuildFlags, TableBuildFlags):
    feature_names: Annotated[str | None, choice(OUTPUT, "model-garden")] = None
    """Name the features as TensorFlow's Model Garden expects, such as image/encoded."""
