"""A dataset as NumPy values. Neither TensorFlow nor Beam is imported."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from recordmill.errors import SchemaError, UsageError
from recordmill.readers.columns import read_class_ids
from recordmill.readers.selection import divide_by_fold, evaluate
from recordmill.readers.split import Split
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.expectations import Expected, check_expected
from recordmill.schemas.read_options import Normalize
from recordmill.schemas.schema import Schema
from recordmill.schemas.summary import Summary, summarize
from recordmill.storage.files import absolute
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import OpenVersion, open_version, read_schema_file

Expect = Expected | Schema | str | os.PathLike[str] | None


class Dataset(Mapping[str, Split]):
    """One version of a dataset, as `open` and `build` return it. It maps names to each `Split`.

    `data["train"]` is a split, and so is an expression such as `data["train[:10%]"]` or
    `data["train+val"]`. A Dataset can be
    passed in place of its version's path.
    """

    def __init__(self, version: OpenVersion, fold: int | None = None) -> None:
        self._version, self.fold = version, fold
        readers = {} if fold is None else divide_by_fold(version, fold)
        self.fold_train = readers.get("train")
        self._splits = {
            name: Split(version, name, readers.get(name), self.fold_train)
            for name in {**version.manifest.splits, **readers}
        }

    @property
    def path(self) -> str:
        """The version's folder."""
        return self._version.path

    @property
    def version(self) -> int:
        """The version's number."""
        return self._version.manifest.version

    @property
    def schema(self) -> Schema:
        """What each example holds."""
        return self._version.schema

    @property
    def classes(self) -> list[ClassName]:
        """The names of the classes, so that `classes[id]` is the name of a label."""
        return self.schema.classes

    @property
    def summary(self) -> Summary:
        """Counts, guesses and warnings, as `info --json` prints them."""
        return summarize(*self._version)

    def class_weights(self) -> dict[int, float]:
        """Return a weight for each class id, for Keras's `fit(..., class_weight=...)`.

        A class weighs the inverse of its share of train, so that all count alike in the loss.
        """
        schema, counts = self.schema, self._version.split("train").class_counts
        if not any(counts) or schema[str(schema.label)].shape:
            raise SchemaError(
                f"{self.path}: class_weights needs a label that is one class for each example."
            )
        if self.fold_train:
            found = Counter(itertools.chain(*read_class_ids(self.fold_train, schema)))
            counts = tuple(found[id_] for id_ in range(len(counts)))
        usual = sum(counts) / sum(map(bool, counts))
        return {id_: usual / count if count else 1.0 for id_, count in enumerate(counts)}

    def preprocess(
        self,
        value: Any,
        *,
        features: Sequence[str] | None = None,
        dense: bool = False,
        normalize: Normalize | None = None,
        category_ids: bool = False,
        missing_indicators: bool = False,
    ) -> Any:
        """Turn a new photo, row or array into a model's input, as `Preprocessor` does."""
        options = {name: it for name, it in locals().items() if name not in ("self", "value")}
        from recordmill.readers.preprocessor import Preprocessor

        return Preprocessor(self if self.fold_train else self.schema, **options)(value)

    def check(self) -> None:
        """Repeat the quick checks that `open` makes. `verify` checks every byte."""
        for split in self._splits.values():
            split.check()

    def __getitem__(self, name: str) -> Split:
        self._version.mark_in_use()
        if isinstance(name, str) and name in self._splits:
            return self._splits[name]
        return Split(self._version, name, evaluate(name, self._reader), self.fold_train)

    def _reader(self, name: str) -> SplitReader:
        return (
            self._splits[name].reader if name in self._splits else SplitReader(self._version, name)
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __fspath__(self) -> str:
        """With this, whatever takes a dataset's path takes the dataset too."""
        return self.path

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {len(split):,}" for name, split in self._splits.items())
        return f"<recordmill.Dataset {self.path}: {counts}>"

    def _repr_html_(self) -> str:
        from recordmill.readers.report.page import notebook_view

        return notebook_view(self._version)


def open(
    dataset: str | os.PathLike[str], *, expect: Expect = None, fold: int | None = None
) -> Dataset:
    """Open a dataset and check it, to read it as NumPy values. TensorFlow is not imported.

    Args:
        dataset: A dataset's folder, which means its newest version, or one version's folder.
        expect: The features that your model needs: a dict such as `{"image": ("uint8", (64, 64,
            3))}`, a `Schema`, or the path of a schema.json.
        fold: For a dataset that was built with `folds`: val is then this fold, and train is all the
            others. Inputs are scaled by the statistics of that train.

    Raises:
        SchemaError: The dataset does not match `expect`, or its own schema.
        CorruptDataError: A shard is missing or cut short.
    """
    opened = open_unchecked(dataset, expect, fold)
    opened._version.mark_in_use()
    opened.check()
    return opened


def open_unchecked(dataset: str | os.PathLike[str], expect: Expect, fold: int | None) -> Dataset:
    """Like `open`, but leave the shards to whoever reads them."""
    if not isinstance(dataset, str | os.PathLike):
        raise UsageError(f"Found {type(dataset).__name__}, expected a dataset's path.")
    if fold is None and isinstance(dataset, Dataset):  # Its path alone would lose the fold.
        fold = dataset.fold
    return Dataset(open_expected(dataset, expect), fold)


def open_expected(path: str | os.PathLike[str], expect: Expect) -> OpenVersion:
    """Open a version's metadata, and hold its schema against `expect`."""
    version = OpenVersion(*open_version(path))
    if expect is not None:
        check_expected(version.schema, read_expected(expect), version.path)
    return version


def read_expected(expect: Expected | Schema | str | os.PathLike[str]) -> Expected | Schema:
    """Return what is expected, reading it if it is the path of a schema.json."""
    if not isinstance(expect, str | os.PathLike):
        return expect
    return read_schema_file(absolute(expect), "expect")
