"""A dataset as NumPy values. Neither TensorFlow nor Beam is imported."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from recordmill.readers.batches import load_whole
from recordmill.readers.epochs import Batches, KerasBatches
from recordmill.readers.values import Example, decode_record
from recordmill.readers.views import Viewer
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.expectations import Expected, check_expected
from recordmill.schemas.features import Feature
from recordmill.schemas.read_options import BoxFormat, Feed, Normalize, View
from recordmill.schemas.schema import Schema
from recordmill.schemas.summary import Summary, summarize
from recordmill.storage.files import absolute
from recordmill.store.split_reader import Placed, SplitReader, Stretch, read_stretch
from recordmill.store.versions import Version, open_version, read_schema_file
from recordmill.text import counted

Expect = Expected | Schema | str | os.PathLike[str] | None


class Split:
    """The examples of one split, in stored order. Each is a dict of NumPy values."""

    def __init__(self, version: Version, name: str) -> None:
        info, schema = version.split(name), version.schema
        self.name = name
        self.schema = schema if info.labelled else schema.without_label()
        """The dataset's schema, but for the label of an unlabelled split."""
        self.reader = SplitReader(version, name)

    @property
    def features(self) -> dict[str, Feature]:
        """The features of each example."""
        return self.schema.features

    @property
    def files(self) -> list[str]:
        """The paths of its shards, in order."""
        return [shard.path for shard in self.reader.shards]

    def __len__(self) -> int:
        return len(self.reader)

    def __getitem__(self, index: int) -> Example:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"{self.name} has {counted(len(self), 'example')}, so no [{index}].")
        where, record = self.reader.record(position % len(self))
        return decode_record(record, self.schema, where)

    def __iter__(self) -> Iterator[Example]:
        return (decode_record(record, self.schema, where) for where, record in self.records())

    def __repr__(self) -> str:
        return f"<recordmill.Split {self.name}: {counted(len(self), 'example')}>"

    def to_numpy(
        self,
        *,
        features: Sequence[str] | None = None,
        as_supervised: bool = False,
        dense: bool = False,
        normalize: Normalize | None = None,
        box_format: BoxFormat | None = None,
        as_keras_dict: bool = False,
    ) -> Any:
        """Return all examples in memory, as a dict of arrays. The options are those of `load`."""
        view = View.among(locals())
        return load_whole(self.reader, self.schema, Viewer(self.schema, view, self.reader.where))

    def batches(
        self,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        shuffle: bool = False,
        seed: int | None = None,
        epochs: int | None = 1,
        features: Sequence[str] | None = None,
        as_supervised: bool = False,
        dense: bool = False,
        normalize: Normalize | None = None,
        box_format: BoxFormat | None = None,
        as_keras_dict: bool = False,
        worker_index: int | None = None,
        worker_count: int = 1,
    ) -> Batches:
        """Return batches as dicts of NumPy arrays. The options are those of `load`.

        The result has a length, each loop over it starts anew, and Keras's `fit` takes it.
        """
        given = {**locals(), "batch_size": batch_size or 0}
        viewer = Viewer(self.schema, View.among(given), self.reader.where)
        viewer.warn_of_padding(feed := Feed.among(given))
        return KerasBatches(self.reader, self.schema, viewer, feed)

    def records(self, shard: int | None = None) -> Iterator[Placed]:
        """Yield the serialized records of all shards or of one, each after where it is."""
        if shard is None:
            return self.reader.records(range(len(self)))
        chosen = self.reader.shards[shard]
        return read_stretch(Stretch(chosen, range(chosen.info.records)))

    def check(self) -> None:
        """Raise for whatever the shards' sizes and ends, and the first record, can show."""
        self.reader.check_ends()
        if len(self):
            self[0]


class Dataset(Mapping[str, Split]):
    """One version of a dataset: its splits by name. It stays on that version."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._splits = {name: Split(version, name) for name in version.manifest.splits}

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
        """The class of each id."""
        return self.schema.classes

    @property
    def summary(self) -> Summary:
        """Counts, guesses and warnings, as `info --json` prints them."""
        return summarize(*self._version)

    def preprocess(
        self,
        value: Any,
        *,
        features: Sequence[str] | None = None,
        dense: bool = False,
        normalize: Normalize | None = None,
    ) -> Any:
        """Turn a new photo, row or array into what the model saw. See `Preprocessor`."""
        from recordmill.readers.preprocessor import Preprocessor

        return Preprocessor(self.schema, features=features, dense=dense, normalize=normalize)(value)

    def check(self) -> None:
        """Raise for whatever the shards' sizes and ends, and each first record, can show."""
        for split in self.values():
            split.check()

    def __getitem__(self, name: str) -> Split:
        self._version.split(name)
        return self._splits[name]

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


def open(dataset: str | os.PathLike[str], *, expect: Expect = None) -> Dataset:
    """Open a dataset's newest version, or one version's folder, and check it.

    `expect` maps feature names to (dtype, shape), or is a Schema or the path of a schema.json.
    Raises SchemaError or CorruptDataError.
    """
    opened = Dataset(open_expected(dataset, expect))
    opened.check()
    return opened


def open_expected(path: str | os.PathLike[str], expect: Expect) -> Version:
    """Open a version's metadata, and hold its schema against `expect`."""
    version = open_version(path)
    if expect is not None:
        check_expected(version.schema, read_expected(expect), version.path)
    return version


def read_expected(expect: Expected | Schema | str | os.PathLike[str]) -> Expected | Schema:
    """Return what is expected, reading it if it is the path of a schema.json."""
    if not isinstance(expect, str | os.PathLike):
        return expect
    return read_schema_file(absolute(expect), "expect")
