"""Reading new files, arrays or rows as a build would have stored them."""

import contextlib
import io
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import BadInputError, DataError
from recordmill.features.contents import stored_columns
from recordmill.features.files import StoredFile
from recordmill.features.flat import Flat
from recordmill.features.kinds import codec_for, file_codec
from recordmill.formats.example_encoder import encode_examples
from recordmill.formats.images.pixels import JpegPixels
from recordmill.formats.lists import values_of
from recordmill.readers.batches import THREADS
from recordmill.readers.values import ExampleColumns
from recordmill.readers.views import takes_one_value
from recordmill.schemas.features import Feature, Nested, Text
from recordmill.schemas.schema import ATTENTION_MASK, INPUT_IDS, TOOLS, Schema
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.examples.elements import as_array, checked
from recordmill.sources.files.decoding import read_input
from recordmill.sources.images import dicom
from recordmill.sources.tables.given_rows import convert_rows
from recordmill.storage.base import UNREADABLE, in_threads
from recordmill.storage.files import absolute, open_file
from recordmill.store.split_reader import Records
from recordmill.text import find_column, folded, printable, quoted, some

_File = str | bytes | os.PathLike[str]


class Segment(msgspec.Struct):
    """One clip or frame. Those of one file share an `identity`."""

    file: _File
    number: int
    identity: object

    @property
    def key(self) -> str | None:
        """As a build would have it, if the file has a name."""
        is_named = not isinstance(self.file, bytes)
        return f"{os.fsdecode(self.file)}#{self.number + 1}" if is_named else None


class InputReader:
    """Reads the features of `chosen`, which is a part of `schema`.

    With `reads_results`, it is given what a function returned, and not the source's files or cells.
    """

    def __init__(self, schema: Schema, chosen: Schema, *, reads_results: bool = False) -> None:
        self._reads_results = reads_results
        self._schema = self._given = chosen
        if (tokenizer := schema.tokenizer) and self._schema.features.keys() & {
            INPUT_IDS,
            ATTENTION_MASK,
        }:
            given = {n: it for n, it in self._schema.features.items() if n not in schema.derived}
            read = {
                it: schema[it]
                for it in (tokenizer.feature, *([TOOLS] if tokenizer.has_tools else ()))
            }
            self._given = replace(self._schema, features=read | given)
        else:
            self._schema = replace(self._schema, tokenizer=msgspec.UNSET)
        # In a table's column, or beside annotations, a file is one example.
        self._is_cut = not (schema.annotations or schema.files.keys() & schema.columns.keys())
        self._tags = {} if reads_results else dicom.tags_of(self._given)
        self._spellings = {
            name: _spellings(found.vocabulary)
            for name, found in self._schema.statistics.items()
            if found.vocabulary and name in self._schema.features
        }

    def listed(self, value: Any) -> tuple[Sequence[Any], bool]:
        """Return the examples that a value holds, and whether they are a batch."""
        if (rows := self._rows(value)) is not None:
            return list(map(self._with_tags, rows)) if self._tags else rows, True
        value = self._with_tags(value) if self._tags else value
        return (rows, True) if (rows := self._segments(value)) else ([value], False)

    def _with_tags(self, value: Any) -> Any:
        """Return a row with the DICOM tags that it does not give, from its file."""
        name = next(iter(self._given.files), "image")
        row = dict(value) if hasattr(value, "keys") else {name: value}
        if isinstance(file := row.get(name), str | bytes | os.PathLike):
            # Decoding will name any fault.
            with contextlib.suppress(BadInputError, *UNREADABLE), _opened(file) as opened:
                return dicom.read_values(opened, self._tags) | row
        return row

    def _segments(self, value: Any) -> Sequence[Any] | None:
        """Return a row for each clip or frame of a file, if it holds several examples."""
        if not (self._is_cut and len(self._given.files) == 1):
            return None
        ((name, feature),) = self._given.files.items()
        row = value if isinstance(value, Mapping) else {name: value}
        file = row.get(name)
        if isinstance(feature, Text) or not isinstance(file, str | bytes | os.PathLike):
            return None
        with contextlib.suppress(BadInputError, *UNREADABLE), _opened(file) as opened:
            if (count := file_codec(feature).count_segments(opened)) > 1:
                identity = object()
                return [{**row, name: Segment(file, n, identity)} for n in range(count)]
        return None  # Decoding will name any fault.

    def _rows(self, value: Any) -> Sequence[Any] | None:
        """Return the inputs that a value holds, if it holds any number of them."""
        schema = self._given
        if isinstance(value, pa.Table | pa.RecordBatch):
            return list(value.to_pylist())
        if hasattr(value, "itertuples"):  # A DataFrame.
            return _rows_of({name: cells.tolist() for name, cells in value.items()})
        if isinstance(value, list | tuple):
            kinds = Mapping | str | bytes | os.PathLike if schema.files else Mapping
            return value if all(isinstance(each, kinds) for each in value) else None
        singles = any(not (it.shape or isinstance(it, Nested)) for it in schema.cells.values())
        cells = value.items() if isinstance(value, Mapping) else ()
        if not (singles and cells and all(_is_column(cell) for _, cell in cells)):
            return None
        if len(sizes := sorted({len(cell) for _, cell in cells})) > 1:
            raise DataError(
                f"The input: found columns of {some(sizes)} cells, expected all columns to have "
                "the same length."
            )
        return _rows_of(value)

    def read(self, rows: Sequence[Any], describe: Callable[[int], str]) -> ExampleColumns:
        """Return examples' values. They go through records, so none can differ from training."""
        records = Records(self._records(rows, 0, describe), np.arange(len(rows)), describe)
        columns = ExampleColumns(records, self._schema)
        for name, known in self._spellings.items():
            columns.values[name] = _respelled(columns.values[name], cache(partial(_known, known)))
        return columns

    def _records(
        self, rows: Sequence[Any], first: int, describe: Callable[[int], str]
    ) -> list[bytes]:
        """Encode rows all at once or, if that fails, each half, down to the row that is wrong."""
        try:
            columns = rows and stored_columns(self._columns(rows), self._schema)
            return values_of(encode_examples(columns)) if columns else []
        except BadInputError as error:
            if len(rows) == 1:
                is_path = isinstance(rows[0], str | os.PathLike)
                name = printable(os.fspath(rows[0])) if is_path else describe(first)
                raise DataError(f"{name}: {error}.") from None
        half = len(rows) // 2
        records = self._records(rows[:half], first, describe)
        return records + self._records(rows[half:], first + half, describe)

    def _columns(self, rows: Sequence[Any]) -> dict[str, pa.Array]:
        schema = self._given
        # A function's results are stored as they are.
        files, cells = ({}, {}) if self._reads_results else (schema.files, schema.cells)
        if takes_one_value(schema, list(schema.features)):
            rows = [
                it if hasattr(it, "keys") else dict.fromkeys(schema.features, it) for it in rows
            ]
        elif (files or not cells) and not all(hasattr(it, "keys") for it in rows):
            raise BadInputError(f"expected a dict of {some(map(quoted, schema.features))}")
        typed = [name for name in cells if name not in self._tags]
        columns = convert_rows(rows, schema, typed) if typed else {}
        for name, feature in schema.features.items():
            if name in files:
                column = schema.columns[name].name if name in schema.columns else name
                given = (
                    it.get(find_column(column, list(map(str, it.keys()))) or name) for it in rows
                )
                # Decoders release the GIL. A file's own pixels may be large, and are not needed.
                store = partial(stored_file, name, feature=feature, is_cut=self._is_cut)
                found = in_threads(store, given, THREADS)
                stored = [it and replace(it, decoded=None) for it in found]
                columns |= file_codec(feature).file_columns(name, stored)
            elif name in self._tags and not all(name in it for it in rows):
                raise BadInputError(f"found no {quoted(name)}; give None for a missing value")
            elif name not in columns:
                arrays = [checked({name: it.get(name)}, {name: feature}).get(name) for it in rows]
                jpegs = {
                    n: it[name].jpeg
                    for n, it in enumerate(rows)
                    if isinstance(it.get(name), JpegPixels)
                }
                flat = Flat([None if it is None else as_array(it) for it in arrays], feature, jpegs)
                columns |= codec_for(feature).to_columns(
                    name, flat, feature.class_names if self._reads_results else None
                )
        return columns


def _rows_of(columns: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _spellings(vocabulary: Sequence[str]) -> dict[str, str | None]:
    """Return the word that each plain spelling stands for, or None if there are several."""
    words: dict[str, str | None] = {}
    for word in vocabulary:
        plain = _plain(word)
        words[plain] = None if plain in words else word
    return words


def _known(spellings: dict[str, str | None], word: str) -> str:
    """Return the known word that a new one is but for its case, or the zeros that pandas drops."""
    return word if (known := spellings.get(_plain(word))) is None else known


def _respelled(words: Any, respell: Callable[[str], str]) -> Any:
    if isinstance(words, str):
        return respell(words)
    found = (_respelled(each, respell) for each in words.flat)
    return np.fromiter(found, object, words.size).reshape(words.shape)


def _plain(word: str) -> str:
    return folded(word).lstrip("0") or word[:1]


def _is_column(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _opened(file: _File) -> IO[bytes]:
    return io.BytesIO(file) if isinstance(file, bytes) else open_file(absolute(file))


def stored_file(name: str, given: Any, feature: Feature, is_cut: bool = False) -> StoredFile | None:
    """Return what a build would store of a path, a file's bytes, or an array."""
    codec = file_codec(feature)
    if isinstance(given, Segment):
        with _opened(given.file) as opened:
            return codec.prepare_segment(opened, given.number, given.identity)
    if isinstance(given, Mapping):  # As Hugging Face has it.
        given = given.get("bytes") or given.get("path")
    if given is None and not feature.optional:
        raise BadInputError(f"feature {quoted(name)}: found no value, expected {codec.expected()}")
    if isinstance(given, os.PathLike if isinstance(feature, Text) else str | os.PathLike):
        path = absolute(given)
        given = read_input(SourceFile(path, path, path, size=0, revision=0), codec)
    if isinstance(given, bytes | bytearray | memoryview):
        if is_cut and (count := codec.count_segments(io.BytesIO(given))) > 1:
            raise BadInputError(f"it holds {count:,} examples; pass it alone to get their batch")
        return codec.prepare(bytes(given))
    return None if given is None else codec.prepare_value(given)
