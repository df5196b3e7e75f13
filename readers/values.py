"""Records to NumPy values, a column at a time, checked against the schema."""

import collections
import copy
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import SchemaError
from recordmill.features.base import Stored
from recordmill.features.kinds import codec_for
from recordmill.formats.example_decoder import decode_examples
from recordmill.formats.images.pixels import with_jpeg
from recordmill.schemas.schema import Schema
from recordmill.storage.base import in_threads
from recordmill.store.split_reader import Records
from recordmill.text import some

Example = dict[str, Any]

_WORTH_A_THREAD = 2**14


class ExampleColumns:
    """Some records as an array for each feature. Files are decoded only when they are asked for.

    Raises SchemaError unless each record has exactly the schema's features. With `only`, the other
    features are neither read nor checked.
    """

    def __init__(
        self, records: Records, schema: Schema, only: Collection[str] | None = None
    ) -> None:
        self.schema, self.positions, self._describe = schema, records.positions, records.describe
        self.values: dict[str, NDArray[Any]] = {}
        """What each feature's codec has read, with a filler wherever a record lacks it."""
        self.present: dict[str, NDArray[np.bool_]] = {}
        """Which records have each optional feature."""
        try:
            self._read(records.data, only)
        except ValueError as error:
            if len(self) > 1:  # The half with the first wrong record raises in turn.
                for half in slice(len(self) // 2), slice(len(self) // 2, None):
                    part = records._replace(data=records.data[half], positions=self.positions[half])
                    ExampleColumns(part, schema, only)
            raise SchemaError(f"{self._describe(self.positions[0])}{error}.") from None

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> "ExampleColumns":
        return self._joined([self], lambda parts: parts[0][rows])

    @classmethod
    def concat(cls, parts: Sequence["ExampleColumns"]) -> "ExampleColumns":
        """Return a copy of the rows of several, which are from one reader."""
        return cls._joined(parts, np.concatenate)

    def only(self, names: Collection[str]) -> "ExampleColumns":
        """Return the same records with fewer features."""
        part = copy.copy(self)
        part.values = {name: it for name, it in self.values.items() if name in names}
        part.present = {name: it for name, it in self.present.items() if name in names}
        return part

    def examples(
        self, *, fill: bool = True, media: bool = True, lazily: bool = False
    ) -> Iterator[Example]:
        """Yield each record's values by name.

        Without `fill`, an example has only the features that its record has. Without `media`,
        images and recordings stay as they are stored. With `lazily`,
        instance masks are decoded only as each is asked for.
        """
        if not media:
            self.check_files()
        columns: dict[str, Iterable[Any]] = {**self.values, **(self.flags if fill else {})}
        for name in self.values:
            if self.schema[name].shape and (media or not self.schema[name].is_media):
                columns[name] = map(self.decoder(name, lazily), range(len(self)))
        gaps = {} if fill else {it: self.has(it).tolist() for it in self.present}
        for row, values in enumerate(zip(self.positions, *columns.values(), strict=True)):
            example = dict(zip(columns, values[1:], strict=True))
            for name, is_there in gaps.items():
                if not is_there[row]:
                    del example[name]
            yield example

    def with_jpegs(self, example: Mapping[str, Any], row: int) -> Example:
        """Return an example whose pixels remember a row's files, to spare them a second loss."""
        return dict(example) | {
            name: with_jpeg(example[name], self.values[name][row])
            for name in self.schema.with_pixels
            if self.schema[name].is_file and isinstance(example.get(name), np.ndarray)
        }

    @property
    def flags(self) -> dict[str, NDArray[np.bool_]]:
        """The arrays with which readers tell whether a feature is there, by their names."""
        flags = ((self.schema.presence(name), it) for name, it in self.present.items())
        return {flag: it for flag, it in flags if flag}

    def has(self, name: str) -> NDArray[np.bool_]:
        """Tell which records have a value of a feature. Where it has no flag, NaN is none."""
        if name not in self.present:
            return np.full(len(self), True)
        has_nan = self.values[name].dtype.kind == "f" and not self.schema[name].shape
        return ~np.isnan(self.values[name]) if has_nan else self.present[name]

    def decoder(self, name: str, lazily: bool = False) -> Callable[[int], Any]:
        """Return a function from a row to its value of a feature that has a shape."""
        codec, values = codec_for(self.schema[name]), self.values[name]

        def decode(row: int) -> Any:
            if (value := values[row]) is None:
                return codec.filler()
            try:
                return codec.decode_lazily(value) if lazily else codec.decode(value)
            except ValueError as error:
                where = self._describe(self.positions[row])
                raise SchemaError(f"{where}, feature {name!r}: {error}.") from None

        return decode

    def decoded_files(self) -> Iterator[tuple[str, Any]]:
        """Yield each file's feature and value. Raises SchemaError at one that does not decode."""
        for name in (it for it in self.values if self.schema[it].is_file):
            yield from ((name, it) for it in map(self.decoder(name, True), range(len(self))))

    def check_files(self) -> None:
        """Decode every file, so that a bad one is not passed on as it is stored."""
        collections.deque(self.decoded_files(), 0)

    def decode_into(self, batch: NDArray[Any], name: str, threads: int = 1) -> None:
        """Fill an array that has a row for each example with a feature's decoded values."""
        decode = self.decoder(name)

        def fill(first: int) -> None:
            for row in range(first, len(self), threads):
                batch[row] = decode(row)

        # Decoders release the GIL, but for a small file that costs more than it gains.
        feature = self.schema[name]
        is_small = None not in feature.shape and math.prod(feature.empty_shape) < _WORTH_A_THREAD
        threads = 1 if is_small or not feature.is_file else threads
        list(in_threads(fill, range(threads), threads))

    def _read(self, records: Sequence[bytes], only: Collection[str] | None) -> None:
        schema, place = self.schema, ""
        try:
            wanted = only and {each for it in only for each in (it, f"{it}/shape")}
            stored = decode_examples(records, wanted)
            for name in schema.features if only is None else only:
                place = f", feature {name!r}"
                self.values[name] = self._read_feature(name, stored)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        if stored and only is None:
            raise ValueError(f": found {some(sorted(stored))}, which the schema does not have")

    def _read_feature(self, name: str, stored: Stored) -> NDArray[Any]:
        codec, rows = codec_for(feature := self.schema[name]), stored.get(name)
        may_lack = feature.optional and not self.schema.is_target(name)
        found = codec.read(name, stored) if rows or (len(self) and not may_lack) else None
        if feature.optional:
            self.present[name] = np.full(len(self), False)
            self.present[name][rows.rows if rows else []] = True
        if found is not None and len(found) == len(self):
            return found
        if len(self) and not may_lack:
            raise ValueError("found it missing")
        is_object = feature.is_file or None in feature.shape or feature.dtype == "string"
        shape = () if feature.is_file or None in feature.shape else feature.empty_shape
        values = np.empty((len(self), *shape), object if is_object else feature.dtype)
        if not feature.is_file:  # An array that varies is one object.
            values[:] = (
                np.fromiter([codec.filler()], object) if is_object and not shape else codec.filler()
            )
        if rows:
            values[rows.rows] = found
        return values

    @staticmethod
    def _joined(
        parts: Sequence["ExampleColumns"], join: Callable[[list[Any]], Any]
    ) -> "ExampleColumns":
        whole = copy.copy(parts[0])
        whole.positions = join([it.positions for it in parts])
        whole.values = {name: join([it.values[name] for it in parts]) for name in whole.values}
        whole.present = {name: join([it.present[name] for it in parts]) for name in whole.present}
        return whole


def read_examples(
    blocks: Iterable[Records], schema: Schema, only: Collection[str] | None = None, **how: bool
) -> Iterator[Example]:
    """Yield the examples in some records. `how` is as for `ExampleColumns.examples`."""
    read = functools.partial(ExampleColumns, schema=schema, only=only)
    return itertools.chain.from_iterable(it.examples(**how) for it in map(read, blocks))


def blank_example(schema: Schema) -> Example:
    """Return an example in which every value is missing."""
    flags = filter(None, map(schema.presence, schema.features))
    values = {name: codec_for(feature).filler() for name, feature in schema.features.items()}
    return values | dict.fromkeys(flags, np.False_)


def annotations_by_kind(example: Example, schema: Schema) -> dict[Any, Any]:
    """Return an example's annotations by their feature's class or, for flags, their meaning."""
    features = schema.annotations.items()
    return {getattr(it, "meaning", type(it)): example[name] for name, it in features}
