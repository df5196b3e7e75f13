"""schema.json: what every record of a dataset holds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.features import Feature, Image, Nested, Number, Text, images_among
from recordmill.text import find_column, folded, suggest

T = TypeVar("T")

FOLD = "fold"
"""The feature that `--folds` adds."""
INPUT_IDS, ATTENTION_MASK = "input_ids", "attention_mask"
"""Those that `--tokenizer` adds."""
TOOLS = "tools"
"""The column of what a chat may call."""
UNKNOWN_WORD = "[UNK]"
FILE_TYPES = ("image", "audio", "file")
"""The types of columns whose cells name or hold a file."""


class Histogram(msgspec.Struct, frozen=True):
    """Counts in bins of the width 2**exponent. The first starts at `first` times that width."""

    exponent: int
    first: int
    counts: tuple[int, ...]


class Statistics(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One feature's values in train. Those that are missing or not finite do not count."""

    count: int
    not_finite: int = 0
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    vocabulary: tuple[str, ...] | None = None
    frequencies: tuple[int, ...] | None = None
    """How often each word of the vocabulary occurs."""
    histogram: Histogram | None = None
    """Of the numbers or, for text without a vocabulary, of its lengths in bytes."""
    channel_means: tuple[float, ...] | None = None
    channel_stds: tuple[float, ...] | None = None
    elements: "tuple[Statistics, ...] | None" = None
    """Those of each element of a short vector, whose scales may differ as columns' do."""

    @property
    def span(self) -> float:
        """How far apart the least and the greatest number are."""
        return 0.0 if self.min is None or self.max is None else self.max - self.min


class SourceColumn(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The column of a table that a feature came from, and what was done to its values."""

    name: str
    type: str
    spelling: str | None = None
    """The decimal mark, or the order of a date's parts."""
    short_years: bool = False
    trimmed: bool = False
    """Whether spaces around a cell are dropped, as they are in delimited text."""
    usual_na: bool = True
    na: tuple[str, ...] = ()
    map: dict[str, ClassName] | None = None
    mapped_from: str | None = None
    """The type of what `map` replaces."""
    default: ClassName | None = None
    stacked: tuple[str, ...] = ()
    """The columns whose numbers `--stack` made one array of."""


class Tokenizer(msgspec.Struct, frozen=True, kw_only=True):
    """What made `input_ids`, and of which `feature`. `digest` is a hash of its files."""

    name: str
    digest: str
    feature: str
    is_chat: bool
    has_tools: bool
    """Whether its chat template also gets the feature `tools`."""
    pad_id: int
    max_tokens: int | None


class Schema(msgspec.Struct, frozen=True, kw_only=True):
    """What each example holds: the content of schema.json. See docs/reference/format.md.

    `schema["image"]` is a feature, which has a `dtype` and a `shape`.

    Attributes:
        format_version: The version of the format on disk.
        features: The features by name.
        label: The name of the feature to predict, if there is one.
        key: The name of the feature that identifies an example, if there is one.
        statistics: Each feature's statistics in train, such as `mean`, `std` and `vocabulary`.
        columns: For features from a table, the source column and how it was read.
        transformed: Whether the examples are the results of a user's function.
        folds: How many folds there are, if the dataset was built with any.
        tokenizer: With `--tokenizer`, its `name`, `digest`, `pad_id` and `max_tokens`, and the
            `feature` that it read.
        time: With `--split-by-time`, the features that hold the time.
        series: With `--series`, those that name the series.
        source: With a function, the `Schema` of the examples that it was given.
    """

    format_version: int = 1
    features: dict[str, Feature]
    label: str | None = None
    key: str | None = None
    statistics: dict[str, Statistics] = {}
    columns: dict[str, SourceColumn] = {}
    transformed: bool = False
    folds: int | msgspec.UnsetType = msgspec.UNSET
    tokenizer: Tokenizer | msgspec.UnsetType = msgspec.UNSET
    time: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    series: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    source: "Schema | msgspec.UnsetType" = msgspec.UNSET

    def __post_init__(self) -> None:
        for role, name in ("label", self.label), ("key", self.key):
            if name is not None and name not in self.features:
                raise ValueError(f"the {role} {name!r} is not one of the features")

    def __getitem__(self, name: str) -> Feature:
        return self.features[name]

    @property
    def classes(self) -> list[ClassName]:
        """The label's classes in id order. Empty unless the label is a class."""
        label = self.features.get(self.label or "")
        return list(label.class_names or ()) if label else []

    @property
    def as_read(self) -> "Schema":
        """The schema of the source's examples, before any function."""
        return self.source or self

    @property
    def images(self) -> dict[str, Image]:
        """The features that are images."""
        return images_among(self.features)

    @property
    def with_pixels(self) -> list[str]:
        """The names of the images and the videos."""
        return [name for name, each in self.features.items() if each.has_pixels]

    @property
    def texts(self) -> list[str]:
        """The names of the free texts and the nested values, other than the key."""
        kinds = {n: it for n, it in self.features.items() if isinstance(it, Text | Nested)}
        return [n for n, it in kinds.items() if not (it.shape or it.is_category or n == self.key)]

    @property
    def main_text(self) -> str | None:
        """The one named `text` or `messages`, or else the only one."""
        usual = [it for it in self.texts if it.lower() in ("text", "messages")] or self.texts
        return usual[0] if len(usual) == 1 else None

    @property
    def derived(self) -> list[str]:
        """The names of the features that a build adds to those of the source or its function."""
        return [
            *([FOLD] if self.folds else ()),
            *((INPUT_IDS, ATTENTION_MASK) if self.tokenizer else ()),
        ]

    @property
    def files(self) -> dict[str, Feature]:
        """The features that are made of files, in the order of their names in the source."""
        in_source = {name: folded(column.name) for name, column in self.columns.items()}
        names = [
            name
            for name, feature in self.features.items()
            if feature.is_media
            or feature.is_whole_file
            or (name in self.columns and self.columns[name].type in FILE_TYPES)
        ]
        return {name: self[name] for name in sorted(names, key=lambda n: in_source.get(n, n))}

    @property
    def cells(self) -> dict[str, Feature]:
        """The features that hold the values of a table's cells, other than the label."""
        others = {self.label, *self.files}
        return {n: f for n, f in self.features.items() if n in self.columns and n not in others}

    @property
    def annotations(self) -> dict[str, Feature]:
        """The features that say what is where in the image, and with them the label."""
        found = {name: each for name, each in self.features.items() if each.is_annotation}
        return found | {self.label: self[self.label]} if found and self.label else found

    def features_named(self, text: str) -> list[str | None]:
        """Return the feature for a column's name, or for each of several between commas."""
        names = {it: it for it in self.features} | {c.name: n for n, c in self.columns.items()}
        parts = [text] if find_column(text, names) else text.split(",")
        return [names.get(find_column(it, names) or "") for it in parts]

    def vocabulary(self, name: str) -> list[str]:
        """Return a category column's values, by id. Id 0 is for unknown and missing values."""
        if not (name in self.features and self[name].is_category):
            raise UsageError(
                f"{name!r} is not a category column. Build with --type COLUMN=category."
            )
        found = self.statistics.get(name)
        return [UNKNOWN_WORD, *((found and found.vocabulary) or ())]

    def name_of(self, kind: type[Feature]) -> str | None:
        """Return the name of the first feature of a kind, if there is one."""
        return next((name for name, each in self.features.items() if isinstance(each, kind)), None)

    def find(self, kind: type[T]) -> T | None:
        """Like `name_of`, but return the feature."""
        return next((each for each in self.features.values() if isinstance(each, kind)), None)

    def is_target(self, name: str) -> bool:
        """Whether a feature is the label or an annotation, which a split has whole or lacks."""
        return name == self.label or self[name].is_annotation

    def with_folds(self, count: int | None) -> "Schema":
        """Return this schema with the feature that holds each example's fold, if there are any."""
        if not count:
            return self
        if FOLD in self.features:
            raise UsageError(
                "--folds stores a feature named fold, and the source has one. Give the source's "
                "feature another name, as with --rename fold=source_fold."
            )
        features = {**self.features, FOLD: Number(dtype="int64")}
        return msgspec.structs.replace(self, features=features, folds=count)

    def with_optional(self, names: Iterable[str]) -> "Schema":
        """Return the schema in which some features may be missing, but never the label."""
        optional = {
            name: msgspec.structs.replace(self[name], optional=not self.is_target(name))
            for name in names
        }
        return msgspec.structs.replace(self, features=self.features | optional)

    def without_label(self) -> "Schema":
        """Return the schema of a split that has no labels."""
        features = {name: each for name, each in self.features.items() if not self.is_target(name)}
        return msgspec.structs.replace(self, features=features, label=None)

    def renamed(self, names: Mapping[str, str]) -> "Schema":
        """Return this schema with features renamed, old name to new."""
        for old in names:
            if old not in self.features:
                known = suggest(old, self.features)
                raise UsageError(f"--rename: there is no feature {old!r}. {known}")
        _check_distinct(names.get(name, name) for name in self.features)

        def rekeyed(entries: Mapping[str, T]) -> dict[str, T]:
            return {names.get(name, name): entry for name, entry in entries.items()}

        schema = msgspec.structs.replace(
            self,
            features=rekeyed(self.features),
            label=self.label and names.get(self.label, self.label),
            key=self.key and names.get(self.key, self.key),
            statistics=rekeyed(self.statistics),
            columns=rekeyed(self.columns),
        )
        schema.check_names()
        return schema

    def check_names(self) -> None:
        """Raise if a feature has a name that records or readers need for something else."""
        extras = [each for name in self.features for each in self[name].extra_names(name)]
        flags = [self.presence(name) for name in self.features]
        _check_distinct([*self.features, *extras, *filter(None, flags)])

    def presence(self, name: str) -> str | None:
        """Return the name under which readers tell whether a feature is there, if they do.

        A missing float is NaN, and a label is in all of a split's records or in none.
        """
        feature = self.features[name]
        is_float = feature.dtype.startswith("float") and not feature.shape
        needs_flag = feature.optional and not is_float and not self.is_target(name)
        return f"{name}_present" if needs_flag else None


def _check_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"Two features would be named {name!r}. Change one with --rename.")
