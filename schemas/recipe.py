"""A recipe: everything that decides what a build writes."""

import dataclasses
import datetime
import math
import os
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.arrays import Arrays, Examples, Records
from recordmill.schemas.audio import Audio
from recordmill.schemas.cells import Value
from recordmill.schemas.class_changes import ClassChanges, class_key
from recordmill.schemas.custom import Source
from recordmill.schemas.features import images_among
from recordmill.schemas.flags import (
    CLEANING,
    FILES,
    LATER,
    OUTPUT,
    RUN,
    SPLITS,
    TOKENS,
    flag,
    switch,
)
from recordmill.schemas.images import MODEL_GARDEN_NAMES, Images
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.manifest import Compression
from recordmill.schemas.settings import (
    SPLIT_NAMES,
    Filled,
    Location,
    Positive,
    Settings,
    checked_splits,
    is_split_name,
    parse_size,
    refuse,
    setting_of,
)
from recordmill.schemas.tables import Table
from recordmill.schemas.texts import Texts
from recordmill.schemas.video import Video

AnySource = Images | Audio | Video | Texts | Table | Arrays | Records | Examples | Source
SOURCES: dict[str, type[AnySource]] = {
    source.kind: source for source in (Images, Audio, Video, Texts, Table, Arrays, Records)
}
"""The kinds that a recipe file can name."""

MAX_SHARDS = 99_999
MAX_FOLDS = 100
DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_RATIOS = {"val": 0.2, "test": 0.0}
_RECORDED_IF_SET = (
    *("near_duplicates", "near_duplicate_threshold"),
    *("drop_class", "retire_class", "allow_leaks"),
)


@dataclasses.dataclass(frozen=True)
class Recipe(Settings):
    """Everything that decides what a build writes. See docs/reference/building.md.

    `build` takes a Recipe, or the same settings as keyword arguments.

    Args:
        source: What to read, such as `Images(...)` or `Table(...)`.
        output: The dataset's folder.
        splits: The files of predefined splits, such as `{"test": "test.csv"}`.
        group_by: A column or feature, or a pattern to search for in files' paths. Examples with the
            same value stay in the same split.
        embed_digest: A hash of the files of `embed`, which a build fills in.
        tokenizer_digest: The same for `tokenizer`.
        function_code: A hash of the function's code, which a build fills in.
        shuffle: False stores every split in the source's order.
        beam_args: Options for Apache Beam, such as `["--runner=FlinkRunner"]`.
    """

    source: AnySource
    output: Location
    _: dataclasses.KW_ONLY
    val_ratio: float | None = flag(
        SPLITS, "R", "The share of the examples that go to val. 0.2 by default."
    )
    test_ratio: float | None = flag(
        SPLITS, "R", "The share of the examples that go to test. 0 by default."
    )
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = flag(
        SPLITS, "N", "The seed for splitting and shuffling. 0 by default.", default=0
    )
    shards: Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)] | None = flag(
        OUTPUT,
        "N",
        "How many TFRecord files each split has. About one for every 100 MB by default.",
    )
    compression: Compression = flag(
        OUTPUT, "NAME", "How the TFRecord files are compressed. gzip by default.", default="gzip"
    )
    splits: Mapping[str, Location] = flag(
        SPLITS,
        "NAME=PATH",
        "Make the files at PATH a split of their own, such as test. May be repeated.",
        default={},
    )
    zip_encoding: Filled | None = flag(
        FILES,
        "NAME",
        "The encoding of the file names in a ZIP archive, such as gbk. Guessed by default.",
    )
    split_by_name: bool | None = switch(
        SPLITS,
        "Whether names such as Training, valid or test in the source are taken as splits. They are "
        "by default.",
    )
    split_column: Filled | None = flag(
        SPLITS,
        "COLUMN",
        "Take each example's split from this column, whose values are like train, valid or "
        "Testing.",
    )
    map_split: Mapping[str | int, Filled] = flag(
        SPLITS,
        "VALUE=SPLIT",
        "What other values of --split-column mean, as in 0=train,1=val. The split none leaves "
        "examples out.",
        default={},
    )
    split_by_time: Filled | None = flag(
        SPLITS,
        "COLUMN",
        "Sort the examples by this column, or by several such as date,hour. The latest go to test, "
        "and those before them to val.",
    )
    series: Filled | None = flag(
        SPLITS,
        "COLUMN",
        "With --split-by-time, the column or columns that say which time series a row is of. Each "
        "series is stored in order, and no window spans two.",
    )
    val_from: Filled | None = flag(
        SPLITS,
        "DATE",
        "With --split-by-time, start val at this date or number, in place of a ratio.",
    )
    test_from: Filled | None = flag(
        SPLITS,
        "DATE",
        "With --split-by-time, start test at this date or number, in place of a ratio.",
    )
    folds: Annotated[int, msgspec.Meta(ge=2, le=MAX_FOLDS)] | None = flag(
        SPLITS,
        "K",
        "Also divide the examples of train and val into this many folds, for cross-validation.",
    )
    fold_column: Filled | None = flag(
        SPLITS,
        "COLUMN",
        "Take each example's fold from this column. val is then the last fold, or the last few.",
    )
    group_by: Filled | None = flag(
        SPLITS,
        "NAME",
        "Keep examples in the same split if they have the same value of NAME, such as patient_id.",
    )
    allow_leaks: bool = switch(
        SPLITS,
        "Let val and test share copies and people with train, as a published benchmark may.",
        default=False,
    )
    dedupe: bool = switch(
        CLEANING, "Keep only one of each set of identical examples.", default=False
    )
    near_duplicates: Literal["report", "group", "drop", "off"] = flag(
        CLEANING,
        "NAME",
        "What to do with images, videos or texts that are nearly the same: group keeps them in one "
        "split (the default), drop keeps only the best, and report only lists them.",
        default="group",
    )
    near_duplicate_threshold: Annotated[float, msgspec.Meta(ge=0.5, le=1)] | None = flag(
        CLEANING,
        "SCORE",
        "How alike two examples must be to count as near-duplicates, up to 1. By default 0.87 for "
        "images and 0.7 for texts.",
    )
    embed: Filled | None = flag(
        CLEANING,
        "MODEL",
        "Find wrong labels and outliers with a pretrained image model: a name on Hugging Face, a "
        f"folder, or default, which is {DEFAULT_MODEL}.",
    )
    embed_digest: str | None = dataclasses.field(default=None, repr=False)
    min_size: int | str | None = flag(
        CLEANING,
        "WxH",
        "Reject image files that are smaller than this, in width or in height. 32 means 32x32.",
    )
    corrections: Location | None = flag(
        CLEANING,
        "FILE",
        "Relabel or exclude the examples that this CSV file lists. `view` can write it for you.",
    )
    map_class: Mapping[Value, Value] = flag(
        CLEANING,
        "OLD=NEW",
        "Rename a class, or merge it into another. May be repeated.",
        default={},
    )
    drop_class: Sequence[Value] = flag(
        CLEANING, "NAME", "Leave out everything that has this class. May be repeated.", default=()
    )
    retire_class: Sequence[Value] = flag(
        CLEANING,
        "NAME",
        "Remove a class that has no examples left. The classes after it get lower ids. May be "
        "repeated.",
        default=(),
    )
    retire_empty_classes: bool = switch(
        CLEANING,
        "Do so for every class that has no examples left, in this build only.",
        default=False,
    )
    function: Filled | None = flag(
        OUTPUT,
        "MODULE:NAME",
        "Store what a Python function makes of each example, such as steps:add_size in steps.py.",
    )
    function_code: str | None = dataclasses.field(default=None, repr=False)
    tokenizer: Filled | None = flag(
        TOKENS,
        "NAME|FILE",
        "Also store a text's input_ids. It takes a model's name on Hugging Face, its folder, or a "
        "tokenizer.json.",
    )
    tokenizer_digest: str | None = dataclasses.field(default=None, repr=False)
    tokenize: Filled | None = flag(
        TOKENS, "COLUMN", "The text or the chat messages to tokenize, if there are several columns."
    )
    max_tokens: Annotated[int, msgspec.Meta(ge=0)] | None = flag(
        TOKENS, "N", "Cut input_ids to this length, or with 0 never. The model's limit by default."
    )
    description: Filled | None = flag(OUTPUT, "TEXT", "What the dataset is, for its card.")
    license: Filled | None = flag(OUTPUT, "NAME", "Its license, such as cc-by-4.0, for its card.")
    shuffle: bool = switch(OUTPUT, "Store every split in the source's order.", default=True)
    feature_names: Literal["model-garden"] | None = flag(
        OUTPUT,
        "NAME",
        "Name the features as TensorFlow's Model Garden expects, such as image/encoded.",
    )
    rename: Mapping[str, Filled] = flag(
        OUTPUT, "OLD=NEW", "Store a feature under another name. May be repeated.", default={}
    )
    max_rejects: int | str | None = flag(
        RUN,
        "N|P%",
        "Fail if more inputs than this cannot be used, in all or in one class. By default the "
        "larger of 10 and 1%, but at most half of a class, and none of a predefined test split.",
    )
    resplit: bool = switch(
        LATER,
        "Forget the previous version's splits and class ids, and assign new ones.",
        default=False,
    )
    rebuild: bool = switch(
        LATER,
        "Process every file again, even if it has not changed. Splits and class ids stay.",
        default=False,
    )
    allow_schema_change: bool = switch(
        LATER,
        "Build even if a feature of the previous version is gone, or has another type or shape.",
        default=False,
    )
    allow_shrink: bool = switch(
        LATER,
        "Build even if over half of the previous version's examples, or of a class, are gone.",
        default=False,
    )
    allow_recipe_change: bool = switch(
        LATER,
        "Build even if a flag that left out or corrected data in the previous version is gone, or "
        "if --corrections now names other examples.",
        default=False,
    )
    forget_removed: bool = switch(
        LATER,
        "Forget which splits removed examples were in. Any that come back are split as new ones.",
        default=False,
    )
    keep: Positive | None = flag(
        LATER, "N", "After the build, keep only this many of the newest versions."
    )
    workers: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = flag(
        RUN, "N", "How many workers run on this machine. One for each usable core by default."
    )
    shared_disk: bool = switch(
        RUN,
        "Allow local paths on a cluster, because every worker has the same files at those paths.",
        default=False,
    )
    beam_args: Sequence[str] = dataclasses.field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.source, AnySource):
            known = " or ".join(f"recordmill.{kind.__name__}(...)" for kind in SOURCES.values())
            raise UsageError(f"Found the source {self.source!r}, expected {known}.")
        for name in "val_from", "test_from":  # TOML and Python have dates and numbers of their own.
            if isinstance(value := getattr(self, name), datetime.date | int | float):
                self._set(name, str(value))
        super().__post_init__()
        if isinstance(source := self.source, Records) and source.boxes:
            classes = list(map(str, source.classes or ())) or None
            self._set("source", Images(source.path, annotations=source.path, classes=classes))
        self._set("beam_args", tuple(self.beam_args))
        if isinstance(self.source, LabelledFiles) and not self.source.label_file:  # No columns.
            self._check_pattern("group_by")
            if self.split_column or self.fold_column:
                which = "split" if self.split_column else "fold"
                raise UsageError(f"--{which}-column needs --labels FILE.csv.")
        elif isinstance(source, LabelledFiles) and source.is_annotated:
            uses = source.columns, source.only_listed, self.group_by, self.split_column
            if not (any(uses) or self.fold_column):
                raise UsageError(
                    "Boxes and masks are the labels of their images, so the table of --labels "
                    "has no use. Pass --columns, --group-by or --split-column, or drop --labels."
                )
        if self.splits and not self.source.has_files:
            raise UsageError(
                "Predefined splits need a source of files. Save the arrays to files first."
            )
        self._check_encoding("zip_encoding")
        self._check_splits()
        self._check_times()
        self._check_cleaning()
        if self.feature_names:
            self._suit_model_garden()
        limit = str(self.max_rejects or 0)
        if not re.fullmatch(r"\d{1,18}|(\d{1,2}(\.\d+)?|100)%", limit):
            refuse("max_rejects", self.max_rejects, "a count such as 50, or a share such as 2.5%")

    @property
    def input_paths(self) -> list[str]:
        """The paths of all that a build reads."""
        paths = self.source.path, *self.splits.values(), *self.source.other_paths
        return [str(path) for path in (*paths, self.corrections) if path]

    @property
    def class_changes(self) -> ClassChanges:
        """What is to be done to the source's classes."""
        renamed = {str(old): str(new) for old, new in self.map_class.items()}
        dropped, retired = (frozenset(map(str, it)) for it in (self.drop_class, self.retire_class))
        return ClassChanges(renamed, dropped, retired, self.retire_empty_classes)

    @property
    def joins_near_duplicates(self) -> bool:
        """Whether near-duplicates must be known before the split, and share one if they stay."""
        groups = self.near_duplicates == "group" and not self.allow_leaks
        return groups or self.near_duplicates == "drop"

    @property
    def first_times(self) -> dict[str, str]:
        """The time at which each split starts, where that was given."""
        given = {"val": self.val_from, "test": self.test_from}
        return {split: time for split, time in given.items() if time}

    @property
    def least_size(self) -> tuple[int, int]:
        """The width and the height below which an image is rejected."""
        return parse_size("min_size", self.min_size) if self.min_size is not None else (0, 0)

    @property
    def predefined(self) -> set[str]:
        """The splits that are given by a path or by a table of their own."""
        return {*self.splits, *(setting_of(self.source, "split_tables") or ())}

    @property
    def nameable_splits(self) -> tuple[str, ...]:
        """The splits that names such as `Testing/` or `test.csv` may make."""
        if self.split_by_name is not None:
            return ("train", *DEFAULT_RATIOS) if self.split_by_name else ()
        return ("train", *(s for s in DEFAULT_RATIOS if getattr(self, f"{s}_ratio") is None))

    def stored_name(self, feature: str) -> str:
        """Return the name under which records have one of a photo's features."""
        name = MODEL_GARDEN_NAMES.get(feature, feature) if self.feature_names else feature
        return self.rename.get(name, name)

    def allowed_rejects(self, inputs: int) -> int:
        """How many of this many inputs may be rejected before the run fails."""
        if self.max_rejects is None:
            return max(10, inputs // 100)
        limit = str(self.max_rejects)
        return math.floor(inputs * Fraction(limit[:-1]) / 100) if "%" in limit else int(limit)

    def with_settings(self, settings: Mapping[str, Any]) -> "Recipe":
        """Return this recipe with some of its own, or its source's, settings replaced."""
        own = {name: value for name, value in settings.items() if hasattr(self, name)}
        # In a user's own pipeline, a step for another kind of source may have guessed too.
        rest = {n: v for n, v in settings.items() if n not in own and hasattr(self.source, n)}
        return dataclasses.replace(self, source=dataclasses.replace(self.source, **rest), **own)

    def _recorded(self) -> dict[str, Any]:
        # Leaving these out keeps a recipe equal to that of a release which lacks them.
        unset = [n for n in _RECORDED_IF_SET if getattr(self, n) == getattr(Recipe, n)]
        return {name: value for name, value in super()._recorded().items() if name not in unset}

    def _check_times(self) -> None:
        if self.series and not self.split_by_time:
            raise UsageError("--series needs --split-by-time COLUMN.")
        for split in self.first_times:
            if not self.split_by_time:
                raise UsageError(f"--{split}-from needs --split-by-time COLUMN.")
            if getattr(self, f"{split}_ratio") is not None:
                raise UsageError(
                    f"--{split}-from and --{split}-ratio both set the size of {split}. Drop one."
                )
        others = {
            "--group-by": self.group_by,
            "--folds": self.folds,
            "--split-column": self.split_column,
            "--fold-column": self.fold_column,
        }
        for other in filter(others.get, others if self.split_by_time else ()):
            raise UsageError(
                f"--split-by-time cannot go with {other}, which could train on examples that are "
                "later than val. Drop one of them."
            )

    def _check_cleaning(self) -> None:
        self._set("map_class", {class_key(a): class_key(b) for a, b in self.map_class.items()})
        for name in "drop_class", "retire_class":
            self._set(name, tuple(sorted(set(map(class_key, getattr(self, name))))))
        self.class_changes.check()
        if self.min_size is not None:
            self._set("min_size", "{}x{}".format(*self.least_size))
        if any(self.least_size) and not images_among(self.source.file_features):
            raise UsageError("--min-size needs image files, or a table's column of them.")
        if self.near_duplicates == "drop" and isinstance(self.source, Audio | Video):
            raise UsageError("--near-duplicates drop needs images or text.")
        if self.source.may_have_images and (self.near_duplicate_threshold or 1) < 0.7:
            refuse("near_duplicate_threshold", self.near_duplicate_threshold, "0.7 to 1 for images")
        if self.embed and not self.source.may_have_images:
            raise UsageError("--embed needs images.")
        if not self.tokenizer and (self.tokenize or self.max_tokens is not None):
            raise UsageError("--tokenize and --max-tokens need --tokenizer NAME.")
        if self.tokenizer and os.path.exists(self.tokenizer):
            self._set("tokenizer", os.path.abspath(self.tokenizer))
        if self.embed == "default":
            self._set("embed", DEFAULT_MODEL)
        elif self.embed and os.path.isdir(self.embed):
            self._set("embed", os.path.abspath(self.embed))

    def _suit_model_garden(self) -> None:
        source = self.source
        if not isinstance(source, Images):
            raise UsageError(
                "--feature-names is for `images`. Other sources take --rename, as in "
                "--encoding jpeg --rename image=image/encoded --rename label=image/class/label."
            )
        if source.depth == 16:
            raise UsageError("Model Garden reads 8 bits, not --depth 16. Drop one of them.")
        if source.encoding == "raw":
            raise UsageError(
                "Model Garden reads image files, not --encoding raw. Drop one of them."
            )
        if source.encoding == "auto" and source.channels != 4:  # By default it decodes only JPEG.
            self._set("source", dataclasses.replace(source, encoding="jpeg"))

    def _check_splits(self) -> None:
        self._set("splits", checked_splits("splits", self.splits))
        split_ratios({"val": self.val_ratio, "test": self.test_ratio}, self.predefined)
        if self.map_split and not self.split_column:
            raise UsageError("--map-split needs --split-column NAME.")
        names = {str(old): SPLIT_NAMES.get(new, new) for old, new in self.map_split.items()}
        for name in names.values():
            if not is_split_name(name):
                refuse("map_split", name, "a split such as train, val or test, or none")
        self._set("map_split", names)
        for part, column in ("split", self.split_column), ("fold", self.fold_column):
            for role in "label", "key":
                if column and column == setting_of(self.source, role):
                    raise UsageError(f"{column!r} cannot be both --{role} and --{part}-column.")
        if self.fold_column and (self.folds or self.test_ratio):
            raise UsageError(
                "--fold-column keeps the source's folds whole, so it cannot go with "
                f"{'--folds' if self.folds else '--test-ratio'}. Drop one of them."
            )


def split_ratios(asked: Mapping[str, float | None], predefined: set[str]) -> dict[str, Fraction]:
    """Return the exact share of each split that is to be split off from train."""
    ratios = {}
    for split, default in DEFAULT_RATIOS.items():
        ratio = asked.get(split)
        if ratio is not None and not 0 <= ratio < 1:
            refuse(f"{split}_ratio", ratio, "a share from 0 to below 1, such as 0.1")
        if split not in predefined:
            # By way of its digits, so that 0.07 is 7/100 and not the float just above it.
            ratios[split] = Fraction(str(default if ratio is None else ratio))
        elif ratio is not None:
            raise UsageError(
                f"--{split}-ratio {ratio} was given, but {split} is a predefined split. Drop "
                f"--{split}-ratio."
            )
    if sum(ratios.values()) >= 1:
        found = " and ".join(f"--{split}-ratio {float(r)}" for split, r in ratios.items())
        raise UsageError(f"{found} leave nothing for train. Their sum must be below 1.")
    return ratios
