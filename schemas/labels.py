"""What sources of one file for each example share: where labels and other columns come from."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from recordmill.errors import UsageError
from recordmill.schemas.cells import CellSettings
from recordmill.schemas.flags import LABELS, SPLITS, classes_flag, flag, flag_name, switch
from recordmill.schemas.settings import Filled, Location, checked_splits, refuse

LABEL_RULES = ("auto", "folder", "filename", "none")
_OF_LABELS_IN_A_TABLE = ("label_separator",)
_OF_CELLS = [f.name for f in dataclasses.fields(CellSettings) if f.name != "distinct_classes"]
_OF_ANY_TABLE = ("file_column", "label_column", "only_listed", *_OF_CELLS)


@dataclasses.dataclass(frozen=True)
class LabelledFiles(CellSettings):
    """Files labelled by their folders, their names or a table. See docs/reference/labels.md."""

    files_name_splits: ClassVar[bool] = False
    feature: ClassVar[str]
    """The name of the feature that holds each file."""
    nouns: ClassVar[str]
    """A pattern for what a label file may call them."""

    path: Location
    _: dataclasses.KW_ONLY
    labels: Location = flag(
        LABELS,
        "RULE|FILE",
        "Where the labels are: folder, filename, none, or a label file such as train.csv. Guessed "
        "by default (auto).",
        default="auto",
    )
    label_pattern: Filled | None = flag(
        LABELS,
        "REGEX",
        "Take the label from each file's name or path: it is the first group of this pattern.",
    )
    file_column: Filled | None = flag(
        LABELS, "NAME", "The label file's column that names the files."
    )
    label_column: Filled | Sequence[Filled] | None = flag(
        LABELS,
        "NAME,...",
        "The label file's column that has the labels. Name several if each class has a column of 0 "
        "and 1.",
    )
    label_separator: Filled | None = flag(
        LABELS, "TEXT", "What separates several classes in one cell, or none."
    )
    task: Literal["classify", "regress", "none"] | None = flag(
        LABELS,
        "CHOICE",
        "Whether a label that is a number is a class, or a value to regress on. With none there is "
        "no label, as for captions.",
    )
    classes: Sequence[str | int] | None = classes_flag()
    only_listed: bool | None = switch(
        LABELS, "Ignore the files that the label file has no row for, instead of rejecting them."
    )
    captions: bool | None = switch(
        LABELS, "Store a caption with each file, from the .txt file of the same name."
    )
    split_tables: Mapping[str, Location] = flag(
        SPLITS,
        "NAME=FILE",
        "Make a split of the files that another table lists, as in test=test.csv. May be repeated.",
        default={},
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_classes()
        self._set("split_tables", checked_splits("split_tables", self.split_tables))
        if not isinstance(self.label_column, str):
            self._check_names("label_column", may_be_empty=False)
        self._check_labels()
        self._check_task()

    @property
    def label_file(self) -> str | None:
        """The table of labels, if that is where they come from."""
        return None if self.labels in LABEL_RULES else str(self.labels)

    @property
    def tables(self) -> list[str]:
        return [str(path) for path in (self.label_file, *self.split_tables.values()) if path]

    @property
    def is_annotated(self) -> bool:
        """Whether annotations or masks are the labels, so that a table gives only other columns."""
        return False

    def is_tag(self, name: str) -> bool:
        """Whether the files' own headers may have a column of this name."""
        return False

    def _holds_paths(self, field: dataclasses.Field[Any]) -> bool:
        return bool(self.label_file) if field.name == "labels" else super()._holds_paths(field)

    def _check_labels(self) -> None:
        self._check_pattern("label_pattern")
        if self.label_file and not re.search(r"[./]", self.label_file):
            refuse("labels", self.labels, f"{', '.join(LABEL_RULES)} or the path of a CSV file")
        if self.label_pattern and self.labels not in ("auto", "filename"):
            raise UsageError(f"--label-pattern contradicts --labels {self.labels}. Give only one.")
        if "train" in self.split_tables:
            raise UsageError(
                "--split-table is for splits other than train. Give train's table with --labels."
            )
        for names, found in (_OF_LABELS_IN_A_TABLE, self.label_file), (_OF_ANY_TABLE, self.tables):
            for name in names:
                if getattr(self, name) and not (found or self._takes(name)):
                    raise UsageError(f"{flag_name(name)} needs --labels FILE.csv.")

    def _takes(self, setting: str) -> bool:
        """Whether a setting for a table makes sense without a label file."""
        return False

    def _check_task(self) -> None:
        if self.classes and (self.labels == "none" or self.task in ("regress", "none")):
            raise UsageError("--classes needs class labels, not --labels none or --task regress.")
        if self.task == "regress" and not (self.label_file or self.label_pattern):
            raise UsageError("--task regress needs --labels FILE.csv or --label-pattern.")
        if self.task == "none":
            asked = self.label_column or self.label_separator or self.label_pattern
            if asked or self.labels in ("folder", "filename"):
                raise UsageError(
                    "--task none has no label, so drop --label-column, --label-separator, "
                    "--label-pattern, and --labels folder or filename."
                )
            self._set("labels", self.label_file or "none")
