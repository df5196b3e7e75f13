"""A dataset as NumPy values. Neither TensorFlow nor Beam is imported."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from recordmill.errors import SchemaError, UnknownSplitError, UsageError
from recordmill.readers.columns import column_names
from recordmill.readers.selection import divide_by_fold, evaluate
from recordmill.readers.split import Split
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.expectations import Expected, check_expected
from recordmill.schemas.read_options import Normalize
from recordmill.schemas.schema import Schema
from recordmill.schemas.summary import Summary, summarize
from recordmill.storage.files import absolute
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import OpenVersion, Version, open_version, read_schema_file
from recordmill.text import suggest

Expect = Expected | Schema | str | os.PathLike[str] | None


class Dataset(Mapping[str, Split]):
    """One version of a dataset, as `open` and `build` return it. It maps names to each `Split`.

    `data["train"]` is a split, and so is an expression such as `data["train[:10%]"]` or
    `data["train+val"]`. A Dataset can be
    passed in place of its version's path.
    """

    def __init__(
        self,
        version: OpenVersion,
        fold: int | None = None,
        chosen: SplitReader | None = None,
        where: str | None = None,
    ) -> None:
        self._version, self.fold, self._chosen, self._where = version, fold, chosen, where
        self._whole = {name: SplitReader(version, name) for name in version.manifest.splits}
        self._whole |= {} if fold is None else divide_by_fold(version, fold)
        self.fold_train = None if fold is None else self._whole["train"]
        self._splits: dict[str, Split] = {}
        if chosen is not None:
            found = {name: chosen.among(it, name) for name, it in self._whole.items()}
            self._whole = {name: it for name, it in found.items() if len(it)} or found

    @property
    def _is_narrowed(self) -> bool:
        """Whether it may have only some of its version's examples."""
        return self._chosen is not None or self._where is not None

    @property
    def digest(self) -> str:
        """A short hash of the version's schema and records, for a training run to log."""
        return self._version.manifest.digest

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
        return replace(summarize(*self._described()), digest=self.digest)

    def _described(self) -> Version:
        """Return its version, with a manifest that counts only these examples."""
        if not self._is_narrowed:
            return self._version
        manifest = self._version.manifest
        splits = {name: it._info() for name, it in self.items()}
        return self._version._replace(manifest=replace(manifest, splits=splits))

    def class_weights(self) -> dict[int, float]:
        """Return a weight for each class id, for Keras's `fit(..., class_weight=...)`.

        A class weighs the inverse of its share of train, so that all count alike in the loss.
        """
        schema, counts = self.schema, self["train"]._info().class_counts
        if not any(counts) or schema[str(schema.label)].shape:
            raise SchemaError(
                f"{self.path}: class_weights needs a label that is one class for each example."
            )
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
        window: int | None = None,
    ) -> Any:
        """Turn a new photo, row or array into a model's input, as `Preprocessor` does."""
        options = {name: it for name, it in locals().items() if name not in ("self", "value")}
        from recordmill.readers.preprocessor import Preprocessor

        return Preprocessor(self if self.fold_train else self.schema, **options)(value)

    def check(self) -> None:
        """Repeat the quick checks that `open` makes. `verify` checks every byte."""
        for name, reader in self._whole.items():
            Split(self._version, name, reader).check()

    def __getitem__(self, name: str) -> Split:
        self._version.mark_in_use()
        if not (isinstance(name, str) and name in self._whole):
            return Split(
                self._version, name, evaluate(name, self._reader), self.fold_train, self.fold
            )
        if name not in self._splits:
            split = Split(self._version, name, self._whole[name], self.fold_train, self.fold)
            self._splits[name] = split if self._where is None else split.where(self._where)
        return self._splits[name]

    def _reader(self, name: str) -> SplitReader:
        if name not in self._whole:
            known = suggest(name, self._whole)
            raise UnknownSplitError(f"{self.path} has no split {name!r}. {known}")
        return self[name].reader

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole)

    def __len__(self) -> int:
        return len(self._whole)

    def __fspath__(self) -> str:
        """With this, whatever takes a dataset's path takes the dataset too."""
        return self.path

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {len(split):,}" for name, split in self.items())
        return f"<recordmill.Dataset {self.path}: {counts}>"

    def _repr_html_(self) -> str:
        from recordmill.readers.report.saving import notebook_view

        return notebook_view(self)


Openable = str | os.PathLike[str] | Split


def open(
    dataset: Openable,
    *,
    split: str | None = None,
    where: str | None = None,
    expect: Expect = None,
    fold: int | None = None,
) -> Dataset:
    """Open a dataset and check it, to read it as NumPy values. TensorFlow is not imported.

    Args:
        dataset: A dataset's folder, which means its newest version, or one version's folder. It may
            also be `FOLDER@TAG`, or a `Split`.
        split: Keeps only the examples of an expression such as `"train[:10%]+val"`.
        where: Keeps only the examples that meet a condition such as `"label = 'cat'"`. It applies
            before `split`.
        expect: The features that your model needs: a dict such as `{"image": ("uint8", (64, 64,
            3))}`, a `Schema`, or the path of a schema.json.
        fold: For a dataset that was built with `folds`: val is then this fold, and train is all the
            others. Inputs are scaled by the statistics of that train.

    Raises:
        SchemaError: The dataset does not match `expect`, or its own schema.
        CorruptDataError: A shard is missing or cut short.
    """
    opened = open_unchecked(dataset, expect, fold, split, where)
    opened._version.mark_in_use()
    opened.check()
    return opened


def open_unchecked(
    dataset: Openable,
    expect: Expect = None,
    fold: int | None = None,
    split: str | None = None,
    where: str | None = None,
) -> Dataset:
    """Like `open`, but leave the shards to whoever reads them."""
    chosen, path = None, dataset
    if isinstance(dataset, Split):
        chosen, path = dataset.reader, dataset.reader.version.path
    elif isinstance(dataset, Dataset) and dataset._is_narrowed:
        chosen = dataset["+".join(dataset)].reader
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"Found {type(dataset).__name__}, expected a dataset's path.")
    if fold is None and isinstance(dataset, Dataset | Split):  # A path alone would lose the fold.
        fold = dataset.fold
    opened = Dataset(open_expected(path, expect), fold, chosen, where)
    if where is not None:  # A wrong condition fails now, and not when a split is read.
        from recordmill.readers.conditions import Condition

        Condition(where).columns_among(column_names(opened.schema))
    return opened if split is None else Dataset(opened._version, fold, opened[split].reader)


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
